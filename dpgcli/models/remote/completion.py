"""OpenAI's reply format, which both transports deliver, and the check that a reply is whole."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from dpgcli.models.base import Request
from dpgcli.models.prices import Tokens
from dpgcli.records import Json

# The endings after which a reply can be used, in providers' own words. Any other is a failure.
FINISH_REASONS = {
    **dict.fromkeys(
        ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"), "stop"
    ),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    "model_context_window_exceeded": "length",
}


class Malformed(Exception):
    """A response that claims success and holds no whole completion."""


class ErrorResponse(Exception):
    """An error as the provider sent it. It can also come inside a response with status 200."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.body, self.headers = status, body, headers or {}


class Transport(Protocol):
    """One attempt at a call, with no retries of its own."""

    key_variable: str

    async def can_continue(self) -> bool:
        """Whether the server goes on from a last message that is the assistant's."""
        ...

    def send(self, request: Request, settings: Json, stream: bool) -> AsyncIterator[Any]:
        """The response's body, or each chunk of a stream, as JSON values."""
        ...

    async def close(self) -> None: ...


@dataclass(slots=True)
class Completion:
    """A response, gathered from its one body or its many chunks."""

    text: str = ""
    refusal: str = ""
    tool_calls: dict[int, Json] = field(default_factory=dict)
    logprobs: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    filtered: bool = False
    reasoned: bool = False
    tokens: Tokens | None = None
    stated_cost: float | None = None
    service_tier: str | None = None

    def add(self, body: Any) -> None:
        if not isinstance(body, dict):
            raise Malformed(f"the response is not a completion: {str(body)[:2000]!r}")
        if body.get("error"):
            raise ErrorResponse(200, body)
        try:
            self.service_tier = body.get("service_tier") or self.service_tier
            self._add_usage(body.get("usage") or {})
            for choice in (body.get("choices") or [])[:1]:
                self._add_choice(choice)
        except (AttributeError, TypeError, ValueError, KeyError):
            raise Malformed("the response is not in the chat completion format") from None

    def _add_usage(self, usage: Json) -> None:
        stated = usage.get("cost")
        stated = stated.get("total_cost") if isinstance(stated, dict) else stated
        if isinstance(stated, int | float) and stated >= 0:
            self.stated_cost = float(stated)
        if not (sent := int(usage.get("prompt_tokens") or 0)):
            return
        read, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
        visible = int(usage.get("completion_tokens") or 0)
        hidden = max(
            0, int(usage.get("total_tokens") or 0) - sent - visible
        )  # thinking, counted nowhere else
        self.tokens = Tokens(
            sent,
            visible + hidden,
            int(read.get("cached_tokens") or 0),
            int(read.get("cache_write_tokens") or read.get("cache_creation_tokens") or 0),
            int(written.get("reasoning_tokens") or usage.get("reasoning_tokens") or hidden),
        )
        self.reasoned |= bool(self.tokens.reasoning)

    def _add_choice(self, choice: Json) -> None:
        if choice.get("error"):
            raise ErrorResponse(200, choice)
        message = choice.get("message") or choice.get("delta") or {}
        content = message.get("content") or choice.get("text") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.text += content
        self.refusal += message.get("refusal") or ""
        self.reasoned |= bool(message.get("reasoning_content") or message.get("reasoning"))
        self.logprobs += (choice.get("logprobs") or {}).get("content") or []
        for piece in message.get("tool_calls") or ():
            self._add_tool_call(piece, whole="message" in choice)
        self.filtered |= choice.get("finish_reason") == "content_filter"
        native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        # LiteLLM calls every ending that it does not know "stop", and keeps the provider's word beside it.
        own = native if native and choice.get("finish_reason") == "stop" else choice.get("finish_reason")
        self.finish_reason = str(own) if own else self.finish_reason

    def _add_tool_call(self, piece: Json, whole: bool) -> None:
        """A stream sends a call's name first, and then its arguments in pieces."""
        index = piece.get("index")
        if whole or index is None:
            index = len(self.tool_calls) - (not whole and not piece.get("id"))
        given = {name: value for name, value in piece.items() if value is not None and name != "index"}
        function = given.pop("function", None)
        call = self.tool_calls.setdefault(index, {"type": "function"})
        call.update({name: value for name, value in given.items() if value})
        if function:
            so_far = call.setdefault("function", {"name": "", "arguments": ""})
            so_far["name"] = function.get("name") or so_far["name"]
            so_far["arguments"] += function.get("arguments") or ""

    def ending(self) -> str:
        """`stop`, `length` or `tool_calls`. Raises unless the reply is known to have ended that way."""
        if not self.finish_reason:
            raise Malformed("the response does not say that the reply is finished")
        if not (ending := FINISH_REASONS.get(self.finish_reason.lower())):
            raise Malformed(f"the reply was interrupted (finish reason {self.finish_reason!r})")
        return "tool_calls" if self.tool_calls and ending == "stop" else ending
