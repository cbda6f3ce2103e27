"""OpenAI's Responses API, without its stored state, translated to and from chat completions."""

import itertools
import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from dpgcli.errors import InputError
from dpgcli.records import Json
from dpgcli.serve.chat_api import Outcome

_SAME_NAME = (
    "model",
    "stream",
    "temperature",
    "top_p",
    "parallel_tool_calls",
    "user",
    "metadata",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
)
_TRANSLATED = ("input", "instructions", "max_output_tokens", "tools", "tool_choice", "text", "reasoning")
_WITHOUT_EFFECT = ("store", "include", "stream_options", "truncation")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses:
    """One request to `/v1/responses`."""

    def __init__(self, body: Json, model: str) -> None:
        try:
            self.chat_body = _as_chat(body)
        except (KeyError, TypeError, AttributeError) as error:
            cause = (
                f"a field {error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
            )
            raise InputError(f"this is not a request of the Responses API: {cause}") from None
        self.id = f"resp_{uuid.uuid4().hex}"
        echoed = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        self._head = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "store": False,
        }
        self._head |= {name: body.get(name, default) for name, default in echoed.items()}
        self._place = {"item_id": f"msg_{uuid.uuid4().hex}", "output_index": 0, "content_index": 0}
        self._numbers = itertools.count()
        self._has_text = False

    def whole(self, outcome: Outcome) -> Json:
        reply, (read, written) = outcome.reply, outcome.tokens
        output = (
            [self._message("completed", [_text_part(reply.text)])]
            if reply.text or not reply.tool_calls
            else []
        )
        for call in reply.tool_calls:
            identity = {"type": "function_call", "id": f"fc_{call.get('id')}", "call_id": call.get("id")}
            output.append({**identity, **call.get("function", {}), "status": "completed"})
        reason = _INCOMPLETE.get(outcome.finish_reason)
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            **self._head,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": output,
            "usage": usage | details,
            "dpg": outcome.how,
        }

    def opening(self) -> Iterator[str]:
        for kind in ("created", "in_progress"):
            yield self._event(kind, response={**self._head, "status": "in_progress", "output": []})

    def piece(self, text: str) -> Iterator[str]:
        if not self._has_text:
            self._has_text = True
            yield self._event("output_item.added", output_index=0, item=self._message("in_progress", []))
            yield self._event("content_part.added", **self._place, part=_text_part(""))
        yield self._event("output_text.delta", **self._place, delta=text, logprobs=[])

    def closing(self, outcome: Outcome) -> Iterator[str]:
        response = self.whole(outcome)
        for index, item in enumerate(response["output"]):
            if item["type"] == "message":
                if not self._has_text:
                    yield from self.piece("")
                yield self._event("output_text.done", **self._place, text=outcome.reply.text, logprobs=[])
                yield self._event("content_part.done", **self._place, part=item["content"][0])
            else:
                place, arguments = {"item_id": item["id"], "output_index": index}, item.get("arguments")
                yield self._event(
                    "output_item.added",
                    output_index=index,
                    item=item | {"arguments": "", "status": "in_progress"},
                )
                yield self._event("function_call_arguments.delta", **place, delta=arguments)
                yield self._event(
                    "function_call_arguments.done", **place, name=item.get("name"), arguments=arguments
                )
            yield self._event("output_item.done", output_index=index, item=item)
        yield self._event(response["status"], response=response)

    def failure(self, message: str, status: int) -> Iterator[str]:
        error = {"code": "rate_limit_exceeded" if status == 429 else "server_error", "message": message}
        yield self._event("failed", response={**self._head, "status": "failed", "output": [], "error": error})

    def _message(self, status: str, content: list[Json]) -> Json:
        return {
            "type": "message",
            "id": self._place["item_id"],
            "role": "assistant",
            "status": status,
            "content": content,
        }

    def _event(self, kind: str, **fields: Any) -> str:
        event = {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _as_chat(body: Json) -> Json:
    for name, value in body.items():
        if value and name not in (*_SAME_NAME, *_TRANSLATED, *_WITHOUT_EFFECT):
            raise InputError(
                f"{name}: this server does not support it. It keeps no state, so send the whole "
                "conversation as input"
            )
    chat = {name: body[name] for name in _SAME_NAME if name in body}
    chat["messages"] = (
        [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    )
    given = body["input"]
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        _add_item(chat["messages"], item)
    text, choice = body.get("text") or {}, body.get("tool_choice")
    form = text.get("format")
    return chat | {
        "max_tokens": body.get("max_output_tokens"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
        "verbosity": text.get("verbosity"),
        "response_format": _nested(form, "json_schema") if form and form["type"] == "json_schema" else form,
        "tools": [_nested(tool, "function") for tool in body.get("tools") or ()],
        "tool_choice": _nested(choice, "function") if isinstance(choice, dict) else choice,
    }


def _nested(flat: Json, kind: str) -> Json:
    """The Responses API has {"type": kind, ...} where a chat has {"type": kind, kind: {...}}."""
    if flat["type"] != kind:
        raise InputError(f"this server supports only tools of type function, not {flat['type']}")
    return {"type": kind, kind: {name: value for name, value in flat.items() if name != "type"}}


def _add_item(messages: list[Json], item: Json) -> None:
    kind = item.get("type", "message")
    if kind == "message":
        messages.append({"role": item["role"], "content": _content(item["content"])})
    elif kind == "function_call":
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        function = {"name": item["name"], "arguments": item["arguments"]}
        messages[-1].setdefault("tool_calls", []).append(
            {"id": item["call_id"], "type": "function", "function": function}
        )
    elif kind == "function_call_output":
        messages.append(
            {"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])}
        )
    elif kind != "reasoning":  # which only the model that wrote it can use
        raise InputError(f"this server does not support input items of type {kind}")


def _content(content: str | list[Json]) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts: list[Json] = []
    for part in content:
        if part["type"] in ("input_text", "output_text"):
            parts.append({"type": "text", "text": part["text"]})
        elif part["type"] == "input_image":
            parts.append(
                {
                    "type": "image_url",
                    "image_url": {"url": part["image_url"], "detail": part.get("detail", "auto")},
                }
            )
        else:
            raise InputError(f"this server does not support content of type {part['type']}")
    return parts
