"""The run's record of what each stage took: `usage.jsonl`."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict

from dpgcli.files.run_folder import RunFolder
from dpgcli.models.session import Session


@contextlib.contextmanager
def logging_usage(folder: RunFolder, stage: str, session: Session) -> Iterator[None]:
    """Log the calls, tokens, cost and time of the block, however it ends. The cap counts `charged`."""

    def totals() -> dict[str, float]:
        return {**asdict(session.usage), "charged": session.budget.spent, "seconds": time.monotonic()}

    before = totals()
    try:
        yield
    finally:
        folder.log("usage", [{"stage": stage} | {name: now - before[name] for name, now in totals().items()}])
