"""Turning any judge into a reward: a number for each answer, and the reason for it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dpgcli.concurrency import gather_limited
from dpgcli.errors import CallFailed, InputError
from dpgcli.judge.base import Judge, ScoringJudge, judge_pair
from dpgcli.judge.function import names_function
from dpgcli.models import names
from dpgcli.models.local.weights import locate, read_config
from dpgcli.models.trace import Trace
from dpgcli.records import Answer
from dpgcli.train.length_control import flaw, shorten
from dpgcli.train.settings import TrainSettings

if TYPE_CHECKING:  # the GPU checks use `Reward` without the packages that reading files needs
    from dpgcli.client.roles import Roles

TIE = 0.5
_OUTCOMES = {"a": 1.0, "tie": TIE, "b": 0.0}


def most_failed(failed: int, rollouts: int) -> bool:
    """A provider may refuse the odd prompt. When most fail, the scores no longer mean anything."""
    return 2 * failed > rollouts


@dataclass(frozen=True)
class Score:
    value: float | None = None  # None if the answer or the judge failed
    reason: str = ""
    plain: float | None = None  # what the plain answer earns
    error: str | None = None


@dataclass(frozen=True)
class Reward:
    """A judge that gives scores is taken at its word. A chat model compares each answer with the plain one.

    With `length_control`, a longer answer keeps only the lead that it still has when it is shortened to the
    plain answer's length, and one that loops or is cut off keeps none.
    """

    judge: Judge
    length_control: bool = True
    concurrency: int = 16

    @property
    def needs_plain(self) -> bool:
        return self.length_control or not isinstance(self.judge, ScoringJudge)

    @property
    def highest(self) -> float:
        """The most that an answer can earn. For a chat model, that is a win over the plain answer."""
        return math.inf if isinstance(self.judge, ScoringJudge) else _OUTCOMES["a"]

    @property
    def discounts_length(self) -> bool:
        """Whether a lead has to hold at equal length. A right answer is right at any length."""
        return self.length_control and self.judge.name != "match"

    async def score(self, answers: list[Answer], plains: list[Answer] | None) -> list[Score]:
        """Score `answers`, given the plain answer to each one's prompt if `needs_plain`."""
        scores = await self._ask_judge(answers, plains)
        if not (self.length_control and plains):
            return scores
        shortened: dict[int, Answer] = {}
        for at, (answer, plain, score) in enumerate(zip(answers, plains, scores, strict=True)):
            if score.value is None or score.plain is None or score.value <= score.plain:
                continue
            if fault := flaw(answer, plain):
                scores[at] = _lowered(score, score.plain, fault)
            elif self.discounts_length and (short := shorten(answer.text, plain.text)) != answer.text:
                shortened[at] = replace(answer, response=short)
        again = await self._ask_judge(list(shortened.values()), [plains[at] for at in shortened])
        for at, second in zip(shortened, again, strict=True):
            if second.value is None:
                scores[at] = replace(second, plain=scores[at].plain)
            else:
                scores[at] = _lowered(scores[at], second.value, "some of its lead came from being longer")
        return scores

    async def _ask_judge(self, answers: list[Answer], plains: list[Answer] | None) -> list[Score]:
        if isinstance(self.judge, ScoringJudge):
            scores = await _score_each(self.judge, [*answers, *(plains or [])])
            ours, theirs = scores[: len(answers)], scores[len(answers) :]
            if not plains:
                return ours
            return [
                other if other.error else replace(score, plain=other.value)
                for score, other in zip(ours, theirs, strict=True)
            ]
        assert plains is not None
        return await gather_limited(self._compare, zip(answers, plains, strict=True), self.concurrency)

    async def _compare(self, pair: tuple[Answer, Answer]) -> Score:
        verdict = await judge_pair(self.judge, pair[0].prompt, *pair)
        if verdict.winner not in _OUTCOMES:
            return Score(plain=TIE, error=verdict.error or f"the reply of {self.judge.name} holds no verdict")
        reasons = (
            f"(This answer is Assistant {'A' if one.first == 'a' else 'B'}.) {one.text}"
            for one in verdict.rounds or ()
            if one.text
        )
        return Score(_OUTCOMES[verdict.winner], next(reasons, ""), TIE)


async def _score_each(judge: ScoringJudge, answers: list[Answer]) -> list[Score]:
    """The judge's scores, from one call in which each different answer appears once."""

    def key(answer: Answer) -> tuple[str, str, str]:
        return answer.prompt.id, answer.prompt.prompt, answer.text

    distinct = {key(answer): answer for answer in answers if not answer.error}
    prompts, texts = [one.prompt for one in distinct.values()], [one.text for one in distinct.values()]
    try:
        given = await judge.explain(prompts, texts, Trace("")) if distinct else []
    except CallFailed as error:
        return [Score(error=str(error))] * len(answers)
    scores = {
        known: Score(value, reason) if math.isfinite(value) else Score(error=f"the reward is {value}")
        for known, (value, reason) in zip(distinct, given, strict=True)
    }
    return [Score(error=answer.error) if answer.error else scores[key(answer)] for answer in answers]


def _lowered(score: Score, value: float, cause: str) -> Score:
    """`score` with no more than `value`, though never below the plain answer's."""
    assert score.value is not None and score.plain is not None
    if value >= score.value:
        return score
    reason = f"{score.reason} The score was lowered, because {cause}.".strip()
    return replace(score, value=max(value, score.plain), reason=reason)


def make_reward(roles: "Roles", config: TrainSettings) -> Reward:
    if config.reward.partition(":")[0] in ("human", "sheet"):
        raise InputError(
            "a person cannot be the reward: training needs thousands of verdicts, and needs them at once. "
            "Describe your standard to a chat model with --criteria"
        )
    judge = roles.judge(reward_name(config.reward))
    if config.objective == "remax" and config.scored == "derived" and not isinstance(judge, ScoringJudge):
        raise InputError(
            "a chat model compares two answers to one question, so use --scored example or final"
        )
    return Reward(judge, config.length_control, config.concurrency or roles.session.default_concurrency)


def reward_name(given: str) -> str:
    """`given` as the name of a judge. A local classifier is a reward model even without `reward:`."""
    if names_function(given) or given.startswith("reward:"):
        return given
    spec = names.parse(given, "judge")
    return f"reward:{given}" if spec.kind == "local" and _is_classifier(spec.model) else given


def _is_classifier(model: str) -> bool:
    architectures = read_config(locate(model).base).get("architectures") or []
    return any("Classification" in name or "Reward" in name for name in architectures)
