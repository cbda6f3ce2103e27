"""Running a command's work on a client, with its notices, its progress bar and its closing summary."""

import asyncio
import contextlib
import os
import stat
import sys
import time
from collections.abc import Awaitable, Callable, Iterator

import typer

from dpgcli.cli.display_options import Display
from dpgcli.cli.parsing import Options
from dpgcli.cli.ui import terminal
from dpgcli.cli.ui.run_summary import Tally
from dpgcli.client.async_client import AsyncClient, plan_of
from dpgcli.client.observer import Observer
from dpgcli.errors import RunStopped
from dpgcli.files.output import dumps
from dpgcli.judge.person import AnnotationSession
from dpgcli.models.budget import Usage
from dpgcli.records import Record
from dpgcli.text import dollars

ERRORS_SHOWN = 3


class RunView(Observer):
    def __init__(self, display: Display, options: Options) -> None:
        super().__init__()
        self.can_annotate = sys.stderr.isatty()
        self._display = display
        self._client = AsyncClient(observer=self, **options)
        self.settings = self._client.settings
        self._tally = Tally()

    def execute(self, job: Callable[[AsyncClient], Awaitable[None]]) -> None:
        """Run `job`, close with its summary, and exit 1 if any row failed."""
        tally, usage, started = self._tally, self._client.session.usage, time.monotonic()

        async def run() -> None:
            async with self._client:
                work = job(self._client)
                await (work if self.settings.output not in (None, "-") else _while_read(work))

        try:
            asyncio.run(run())
        except BrokenPipeError:
            return
        except BaseException as error:
            if tally.rows or usage.calls:
                self.notify(tally.summary(usage, time.monotonic() - started))
                if isinstance(error, RunStopped | KeyboardInterrupt) and self.settings.cache:
                    self.notify("Replies so far are stored: running the command again goes on from here.")
            raise
        if self.settings.dry_run:
            plan = dumps(plan_of(tally.rows, usage, Usage())) if self._display.json else tally.plan(usage)
            terminal.write(f"{plan}\n")
            return
        self.notify(tally.summary(usage, time.monotonic() - started))
        if 0 < tally.judged == tally.invalid:
            raise RunStopped("the judge gave no usable verdict. Its replies are in the rows")
        if tally.failed:
            raise typer.Exit(1)

    def show(self, notice: str) -> None:
        if not self._display.quiet:
            terminal.say(notice)

    def warn(self, warning: str) -> None:
        terminal.say(warning, "yellow")

    def finished(self, record: Record) -> None:
        self._tally.add(record)
        if record.error and self._tally.failed <= ERRORS_SHOWN and not self.settings.dry_run:
            terminal.say(f"Row {record.prompt.id} failed: {record.error}", "red")

    def annotate(self, session: AnnotationSession) -> None:
        from dpgcli.cli.ui.annotation import annotate

        annotate(session)

    @contextlib.contextmanager
    def progress(self, title: str, total: int | None, paths: list[str]) -> Iterator[Callable[[], None]]:
        self._tally.files = len(paths)
        # Rows on the terminal are their own progress, and in a pipeline the bar is the last command's.
        taken = "-" in paths and (sys.stdout.isatty() or (_stdout_is_pipe() and title != "Judging"))
        if self._display.quiet or taken or self.watcher or not sys.stderr.isatty():
            yield lambda: None
            return
        from rich import progress

        columns = (
            progress.TextColumn(title, markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
        )
        usage = self._client.session.usage
        with progress.Progress(
            *columns, console=terminal.console(), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda: bar.update(task, advance=1, description=dollars(usage.cost) if usage.cost else "")


def _stdout_is_pipe() -> bool:
    return stat.S_ISFIFO(os.fstat(1).st_mode)


async def _while_read(work: Awaitable[None]) -> None:
    """Stop spending when the pipe's reader leaves, without waiting for the next row's write to fail."""
    if not (_stdout_is_pipe() and sys.platform == "linux"):
        return await work
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    gone = loop.create_future()
    loop.add_reader(1, gone.cancel)  # epoll reports the error as readable
    try:
        await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
    finally:
        loop.remove_reader(1)
        task.cancel()
        await asyncio.wait([task])
    if task.cancelled():
        raise BrokenPipeError
    return task.result()
