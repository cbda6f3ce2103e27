"""Finding the answers to the same prompt in several files, and choosing which of them meet."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dpgcli.errors import InputError
from dpgcli.records import Answer, Prompt
from dpgcli.text import normalized

FEWEST_FOR_EXTRA_PAIRS = 4  # contestants


def schedule(count: int, baseline: int, seed: int, prompt_id: str) -> list[tuple[int, int]]:
    """The pairs of contestants to judge on one prompt.

    Each meets the baseline. From four contestants up, the others also meet in random pairs, which tells
    apart those that all beat the baseline. So the pairs grow with the contestants, and not with their square.
    """
    others = [index for index in range(count) if index != baseline]
    pairs = [(index, baseline) for index in others]
    if count >= FEWEST_FOR_EXTRA_PAIRS:
        random.Random(f"{seed} {prompt_id}").shuffle(others)
        pairs += sorted((min(pair), max(pair)) for pair in zip(others[::2], others[1::2], strict=False))
    return pairs


def shared_prompt(a: Answer, b: Answer) -> Prompt:
    """What both sides were asked. A system message or earlier answers that differ are left out of it."""
    one, other = a.prompt, b.prompt
    prompt = merge_prompts(one, other)
    if not (one.prompt and other.prompt):
        return prompt
    # Another tool's file may just not record the system message.
    systems = {side.prompt.system.strip() for side in (a, b) if side.prompt.system or side.method}
    return replace(
        prompt,
        system="" if len(systems) > 1 else prompt.system,
        history=one.history if one.history == other.history else [],
    )


def merge_prompts(one: Prompt, other: Prompt) -> Prompt:
    """Two records of one prompt as one. Either may hold no question."""
    if (
        one.prompt
        and other.prompt
        and (normalized(one.text), _user_turns(one)) != (normalized(other.text), _user_turns(other))
    ):
        raise InputError(
            f"the id {one.id!r} has two different prompts, passages or histories: "
            f"{one.prompt[:60]!r} and {other.prompt[:60]!r}. Compare answers to the same prompts"
        )
    filled = {
        name: getattr(one, name) or getattr(other, name) for name in ("system", "category", "reference")
    }
    return replace(one if one.prompt else other, **filled)


def _user_turns(prompt: Prompt) -> list[object]:
    return [message["content"] for message in prompt.history if message["role"] == "user"]


class Index:
    """Answers, found by id where both rows have one, and otherwise by prompt and passage."""

    def __init__(self, answers: Iterable[Answer]) -> None:
        self.left = {answer.prompt.id: answer for answer in answers}
        self._ids: dict[int, deque[str]] = defaultdict(deque)
        for answer in self.left.values():
            self._ids[hash(normalized(answer.prompt.text))].append(answer.prompt.id)

    def take(self, wanted: Prompt) -> Answer | None:
        if wanted.id in self.left:
            return self.left.pop(wanted.id)
        ids = self._ids.get(hash(normalized(wanted.text)), deque()) if wanted.prompt else deque()
        while ids and ids[0] not in self.left:
            ids.popleft()
        for candidate in ids:
            if candidate in self.left and not (
                _has_own_id(wanted) and _has_own_id(self.left[candidate].prompt)
            ):
                return self.left.pop(candidate)
        return None


def _has_own_id(prompt: Prompt) -> bool:
    """Whether the id came from a user's file, and not from the prompt's content."""
    return not any(prompt.id.startswith(one.content_id) for one in (prompt, replace(prompt, system="")))


def with_references(prompts: Iterable[Prompt], references: list[Answer]) -> Iterator[Prompt]:
    index = Index(references)
    return (_with_reference(prompt, index) for prompt in prompts)


def _with_reference(prompt: Prompt, references: Index) -> Prompt:
    if not (found := references.take(prompt)):
        return prompt
    merge_prompts(prompt, found.prompt)  # raises if it answers another question
    return replace(prompt, reference=found.text)


class Join:
    """For each row of the first file, the answers that every file has to its prompt.

    The first file is read as it goes. After an iteration, `unmatched` holds each file's other ids.
    """

    def __init__(
        self,
        files: list[Iterable[Answer]],
        names: list[str],
        questions: Mapping[str, Prompt],
        references: list[Answer],
    ) -> None:
        self._first, self._names, self._questions = files[0], names, questions
        self._others = [list(map(self._with_question, file)) for file in files[1:]]
        self._references = list(map(self._with_question, references))
        self.unmatched: list[list[str]] = []

    def __iter__(self) -> Iterator[list[Answer]]:
        indexes, references = [Index(answers) for answers in self._others], Index(self._references)
        labels, self.unmatched = None, [[] for _ in self._names]
        for first in map(self._with_question, self._first):
            found = [first, *(index.take(first.prompt) for index in indexes)]
            answers = [answer for answer in found if answer]
            if len(answers) < len(found):
                for ids, answer in zip(self.unmatched, found, strict=True):
                    ids += [answer.prompt.id] if answer else []
                continue
            prompt = first.prompt
            for answer in answers[1:]:
                prompt = merge_prompts(prompt, answer.prompt)
            if not prompt.prompt:
                raise InputError(
                    f"the answers with id {prompt.id!r} hold no question. Supply it with --prompts FILE"
                )
            prompt, labels = _with_reference(prompt, references), labels or _labels(answers, self._names)
            yield [
                replace(
                    answer,
                    label=label,
                    prompt=replace(
                        answer.prompt if answer.prompt.prompt else prompt,
                        id=prompt.id,
                        reference=prompt.reference,
                    ),
                )
                for answer, label in zip(answers, labels, strict=True)
            ]
        for ids, index in zip(self.unmatched[1:], indexes, strict=True):
            ids += index.left
        if not labels and indexes:
            hint = "If one holds no questions, supply them with --prompts"
            raise InputError(f"{' and '.join(self._names)} have no id or prompt in common. {hint}")

    def _with_question(self, answer: Answer) -> Answer:
        given = self._questions.get(answer.prompt.id)
        return replace(answer, prompt=merge_prompts(given, answer.prompt)) if given else answer


def _labels(answers: list[Answer], names: list[str]) -> list[str]:
    """The shortest names that tell the files apart."""
    methods = [answer.method or answer.style or "" for answer in answers]
    makers = [answer.responder or "" for answer in answers]
    if len(set(makers)) == 1 and all(methods):
        made = [
            methods,
            [f"{method} ({answer.policy})" for method, answer in zip(methods, answers, strict=True)],
        ]
    else:
        made = [
            [
                f"{method} ({maker})" if method else maker
                for method, maker in zip(methods, makers, strict=True)
            ]
        ]
    given = [answer.label or "" for answer in answers]
    for labels in (given, *made, [Path(name).stem for name in names], names):
        if all(labels) and len(set(labels)) == len(labels):
            return labels
    return [chr(ord("a") + index) for index in range(len(names))]
