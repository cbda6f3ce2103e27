"""OpenAI's reply format, which both transports deliver, and the check that a reply is one."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Protocol

from dpgcli.models.base import Request


class Malformed(Exception):
    """A response that claims success and holds no completion."""


class Transport(Protocol):
    """One attempt at a call, with no retries of its own."""

    def send(self, request: Request, settings: dict[str, Any], stream: bool) -> AsyncIterator[Any]:
        """The response's body, or each chunk of a stream, as JSON values."""
        ...

    async def close(self) -> None: ...


@dataclass(slots=True)
class Completion:
    """A response, gathered from its one body or its many chunks."""

    text: str = ""
    refusal: str = ""
    finish_reason: str | None = None
    reasoned: bool = False
    has_choice: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0

    def add(self, body: Any) -> None:
        if not isinstance(body, dict):
            raise Malformed(f"the response is not a completion: {str(body)[:2000]!r}")
        if body.get("error"):
            raise Malformed(f"the response is an error: {body['error']}")
        try:
            self._add_usage(body.get("usage") or {})
            for choice in (body.get("choices") or [])[:1]:
                self._add_choice(choice)
        except (AttributeError, TypeError, ValueError, KeyError):
            raise Malformed("the response is not in the chat completion format") from None

    def _add_usage(self, usage: dict[str, Any]) -> None:
        if usage.get("prompt_tokens"):
            self.input_tokens = int(usage["prompt_tokens"])
            self.output_tokens = int(usage.get("completion_tokens") or 0)
            self.cached_tokens = int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
            self.reasoned |= bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))

    def _add_choice(self, choice: dict[str, Any]) -> None:
        message = choice.get("message") or choice.get("delta") or {}
        content = message.get("content") or choice.get("text") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.has_choice = True
        self.text += content
        self.refusal += message.get("refusal") or ""
        self.reasoned |= bool(message.get("reasoning_content") or message.get("reasoning"))
        self.finish_reason = choice.get("finish_reason") or self.finish_reason

    def check(self, streamed: bool) -> None:
        if not self.has_choice:
            raise Malformed("the response has no choices")
        if streamed and not self.finish_reason:
            raise Malformed("the stream ended before the reply did")
        if self.finish_reason in ("error", "abort"):
            raise Malformed(f"the reply ended in an {self.finish_reason}")
