"""The commands as Python calls: the same core, cache and rows."""

import asyncio
import logging
import math
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import replace
from types import UnionType
from typing import Any, Literal, Self, TypeVar, cast, overload

from dpgcli import runner
from dpgcli.errors import InputError
from dpgcli.files.answers import answers_in, read_answers
from dpgcli.files.fields import Layout
from dpgcli.files.prompts import Prompts, prompts_in
from dpgcli.files.source import Source
from dpgcli.files.tables import Rows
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
        counts = {"shots": shots, "example_tokens": example_tokens, "max_tokens": max_tokens}
        for name, count in {**counts, "concurrency": concurrency}.items():
            _require_number(name, count, 1)
        _require_number("temperature", temperature, 0, int | float)
        _require_number("max_cost", max_cost, 0, int | float)
        _require_number("rpm", rpm, 0.01, int | float)
        if example_as not in (None, "message", "turns"):
            raise InputError(f"example_as must be 'message' or 'turns', not {example_as!r}")
        self._concurrency = concurrency
        self._closed = False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="dpg", daemon=True).start()

        async def session() -> Session:
            return Session(Limits(max_cost, rpm, cache=cache), _log.warning)

        self._cast = Cast(
            self._wait(session()),
            responder,
            policy,
            guarded=guard,
            example_as=example_as,
            shots=shots,
            example_tokens=example_tokens,
            sampling=Sampling(max_tokens, temperature, seed),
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
        return self._map(casting.make_judge(self._cast.session, name, both_orders, seed), matched)

    def close(self) -> None:
        if not self._closed:
            self._wait(self._cast.session.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._closed = True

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

        async def keep(ready: list[Row]) -> None:
            rows.extend(ready)

        concurrency = self._concurrency or self._cast.session.default_concurrency
        self._wait(runner.run(work, runner.flow(items), keep, concurrency))
        return rows

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if self._closed:  # its loop has stopped, and the call would wait for ever
            work.close()
            raise InputError("this Client is closed")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # an interrupted call stops spending


def summarize(rows: Iterable[Row] | str | os.PathLike[str]) -> Row:
    """What `dpg report --json` prints for these verdicts, ratings or answers."""
    gathered = Gathered()
    if isinstance(rows, str | os.PathLike):
        with Source(os.fspath(rows)) as source:
            gathered.read(source)
    else:
        for row in rows:
            gathered.add(row)
    return summary_of(gathered)


def _prompts(given: Many) -> list[Prompt]:
    if isinstance(given, os.PathLike):
        with Source(os.fspath(given)) as source:
            return list(Prompts(source, Layout()))
    return [prompt for prompt, _ in prompts_in(_numbered(given), Layout(), _blame)]


def _answers(given: Many) -> list[Answer]:
    if isinstance(given, os.PathLike):
        with Source(os.fspath(given)) as source:
            return list(read_answers(source, Layout()))
    return list(answers_in(_numbered(given), Layout(), _blame))


def _numbered(rows: Iterable[One]) -> Rows:
    if isinstance(rows, str):
        raise InputError("give a file as a pathlib.Path, not as a string")
    return enumerate((dict(row) if isinstance(row, Mapping) else {"prompt": row} for row in rows), 1)


def _blame(number: int, cause: str) -> InputError:
    return InputError(f"item {number}: {cause}")


def _require_number(name: str, value: object, least: float, kind: type | UnionType = int) -> None:
    if value is not None and not (isinstance(value, kind) and least <= cast(float, value) < math.inf):
        raise InputError(
            f"{name} must be {'a whole' if kind is int else 'a'} number from {least:g} up, not {value!r}"
        )
