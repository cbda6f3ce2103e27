"""The records that dpg reads and writes, one to a line of JSONL. `docs/files.md` is their specification."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

VERSION = 1
RUN_FILE = "run.json"  # in the folder that `dpg train` writes
CONTENTS_FILE = "dpg-contents.json"  # in the folder that `dpg compare` writes: its latest run's files
REWRITE_STEPS = ("derive", "sort")  # the calls that a rewrite is made of

Json = dict[str, Any]  # a JSON object, on its way in or out
Side = Literal["a", "b"]
Winner = Literal["a", "b", "tie", "invalid"]
OTHER_SIDE: dict[str, Side] = {"a": "b", "b": "a"}

_NOT_WRITTEN = {"written": False}


class Message(TypedDict):
    """A chat message in OpenAI's format."""

    role: str
    content: str | list[Json] | None
    name: NotRequired[str]
    tool_calls: NotRequired[list[Json]]
    tool_call_id: NotRequired[str]


def message_text(message: Message) -> str:
    content = message["content"] or ""
    return (
        content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)
    )


@dataclass(frozen=True, slots=True)
class Call:
    """One model call. Counts and cost are None when the server or the price list does not give them."""

    step: str = ""
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    finish_reason: str = ""
    cached: bool = False
    sent: Json = field(default_factory=dict)
    overlap: float = 0.0  # the part of `seconds` that ran beside the calls listed before it

    @property
    def added_seconds(self) -> float | None:
        """How much longer this call made its row take."""
        return self.seconds and self.seconds - self.overlap


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A policy's rewrite of a prompt, or the reason (`fallback` or `error`) why there is none to use."""

    derived_prompt: str | None = None
    style: str | None = None
    policy: str | None = None
    fallback: str | None = None
    error: str | None = None
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Prompt:
    """What a user asked: the last message of a conversation, and everything that goes with it."""

    id: str
    prompt: str
    context: str = ""  # a passage, which is never rewritten
    system: str = ""
    history: list[Message] = field(default_factory=list)
    parts: list[Json] = field(default_factory=list)  # the message's content, if it has more than text
    tool_turns: list[Message] = field(default_factory=list)  # tool calls and results that follow it
    request: Json = field(default_factory=dict)  # the row's own settings, tools and response format
    category: str = ""
    meta: Json = field(default_factory=dict)  # the input's fields that dpg does not use
    # What came with the prompt in the input.
    rewrite: Rewrite | None = field(default=None, metadata=_NOT_WRITTEN)
    reference: str = field(default="", metadata=_NOT_WRITTEN)
    logged_answer: str | None = field(default=None, metadata=_NOT_WRITTEN)
    later_turns: list[str] = field(default_factory=list, metadata=_NOT_WRITTEN)

    @property
    def content_id(self) -> str:
        """An id that depends on the content alone, so that two runs on a file without ids join."""
        content = [self.prompt, self.context, self.system, *self.history, *self.parts, *self.tool_turns]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]

    @property
    def text(self) -> str:
        """The question, followed by its passage."""
        return self.with_passage(self.prompt)

    def with_passage(self, question: str) -> str:
        """`question`, the original or a rewrite, followed by the passage word for word."""
        return f"{question}\n\n{self.context}" if self.context else question

    def messages(self, text: str | None = None) -> list[Message]:
        """The conversation as the user had it, or with `text` in place of their last message."""
        system = [Message(role="system", content=self.system)] if self.system else []
        passage = [{"type": "text", "text": self.context}] if self.context else []
        original = [*self.parts, *passage] if self.parts else self.text
        last = Message(role="user", content=original if text is None else text)
        return [*system, *self.history, last, *self.tool_turns]

    def transcript(self) -> str:
        """All that the responder was told, as one text for a judge."""
        if len(messages := self.messages()) == 1:
            return self.text
        return as_transcript(messages)


def as_transcript(messages: list[Message]) -> str:
    """A conversation as one text, with the speaker's role before each message."""
    return "\n\n".join(
        f"{m['role'].title()}: {_said(message_text(m), m.get('tool_calls'))}" for m in messages
    )


def _said(text: str, tool_calls: list[Json] | None) -> str:
    functions = (call.get("function") or {} for call in tool_calls or ())
    calls = (f"[Calls the tool {one.get('name')} with {one.get('arguments')}]" for one in functions)
    return "\n".join(filter(None, [text, *calls]))


@dataclass(slots=True, kw_only=True)
class Derivation:
    """A row of `dpg derive`."""

    prompt: Prompt
    derived_prompt: str | None = None
    style: str | None = None
    policy: str | None = None
    fallback: str | None = None
    error: str | None = None
    calls: list[Call] | None = None  # None for another tool's row, whose calls are not known

    def adopt(self, rewrite: Rewrite) -> None:
        self.derived_prompt, self.style, self.policy = rewrite.derived_prompt, rewrite.style, rewrite.policy
        self.fallback, self.error = rewrite.fallback, rewrite.error


@dataclass(frozen=True, slots=True)
class Example:
    derived_prompt: str
    derived_response: str


@dataclass(slots=True, kw_only=True)
class Answer(Derivation):
    """A row of `dpg ask`, or of another tool's answer file. Its prompt is empty if that holds no
    questions.
    """

    label: str | None = None  # what a report calls the contestant
    method: str | None = None
    responder: str | None = None
    derived_response: str | None = None
    more_examples: list[Example] | None = None
    chosen: int | None = None  # the answer that `best` or `vote` took: 0 is the plain one
    response: str | None = None
    tool_calls: list[Json] | None = None
    cut_off: bool | None = None

    @property
    def text(self) -> str:
        """The answer as a judge reads it."""
        return _said(self.response or "", self.tool_calls)

    @property
    def problem(self) -> str | None:
        return self.error or (None if self.text.strip() else "the answer is empty")


@dataclass(frozen=True, slots=True)
class Round:
    """One showing of a pair to a judge. `first` and `choice` name a side, and never a position."""

    first: Side
    choice: Winner
    text: str = ""
    probabilities: dict[str, float] | None = None


@dataclass(slots=True, kw_only=True)
class Verdict:
    """A row of `dpg judge`: two answers to one prompt, and which is better."""

    prompt: Prompt
    a: Answer
    b: Answer
    reference: str | None = None
    judge: str
    criteria: str | None = None
    rounds: list[Round] | None = None
    rewards: dict[Side, float] | None = None
    winner: Winner | None = None
    error: str | None = None
    unjudged: int | None = None  # how many of this run's pairs a person has still to mark
    calls: list[Call] = field(default_factory=list)

    @property
    def answers_are_identical(self) -> bool:
        return self.a.text.strip() == self.b.text.strip()


@dataclass(slots=True, kw_only=True)
class Rating:
    """A row of `dpg judge --rubric`: one text, and a mark for each of the rubric's questions."""

    prompt: Prompt
    rubric: str
    judge: str
    criteria: str | None = None
    label: str | None = None
    text: str | None = None
    reference: str | None = None
    answer: Answer | None = None  # with the rubric `correct`, so that a report can give its cost
    ratings: dict[str, int | None] | None = None
    reasons: str | None = None
    error: str | None = None
    unjudged: int | None = None
    calls: list[Call] = field(default_factory=list)


Record = Derivation | Verdict | Rating
