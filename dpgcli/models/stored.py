"""A model whose replies are stored on arrival and replayed at no cost."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace

from dpgcli.errors import CallFailed
from dpgcli.models.base import Backend, OnText, Reply, Request
from dpgcli.models.cache import Cache, key_of
from dpgcli.models.ledger import Usage
from dpgcli.records import Message

_STORED = (
    "text",
    "finish_reason",
    "input_tokens",
    "output_tokens",
    "cost",
    "seconds",
    "sent",
    "thought",
    "scores",
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Neither tokenizers nor providers take a lone surrogate. The row keeps it; the model sees U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def _key(identity: list[str], request: Request) -> bytes:
    parts = {part: getattr(request, part) for part in ("sample", "raw", "start", "until", "choices")}
    return key_of(model=identity, messages=request.messages, **asdict(request.sampling), **parts)


class StoredModel:
    """`identity` is everything about the model that changes a reply. `start` runs on the first miss."""

    def __init__(
        self,
        name: str,
        local: bool,
        identity: list[str],
        start: Callable[[], Awaitable[Backend]],
        cache: Cache | None,
        usage: Usage,
        int8_identity: list[str] | None = None,
    ) -> None:
        self._int8_identity = int8_identity
        self.name = name
        self.local = local
        self._identity = identity
        self._start = start
        self._cache = cache
        self._usage = usage
        self._backend: asyncio.Future[Backend] | None = None
        self._in_flight: dict[bytes, asyncio.Future[Reply | CallFailed | None]] = {}

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        key = _key(self._identity, request)
        while twin := self._in_flight.get(key):
            shared = await asyncio.shield(twin)
            if isinstance(shared, CallFailed):
                raise shared
            if shared:
                return self._replayed(shared)
            await asyncio.sleep(0)  # the twin stopped the run: let that cancel this call
        # A reply at full precision serves where int8 would, but never the other way round.
        keys = [key, _key(self._int8_identity, request)] if self._int8_identity else [key]
        if self._cache and (stored := next(filter(None, map(self._cache.get, keys)), None)):
            return self._replayed(Reply(**stored))
        self._in_flight[key] = asyncio.get_running_loop().create_future()
        outcome: Reply | CallFailed | None = None
        try:
            outcome = await self._call(keys, request, on_text)
            return outcome
        except CallFailed as error:
            outcome = error
            raise
        finally:
            self._in_flight.pop(key).set_result(outcome)

    async def score(self, prompt: str, response: str) -> Reply:
        exchange = [Message(role="user", content=prompt), Message(role="assistant", content=response)]
        return await self.complete(Request(exchange, typical_tokens=0))

    async def _call(self, keys: list[bytes], request: Request, on_text: OnText | None) -> Reply:
        self._backend = self._backend or asyncio.ensure_future(self._start())
        backend = await asyncio.shield(self._backend)
        messages = [Message(role=m["role"], content=encodable(m["content"])) for m in request.messages]
        reply = await backend.complete(replace(request, messages=messages), on_text)
        if self._cache and not reply.estimated:
            key = keys[-1] if "precision" in reply.sent else keys[0]
            self._cache.put(key, {name: getattr(reply, name) for name in _STORED})
        return reply

    def _replayed(self, reply: Reply) -> Reply:
        self._usage.cached += 1
        return replace(reply, cached=True)

    async def close(self) -> None:
        if self._backend and not self._backend.cancel() and not self._backend.exception():
            await self._backend.result().close()
