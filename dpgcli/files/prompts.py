"""A source of prompts, each with an id of its own."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from dpgcli.errors import InputError
from dpgcli.files import formats
from dpgcli.files.conversations import Conversation
from dpgcli.files.fields import Layout
from dpgcli.files.source import Source
from dpgcli.files.tables import Rows
from dpgcli.records import Prompt

Blame = Callable[[int, str], InputError]  # from a row's number and its fault to the error


def content_id(prompt: Prompt) -> str:
    """The id of a row that has none. It depends on the content alone, so two runs join."""
    content = [prompt.prompt, prompt.context, prompt.system, *prompt.history]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def lone_prompt(text: str, context: str = "", system: str = "") -> Prompt:
    if not text.strip():
        raise InputError("the prompt is empty")
    prompt = Prompt("", text, context, system)
    return replace(prompt, id=content_id(prompt))


class Ids:
    """Gives each row of one source its id, and refuses one that is taken."""

    def __init__(self) -> None:
        self._lines: dict[str, int] = {}
        self._repeats: Counter[str] = Counter()

    def assign(self, prompt: Prompt, line: int) -> Prompt:
        if not prompt.id:
            made = content_id(prompt)
            if made in self._lines:
                self._repeats[made] += 1
                made = f"{made}-{self._repeats[made] + 1}"
            prompt = replace(prompt, id=made)
        if prompt.id in self._lines:
            raise InputError(
                f"the id {prompt.id!r} is also on line {self._lines[prompt.id]}. Ids must differ"
            )
        self._lines[prompt.id] = line
        return prompt


def prompts_in(rows: Rows, layout: Layout, error: Blame) -> Iterator[tuple[Prompt, Conversation]]:
    ids = Ids()
    for number, row in rows:
        try:
            prompt, talk = layout.prompt(row)
            yield ids.assign(prompt, number), talk
        except InputError as cause:
            raise error(number, str(cause)) from None


class Prompts:
    """The prompts of a source. Iterating checks each row; a file can be iterated again."""

    def __init__(self, source: Source, layout: Layout, limit: int | None = None) -> None:
        self.source = source
        self.first_turn_only = 0  # rows whose later turns were left out
        self._layout = layout
        self._limit = limit
        self._peeked: Iterator[str] | None = None

    def __iter__(self) -> Iterator[Prompt]:
        lines, self._peeked = self._peeked or self.source.lines(), None
        rows = islice(formats.read_rows(self.source, lines, self._layout.has_prompt), self._limit)
        self.first_turn_only, prompt = 0, None
        for prompt, talk in prompts_in(rows, self._layout, self.source.error):
            self.first_turn_only += talk.later_turns
            yield prompt
        if not prompt:
            raise InputError(f"{self.source.name} holds no prompts")

    def as_text(self) -> str | None:
        """The whole input, if it is one prompt and not JSON records."""
        first, self._peeked = formats.first_line(self.source.lines())
        if formats.opens_json(first):
            return None
        return self.source.whole(begun=self._peeked).strip()
