"""Keeping the few facts that a report needs of each record, so that large files take little memory."""

import sys
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dpgcli.errors import InputError
from dpgcli.records import Answer, Json, Prompt, Rating, Side, Verdict, Winner, message_text
from dpgcli.report.answer_style import style_gaps
from dpgcli.report.sample import Sample
from dpgcli.text import normalized

EXAMPLE_CHARACTERS = 12_000_000  # for all of a page's examples together


class AnswerFacts(NamedTuple):
    """What one answer was and took. An amount is None if it is not known."""

    digest: int
    characters: int
    failed: bool
    cut_off: bool
    fallback: str | None
    calls: float | None
    input_tokens: float | None
    output_tokens: float | None
    seconds: float | None
    cost: float | None


@dataclass(eq=False)
class Contestant:
    """A source of answers: a method, a model or a system message."""

    label: str
    responder: str | None
    file: str
    policy: str | None = None
    answers: dict[int, AnswerFacts] = field(default_factory=dict)  # by row

    def add(self, row: int, answer: Answer) -> None:
        self.policy, self.responder = self.policy or answer.policy, self.responder or answer.responder
        text, calls = answer.text, answer.calls or ()
        self.answers[row] = AnswerFacts(
            hash(text.strip()),
            len(text),
            bool(answer.problem),
            bool(answer.cut_off),
            sys.intern(answer.fallback) if answer.fallback else None,
            len(calls) or None,  # an answer that came from a log took calls too, but not ours
            total([call.input_tokens for call in calls] or [None]),
            total([call.output_tokens for call in calls] or [None]),
            total([call.added_seconds for call in calls] or [None]),
            total([call.cost for call in calls] or [None]),
        )


class Standard(NamedTuple):
    """Who judged, and by what. Only verdicts by one standard can be ranked together."""

    judge: str
    criteria: str | None
    rubric: str | None = None


class Outcome(NamedTuple):
    row: int  # is the same for the same id and question in every file
    prompt: int  # is the same for every repeat of a prompt
    winner: Winner | Literal["failed"]
    category: str
    identical: bool = False
    rounds: tuple[tuple[Side, Winner], ...] = ()  # (the side shown first, the choice)
    rewards: tuple[float, float] | None = None


@dataclass(eq=False)
class Matchup:
    """One file's verdicts on two contestants, by one standard."""

    a: Contestant
    b: Contestant
    standard: Standard
    file: str
    outcomes: list[Outcome] = field(default_factory=list)
    style_gaps: "array[float]" = field(default_factory=lambda: array("d"))  # four for each outcome
    unjudged: int = 0
    cancels_position: bool = False  # the judge's probabilities were summed over both orders
    judge_cost: float | None = 0.0
    examples: Sample[Verdict] = field(default_factory=Sample)


class Marks(NamedTuple):
    prompt: int
    category: str
    failed: bool
    given: dict[str, int | None]  # is empty if the row failed, or had nothing to rate


@dataclass(eq=False)
class RatingSet:
    """One file's ratings of one contestant, by one standard."""

    contestant: Contestant
    standard: Standard
    file: str
    marks: dict[int, Marks] = field(default_factory=dict)  # by row
    unjudged: int = 0
    examples: Sample[Rating] = field(default_factory=Sample)


_Identity = tuple[str, str | None]  # a label and a responder


