"""OpenAI and compatible servers, through the OpenAI SDK."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

import openai

from dpgcli.errors import DpgError, InputError
from dpgcli.models.base import Request
from dpgcli.models.names import OPENAI_URL, Spec
from dpgcli.models.remote.completion import ErrorResponse
from dpgcli.models.remote.http_guard import foreign_redirect, parse_body
from dpgcli.records import Json

_CONTINUING_SERVERS = ("vllm", "sglang", "llamacpp")  # as each names itself in its list of models


class OpenAITransport:
    def __init__(self, spec: Spec) -> None:
        key = (spec.key or os.environ.get(spec.key_variable, "")).strip()
        if not key and spec.endpoint == OPENAI_URL:
            raise InputError(f"{spec.name} needs a key. Set {spec.key_variable}")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{spec.key_variable} holds a line break or another character that no key has")
        self.key_variable = spec.key_variable
        self._spec = spec
        self._continues: asyncio.Future[bool] | None = None
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused",
            base_url=spec.endpoint,
            default_headers=spec.headers,
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(event_hooks={"response": [_refuse_foreign_redirect]}),
        )
        if spec.kind == "server":
            # The SDK has read an organisation, another key and headers from the environment. They are
            # OpenAI's.
            self._client.organization = self._client.project = self._client.admin_api_key = None
            self._client._custom_headers = spec.headers

    async def can_continue(self) -> bool:
        if self._spec.kind != "server":
            return False
        self._continues = self._continues or asyncio.ensure_future(self._is_continuing_server())
        return await asyncio.shield(self._continues)

    async def _is_continuing_server(self) -> bool:
        try:
            listed = parse_body(await self._client.get("/models", cast_to=bytes, options={"timeout": 5}))
            return listed["data"][0]["owned_by"] in _CONTINUING_SERVERS
        except (openai.OpenAIError, DpgError, LookupError, TypeError):
            return False

    async def send(self, request: Request, settings: Json, stream: bool) -> AsyncIterator[Any]:
        # `post` spares the typed resources' import and their walk over every message and reply.
        path = "/completions" if request.raw else "/chat/completions"
        text = {"prompt": request.messages[-1]["content"]} if request.raw else {"messages": request.messages}
        body = {"model": self._spec.model, **text, **settings}
        with _unwrapping_errors():
            if not stream:
                yield parse_body(await self._client.post(path, cast_to=bytes, body=body))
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
                    yield parse_body(
                        await chunks.response.aread()
                    )  # some servers ignore the request to stream
                    return
                async for chunk in chunks:
                    yield chunk

    async def close(self) -> None:
        await self._client.close()


async def _refuse_foreign_redirect(response: Any) -> None:
    if error := foreign_redirect(response):
        raise error


@contextlib.contextmanager
def _unwrapping_errors() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise ErrorResponse(error.status_code, error.body or error.message, error.response.headers) from None
    except openai.APIError as error:
        if isinstance(error.__cause__, DpgError):
            raise error.__cause__ from None
        if error.body:  # an error event in a stream
            raise ErrorResponse(200, error.body) from None
        raise
