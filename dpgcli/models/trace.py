"""Making the calls for one row, and keeping a record of each."""

import asyncio
from dataclasses import dataclass, field, replace

from dpgcli.errors import DpgError
from dpgcli.models.base import Model, OnText, Reply, Request
from dpgcli.records import Call


class Watcher:
    """Follows one row as it happens. This one does nothing."""

    def step(self, name: str, model: str) -> OnText | None:
        """Hear that a call begins. If this returns a function, the reply's text is streamed to it."""
        return None

    def replied(self, name: str, reply: Reply) -> None:
        """A call has ended."""

    def derived(self, derived_prompt: str) -> None:
        """A rewrite has been accepted."""

    def fell_back(self, reason: str) -> None:
        """The method cannot be used, so the plain answer follows."""


@dataclass
class Trace:
    row_id: str
    watcher: Watcher = field(default_factory=Watcher)
    calls: list[Call] = field(default_factory=list)
    # The latest end of a call so far, from the replies' recorded seconds, so that cached ones keep theirs.
    _clock: float = field(default=0.0, init=False)

    async def call(self, step: str, model: Model, request: Request) -> Reply:
        # Rows that ask the same thing share a reply, unless they are draws from a distribution.
        sampling = request.sampling
        if sampling.temperature or (sampling.provider_defaults and sampling.temperature is None):
            request = replace(request, draw=f"{self.row_id} {request.draw}" if request.draw else self.row_id)
        began = self._clock
        await asyncio.sleep(0)  # so that concurrent calls read the same start time, even on a cache hit
        try:
            reply = await model.complete(request, self.watcher.step(step, model.name))
        except DpgError as error:
            if error.spent:
                self._record(step, model, error.spent, began)
            raise
        self._record(step, model, reply, began)
        self.watcher.replied(step, reply)
        return reply

    def _record(self, step: str, model: Model, reply: Reply, began: float) -> None:
        ended = began + (reply.seconds or 0)
        overlap, self._clock = round(min(ended, self._clock) - began, 3), max(ended, self._clock)
        spending = reply.input_tokens, reply.output_tokens, reply.cost, reply.seconds
        self.calls.append(
            Call(step, model.name, *spending, reply.finish_reason, reply.cached, reply.sent, overlap)
        )
