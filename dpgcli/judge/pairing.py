"""Joining two answer files, row by row."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from dpgcli.errors import InputError
from dpgcli.records import Answer, Pair, Prompt


def _question(prompt: Prompt) -> str:
    return " ".join(prompt.with_passage(prompt.prompt).split())


def _shared_prompt(one: Prompt, other: Prompt) -> Prompt:
    if not (one.prompt and other.prompt):
        return one if one.prompt else other
    systems = {one.system.strip(), other.system.strip()} - {""}
    if _question(one) != _question(other) or len(systems) > 1 or one.history != other.history:
        raise InputError(
            f"the id {one.id!r} has two different prompts, passages, system messages or histories: "
            f"{one.prompt[:60]!r} and {other.prompt[:60]!r}. Compare answers to the same prompts"
        )
    return replace(one, system=one.system or other.system, category=one.category or other.category)


def asked(answer: Answer, questions: Mapping[str, Prompt]) -> Answer:
    """`answer` with its question from `questions`, if that has one for its id."""
    given = questions.get(answer.prompt.id)
    return replace(answer, prompt=_shared_prompt(given, answer.prompt)) if given else answer


def require_question(prompt: Prompt) -> None:
    if not prompt.prompt:
        raise InputError(f"the answers with id {prompt.id!r} hold no question. Supply it with --prompts FILE")


class Index:
    """Answers, found by id where both rows have one, and otherwise by prompt and passage."""

    def __init__(self, answers: Iterable[Answer]) -> None:
        self.left = {answer.prompt.id: answer for answer in answers}
        self._ids: dict[int, deque[str]] = defaultdict(deque)
        for answer in self.left.values():
            self._ids[hash(_question(answer.prompt))].append(answer.prompt.id)

    def take(self, wanted: Answer) -> Answer | None:
        if wanted.prompt.id in self.left:
            return self.left.pop(wanted.prompt.id)
        ids = self._ids.get(hash(_question(wanted.prompt)), deque()) if wanted.prompt.prompt else deque()
        while ids and ids[0] not in self.left:
            ids.popleft()
        for candidate in ids:
            if candidate in self.left and not (wanted.named and self.left[candidate].named):
                return self.left.pop(candidate)
        return None


class Pairs:
    """The pairs in A's order. Afterwards, `only_a` and `only_b` hold the ids that found no partner."""

    def __init__(
        self,
        a: Iterable[Answer],
        b: Iterable[Answer],
        names: tuple[str, str],
        prompts: Iterable[Prompt] = (),
        references: Iterable[Answer] = (),
    ) -> None:
        self._a, self._b, self._names = a, b, names
        self._asked = partial(asked, questions={prompt.id: prompt for prompt in prompts})
        self._references = list(references)
        self.only_a: list[str] = []
        self.only_b: list[str] = []
        self.with_reference = 0

    def __iter__(self) -> Iterator[Pair]:
        others, references = Index(map(self._asked, self._b)), Index(map(self._asked, self._references))
        labels = None
        self.only_a, self.with_reference = [], 0
        for a in map(self._asked, self._a):
            b = others.take(a)
            if b is None:
                self.only_a.append(a.prompt.id)
                continue
            labels = labels or self._labels(a, b)
            prompt = _shared_prompt(a.prompt, b.prompt)
            require_question(prompt)
            reference = references.take(replace(a, prompt=prompt))
            if reference:
                _shared_prompt(prompt, reference.prompt)
                self.with_reference += 1
            a, b = (
                replace(x, details={"label": label, **x.details})
                for x, label in zip((a, b), labels, strict=True)
            )
            yield Pair(prompt, a, b, reference.response if reference else "")
        self.only_b = list(others.left)
        if not labels:
            hint = "If one holds no questions, supply them with --prompts"
            raise InputError(f"{self._names[0]} and {self._names[1]} have no id or prompt in common. {hint}")

    def _labels(self, a: Answer, b: Answer) -> tuple[str, str]:
        """The shortest names that tell the two files apart."""
        makers = [str(x.details.get("responder", "")) for x in (a, b)]
        methods = [str(x.details.get("method", "")) for x in (a, b)]
        policies = [
            f"{method} ({x.details.get('policy')})" for method, x in zip(methods, (a, b), strict=True)
        ]
        both = [
            f"{method} ({maker})" if method else maker for method, maker in zip(methods, makers, strict=True)
        ]
        candidates = [methods, policies] if makers[0] == makers[1] and all(methods) else [both]
        for first, second in (*candidates, [Path(name).stem for name in self._names], self._names):
            if first != second:
                return first, second
        return "a", "b"
