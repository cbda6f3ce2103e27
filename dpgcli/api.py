"""The commands as Python calls: the same core, cache and rows."""

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, TypeVar, overload

from dpgcli import runner
from dpgcli.errors import InputError
from dpgcli.files.answers import answer_in, read_answers
from dpgcli.files.fields import Layout
from dpgcli.files.prompts import Ids, Prompts
from dpgcli.files.source import Source
from dpgcli.judge import casting
from dpgcli.judge.pairing import Pairs
from dpgcli.models.base import Sampling
from dpgcli.models.ledger import Usage
from dpgcli.models.session import Limits, Session
from dpgcli.records import Answer, Prompt, Row
from dpgcli.report.gather import Gathered
from dpgcli.report.summary import summary_of
from dpgcli.roles import Cast

T = TypeVar("T")
One = str | Mapping[str, Any]
Many = Iterable[One] | os.PathLike[str]  # rows, or the path of a file

_log = logging.getLogger("dpgcli")


class Client:
    """Holds the models between calls. The keywords are the command line's options.

    Its calls run on a thread of its own, so they also work where an event loop is running, as in a notebook.
    A row that fails has an `error`; what stops a whole run is raised as a DpgError.
    """

    def __init__(
        self,
        responder: str | None = None,
        *,
        policy: str | None = None,
        guard: bool = True,
        shots: int = 1,
        example_tokens: int | None = None,
        example_as: Literal["message", "turns"] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        concurrency: int | None = None,
        max_cost: float | None = None,
        rpm: float | None = None,
        cache: bool = True,
    ) -> None:
        self._concurrency = concurrency
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="dpg", daemon=True).start()

        async def session() -> Session:
            return Session(Limits(max_cost, rpm, cache=cache))

        self._cast = Cast(
            self._wait(session()),
            responder,
            policy,
            guarded=guard,
            example_as=example_as,
            shots=shots,
            example_tokens=example_tokens,
            sampling=Sampling(max_tokens, temperature, seed),
            notify=_log.warning,
        )

    @property
    def usage(self) -> Usage:
        """The calls, tokens and cost so far."""
        return replace(self._cast.session.usage)

    @overload
    def derive(self, prompts: One, style: str = "dpg") -> Row: ...  # type: ignore[overload-overlap]
    @overload
    def derive(self, prompts: Many, style: str = "dpg") -> list[Row]: ...
    def derive(self, prompts: One | Many, style: str = "dpg") -> Row | list[Row]:
        """The derivation of one prompt, or of each of several."""
        return self._prompted(self._cast.deriver(style), prompts)

    @overload
    def ask(self, prompts: One, method: str = "dpg") -> Row: ...  # type: ignore[overload-overlap]
    @overload
    def ask(self, prompts: Many, method: str = "dpg") -> list[Row]: ...
    def ask(self, prompts: One | Many, method: str = "dpg") -> Row | list[Row]:
        """The answer to one prompt, or to each of several."""
        return self._prompted(self._cast.asker(method), prompts)

    def judge(
        self,
        a: Many,
        b: Many,
        judge: str | None = None,
        *,
        both_orders: bool = False,
        seed: int = 0,
        prompts: Many = (),
        references: Many = (),
    ) -> list[Row]:
        """A verdict for each prompt that both `a` and `b` answer."""
        name = casting.judge_name(judge) or casting.default_judge(_log.warning)
        if casting.is_human(name):
            raise InputError("a person judges with the command: dpg judge A B --judge human")
        pairs = Pairs(_answers(a), _answers(b), ("a", "b"), _prompts(prompts), _answers(references))
        matched = list(pairs)
        if pairs.only_a or pairs.only_b:
            _log.warning("Not judged: the ids %s only in a, and %s only in b", pairs.only_a, pairs.only_b)
        return self._map(
            casting.make_judge(self._cast.session, name, _log.warning, both_orders, seed), matched
        )

    def close(self) -> None:
        self._wait(self._cast.session.__aexit__(None, None, None))
        self._loop.call_soon_threadsafe(self._loop.stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prompted(self, work: Callable[[Prompt], Awaitable[Row]], prompts: One | Many) -> Row | list[Row]:
        if isinstance(prompts, str | Mapping):
            return self._map(work, _prompts([prompts]))[0]
        return self._map(work, _prompts(prompts))

    def _map(self, work: Callable[[T], Awaitable[Row]], items: list[T]) -> list[Row]:
        rows: list[Row] = []

        async def keep(row: Row) -> None:
            rows.append(row)

        concurrency = self._concurrency or self._cast.session.default_concurrency
        self._wait(runner.run(work, runner.flow(items), keep, concurrency))
        return rows

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # an interrupted call stops spending


def summarize(rows: Iterable[Row] | os.PathLike[str]) -> Row:
    """What `dpg report --json` prints for these verdicts, ratings or answers."""
    gathered = Gathered()
    if isinstance(rows, os.PathLike):
        with contextlib.closing(Source(os.fspath(rows))) as source:
            gathered.read(source)
    else:
        for row in rows:
            gathered.add(row)
    return summary_of(gathered)


def _prompts(given: Many) -> list[Prompt]:
    ids = Ids()
    return _read(
        given, partial(Prompts, layout=Layout()), lambda row, n: ids.assign(Layout().prompt(row)[0], n)
    )


def _answers(given: Many) -> list[Answer]:
    ids = Ids()

    def answer(row: Row, number: int) -> Answer:
        found = answer_in(row, Layout(), True, "")
        return replace(found, prompt=ids.assign(found.prompt, number))

    return _read(given, partial(read_answers, layout=Layout()), answer)


def _read(
    given: Many, from_file: Callable[[Source], Iterable[T]], from_row: Callable[[Row, int], T]
) -> list[T]:
    if isinstance(given, str):
        raise InputError("give a file as a pathlib.Path, not as a string")
    if isinstance(given, os.PathLike):
        with contextlib.closing(Source(os.fspath(given))) as source:
            return list(from_file(source))
    items = []
    for number, row in enumerate(given, 1):
        try:
            items.append(from_row(dict(row) if isinstance(row, Mapping) else {"prompt": row}, number))
        except InputError as error:
            raise InputError(f"item {number}: {error}") from None
    return items
