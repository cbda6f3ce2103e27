"""What every judge does, and the steps around it that are the same for all of them."""

import hashlib
import json
import math
from dataclasses import replace

from dpgcli.errors import CallFailed, InputError
from dpgcli.judge.rubrics import Rubric
from dpgcli.models.trace import Trace
from dpgcli.records import Answer, Prompt, Rating, Round, Side, Verdict, Winner


class Judge:
    """A judge fills in the record that it is given. One that has no opinion yet leaves it as it is."""

    name: str
    criteria: str | None = None
    seed: int = 0  # for the order in which answers are shown
    calls_per_pair: int = 1
    marks_later: bool = False  # a person does: every record is gathered first, and then passed to `mark`

    async def check(self, prompt: Prompt, rubric: Rubric | None) -> None:
        """Raise InputError if the judge can be seen, at no cost, not to work."""

    async def compare(self, verdict: Verdict, trace: Trace) -> None:
        """Set the verdict's `winner`, and its `rounds` or `rewards`."""

    async def rate(self, rating: Rating, rubric: Rubric, trace: Trace) -> None:
        """Set the rating's `ratings`, and perhaps its `reasons`."""

    def mark(self, records: list[Verdict | Rating]) -> None:
        """Fill in those of `records` that a person has marked."""

    def first_side(self, verdict: Verdict) -> Side:
        """The side that is shown first, which is random but the same in every run."""
        digest = hashlib.sha256(json.dumps([self.seed, verdict.prompt.id]).encode()).digest()
        return "b" if digest[0] % 2 else "a"


class ScoringJudge(Judge):
    """A judge that scores each answer alone, so that order cannot matter. The higher score wins."""

    async def score(self, prompts: list[Prompt], responses: list[str], trace: Trace) -> list[float]:
        raise NotImplementedError

    async def explain(
        self, prompts: list[Prompt], responses: list[str], trace: Trace
    ) -> list[tuple[float, str]]:
        """Each score with its reason, which is empty if the judge gives none."""
        return [(score, "") for score in await self.score(prompts, responses, trace)]

    async def compare(self, verdict: Verdict, trace: Trace) -> None:
        sides = verdict.a, verdict.b
        prompts = [
            replace(verdict.prompt, history=side.prompt.history, reference=verdict.reference or "")
            for side in sides
        ]
        a, b = await self.score(prompts, [side.text for side in sides], trace)
        verdict.rounds, verdict.winner = [], "invalid"
        if math.isfinite(a) and math.isfinite(b):
            verdict.rewards, verdict.winner = {"a": a, "b": b}, highest({"a": a, "b": b})

    async def check(self, prompt: Prompt, rubric: Rubric | None) -> None:
        if rubric:
            raise InputError(
                f"{self.name} cannot answer the rubric {rubric.name}. Use a chat model, or human"
            )


async def judge_pair(judge: Judge, prompt: Prompt, a: Answer, b: Answer) -> Verdict:
    """The verdict on two answers. Identical ones tie, and a missing one fails the row, with no call."""
    trace = Trace(prompt.id)
    verdict = Verdict(
        prompt=prompt,
        a=a,
        b=b,
        reference=prompt.reference or None,
        judge=judge.name,
        criteria=judge.criteria,
        calls=trace.calls,
    )
    if missing := next((side for side in (a, b) if side.problem), None):
        verdict.error = f"no answer from {missing.label}: {missing.problem}"
    elif verdict.answers_are_identical:
        verdict.rounds, verdict.winner = [], "tie"
    else:
        try:
            await judge.compare(verdict, trace)
        except CallFailed as error:
            verdict.error = str(error)
    return verdict


async def rate_answer(judge: Judge, rubric: Rubric, answer: Answer) -> Rating:
    """The rating of one answer. A row with nothing to rate has no `ratings`."""
    prompt, trace = answer.prompt, Trace(answer.prompt.id)
    rating = Rating(
        prompt=prompt, rubric=rubric.name, judge=judge.name, criteria=judge.criteria, calls=trace.calls
    )
    rating.label = answer.label or answer.method or answer.style or answer.responder
    rating.text, rating.error = rubric.text(answer) or None, answer.error
    if rubric.needs_reference:
        rating.reference, rating.answer, rating.error = prompt.reference or None, answer, answer.problem
    if needs_marks(rating, rubric):
        try:
            await judge.rate(rating, rubric, trace)
        except CallFailed as error:
            rating.error = str(error)
    return rating


def was_judged(record: Verdict | Rating) -> bool:
    """Whether the record needed the judge, which identical or missing answers do not."""
    if isinstance(record, Rating):
        return bool(record.ratings or (record.error and record.text))
    return not (record.a.problem or record.b.problem or record.answers_are_identical)


def is_valid(record: Verdict | Rating) -> bool:
    if isinstance(record, Rating):
        return bool(record.ratings and None not in record.ratings.values())
    return record.winner not in (None, "invalid")


def needs_marks(rating: Rating, rubric: Rubric) -> bool:
    return bool(rating.text and not rating.error and (rating.reference or not rubric.needs_reference))


async def choose(judge: Judge, prompt: Prompt, responses: list[str], trace: Trace) -> int:
    """The index of the best response. On a tie the earlier one is kept."""
    if isinstance(judge, ScoringJudge):
        scores = await judge.score([prompt] * len(responses), responses, trace)
        return max(
            range(len(scores)), key=lambda index: scores[index] if math.isfinite(scores[index]) else -math.inf
        )
    best, answers = 0, [Answer(prompt=prompt, response=response) for response in responses]
    for index in range(1, len(answers)):
        verdict = await judge_pair(judge, replace(prompt, reference=""), answers[index], answers[best])
        trace.calls += verdict.calls
        if verdict.error:
            raise CallFailed(verdict.error)
        best = index if verdict.winner == "a" else best
    return best


def shown_answers(verdict: Verdict, first: Side) -> tuple[str, str]:
    """The two answers in the order of showing. If their earlier turns differ, each comes with its own."""
    sides = (verdict.a, verdict.b) if first == "a" else (verdict.b, verdict.a)
    if has_two_transcripts(verdict):
        one, other = (
            f"{replace(side.prompt, system='').transcript()}\n\nAssistant: {side.text}" for side in sides
        )
        return one, other
    return sides[0].text, sides[1].text


def has_two_transcripts(verdict: Verdict) -> bool:
    return verdict.a.prompt.history != verdict.b.prompt.history and not verdict.prompt.history


def winner_of(rounds: list[Round]) -> Winner:
    """The verdict of all the rounds together. If they disagree, it is a tie."""
    choices = {one.choice for one in rounds}
    return "invalid" if "invalid" in choices else choices.pop() if len(choices) == 1 else "tie"


def highest(scores: dict[Winner, float]) -> Winner:
    return (
        "tie" if math.isclose(scores["a"], scores["b"], abs_tol=1e-4) else max(scores, key=scores.__getitem__)
    )
