"""MT-bench's pairwise judging: the order, the judge's prompt, and what its reply means."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from typing import Protocol

from dpgcli import templates
from dpgcli.errors import CallFailed
from dpgcli.models.base import Model, Reward, Sampling
from dpgcli.records import Message, Pair, Row
from dpgcli.templates import fill
from dpgcli.trace import Trace

OTHER = {"a": "b", "b": "a"}
VERDICT_TOKENS = 250  # typical, for dry runs

_VERDICT = re.compile(r"\[\[ ?([ABC]) ?\]\]", re.IGNORECASE)
_MARK = re.compile(r"\[(?=\[\s{0,3}(?:[A-C1-5]|yes|no)\s{0,3}\]\])", re.IGNORECASE)
_SECTION = re.compile(
    r"\[(\s{0,3}(?:the\s+(?:start|end)\s+of\b[^\[\]]{0,40}|user\s+question\s{0,3}))\]", re.IGNORECASE
)


def defused(text: str) -> str:
    """`text` with nothing left in it that reads as a verdict, or as the start or end of a section."""
    return _SECTION.sub(r"(\1)", _MARK.sub("[ ", text))


def first_side(seed: int, pair_id: str) -> str:
    return "ab"[hashlib.sha256(json.dumps([seed, pair_id]).encode()).digest()[0] % 2]


def choice_in(reply: str, first: str) -> str:
    """The file that the reply's last verdict names."""
    verdicts = _VERDICT.findall(reply)
    return {"A": first, "B": OTHER[first], "C": "tie"}[verdicts[-1].upper()] if verdicts else "invalid"


def winner_of(rounds: list[Row]) -> str:
    choices = {one["choice"] for one in rounds}
    return "invalid" if "invalid" in choices else choices.pop() if len(choices) == 1 else "tie"


def verdict_row(pair: Pair, judge: str, **results: object) -> Row:
    a, b = ({**side.details, "response": side.response or None} for side in (pair.a, pair.b))
    for side in (a, b):
        if side["response"] is None:
            del side["response"]
    return pair.prompt.row(
        a=a, b=b, reference=pair.reference or None, judge=judge, **{"calls": [], **results}
    )


def settled(pair: Pair) -> Row | None:
    """The outcome of a pair that needs no judge."""
    for side in (pair.a, pair.b):
        if side.problem:
            return {"error": f"no answer from {side.details['label']}: {side.problem}"}
    return {"rounds": [], "winner": "tie"} if pair.a.response.strip() == pair.b.response.strip() else None


class Decider(Protocol):
    async def decide(self, pair: Pair, first: str, trace: Trace) -> Row:
        """The verdict's `rounds` and `winner`."""
        ...


@dataclass(frozen=True)
class Judge:
    name: str
    decider: Decider
    seed: int = 0
    sampling: Sampling = Sampling()

    @property
    def signature(self) -> Row:
        return {"judge": self.name, "rubric": None}

    async def __call__(self, pair: Pair) -> Row:
        trace = Trace(pair.prompt.id, self.sampling)
        try:
            results = settled(pair) or await self.decider.decide(
                pair, first_side(self.seed, pair.prompt.id), trace
            )
        except CallFailed as error:
            results = {"error": str(error)}
        return verdict_row(pair, self.name, **results, calls=trace.calls)


def _messages(pair: Pair, first: str) -> list[Message]:
    answer_a, answer_b = map(defused, pair.shown(first))
    reference = pair.reference and fill(templates.REFERENCE, reference=defused(pair.reference))
    prompt = defused(pair.prompt.transcript())
    system = templates.JUDGE_SYSTEM + (reference and templates.REFERENCE_SYSTEM)
    user = fill(templates.JUDGE, prompt=prompt, reference=reference, answer_a=answer_a, answer_b=answer_b)
    return [Message(role="system", content=system), Message(role="user", content=user)]


@dataclass(frozen=True)
class ByText:
    """A chat model that explains itself and then gives a verdict."""

    model: Model
    both_orders: bool = False

    async def decide(self, pair: Pair, first: str, trace: Trace) -> Row:
        rounds = []
        for side in (first, OTHER[first])[: 1 + self.both_orders]:
            reply = await trace.call(
                "judge", self.model, _messages(pair, side), typical_tokens=VERDICT_TOKENS
            )
            choice = "invalid" if reply.cut_off else choice_in(reply.text, side)
            rounds.append({"first": side, "text": reply.text, "choice": choice})
        return {"rounds": rounds, "winner": winner_of(rounds)}


@dataclass(frozen=True)
class ByProbability:
    """A local chat model, which may not keep the format: its odds on the verdict tokens, in both orders."""

    model: Model

    async def decide(self, pair: Pair, first: str, trace: Trace) -> Row:
        rounds, totals = [], {"a": 0.0, "b": 0.0, "tie": 0.0}
        for side in (first, OTHER[first]):
            options = {"start": templates.JUDGE_START, "choices": ("A", "B", "C"), "typical_tokens": 1}
            reply = await trace.call("judge", self.model, _messages(pair, side), **options)
            logprobs = dict(zip((side, OTHER[side], "tie"), reply.scores, strict=True))
            odds = {choice: math.exp(value - max(reply.scores)) for choice, value in logprobs.items()}
            shares = {choice: round(value / sum(odds.values()), 4) for choice, value in odds.items()}
            rounds.append({"first": side, "text": "", "choice": _best(logprobs), "probabilities": shares})
            # Summed over both orders, a fixed liking for one position cancels out.
            totals = {choice: total + logprobs[choice] for choice, total in totals.items()}
        return {"rounds": rounds, "winner": _best(totals)}


@dataclass(frozen=True)
class ByReward:
    """A reward model, which scores each answer alone, and so has no order."""

    name: str
    reward: Reward

    async def decide(self, pair: Pair, first: str, trace: Trace) -> Row:
        rewards = {}
        for side, answer in (("a", pair.a), ("b", pair.b)):
            reply = await self.reward.score(pair.prompt.transcript(), answer.response)
            trace.record("judge", self.name, reply)
            rewards[side] = reply.scores[0]
        if not all(map(math.isfinite, rewards.values())):
            return {"rounds": [], "winner": "invalid"}
        return {"rounds": [], "rewards": rewards, "winner": _best(rewards)}


def _best(scores: dict[str, float]) -> str:
    best = max(scores, key=scores.__getitem__)
    return "tie" if math.isclose(scores["a"], scores["b"], abs_tol=1e-4) else best
