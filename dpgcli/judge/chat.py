"""A chat model as the judge, with MT-bench's prompt."""

import math
import re
from dataclasses import dataclass, replace

from dpgcli.concurrency import gather
from dpgcli.judge import templates
from dpgcli.judge.base import Judge, has_two_transcripts, highest, shown_answers, winner_of
from dpgcli.judge.rubrics import Rubric
from dpgcli.models.base import Model, Reply, Request, Sampling
from dpgcli.models.trace import Trace
from dpgcli.records import OTHER_SIDE, Message, Rating, Round, Side, Verdict, Winner
from dpgcli.text import fill

VERDICT_TOKENS = 250  # typical, for dry runs

# A mark in double brackets, which a judge may dress in Markdown: [[B]], [[**B**]], \[\[B\]\].
_DRESS = r"[\s*_`\"'\\]{0,8}"
_MARK = re.compile(rf"\[\\?\[{_DRESS}(?:assistant )?([A-C1-5]|yes|no){_DRESS}\]\\?\]", re.IGNORECASE)
_MARK_OPENING = re.compile(rf"(?={_MARK.pattern})\[", re.IGNORECASE)
_SECTION = re.compile(
    r"\[(\s{0,3}(?:the\s+(?:start|end)\s+of\b[^\[\]]{0,40}|user\s+question\s{0,3}))\]", re.IGNORECASE
)


def escape_markers(text: str) -> str:
    """`text` with nothing left in it that reads as a verdict, or as the start or end of a section."""
    return _SECTION.sub(r"(\1)", _MARK_OPENING.sub("[ ", text))


def read_choice(reply: str, first: Side) -> Winner:
    """The side that the reply's last verdict names."""
    choices: dict[str, Winner] = {"A": first, "B": OTHER_SIDE[first], "C": "tie"}
    named = [choices[mark.upper()] for mark in _MARK.findall(reply) if mark.upper() in choices]
    return named[-1] if named else "invalid"


@dataclass
class ChatJudge(Judge):
    """A model that explains itself and then gives its verdict."""

    model: Model
    sampling: Sampling = Sampling()
    criteria: str | None = None
    both_orders: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        self.name, self.calls_per_pair = self.model.name, 1 + self.both_orders

    async def compare(self, verdict: Verdict, trace: Trace) -> None:
        def choice(reply: Reply, first: Side) -> Winner:
            return "invalid" if reply.cut_off else read_choice(reply.text, first)

        async def judge_round(first: Side) -> Round:
            request = replace(
                self.pair_request(verdict, first), usable=lambda reply: choice(reply, first) != "invalid"
            )
            reply = await trace.call("judge", self.model, request)
            return Round(first, choice(reply, first), reply.text)

        first = self.first_side(verdict)
        orders = (first, OTHER_SIDE[first]) if self.both_orders else (first,)
        verdict.rounds = [await judge_round(side) for side in orders]
        verdict.winner = winner_of(verdict.rounds)

    async def rate(self, rating: Rating, rubric: Rubric, trace: Trace) -> None:
        request = self.rubric_request(rating, rubric)
        request = replace(request, usable=lambda reply: None not in _read_ratings(reply, rubric).values())
        reply = await trace.call("judge", self.model, request)
        rating.ratings, rating.reasons = _read_ratings(reply, rubric), reply.text

    def pair_request(self, verdict: Verdict, first: Side) -> Request:
        standard = fill(templates.CRITERIA, criteria=self.criteria) if self.criteria else templates.VIRTUES
        system = fill(templates.JUDGE_SYSTEM, standard=standard)
        if verdict.reference:
            system += templates.REFERENCE_SYSTEM
        if has_two_transcripts(verdict):
            system += templates.TRANSCRIPTS_SYSTEM
        answer_a, answer_b = map(escape_markers, shown_answers(verdict, first))
        material = {"prompt": escape_markers(verdict.prompt.transcript()), "reference": _reference(verdict)}
        return self._request(system, fill(templates.JUDGE, **material, answer_a=answer_a, answer_b=answer_b))

    def rubric_request(self, rating: Rating, rubric: Rubric) -> Request:
        questions = "\n".join(f"{name}: {question}" for name, question in rubric.questions.items())
        marks = " or ".join(f"[[{mark}]]" for mark in rubric.scale)
        form = "\n".join(f"{name}: {marks}" for name in rubric.questions)
        criteria = fill(templates.CRITERIA, criteria=self.criteria) if self.criteria else ""
        system = fill(templates.RUBRIC_SYSTEM, questions=questions, criteria=criteria, form=form)
        material = {
            "prompt": escape_markers(rubric.question(rating.prompt)),
            "text": escape_markers(rating.text or ""),
        }
        return self._request(
            system, fill(templates.RUBRIC, **material, reference=_reference(rating), title=rubric.title)
        )

    def _request(self, system: str, user: str) -> Request:
        messages = [Message(role="system", content=system), Message(role="user", content=user)]
        return Request(messages, self.sampling, own_system=True, typical_tokens=VERDICT_TOKENS)


class LogprobJudge(ChatJudge):
    """A model that may not keep to the format, judged by the probability that it gives each verdict."""

    async def compare(self, verdict: Verdict, trace: Trace) -> None:
        async def logprobs(first: Side) -> dict[Winner, float]:
            scores = await self._scores(
                self.pair_request(verdict, first), templates.JUDGE_START, ("A", "B", "C"), trace
            )
            return {first: scores[0], OTHER_SIDE[first]: scores[1], "tie": scores[2]}

        orders = self.first_side(verdict), OTHER_SIDE[self.first_side(verdict)]
        one, other = both = await gather(map(logprobs, orders))
        verdict.rounds = [
            Round(first, highest(each), "", _shares(each)) for first, each in zip(orders, both, strict=True)
        ]
        # Summed over both orders, a fixed liking for one position cancels out.
        verdict.winner = highest({choice: one[choice] + other[choice] for choice in one})

    async def rate(self, rating: Rating, rubric: Rubric, trace: Trace) -> None:
        request, marks, ratings = (
            self.rubric_request(rating, rubric),
            tuple(rubric.scale),
            dict[str, int | None](),
        )
        for name in rubric.questions:
            scores = await self._scores(request, f"{name}: [[", marks, trace)
            ratings[name] = rubric.scale[marks[scores.index(max(scores))]]
        rating.ratings = ratings

    async def _scores(
        self, request: Request, start: str, choices: tuple[str, ...], trace: Trace
    ) -> list[float]:
        request = replace(request, sampling=Sampling(), start=start, choices=choices, typical_tokens=1)
        return (await trace.call("judge", self.model, request)).scores


def _reference(record: Verdict | Rating) -> str:
    return fill(templates.REFERENCE, reference=escape_markers(record.reference)) if record.reference else ""


def _read_ratings(reply: Reply, rubric: Rubric) -> dict[str, int | None]:
    ratings = {}
    for name in rubric.questions:
        label = rf"{name.replace('_', '[_ ]')}\W{{0,8}}?" if len(rubric.questions) > 1 else ""
        marks = re.findall(label + _MARK.pattern, reply.text.lower(), re.IGNORECASE)
        ratings[name] = rubric.scale.get(marks[-1]) if marks and not reply.cut_off else None
    return ratings


def _shares(logprobs: dict[Winner, float]) -> dict[str, float]:
    odds = {choice: math.exp(value - max(logprobs.values())) for choice, value in logprobs.items()}
    return {choice: round(value / sum(odds.values()), 4) for choice, value in odds.items()}
