"""Seeing to it that a key or a prompt goes only to its own provider.

LiteLLM decides at call time where a request goes and which key it carries. It falls back on OpenAI's
for many providers, and it follows redirects. No option turns those off for all of them, so the check
is made on the HTTP requests themselves. The same hook keeps each provider's own error and finish
reason, which LiteLLM rewrites.
"""

import functools
import json
import os
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from dpgcli.errors import DpgError, InputError, RunStopped

_TAIL = 16_384  # bytes


@dataclass
class Exchange:
    """One call through LiteLLM: what it may not send, and what came back."""

    model: str
    key_variable: str
    foreign_keys: list[str]
    may_reach_openai: bool
    refusal: DpgError | None = None
    response: Any = None
    tail: bytes = b""  # the end of the response's body


# Outside dpg's own calls this is None, and the HTTP library behaves as it always does.
current_exchange: ContextVar[Exchange | None] = ContextVar("current_exchange", default=None)


def parse_body(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def foreign_redirect(response: Any) -> RunStopped | None:
    """The error for a redirect to another origin, where the key and the prompt must not follow."""
    if not response.has_redirect_location:
        return None
    source = urlsplit(str(response.request.url))
    target = urlsplit(urljoin(source.geturl(), response.headers["location"]))
    upgrade = source.hostname == target.hostname and target.scheme == "https" and not target.port
    if upgrade or source[:2] == target[:2]:
        return None
    where = f"{target.scheme}://{target.netloc}"
    return RunStopped(
        f"the server redirects to {where}. If you trust that address, name it in place of this one"
    )


@functools.cache
def install(library: Any) -> None:
    """Make the clients of `library`, which is httpx or its successor, honour `current_exchange`."""
    send_async, send = library.AsyncClient.send, library.Client.send

    async def guarded_async(client: Any, request: Any, **options: Any) -> Any:
        if not (exchange := current_exchange.get()):
            return await send_async(client, request, **options)
        _check_request(exchange, request)
        options["follow_redirects"] = False
        response = await send_async(client, request, **options)
        for _ in range(client.max_redirects):
            if not response.next_request:
                break
            await response.aclose()
            _refuse(exchange, foreign_redirect(response))
            response = await send_async(client, response.next_request, **options)
        await _record(exchange, response)
        return response

    def guarded(client: Any, request: Any, **options: Any) -> Any:
        if exchange := current_exchange.get():
            _check_request(exchange, request)
            options["follow_redirects"] = False
        return send(client, request, **options)

    library.AsyncClient.send, library.Client.send = guarded_async, guarded


def _check_request(exchange: Exchange, request: Any) -> None:
    if exchange.may_reach_openai:
        return
    if request.url.host == "api.openai.com":
        variable = exchange.key_variable.removesuffix("_KEY") + "_BASE"
        _refuse(exchange, InputError(f"{exchange.model} needs its server's address. Set {variable}"))
    custom = (
        line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    )
    for name in ("openai-organization", "openai-project", *filter(None, custom)):
        request.headers.pop(name, None)
    sent = " ".join([str(request.url), *request.headers.values()])
    if any(key in sent for key in exchange.foreign_keys):
        _refuse(exchange, InputError(f"{exchange.model} needs a key. Set {exchange.key_variable}"))


def _refuse(exchange: Exchange, error: DpgError | None) -> None:
    if error:
        exchange.refusal = error  # LiteLLM will wrap it in an exception of its own
        raise error


async def _record(exchange: Exchange, response: Any) -> None:
    exchange.response, exchange.tail = response, b""
    if response.is_error or response.is_closed:
        exchange.tail = (await response.aread())[-_TAIL:]
        return
    chunks = response.aiter_bytes

    async def copied(*args: Any, **options: Any) -> Any:
        async for chunk in chunks(*args, **options):
            exchange.tail = (exchange.tail + chunk)[-_TAIL:]
            yield chunk

    response.aiter_bytes = copied
