"""Finding the prompt, its passage and its id among a row's fields, whatever they are called."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from dpgcli.errors import InputError
from dpgcli.files.conversations import Conversation, read_conversation, read_messages
from dpgcli.records import Call, Derivation, Prompt, Row, is_ours, require_known_format

PROMPT = ("prompt", "instruction", "question", "text", "turns", "messages", "conversations", "body", "input")
CONTEXT = ("context", "input")
ID = ("id", "question_id", "uid", "idx", "key", "custom_id")

# What our own rows hold about a derivation. It is carried over or made anew, so it is not `meta`.
_DERIVATION = ("v", "style", "policy", "fallback", "error", "calls", "cut_off")


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


class Fields:
    """A row whose fields are taken by name, in any letter case. What is left is its `meta`."""

    def __init__(self, row: Row) -> None:
        self.left = dict(row)
        # Of "Prompt" and "prompt", the exact spelling counts.
        self._keys = {_plain(key): key for key in sorted(row, key=lambda key: key == _plain(key))}

    def find(self, *names: str) -> str | None:
        keys = (self._keys.get(_plain(name)) for name in names)
        return next((key for key in keys if key is not None and self.left.get(key) is not None), None)

    def take(self, *names: str) -> Any:
        """The first of `names` that holds something. Blank fields on the way are dropped."""
        for name in names:
            value = self.left.pop(self._keys.get(_plain(name), name), None)
            if value is not None and value != [] and not (isinstance(value, str) and not value.strip()):
                return value
        return None

    def text(self, *names: str) -> str:
        value = self.take(*names)
        if isinstance(value, float) and (value.is_integer() or value != value):
            return str(int(value)) if value == value else ""  # pandas writes 1 as 1.0 and nothing as NaN
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return "\n\n".join(value)
        if isinstance(value, list | dict):
            raise InputError(f"{names[0]!r} must be text, not a {type(value).__name__}")
        return "" if value is None else str(value)


@dataclass(frozen=True)
class Layout:
    """The user's names for fields, where they are not the usual ones."""

    field: str | None = None
    derived_field: str | None = None

    @property
    def prompt_names(self) -> tuple[str, ...]:
        return (self.field,) if self.field else PROMPT

    def has_prompt(self, names: Iterable[str]) -> bool:
        return not set(map(_plain, self.prompt_names)).isdisjoint(map(_plain, names))

    def prompt(self, row: Row, required: bool = True) -> tuple[Prompt, Conversation]:
        """The prompt in `row`. Its id is empty if the row has none, and so is its text if not `required`."""
        ours = is_ours(row)
        if ours:
            require_known_format(row, "this row")
        fields = Fields(row)
        talk = self._conversation(fields, row) if required or self.has_prompt(row) else Conversation("")
        prompt_id = re.sub(r"^(\d+)\.0$", r"\1", fields.text(*ID).strip())  # a spreadsheet's 1.0 is 1
        context = fields.text(*CONTEXT)
        system = "\n\n".join(filter(None, dict.fromkeys([fields.text("system"), talk.system])))
        history = [*read_messages(fields.take("history") or []), *talk.history]
        category = fields.text("category") if isinstance(row.get("category", ""), str | int | float) else ""
        derivation = self._derivation(fields, row if ours else {})
        meta = fields.left
        if ours:
            carried = meta.pop("meta", {})
            meta = {key: value for key, value in meta.items() if key not in _DERIVATION}
            meta = {**carried, **meta} if isinstance(carried, dict) else {"meta": carried, **meta}
        return Prompt(prompt_id, talk.prompt, context, system, history, category, meta, derivation), talk

    def _conversation(self, fields: Fields, row: Row) -> Conversation:
        key = fields.find(*self.prompt_names)
        if key is None:
            found = ", ".join(map(repr, list(row)[:30])) or "none"
            if self.has_prompt(row):
                raise InputError("the prompt is empty")
            if self.field:
                raise InputError(f"no field {self.field!r}. The fields are: {found}")
            raise InputError(f"no prompt found. The fields are: {found}. Name the right one with --field")
        value = fields.left.pop(key)
        if isinstance(value, dict) and "messages" in value:  # the body of a batch request
            if rest := {name: item for name, item in value.items() if name != "messages"}:
                fields.left[key] = rest
            value = value["messages"]
        if not isinstance(value, str | list):
            raise InputError(f"{key!r} must be text or a list of messages. Name another field with --field")
        talk = Conversation(value) if isinstance(value, str) else read_conversation(value)
        if not talk.prompt.strip():
            raise InputError(f"the prompt ({key!r}) is empty")
        if talk.later_turns or talk.answer is not None:
            fields.left[key] = row[key]
        return talk

    def _derivation(self, fields: Fields, own: Row) -> Derivation | None:
        if self.derived_field:
            holder = fields if fields.find(self.derived_field) else Fields(own.get("meta", {}))
            if not holder.find(self.derived_field):
                raise InputError(f"no field {self.derived_field!r} to take the rewrite from")
            return Derivation(holder.text(self.derived_field))
        rewrite = fields.text("derived_prompt")
        if not own:
            return Derivation(rewrite) if rewrite else None
        # A failed answer is worth another try. A failed derivation is not the next command's to redo.
        is_derivation = "method" not in own
        if not rewrite and not (is_derivation and "style" in own):
            return None
        return Derivation(
            rewrite or None,
            own.get("style"),
            own.get("policy"),
            own.get("fallback") if is_derivation else None,
            own.get("error") if is_derivation else None,
            [
                cast(Call, call)
                for call in own["calls"]
                if isinstance(call, dict) and call.get("step") == "derive"
            ],
        )
