"""The rows that dpg reads and writes. `docs/files.md` is their specification."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from dpgcli.errors import InputError

VERSION = 1
RUN_FILE = "run.json"  # in the folder that `dpg train` writes

Row = dict[str, Any]


class Message(TypedDict):
    role: str
    content: str


class Call(TypedDict):
    """One model call. Counts and cost are None when the server or the price list does not give them."""

    step: str
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    seconds: float
    finish_reason: str
    cached: bool
    sent: NotRequired[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Derivation:
    """A policy's rewrite of a prompt, or the reason (`fallback`, `error`) why there is none to use."""

    derived_prompt: str | None
    style: str | None = None
    policy: str | None = None
    fallback: str | None = None
    error: str | None = None
    calls: list[Call] = field(default_factory=list)

    def fields(self) -> Row:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    prompt: str
    context: str = ""
    system: str = ""
    history: list[Message] = field(default_factory=list)
    category: str = ""
    meta: Row = field(default_factory=dict)
    derivation: Derivation | None = None

    def with_passage(self, question: str) -> str:
        """`question`, the original or a rewrite, followed by the passage word for word."""
        return f"{question}\n\n{self.context}" if self.context else question

    def messages(self, text: str) -> list[Message]:
        """The conversation that puts `text` to the responder."""
        system = [Message(role="system", content=self.system)] if self.system else []
        return [*system, *self.history, Message(role="user", content=text)]

    def transcript(self) -> str:
        """All that the responder was told, as one text for a judge."""
        *before, last = self.messages(self.with_passage(self.prompt))
        if not before:
            return last["content"]
        return "\n\n".join(f"{message['role'].title()}: {message['content']}" for message in (*before, last))

    def row(self, **results: Any) -> Row:
        """An output row: this prompt's fields, then the results that are not None."""
        given = {name: getattr(self, name) for name in ("context", "system", "history", "category", "meta")}
        return {
            "v": VERSION,
            "id": self.id,
            "prompt": self.prompt,
            **{name: value for name, value in given.items() if value},
            **{name: value for name, value in results.items() if value is not None},
        }


@dataclass(frozen=True, slots=True)
class Answer:
    """A row of an answer file. Its `prompt.prompt` is empty if the file holds no questions."""

    prompt: Prompt
    response: str
    named: bool = True  # its id came from a user's file, not from its content
    details: Row = field(default_factory=dict)  # how it was made: method, responder, calls and so on

    @property
    def problem(self) -> str | None:
        return self.details.get("error") or (None if self.response.strip() else "the answer is empty")


@dataclass(frozen=True, slots=True)
class Pair:
    prompt: Prompt
    a: Answer
    b: Answer
    reference: str = ""

    def shown(self, first: str) -> tuple[str, str]:
        """The two responses, with side `first` before the other."""
        return (self.a.response, self.b.response) if first == "a" else (self.b.response, self.a.response)


def require_known_format(row: Row, name: object) -> None:
    if row.get("v", VERSION) > VERSION:
        raise InputError(f"a newer dpg wrote {name} (format {row['v']}). Upgrade dpgcli to read it")


def is_ours(row: Row) -> bool:
    """Whether dpg wrote this row. Other tools also name a field `v`."""
    return isinstance(row.get("v"), int) and "id" in row and isinstance(row.get("calls"), list)
