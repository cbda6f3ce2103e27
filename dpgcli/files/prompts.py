"""Reading prompts."""

from collections.abc import Iterable, Iterator

from dpgcli.files.fields import Fields
from dpgcli.files.prompt_rows import has_prompt, read_prompt
from dpgcli.files.reader import Ids, Reader
from dpgcli.files.rows import first_line, opens_json
from dpgcli.records import Json, Prompt


class Prompts(Reader[Prompt]):
    noun = "prompts"
    _has_later_turns = False

    def wanted(self, names: Iterable[str]) -> bool:
        return has_prompt(self.options, names)

    def read(self, row: Json, ids: Ids, number: int) -> tuple[Prompt, Fields]:
        prompt, fields, _ = read_prompt(row, self.options)
        self._has_later_turns |= bool(prompt.later_turns)
        return ids.assign(prompt, number), fields

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        if self._has_later_turns and not self.options.all_turns:
            yield (
                "Only the first turn is used in rows that have several. `dpg ask --all-turns` "
                "answers them all."
            )

    def as_text(self) -> str | None:
        """The whole of a pipe, if it is one text and not JSON records."""
        assert self.source
        first, self.begun = first_line(self.source.lines())
        return None if opens_json(first) else self.source.whole(begun=self.begun).strip()
