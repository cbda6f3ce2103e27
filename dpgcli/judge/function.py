"""A Python function as the judge: the user's own, or `match`."""

import asyncio
import importlib
import inspect
import math
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dpgcli.errors import CallFailed, InputError
from dpgcli.judge.base import ScoringJudge
from dpgcli.judge.rubrics import Rubric
from dpgcli.models.trace import Trace
from dpgcli.records import Prompt, Rating
from dpgcli.text import final_answer, words

_IN_A_FILE = re.compile(r"(?!hf:|reward:|sheet:)(.+\.py):(\w+)")
_IN_A_MODULE = re.compile(r"(?!(?:hf|reward|sheet|human|ft):)([A-Za-z_][\w.]*):([A-Za-z_]\w*)")


def match(prompts: list[str], responses: list[str], references: list[str]) -> list[float]:
    """1 if a response arrives at its reference answer, else 0. See `final_answer` for what is compared."""

    def agrees(response: str, reference: str) -> bool:
        right = final_answer(reference)
        if re.fullmatch(r"[-+.\de]+", right) and (len(words(reference)) <= 3 or "####" in reference):
            return final_answer(response) == right
        return f" {' '.join(words(reference))} " in f" {' '.join(words(response))} "

    return [float(agrees(*pair)) for pair in zip(responses, references, strict=True)]


def names_function(name: str) -> bool:
    return name == "match" or bool(_IN_A_FILE.fullmatch(name) or _IN_A_MODULE.fullmatch(name))


class FunctionJudge(ScoringJudge):
    """A function of `(prompts, responses)` that returns a score, or `(score, reason)`, for each response.

    If it has a parameter named `references` or `rows`, it also gets the right answers, or each row's other
    fields.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._function: Callable[..., Any] = match if name == "match" else _load(name)
        try:
            self._wants = set(inspect.signature(self._function).parameters)
        except ValueError:  # a built-in
            self._wants = set()
        self._turn = asyncio.Lock()

    async def check(self, prompt: Prompt, rubric: Rubric | None) -> None:
        if rubric and not rubric.needs_reference:
            await super().check(prompt, rubric)
        if self.name == "match" and not prompt.reference:
            raise InputError("the judge `match` needs right answers. Name their field with --reference-field")
        try:
            (score,) = await self.score(
                [prompt], [prompt.reference or "This is a trial answer."], Trace(prompt.id)
            )
        except CallFailed as error:
            raise InputError(f"{error}, when tried on the first prompt") from None
        if not math.isfinite(score) or (rubric and not 0 <= score <= 1):
            wanted = "1 for a right answer and 0 for a wrong one" if rubric else "a number"
            raise InputError(
                f"the function {self.name} gave {score} for the first prompt. It must give {wanted}"
            )

    async def score(self, prompts: list[Prompt], responses: list[str], trace: Trace) -> list[float]:
        return [score for score, _ in await self.explain(prompts, responses, trace)]

    async def explain(
        self, prompts: list[Prompt], responses: list[str], trace: Trace
    ) -> list[tuple[float, str]]:
        extras = {"references": [p.reference for p in prompts], "rows": [p.meta for p in prompts]}
        extras = {name: value for name, value in extras.items() if name in self._wants}
        try:
            async with self._turn:  # the function need not be safe to call from two threads
                given = await asyncio.to_thread(
                    self._function, [p.transcript() for p in prompts], responses, **extras
                )
            given = await given if inspect.isawaitable(given) else given
        except Exception as error:
            raise CallFailed(f"the function {self.name} raised {error!r}") from None
        try:
            scores = [] if isinstance(given, str | dict) else [_with_reason(score) for score in given]
        except (TypeError, ValueError):
            scores = []
        if len(scores) != len(prompts):
            cause = (
                f"returned {repr(given)[:80]}, not a list with a number for each of {len(prompts)} responses"
            )
            raise CallFailed(f"the function {self.name} {cause}")
        return scores

    async def rate(self, rating: Rating, rubric: Rubric, trace: Trace) -> None:
        (score,) = await self.score([rating.prompt], [rating.text or ""], trace)
        rating.ratings = {"correct": int(score >= 0.5) if 0 <= score <= 1 else None}


def _with_reason(given: Any) -> tuple[float, str]:
    score, reason = given if isinstance(given, tuple | list) else (given, None)
    return float(score), str(reason or "")


def _load(name: str) -> Callable[..., Any]:
    where, _, attribute = name.rpartition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        names = runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where))
    except Exception as error:
        raise InputError(f"cannot import {where}: {error!r}") from None
    if not callable(function := names.get(attribute)):
        raise InputError(f"{where} has no function {attribute}(prompts, responses)")
    return function  # type: ignore[no-any-return]