class ReportData:
    """Everything that has been read for a report. Whole records are kept only `with_examples`."""

    def __init__(self, with_examples: bool = False) -> None:
        self.matchups: dict[tuple[str, _Identity, _Identity, Standard], Matchup] = {}
        self.rating_sets: dict[tuple[str, _Identity, Standard], RatingSet] = {}
        self.answer_sets: dict[tuple[str, str], Contestant] = {}
        self.runs: dict[str, list[Json]] = {}  # each training run's metrics
        self._with_examples = with_examples
        self._prompt_of_row: dict[int, int] = {}
        self._prompt_of_id: dict[str, int] = {}
        self._prompt_of_content: dict[int, int] = {}
        self._last_responder: dict[str, str | None] = {}

    def add(self, record: Verdict | Rating | Answer, file: str = "") -> None:
        if isinstance(record, Verdict):
            self._add_verdict(record, file)
        elif isinstance(record, Rating):
            self._add_rating(record, file)
        else:
            label = " ".join(filter(None, [record.label or record.method, record.responder]))
            contestant = self.answer_sets.setdefault((file, label), Contestant(label, record.responder, file))
            contestant.add(len(contestant.answers), record)

    def _add_verdict(self, verdict: Verdict, file: str) -> None:
        a, b = self._identify(verdict.a, "a"), self._identify(verdict.b, "b")
        standard = Standard(verdict.judge, verdict.criteria)
        if not (matchup := self.matchups.get((file, a, b, standard))):
            matchup = Matchup(Contestant(*a, file), Contestant(*b, file), standard, file)
            self.matchups[file, a, b, standard] = matchup
            self._share_example_space()
        row, prompt = self._locate(verdict.prompt, verdict.b.prompt)
        if row in matchup.a.answers:
            raise InputError(f"the id {verdict.prompt.id!r} is judged twice, and would count as two prompts")
        matchup.a.add(row, verdict.a)
        matchup.b.add(row, verdict.b)
        text_a, text_b, rewards = verdict.a.text, verdict.b.text, verdict.rewards or {}
        matchup.outcomes.append(
            Outcome(
                row,
                prompt,
                "failed" if verdict.error else verdict.winner or "invalid",
                sys.intern(verdict.prompt.category),
                is_identical_tie(verdict),
                tuple((one.first, one.choice) for one in verdict.rounds or ()),
                (rewards["a"], rewards["b"]) if len(rewards) == 2 else None,
            )
        )
        matchup.style_gaps.extend(style_gaps(text_a, text_b))
        matchup.cancels_position |= any(one.probabilities for one in verdict.rounds or ())
        matchup.unjudged = max(matchup.unjudged, verdict.unjudged or 0)
        matchup.judge_cost = total([matchup.judge_cost, *(call.cost for call in verdict.calls)])
        if self._with_examples:
            matchup.examples.offer(verdict, self._example_space)

    def _add_rating(self, rating: Rating, file: str) -> None:
        label, responder = self._identify(rating.answer, "answers") if rating.answer else ("answers", None)
        identity = rating.label or label, responder
        standard = Standard(rating.judge, rating.criteria, rating.rubric)
        if not (ratings := self.rating_sets.get((file, identity, standard))):
            ratings = RatingSet(Contestant(*identity, file), standard, file)
            self.rating_sets[file, identity, standard] = ratings
            self._share_example_space()
        row, prompt = self._locate(rating.prompt, rating.prompt)
        if row in ratings.marks:
            raise InputError(f"the id {rating.prompt.id!r} is rated twice, and would count as two prompts")
        given = {} if rating.error else rating.ratings or {}
        ratings.marks[row] = Marks(prompt, sys.intern(rating.prompt.category), bool(rating.error), given)
        ratings.unjudged = max(ratings.unjudged, rating.unjudged or 0)
        if rating.answer:
            ratings.contestant.add(row, rating.answer)
        if self._with_examples:
            ratings.examples.offer(rating, self._example_space)

    def _identify(self, answer: Answer, default_label: str) -> _Identity:
        label = answer.label or answer.method or answer.responder or default_label
        if answer.method in (None, "logged") and not answer.calls:
            return label, None  # a log is one contestant, even if it names several models
        # A row that failed before any call may name no responder.
        self._last_responder[label] = answer.responder or self._last_responder.get(label)
        return label, self._last_responder[label]

    def _locate(self, prompt: Prompt, as_answered: Prompt) -> tuple[int, int]:
        """A key for the row, and a number that all repeats of its prompt, and all turns of a chat, share."""
        earlier = [message_text(one) for one in as_answered.history if one["role"] == "user"]
        question = hash((normalized(prompt.text), *earlier, repr([prompt.parts, prompt.tool_turns])))
        row = hash((prompt.id, question))
        if (number := self._prompt_of_row.get(row)) is None:
            chat, is_later_turn, _ = prompt.id.rpartition("/turn")
            if is_later_turn and chat in self._prompt_of_id:
                number = self._prompt_of_id[chat]
            else:
                known = self._prompt_of_content
                number = known.setdefault(hash((question, prompt.system)), len(known))
            self._prompt_of_row[row] = self._prompt_of_id[prompt.id] = number
        return row, number

    @property
    def _example_space(self) -> int:
        return EXAMPLE_CHARACTERS // (len(self.matchups) + len(self.rating_sets))

    def _share_example_space(self) -> None:
        if self._with_examples:
            groups: list[Matchup | RatingSet] = [*self.matchups.values(), *self.rating_sets.values()]
            for group in groups:
                group.examples.shrink(self._example_space)


def is_identical_tie(verdict: Verdict) -> bool:
    return verdict.winner == "tie" and not verdict.error and verdict.answers_are_identical


def total(amounts: Iterable[float | None]) -> float | None:
    """The sum, which one unknown amount makes unknown."""
    result: float = 0
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result
