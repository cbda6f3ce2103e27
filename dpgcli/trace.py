"""The calls made for one row."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from dpgcli.models.base import Model, OnText, Reply, Request, Sampling
from dpgcli.records import Call, Message


class Watcher(Protocol):
    """Follows one row as it happens."""

    def step(self, name: str, model: str) -> OnText | None:
        """A call begins. Return a function to have its text streamed."""
        ...

    def replied(self, name: str, reply: Reply) -> None: ...

    def derived(self, derived_prompt: str) -> None: ...


@dataclass
class Trace:
    id: str
    sampling: Sampling
    watcher: Watcher | None = None
    calls: list[Call] = field(default_factory=list)

    async def call(self, step: str, model: Model, messages: list[Message], **options: Any) -> Reply:
        sampling = options.pop("sampling", self.sampling)
        # Rows that ask the same thing share a reply, unless they are draws from a distribution.
        sample = self.id if sampling.temperature else ""
        on_text = self.watcher.step(step, model.name) if self.watcher else None
        reply = await model.complete(Request(messages, sampling, sample, **options), on_text)
        self.record(step, model.name, reply)
        if self.watcher:
            self.watcher.replied(step, reply)
        return reply

    def record(self, step: str, model: str, reply: Reply) -> None:
        self.calls.append(
            Call(
                step=step,
                model=model,
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens,
                cost=reply.cost,
                seconds=reply.seconds,
                finish_reason=reply.finish_reason,
                cached=reply.cached,
                sent=reply.sent,
            )
        )
