"""What is put to a person, on the screen or in a spreadsheet, and how their marks become records."""

from dataclasses import asdict, dataclass
from typing import Any

from dpgcli.judge.base import Judge, needs_marks, shown_answers, winner_of
from dpgcli.judge.rubrics import RUBRICS
from dpgcli.records import OTHER_SIDE, Rating, Round, Side, Verdict, Winner


@dataclass(frozen=True)
class Question:
    """One thing to mark. Nothing in it tells where a text came from."""

    about: list[str]  # what the mark depends on, whatever the order shown
    prompt: str
    panels: dict[str, str]
    asks: str
    options: dict[str, tuple[str, Any]]  # for each key: its caption, and the mark that it gives, as JSON


class MarkedJudge(Judge):
    marks_later = True
    both_orders = False

    def collect(self, questions: list[Question]) -> list[Any]:
        """The mark for each question, or None where there is none yet."""
        raise NotImplementedError

    def mark(self, records: list[Verdict | Rating]) -> None:
        asked = [self.questions(record) for record in records]
        marks = iter(self.collect([question for questions in asked for question in questions]))
        for record, questions in zip(records, asked, strict=True):
            given = [next(marks) for _ in questions]
            if not given or None in given:
                continue
            if isinstance(record, Verdict):
                record.rounds = [Round(**mark) for mark in given]
                record.winner = winner_of(record.rounds)
            else:
                record.ratings = dict(zip(RUBRICS[record.rubric].questions, given, strict=True))

    def questions(self, record: Verdict | Rating) -> list[Question]:
        """The questions about a record. There are none if it needs no judge."""
        prompt = record.prompt.transcript()
        shown = f"{prompt}\n\nReference answer: {record.reference}" if record.reference else prompt
        shown += f"\n\nCriteria: {self.criteria}" if self.criteria else ""
        standard = [self.criteria] if self.criteria else []
        if isinstance(record, Verdict):
            about = [record.prompt.id, prompt, record.a.text, record.b.text, *standard]
            first = self.first_side(record)
            orders = (first, OTHER_SIDE[first]) if self.both_orders else (first,)
            is_settled = record.error or record.rounds == []
            return [] if is_settled else [_which_is_better(record, side, about, shown) for side in orders]
        rubric, text = RUBRICS[record.rubric], record.text or ""
        options = {mark[0]: (mark, value) for mark, value in rubric.scale.items()}
        standard += [record.reference] if record.reference else []
        return [
            Question(
                [record.prompt.id, prompt, text, name, *standard], shown, {rubric.title: text}, asks, options
            )
            for name, asks in rubric.questions.items()
            if needs_marks(record, rubric)
        ]


def _which_is_better(verdict: Verdict, first: Side, about: list[str], prompt: str) -> Question:
    choices: dict[str, tuple[str, Winner]] = {
        "1": ("left", first),
        "2": ("right", OTHER_SIDE[first]),
        "t": ("tie", "tie"),
    }
    options = {key: (caption, asdict(Round(first, choice))) for key, (caption, choice) in choices.items()}
    panels = dict(zip(("Answer 1", "Answer 2"), shown_answers(verdict, first), strict=True))
    return Question(about, prompt, panels, "Which answer is better?", options)
