"""A person at the terminal as the judge."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from dpgcli.judge.questions import MarkedJudge, Question
from dpgcli.models.cache import Store, key_of, open_marks
from dpgcli.records import Rating, Verdict


class AnnotationSession:
    """The questions that are still open. Each mark is stored at once, so quitting or a crash loses none."""

    def __init__(self, person: str, questions: list[Question], store: Store) -> None:
        self._person, self._store = person, store
        distinct = {self._key(question): question for question in questions}
        self.total = len(distinct)
        self._open = [question for question in reversed(distinct.values()) if self.mark_of(question) is None]
        self._answered: list[Question] = []

    @property
    def current(self) -> Question | None:
        return self._open[-1] if self._open else None

    @property
    def left(self) -> int:
        return len(self._open)

    def mark(self, option: str) -> None:
        question = self._open.pop()
        self._store.put(self._key(question), question.options[option][1])
        self._answered.append(question)

    def undo(self) -> None:
        if self._answered:
            self._open.append(self._answered.pop())
            self._store.delete(self._key(self._open[-1]))

    def mark_of(self, question: Question) -> Any:
        return self._store.get(self._key(question))

    def _key(self, question: Question) -> bytes:
        return key_of(person=self._person, about=question.about)


class PersonJudge(MarkedJudge):
    """`annotate` puts a session's open questions to the person."""

    def __init__(
        self, name: str, annotate: Callable[[AnnotationSession], None], criteria: str | None, seed: int
    ):
        self.name, self._annotate, self.criteria, self.seed = name, annotate, criteria, seed

    def remember(self, earlier: Iterable[Verdict | Rating]) -> None:
        """Take the marks in an earlier run's records, which may have been made on another machine."""
        with contextlib.closing(open_marks()) as store:
            for record in earlier:
                if isinstance(record, Verdict):
                    marks: list[Any] = [asdict(one) for one in record.rounds or []]
                else:
                    marks = list((record.ratings or {}).values())
                for question, mark in zip(self.questions(record), marks, strict=False):
                    store.put(key_of(person=self.name, about=question.about), mark)

    def collect(self, questions: list[Question]) -> list[Any]:
        with contextlib.closing(open_marks()) as store:
            session = AnnotationSession(self.name, questions, store)
            if session.current:
                self._annotate(session)
            return [session.mark_of(question) for question in questions]
