"""The examples that a reader can browse on the page, as titled blocks of text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dpgcli.records import Answer, Prompt, Rating, Side, Verdict, as_transcript
from dpgcli.report.contestants import Roster
from dpgcli.report.data import Matchup, RatingSet, ReportData, is_identical_tie
from dpgcli.report.glossary import explain_fallback
from dpgcli.report.ratings import CORRECT
from dpgcli.report.summary import titles_of

MAX_TEXT = 200_000  # characters of one block

Block = tuple[str, str]  # a title, and the text under it
_Draft = tuple[str, str | None]

_GRADES = {"a": "right", "b": "wrong", "tie": "rated", "invalid": "no grade", "failed": "failed"}


@dataclass
class ShownExample:
    id: str
    prompt: str
    category: str
    outcome: str  # a key of its group's `outcomes`, or `identical`, which is a kind of tie
    before: list[Block]
    sides: list[list[Block]]
    after: list[Block]


@dataclass
class ExampleGroup:
    title: str
    total: int
    outcomes: dict[str, str]
    rows: list[ShownExample]


def example_groups(data: ReportData) -> list[ExampleGroup]:
    roster = Roster(data)
    # The pairs that met on only some prompts come last.
    matchups = sorted(data.matchups.values(), key=lambda matchup: -len(matchup.outcomes))
    return [
        _verdict_group(group, title, roster) if isinstance(group, Matchup) else _rating_group(group, title)
        for group, title in titles_of([*matchups, *data.rating_sets.values()], roster).items()
    ]


def _verdict_group(matchup: Matchup, title: str, roster: Roster) -> ExampleGroup:
    names: dict[Side, str] = {"a": roster.name(matchup.a), "b": roster.name(matchup.b)}
    outcomes: dict[str, str] = {side: f"{name} won" for side, name in names.items()}
    outcomes |= {"tie": "tie", "invalid": "invalid", "failed": "failed"}

    def example(verdict: Verdict) -> ShownExample:
        outcome: str = "failed" if verdict.error else verdict.winner or "invalid"
        after: list[_Draft] = [("Why there is no verdict", verdict.error)]
        if is_identical_tie(verdict) and not verdict.rounds:
            outcome = "identical"
            after.append(("Why this is a tie", "The answers were identical, so the judge was not asked."))
        for one in verdict.rounds or ():
            heading = f"The judge, shown {names[one.first]} first (as A): {outcomes[one.choice]}"
            after.append((heading, one.text or "This judge gives no reasons."))
        answers: dict[Side, Answer] = {"a": verdict.a, "b": verdict.b}
        sides = [
            _answer(answer, names[side], verdict.prompt, (verdict.rewards or {}).get(side))
            for side, answer in answers.items()
        ]
        return _example(verdict, outcome, sides, after)

    return ExampleGroup(
        title, matchup.examples.total, outcomes, list(map(example, matchup.examples.records()))
    )


def _rating_group(ratings: RatingSet, title: str) -> ExampleGroup:
    def example(rating: Rating) -> ShownExample:
        given = rating.ratings or {}
        if rating.error or not given or None in given.values():
            outcome = "failed" if rating.error else "invalid"
        else:
            outcome = "tie" if CORRECT not in given else "a" if given[CORRECT] else "b"
        marks = "" if CORRECT in given else "\n".join(f"{name}: {mark}" for name, mark in given.items())
        after = [("Why there is no grade", rating.error), ("Marks", marks), ("The judge", rating.reasons)]
        rated: Iterable[_Draft] = [("The text that was rated", rating.text)]
        if rating.answer:
            rated = _answer(rating.answer, ratings.contestant.label, rating.prompt, None)
        return _example(rating, outcome, [rated], after)

    rows = list(map(example, ratings.examples.records()))
    outcomes = {key: text for key, text in _GRADES.items() if any(row.outcome == key for row in rows)}
    return ExampleGroup(title, ratings.examples.total, outcomes, rows)


def _example(
    record: Verdict | Rating, outcome: str, sides: Iterable[Iterable[_Draft]], after: Iterable[_Draft]
) -> ShownExample:
    prompt = record.prompt
    before = [
        ("System message", prompt.system),
        ("Earlier turns", as_transcript(prompt.history)),
        (f"Prompt (id {prompt.id})", prompt.prompt),
        ("Passage", prompt.context),
        ("The right answer", record.reference),
    ]
    columns = [_blocks(side) for side in sides]
    return ShownExample(
        prompt.id, prompt.prompt[:300], prompt.category, outcome, _blocks(before), columns, _blocks(after)
    )


def _answer(answer: Answer, name: str, shared: Prompt, reward: float | None) -> Iterator[_Draft]:
    notes = [
        "cut off at the token limit or in a loop" if answer.cut_off else "",
        "" if reward is None else f"score {reward:.3f}",
    ]
    yield ", ".join(filter(None, [f"Answer from {name}", *notes])), answer.text or "(no answer)"
    if answer.fallback:
        yield (
            f"Fallback: {answer.fallback}",
            f"This is the plain answer, because {explain_fallback(answer.fallback)}.",
        )
    if answer.prompt.system != shared.system:
        yield "Its system message", answer.prompt.system
    if answer.prompt.history != shared.history:
        yield "Its earlier turns", as_transcript(answer.prompt.history)
    yield "Its rewrite of the prompt (the derived prompt)", answer.derived_prompt
    if answer.chosen is None:
        yield "Its answer to that rewrite (the example)", answer.derived_response
    elif not answer.chosen:
        yield "The answer that this rewrite guided, which lost to the plain one", answer.derived_response
    for more in answer.more_examples or ():
        yield "Another rewrite, and its answer", f"{more.derived_prompt}\n\n{more.derived_response}"


def _blocks(drafts: Iterable[_Draft]) -> list[Block]:
    return [(title, _shortened(text)) for title, text in drafts if text]


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}\n[{len(text) - MAX_TEXT:,} more characters]"
