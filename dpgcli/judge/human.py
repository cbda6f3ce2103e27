"""A person as the judge: the questions to put to them, and a record of each mark as it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dpgcli.judge.pairwise import OTHER, first_side, settled, verdict_row
from dpgcli.judge.rubric import Rubric
from dpgcli.models.cache import Cache, key_of
from dpgcli.records import Answer, Pair, Row


@dataclass(frozen=True)
class Question:
    """One screen. Nothing in it tells where a text came from."""

    about: list[str]  # what the mark depends on, whatever the order shown
    prompt: str
    panels: dict[str, str]
    asks: str
    options: dict[str, tuple[str, Any]]  # for each key: its caption, and the mark that it gives


@dataclass(frozen=True)
class Task:
    """A row to be made from the marks for some questions."""

    questions: list[Question]
    row: Callable[[list[Any]], Row]
    marks_in: Callable[[Row], list[Any]]  # the reverse, for a row that an earlier sitting wrote


def pair_task(pair: Pair, judge: str, seed: int) -> Task:
    if outcome := settled(pair):
        return Task([], lambda _: verdict_row(pair, judge, **outcome), lambda _: [])
    first, prompt = first_side(seed, pair.prompt.id), pair.prompt.transcript()
    options = {
        key: (caption, {"first": first, "text": "", "choice": choice})
        for key, caption, choice in (("1", "left", first), ("2", "right", OTHER[first]), ("t", "tie", "tie"))
    }
    question = Question(
        [pair.prompt.id, prompt, pair.a.response, pair.b.response],
        f"{prompt}\n\nReference answer: {pair.reference}" if pair.reference else prompt,
        dict(zip("12", pair.shown(first), strict=True)),
        "Which answer is better?",
        options,
    )

    def marks_in(row: Row) -> list[Any]:
        same = [row.get(side, {}).get("response") for side in "ab"] == question.about[2:]
        return list(row.get("rounds", [])) if same else []

    return Task(
        [question], lambda marks: verdict_row(pair, judge, rounds=marks, winner=marks[0]["choice"]), marks_in
    )


def rubric_task(answer: Answer, judge: str, rubric: Rubric) -> Task:
    blank, text, prompt = rubric.row(answer, judge), rubric.text(answer), answer.prompt.transcript()
    if not text:
        return Task([], lambda _: blank, lambda _: [])
    options = {mark[0]: (mark, value) for mark, value in rubric.scale.items()}
    return Task(
        [
            Question([answer.prompt.id, prompt, text, name], prompt, {rubric.title: text}, asks, options)
            for name, asks in rubric.questions.items()
        ],
        lambda marks: blank | {"ratings": dict(zip(rubric.questions, marks, strict=True))},
        lambda row: list(row.get("ratings", {}).values()) if row.get("text") == text else [],
    )


class Sitting:
    """Marks go into the cache at each key press, so quitting or a crash loses none."""

    def __init__(self, judge: str, tasks: list[Task], earlier: list[Row | None], cache: Cache | None) -> None:
        self._judge, self._tasks, self._cache = judge, tasks, cache
        self._marks: dict[bytes, Any] = {}
        for task, row in zip(tasks, earlier, strict=True):
            keys = [self._key(question) for question in task.questions]
            self._marks |= {key: mark for key in keys if cache and (mark := cache.get(key)) is not None}
            self._marks |= zip(keys, task.marks_in(row) if row else [], strict=False)
        questions = [question for task in tasks for question in task.questions]
        self.total = len(questions)
        self._open = [question for question in reversed(questions) if self._key(question) not in self._marks]
        self._answered: list[Question] = []

    @property
    def current(self) -> Question | None:
        return self._open[-1] if self._open else None

    @property
    def left(self) -> int:
        return len(self._open)

    def mark(self, option: str) -> None:
        question = self._open[-1]
        key = self._key(question)
        self._marks[key] = question.options[option][1]
        self._answered.append(self._open.pop())
        if self._cache:
            self._cache.put(key, self._marks[key])

    def undo(self) -> None:
        if self._answered:
            self._open.append(self._answered.pop())
            del self._marks[key := self._key(self._open[-1])]
            if self._cache:
                self._cache.delete(key)

    def rows(self) -> list[Row]:
        """A row for each task whose questions have all been answered."""
        marks = (
            [self._marks.get(self._key(question)) for question in task.questions] for task in self._tasks
        )
        return [task.row(given) for task, given in zip(self._tasks, marks, strict=True) if None not in given]

    def _key(self, question: Question) -> bytes:
        return key_of(person=self._judge, about=question.about)
