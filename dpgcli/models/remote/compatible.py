"""OpenAI and compatible servers, through the OpenAI SDK."""

import contextlib
import json
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

import openai

from dpgcli.errors import InputError
from dpgcli.models.base import Request
from dpgcli.models.names import OPENAI_URL, Spec


class Compatible:
    def __init__(self, spec: Spec) -> None:
        key = os.environ.get(spec.key_variable, "").strip()
        if not key and spec.endpoint == OPENAI_URL:
            raise InputError(f"{spec.name} needs a key. Set {spec.key_variable}")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{spec.key_variable} holds a line break or another character that no key has")
        self._model = spec.model
        with _without_openai_variables() if spec.kind == "server" else contextlib.nullcontext():
            self._client = openai.AsyncOpenAI(
                api_key=key or "unused",
                base_url=spec.endpoint,
                max_retries=0,
                timeout=None,
                http_client=openai.DefaultAioHttpClient(),
            )

    async def send(self, request: Request, settings: dict[str, Any], stream: bool) -> AsyncIterator[Any]:
        # `post` spares the typed resources' import and their walk over every message and reply.
        path = "/completions" if request.raw else "/chat/completions"
        text = {"prompt": request.messages[-1]["content"]} if request.raw else {"messages": request.messages}
        body = {"model": self._model, **text, **settings}
        if not stream:
            yield _parsed(await self._client.post(path, cast_to=bytes, body=body))
            return
        chunks = await self._client.post(
            path,
            cast_to=object,
            body={**body, "stream": True},
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        async with chunks:
            if "event-stream" not in chunks.response.headers.get("content-type", "event-stream"):
                yield _parsed(await chunks.response.aread())  # some servers ignore the request to stream
                return
            async for chunk in chunks:
                yield chunk

    async def close(self) -> None:
        await self._client.close()


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


@contextlib.contextmanager
def _without_openai_variables() -> Iterator[None]:
    """The SDK reads keys, an organisation and headers from the environment. They are OpenAI's alone."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)
