"""Writing an answer as a chat completion, whole or streamed."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from dpgcli.errors import DpgError, InputError
from dpgcli.models.base import Reply
from dpgcli.records import Answer, Json

_ERROR_TYPES = {401: "authentication_error", 402: "insufficient_quota", 429: "rate_limit_error"}


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    reply: Reply  # of the last call

    @property
    def finish_reason(self) -> str:
        return "stop" if self.reply.finish_reason == "loop" else self.reply.finish_reason

    @property
    def tokens(self) -> tuple[int, int]:
        """The input and output tokens of all the calls."""
        calls = self.answer.calls or []
        return sum(call.input_tokens or 0 for call in calls), sum(call.output_tokens or 0 for call in calls)

    @property
    def how(self) -> Json:
        """The method that gave the answer, and the reason if that was not the one asked for."""
        fallback = self.answer.fallback
        return {"method": "original", "fallback": fallback} if fallback else {"method": self.answer.method}


def status_of(error: DpgError) -> int:
    return error.status or (400 if isinstance(error, InputError) else 502)


def error_body(message: str, status: int) -> Json:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


class ChatCompletions:
    """One request to `/v1/chat/completions`. `Responses` has the same methods."""

    def __init__(self, body: Json, model: str) -> None:
        self.chat_body = body
        self.id = f"chatcmpl-{uuid.uuid4().hex}"
        self._head = {"id": self.id, "created": int(time.time()), "model": model}

    def whole(self, outcome: Outcome) -> Json:
        reply = outcome.reply
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else "")}
        if reply.tool_calls:
            message["tool_calls"] = reply.tool_calls
        choice = {"index": 0, "message": message, **_ending(outcome)}
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _usage(outcome),
            "dpg": outcome.how,
        }

    def opening(self) -> Iterator[str]:
        yield self._delta({"role": "assistant", "content": ""})

    def piece(self, text: str) -> Iterator[str]:
        yield self._delta({"content": text})

    def closing(self, outcome: Outcome) -> Iterator[str]:
        for index, call in enumerate(outcome.reply.tool_calls):
            yield self._delta({"tool_calls": [{"index": index, **call}]})
        yield self._chunk(choices=[{"index": 0, "delta": {}, **_ending(outcome)}], dpg=outcome.how)
        if (self.chat_body.get("stream_options") or {}).get("include_usage"):
            yield self._chunk(choices=[], usage=_usage(outcome))
        yield "data: [DONE]\n\n"

    def failure(self, message: str, status: int) -> Iterator[str]:
        yield f"data: {json.dumps(error_body(message, status))}\n\n"

    def _delta(self, delta: Json) -> str:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

    def _chunk(self, **fields: object) -> str:
        return f"data: {json.dumps({**self._head, 'object': 'chat.completion.chunk', **fields})}\n\n"


def _ending(outcome: Outcome) -> Json:
    logprobs = outcome.reply.logprobs
    return {"finish_reason": outcome.finish_reason, "logprobs": {"content": logprobs} if logprobs else None}


def _usage(outcome: Outcome) -> Json:
    read, written = outcome.tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
