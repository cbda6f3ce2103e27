"""A list of turns or messages, in the usual dialects, as one prompt with what came before and after it."""

from dataclasses import dataclass, field
from typing import Any

from dpgcli.errors import InputError
from dpgcli.records import Json, Message, message_text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model"), "assistant"),
    "tool": "tool",
}
# The fields of a chat request that say how to answer it. None of them can name a model, a host or a file.
REQUEST_FIELDS = (
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity", "logprobs", "top_logprobs"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
)


@dataclass(frozen=True, slots=True)
class Conversation:
    prompt: str
    system: str = ""
    history: list[Message] = field(default_factory=list)
    parts: list[Json] = field(default_factory=list)
    tool_turns: list[Message] = field(default_factory=list)
    answer: Message | None = None  # the reply that a log holds
    later_turns: list[str] = field(default_factory=list)


def read_conversation(items: list[Any]) -> Conversation:
    if not any(isinstance(item, dict) and ("role" in item or "from" in item) for item in items):
        first, *later = map(text_of, items or [""])  # MT-bench's turns, which are all the user's
        return Conversation(first, later_turns=later)
    messages, system = read_messages(items), []
    while messages and messages[0]["role"] == "system":
        system.append(message_text(messages.pop(0)))
    return split_conversation(messages, "\n\n".join(system))


def split_conversation(messages: list[Message], system: str = "") -> Conversation:
    """The last user message is the prompt. An assistant's message at the very end is a logged answer."""
    last = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=None)
    if last is None:
        raise InputError("the conversation has no message from the user")
    after, content = messages[last + 1 :], messages[last]["content"]
    answer = after[-1] if after and after[-1]["role"] == "assistant" else None
    while after and after[-1]["role"] == "assistant":
        after.pop()
    has_attachments = isinstance(content, list) and any(part.get("type") != "text" for part in content)
    parts = content if isinstance(content, list) and has_attachments else []
    return Conversation(message_text(messages[last]), system, messages[:last], parts, after, answer)


def read_messages(items: Any) -> list[Message]:
    """Messages, or the [question, answer] pairs of Alpaca-style histories."""
    if not isinstance(items, list):
        raise InputError("'history' must be a list of messages")
    messages = []
    for item in items:
        if isinstance(item, list) and len(item) == 2:
            messages.append(Message(role="user", content=text_of(item[0])))
            messages.append(Message(role="assistant", content=text_of(item[1])))
        else:
            messages.append(_message(item))
    return messages


def _message(item: Any) -> Message:
    speaker = item.get("role", item.get("from")) if isinstance(item, dict) else None
    role = _ROLES.get(str(speaker).strip().lower())
    if role is None:
        raise InputError(f"a message's role is {speaker!r}. dpg reads system, user, assistant and tool")
    content, calls = item.get("content"), item.get("tool_calls")
    if isinstance(content, list) and any(
        isinstance(part, dict) and "type" in part and "text" not in part for part in content
    ):
        message = Message(role=role, content=content_parts(content))
    else:
        message = Message(role=role, content=None if calls and content is None else text_of(item))
    if calls:
        if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
            raise InputError("'tool_calls' must be a list of objects")
        message["tool_calls"] = calls
    if item.get("tool_call_id"):
        message["tool_call_id"] = str(item["tool_call_id"])
    return message


def content_parts(content: Any) -> list[Json]:
    if isinstance(content, list) and all(
        isinstance(p, dict) and isinstance(p.get("text", ""), str) for p in content
    ):
        return content
    raise InputError("a message's content must be text, or a list of content parts")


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
    raise InputError("a message holds no text")
