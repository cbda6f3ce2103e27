"""What a client tells whoever is following it. The command line draws these events on the terminal."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from dpgcli.judge.person import AnnotationSession
from dpgcli.models.trace import Watcher
from dpgcli.records import Record


class Observer:
    """This one sends notices to the `dpgcli` logger, and ignores the rest."""

    can_annotate = False
    stops_on_failures = True  # a server goes on whatever has failed
    watcher: Watcher | None = None  # follows the calls of a single prompt

    def __init__(self) -> None:
        self._told: set[str] = set()

    def notify(self, notice: str) -> None:
        """Pass on a notice, unless it has been given before."""
        if notice not in self._told:
            self._told.add(notice)
            self.show(notice)

    def show(self, notice: str) -> None:
        logging.getLogger("dpgcli").warning(notice)

    def warn(self, warning: str) -> None:
        """Something that the user has to know even if they asked for quiet."""
        self.notify(warning)

    @contextlib.contextmanager
    def progress(self, title: str, total: int | None, paths: list[str]) -> Iterator[Callable[[], None]]:
        """A batch begins, which writes to `paths`. Yields the function to call as each item ends."""
        yield lambda: None

    def finished(self, record: Record) -> None:
        """A record is ready."""

    def annotate(self, session: AnnotationSession) -> None:
        """Put the session's open questions to a person. It is called only if `can_annotate`."""
