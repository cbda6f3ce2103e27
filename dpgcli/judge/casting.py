"""From a judge's name to the judge."""

import os
from collections.abc import Callable

from dpgcli.errors import InputError
from dpgcli.judge.pairwise import ByProbability, ByReward, ByText, Judge
from dpgcli.judge.reliability import DEFAULT_JUDGE, UNRELIABLE
from dpgcli.judge.rubric import RUBRICS, Rater
from dpgcli.models.base import Model, Sampling
from dpgcli.models.session import Session

PAPERS_JUDGE = "gpt-4o"
_TYPICAL_CALL = (1200, 250)  # tokens in and out


def is_human(name: str | None) -> bool:
    return (name or "").partition(":")[0] == "human"


def judge_name(given: str | None) -> str | None:
    return given or os.environ.get("DPG_JUDGE") or None


def default_judge(notify: Callable[[str], None]) -> str:
    if not os.environ.get("OPENAI_API_KEY", "").strip():
        notify(f"Judging with {DEFAULT_JUDGE}, a small local model, at no cost.")
        return DEFAULT_JUDGE
    from dpgcli.models import catalog

    price = catalog.price(catalog.entry(PAPERS_JUDGE))
    each = f"about ${price.cost(*_TYPICAL_CALL):.4f} a call" if price else "an unknown price"
    notify(f"Judging with {PAPERS_JUDGE}, the paper's judge, at {each}.")
    return PAPERS_JUDGE


def make_judge(
    session: Session,
    judge: str | Model,
    both_orders: bool = False,
    seed: int = 0,
    sampling: Sampling = Sampling(),
) -> Judge:
    name = judge if isinstance(judge, str) else judge.name
    if name in UNRELIABLE:
        session.notify(f"{name} {UNRELIABLE[name]}, so its reports name no winner. Choose one with --judge.")
    if name.startswith("reward:"):
        return Judge(name, ByReward(name, session.reward(name.removeprefix("reward:"))))
    model = session.model(judge, "judge") if isinstance(judge, str) else judge
    if model.local:
        return Judge(name, ByProbability(model), seed)
    return Judge(name, ByText(model, both_orders), seed, sampling)


def make_rater(session: Session, name: str, rubric: str, sampling: Sampling) -> Rater:
    if name.startswith("reward:"):
        raise InputError("a reward model cannot answer a rubric. Use a chat model, or human")
    return Rater(RUBRICS[rubric], session.model(name, "judge"), sampling)
