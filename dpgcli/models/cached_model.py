"""A model whose replies are stored on arrival and replayed at no cost."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from dpgcli.errors import CallFailed
from dpgcli.models.base import Backend, OnText, Reply, Request
from dpgcli.models.budget import Usage
from dpgcli.models.cache import Store, key_of
from dpgcli.models.names import Spec
from dpgcli.models.remote.completion import FINISH_REASONS
from dpgcli.models.thinking import remove_thinking
from dpgcli.records import message_text
from dpgcli.text import without_surrogates

# While this is set, a reply that is not stored fails its call. That shows what a run would write for free.
replay_only = ContextVar("replay_only", default=False)

_STORED = (
    *("text", "finish_reason", "input_tokens", "output_tokens", "cost", "seconds", "sent", "thought"),
    *("scores", "tool_calls", "logprobs", "continued"),
)
_LOCAL_FIELDS = ("start", "until", "thought", "avoid_repeats", "opening_bias")


@dataclass
class ReplyCache:
    """What the models of one session share."""

    store: Store | None
    usage: Usage
    refresh: bool = False  # ask again, once, for each reply that was stored before this session
    refreshed: set[bytes] = field(default_factory=set)
    in_flight: dict[bytes, asyncio.Future[Reply | CallFailed | None]] = field(default_factory=dict)


class CachedModel:
    """`start` makes the backend, and runs when a reply is first missing.

    `identity` is everything about the model that changes a reply. `int8_identity` is the same for a
    model that may be loaded in int8: a reply at full precision serves there, but never the reverse.
    """

    def __init__(
        self,
        spec: Spec,
        start: Callable[[], Awaitable[Backend]],
        cache: ReplyCache,
        identity: list[str],
        int8_identity: list[str] | None = None,
        takes_thought: bool = False,
    ) -> None:
        self.spec = spec
        self.name = spec.name
        self.gives_logprobs = self.shares_device = spec.kind == "local"
        self.takes_thought = takes_thought
        self._start = start
        self._cache = cache
        self._identities = [identity, *filter(None, [int8_identity])]
        self._backend: asyncio.Future[Backend] | None = None

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        if self.spec.params:
            request = replace(request, params=self.spec.params | request.params)
        keys = [
            self._key(identity, request, request.sampling.temperature or None)
            for identity in self._identities
        ]
        in_flight = self._cache.in_flight
        while twin := in_flight.get(keys[0]):
            shared = await asyncio.shield(twin)
            if isinstance(shared, CallFailed):
                raise shared
            if shared:
                return self._replay(shared)
            await asyncio.sleep(0)  # the twin stopped the run: let that cancel this call
        if stored := self._look_up(keys, request):
            return self._replay(stored)
        if replay_only.get():
            raise CallFailed("the reply is not stored")
        in_flight[keys[0]] = asyncio.get_running_loop().create_future()
        outcome: Reply | CallFailed | None = None
        try:
            outcome = await (await self.backend()).complete(_encodable(request), on_text)
            self._store(keys, request, outcome)
            return outcome
        except CallFailed as error:
            outcome = error
            raise
        finally:
            in_flight.pop(keys[0]).set_result(outcome)

    async def backend(self) -> Backend:
        self._backend = self._backend or asyncio.ensure_future(self._start())
        return await asyncio.shield(self._backend)

    def _key(self, identity: list[str], request: Request, temperature: float | None) -> bytes:
        sampling = request.sampling
        # The messages decide how a reply is started, so a remote model's key can do without it.
        local = {name: getattr(request, name) for name in _LOCAL_FIELDS}
        return key_of(
            model=identity,
            messages=request.messages,
            max_tokens=sampling.max_tokens,
            temperature=sampling.temperature if sampling.provider_defaults else temperature,
            seed=sampling.seed,
            answer_tokens=sampling.answer_tokens,
            provider_defaults=sampling.provider_defaults,
            params=request.params,
            sample=request.draw,
            raw=request.raw,
            choices=request.choices,
            **(local if self.spec.kind == "local" else {}),
        )

    def _look_up(self, keys: list[bytes], request: Request) -> Reply | None:
        cache, temperature = self._cache, request.sampling.temperature
        if not cache.store or (cache.refresh and keys[0] not in cache.refreshed):
            return None
        if not temperature:  # format 1 stored a temperature given as 0 apart from the default of 0
            keys = [*keys, *(self._key(self._identities[0], request, zero) for zero in (0.0, 0))]
        for stored in filter(None, map(cache.store.get, keys)):
            reply = Reply(**{"continued": self.spec.kind == "local", **stored})
            reply = replace(reply, text=remove_thinking(reply.text, request))
            as_asked = temperature != 0 or reply.sent.get("temperature") == 0
            if as_asked and _is_usable(reply, request):
                return reply
        return None

    def _store(self, keys: list[bytes], request: Request, reply: Reply) -> None:
        cache = self._cache
        if cache.store and reply.storable and not reply.estimated and _is_usable(reply, request):
            key = keys[-1] if "precision" in reply.sent else keys[0]
            cache.store.put(key, {name: getattr(reply, name) for name in _STORED})
            if cache.refresh:
                cache.refreshed.add(keys[0])
                if key != keys[0]:
                    cache.store.delete(keys[0])

    def _replay(self, reply: Reply) -> Reply:
        self._cache.usage.cached += not replay_only.get()
        return replace(reply, cached=True)

    async def close(self) -> None:
        if self._backend and not self._backend.cancel() and not self._backend.exception():
            await self._backend.result().close()


def _is_usable(reply: Reply, request: Request) -> bool:
    whole = reply.finish_reason == "loop" or reply.finish_reason.lower() in FINISH_REASONS
    answered = bool(reply.text or reply.scores or reply.tool_calls)
    return whole and answered and (request.usable is None or request.usable(reply))


def _encodable(request: Request) -> Request:
    """Neither tokenizers nor providers take a lone surrogate. The row keeps it; the model sees U+FFFD."""
    if all((text := message_text(message)) == without_surrogates(text) for message in request.messages):
        return request
    cleaned = without_surrogates(json.dumps(request.messages, ensure_ascii=False))
    return replace(request, messages=json.loads(cleaned))
