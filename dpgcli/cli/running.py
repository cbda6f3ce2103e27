"""What every command that calls models does around its work: session, progress, output, summary."""

import asyncio
import contextlib
import os
import stat
import sys
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from dataclasses import asdict
from typing import TypeVar

import typer

from dpgcli import runner
from dpgcli.cli import terminal
from dpgcli.cli.options import Calls
from dpgcli.cli.terminal import counted
from dpgcli.errors import RunStopped
from dpgcli.files.output import Stream, dumps
from dpgcli.models.session import Limits, Session
from dpgcli.records import Row
from dpgcli.report.tables import dollars
from dpgcli.tally import Tally

T = TypeVar("T")

ERRORS_SHOWN = 3


class Run:
    """One command's run."""

    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.tally = Tally()
        self.session = Session(
            Limits(
                calls.max_cost, calls.rpm, calls.timeout, calls.retries, not calls.no_cache, calls.dry_run
            ),
            self.notify,
        )
        self._started = time.monotonic()
        self._told: set[str] = set()
        self._files = 0

    def notify(self, notice: str) -> None:
        if not self.calls.quiet and notice not in self._told:
            self._told.add(notice)
            terminal.say(notice)

    def count(self, row: Row) -> None:
        self.tally.add(row)
        if "error" in row and self.tally.failed <= ERRORS_SHOWN:
            terminal.say(f"Row {row['id']} failed: {row['error']}", "red")

    async def rows(
        self,
        work: Callable[[T], Awaitable[Row]],
        items: AsyncIterable[T],
        output: Stream | None,
        total: int | None,
        title: str,
    ) -> None:
        """Work through `items` into `output`, which a dry run does not have."""

        async def tracked(item: T) -> Row:
            row = await work(item)
            advance()
            return row

        async def emit(ready: list[Row]) -> None:
            for row in ready:
                self.count(row)
            if output and output.may_block:
                await runner.off_loop(lambda: output.write(ready))
            elif output:
                output.write(ready)

        self._files += 1
        concurrency = self.calls.concurrency or self.session.default_concurrency
        try:
            with self._progress(title, total, output) as advance:
                rows = runner.run(tracked, items, emit, concurrency)
                await (while_read(rows) if output and output.to_stdout else rows)
            if output:
                output.finish()
        except BaseException:
            if output and (kept := output.abandon()):
                terminal.say(f"This run's rows so far are in {kept}")
            raise

    @contextlib.contextmanager
    def _progress(self, title: str, total: int | None, output: Stream | None) -> Iterator[Callable[[], None]]:
        # Rows on the terminal are their own progress, and in a pipeline the bar is the last command's.
        to_stdout = output is not None and output.to_stdout
        taken = to_stdout and (sys.stdout.isatty() or (_stdout_is_pipe() and title != "Judging"))
        if self.calls.quiet or taken or not sys.stderr.isatty():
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
        usage = self.session.usage
        with progress.Progress(
            *columns, console=terminal.console(), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda: bar.update(task, advance=1, description=dollars(usage.cost) if usage.cost else "")

    def summary(self) -> str:
        tally, usage = self.tally, self.session.usage
        rows = [self._rows(), f"{tally.failed:,} failed"]
        if tally.fallbacks:
            reasons = ", ".join(f"{reason} {number:,}" for reason, number in tally.fallbacks.most_common())
            rows.append(f"{tally.fallbacks.total():,} with no example ({reasons})")
        if tally.invalid:
            rows.append(f"{tally.invalid:,} invalid")
        if tally.cut_off:
            rows.append(f"{tally.cut_off:,} cut off at the token limit")
        calls = f"{counted(usage.calls, 'call')} made, {usage.cached:,} cached"
        return f"{', '.join(rows)} | {calls} | {self._spending()} | {time.monotonic() - self._started:.1f} s"

    def plan(self, as_json: bool) -> str:
        usage = self.session.usage
        if as_json:
            return dumps(
                {"rows": self.tally.rows, **asdict(usage), "cost": None if usage.unpriced else usage.cost}
            )
        calls = f"{counted(usage.calls, 'call')} to make, {usage.cached:,} cached"
        return f"Dry run: {self._rows()} | {calls} | estimated {self._spending()}"

    def _rows(self) -> str:
        return counted(self.tally.rows, "row") + f" in {self._files} files" * (self._files > 1)

    def _spending(self) -> str:
        usage = self.session.usage
        cost = dollars(usage.cost)
        if usage.unpriced:
            cost = (
                f"{cost} and {counted(usage.unpriced, 'call')} of unknown cost"
                if usage.cost
                else "cost unknown"
            )
        return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out | {cost}"


def execute(calls: Calls, job: Callable[[Run], Awaitable[None]], plan_as_json: bool = False) -> None:
    """Run `job`, close with its summary, and exit 1 if any row failed."""
    run = Run(calls)

    async def guarded() -> None:
        async with contextlib.aclosing(run.session):
            await job(run)

    try:
        asyncio.run(guarded())
    except BrokenPipeError:
        return
    except BaseException as error:
        if run.tally.rows or run.session.usage.calls:
            run.notify(run.summary())
            if isinstance(error, RunStopped | KeyboardInterrupt) and not calls.no_cache:
                run.notify("Replies so far are stored: running the command again goes on from here.")
        raise
    if calls.dry_run:
        terminal.write(f"{run.plan(plan_as_json)}\n")
    else:
        run.notify(run.summary())
    if not calls.dry_run and 0 < run.tally.judged == run.tally.invalid:
        raise RunStopped("the judge gave no usable verdict. Its replies are in the rows")
    if run.tally.failed:
        raise typer.Exit(1)


def _stdout_is_pipe() -> bool:
    return stat.S_ISFIFO(os.fstat(1).st_mode)


async def while_read(rows: Awaitable[None]) -> None:
    """Stop spending when the pipe's reader leaves, without waiting for the next row's write to fail."""
    if not (_stdout_is_pipe() and sys.platform == "linux"):
        return await rows
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(rows)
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
