"""A list of turns or messages, in the usual dialects, as one prompt with what came before it."""

from dataclasses import dataclass, field
from typing import Any

from dpgcli.errors import InputError
from dpgcli.records import Message

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
}


@dataclass(frozen=True, slots=True)
class Conversation:
    prompt: str
    system: str = ""
    history: list[Message] = field(default_factory=list)
    answer: str | None = None
    later_turns: bool = False


def read_conversation(items: list[Any]) -> Conversation:
    if not any(isinstance(item, dict) and ("role" in item or "from" in item) for item in items):
        # MT-bench's turns: the later ones depend on an answer that does not exist yet.
        return Conversation(text_of(items[0]) if items else "", later_turns=len(items) > 1)
    messages = read_messages(items)
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    talk = [message for message in messages if message["role"] != "system"]
    last = max((index for index, message in enumerate(talk) if message["role"] == "user"), default=None)
    if last is None:
        raise InputError("the conversation has no message from the user")
    answer = talk[-1]["content"] if last < len(talk) - 1 else None
    return Conversation(talk[last]["content"], system, talk[:last], answer)


def read_messages(items: Any) -> list[Message]:
    """Messages, or the [question, answer] pairs of Alpaca-style histories."""
    if not isinstance(items, list):
        raise InputError("'history' must be a list of messages")
    messages = []
    for item in items:
        if isinstance(item, list) and len(item) == 2:
            messages.append(Message(role="user", content=text_of(item[0])))
            messages.append(Message(role="assistant", content=text_of(item[1])))
            continue
        speaker = item.get("role", item.get("from")) if isinstance(item, dict) else None
        role = _ROLES.get(str(speaker).strip().lower())
        if role is None:
            raise InputError(f"a message's role is {speaker!r}. dpg reads system, user and assistant")
        messages.append(Message(role=role, content=text_of(item)))
    return messages


def text_of(content: Any) -> str:
    """The text of a message, of its content, or of a list of content parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        for name in ("content", "value", "text", "answer"):
            if name in content:
                return text_of(content[name])
    raise InputError("a message holds something other than text, which dpg cannot send")
