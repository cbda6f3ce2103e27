"""Scoring answers: a reward model, or the user's own function."""

import asyncio
import importlib
import inspect
import re
import runpy
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from dpgcli.errors import CallFailed, InputError
from dpgcli.models.session import Session

Scorer = Callable[[list[str], list[str]], Awaitable[Sequence[float]]]

_FUNCTION = re.compile(r"(?!hf:|reward:)(.+\.py|[\w.]+):(\w+)")


def reward_function(name: str) -> Callable[..., Any] | None:
    """The function that `module:name` or `file.py:name` names. None for any other kind of name."""
    if not (parts := _FUNCTION.fullmatch(name)):
        return None
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        names = (
            runpy.run_path(parts[1]) if parts[1].endswith(".py") else vars(importlib.import_module(parts[1]))
        )
    except Exception as error:
        raise InputError(f"cannot import the reward {parts[1]}: {error!r}") from None
    if not callable(function := names.get(parts[2])):
        raise InputError(f"{parts[1]} has no function {parts[2]}(prompts, responses)")
    return function  # type: ignore[no-any-return]


def scorer(name: str, session: Session) -> Scorer:
    if function := reward_function(name):

        async def by_function(prompts: list[str], responses: list[str]) -> Sequence[float]:
            try:
                scores = function(prompts, responses)
                scores = [float(score) for score in (await scores if inspect.isawaitable(scores) else scores)]
            except Exception as error:
                raise CallFailed(f"the reward {name} raised {error!r}") from None
            if len(scores) != len(prompts):
                raise CallFailed(f"the reward {name} gave {len(scores)} scores for {len(prompts)} responses")
            return list(scores)

        return by_function
    model = session.reward(name.removeprefix("reward:"), stored=False)

    async def by_model(prompts: list[str], responses: list[str]) -> Sequence[float]:
        return [reply.scores[0] for reply in await asyncio.gather(*map(model.score, prompts, responses))]

    return by_model
