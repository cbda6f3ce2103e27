"""Reading a chat completion request as a prompt. Only what is listed here reaches the responder."""

import re
from dataclasses import replace
from typing import Any, Literal, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dpgcli.errors import InputError
from dpgcli.files.conversations import content_parts, split_conversation
from dpgcli.records import Json, Message, Prompt

_ADDRESS = re.compile(r"\s*(?!data:)([A-Za-z][\w+.-]*:)?/")


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Message(_Strict):
    model_config = ConfigDict(extra="ignore")  # clients send back whatever fields a reply had
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Json] | None = None
    name: str | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None


class _Tool(_Strict):
    model_config = ConfigDict(extra="allow")
    type: Literal["function", "custom"]  # the other kinds run somewhere, at an address that they name


class _Request(_Strict):
    # These are for the server.
    model: str = ""
    messages: list[_Message]
    stream: bool | None = None
    stream_options: Json | None = None
    n: Literal[1] | None = None
    modalities: list[Literal["text"]] | None = None
    service_tier: Literal["auto", "default"] | None = (
        None  # others change the price, which is the operator's choice
    )
    # The rest are passed on.
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = None
    min_p: float | None = None
    max_tokens: int | None = Field(None, gt=0)
    max_completion_tokens: int | None = Field(None, gt=0)
    seed: int | None = None
    stop: str | list[str] | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: Json | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    store: bool | None = None
    metadata: dict[str, str] | None = None


_FOR_THE_SERVER = (
    "model",
    "messages",
    "stream",
    "stream_options",
    "n",
    "modalities",
    "service_tier",
    "metadata",
    "store",
)


def read_request(body: Json, request_id: str, allow_addresses: bool) -> Prompt:
    """With `allow_addresses`, an attachment may be a URL. Fetching one is safe only at a hosted provider."""
    try:
        checked = _Request.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        cause = (
            "this server does not support it" if first["type"] == "extra_forbidden" else first["msg"].lower()
        )
        raise InputError(f"{'.'.join(map(str, first['loc'][:3]))}: {cause}") from None
    messages = [
        cast(Message, {"content": None, **one.model_dump(exclude_none=True)}) for one in checked.messages
    ]
    for message in messages:
        if isinstance(content := message["content"], list):
            attachments = [part for part in content_parts(content) if part.get("type") != "text"]
            if not allow_addresses and _holds_address(attachments):
                raise InputError("this server does not fetch attachments. Send them as data: URLs")
    system = (
        messages[0]["content"]
        if messages and messages[0].keys() == {"role", "content"} and messages[0]["role"] == "system"
        else None
    )
    has_system = isinstance(system, str) and bool(system)
    talk = split_conversation(messages[1:] if has_system else messages)
    last = has_system + len(talk.history)
    content = messages[last]["content"]
    settings = {
        name: value for name, value in body.items() if name not in _FOR_THE_SERVER and value not in (None, [])
    }
    prompt = Prompt(
        request_id, talk.prompt, "", str(system) if has_system else "", talk.history, request=settings
    )
    return replace(
        prompt, parts=content if isinstance(content, list) else [], tool_turns=messages[last + 1 :]
    )


def _holds_address(value: Any) -> bool:
    if isinstance(value, dict):
        # Audio and files come as bare base64 under `data`, which can start with a slash.
        return any(
            _holds_address(item) for name, item in value.items() if name != "data" or ":" in str(item)[:20]
        )
    if isinstance(value, list):
        return any(map(_holds_address, value))
    return isinstance(value, str) and bool(
        _ADDRESS.match(value) or re.search(r"^(?!data:).{0,2000}://", value, re.S)
    )
