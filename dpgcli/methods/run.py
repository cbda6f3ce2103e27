"""Running a method on one prompt, and answering plainly when the method cannot go on."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from dpgcli.concurrency import gather
from dpgcli.errors import CallFailed, DpgError, TooLong
from dpgcli.methods.registry import Method
from dpgcli.methods.rewriter import Rewriter, reason_to_pass_through
from dpgcli.models.base import Model, Reply, Request, Sampling
from dpgcli.models.trace import Trace, Watcher
from dpgcli.records import Answer, Message, Prompt, Rewrite
from dpgcli.settings import Settings

# Picks the best of several answers to a prompt, and returns its index.
Chooser = Callable[[Prompt, list[str], Trace], Awaitable[int]]

_SAMPLING_FIELDS = ("max_tokens", "max_completion_tokens", "temperature", "seed")


class Fallback(Exception):
    """The method cannot go on, for the reason given, so the prompt is to be answered plainly."""


@dataclass(frozen=True)
class Answerer:
    """A method together with the models that it runs on."""

    method: Method
    responder: Model
    rewriter: Rewriter | None
    settings: Settings
    chooser: Chooser | None = None
    # A server must answer: after this many seconds, or any failure before the last call, it answers plainly.
    patience: float | None = None

    @property
    def shots(self) -> int:
        return self.settings.shots or self.method.shots

    async def __call__(self, prompt: Prompt, watcher: Watcher | None = None) -> Answer:
        run = self.start(prompt, watcher)
        try:
            await run.finish()
        except CallFailed as error:
            run.record.error = str(error)
        return run.record

    def start(self, prompt: Prompt, watcher: Watcher | None = None) -> "Run":
        trace = Trace(prompt.id, watcher or Watcher())
        record = Answer(
            prompt=prompt, method=self.method.name, responder=self.responder.name, calls=trace.calls
        )
        return Run(self, prompt, trace, record)


@dataclass
class Run:
    """One prompt's way through a method. The method makes its calls through this, and fills in `record`."""

    answerer: Answerer
    prompt: Prompt
    trace: Trace
    record: Answer
    _deadline: asyncio.Timeout | None = field(default=None, init=False)  # None once the last call has begun

    @property
    def settings(self) -> Settings:
        return self.answerer.settings

    @property
    def shots(self) -> int:
        return self.answerer.shots

    async def finish(self) -> Reply:
        """Run the method, and put its answer into the record."""
        try:
            reply = await self._follow_method()
        except Fallback as reason:
            self.record.fallback = str(reason)
            self.trace.watcher.fell_back(str(reason))
            reply = await self.answer()
        self.record.response, self.record.tool_calls = reply.text, reply.tool_calls or None
        self.record.cut_off = reply.cut_off or None
        return reply

    async def _follow_method(self) -> Reply:
        method, patience = self.answerer.method, self.answerer.patience
        if not method.any_request and (reason := reason_to_pass_through(self.prompt)):
            raise Fallback(reason)
        try:
            async with asyncio.timeout(patience) as self._deadline:
                return await method.steps(self, self.prompt)
        except TimeoutError:
            raise Fallback("slow") from None
        except DpgError as error:
            if isinstance(error, TooLong) and not method.any_request:  # the prompt alone may still fit
                raise Fallback("too_long") from None
            if patience and self._deadline:
                raise Fallback("failed") from None
            raise
        finally:
            self._deadline = None

    async def derive(self, shot: int = 0) -> Rewrite:
        """Ask the policy for a rewrite. The first is the row's own, and if it is unusable the method ends."""
        assert self.answerer.rewriter
        rewrite = await self.answerer.rewriter.rewrite(self.prompt, self.trace, shot)
        if not shot:
            self.record.adopt(rewrite)
            if rewrite.error:
                self.record.error = None
                raise CallFailed(rewrite.error)
            if rewrite.fallback:
                raise Fallback(rewrite.fallback)
            self.trace.watcher.derived(str(rewrite.derived_prompt))
        return rewrite

    async def derive_several(self, count: int) -> list[str]:
        """Up to `count` different derived prompts. Later ones that are unusable are left out."""
        first = await self.derive()
        rewrites = [first, *await gather(self.derive(shot) for shot in range(1, count))]
        return list(
            dict.fromkeys(str(one.derived_prompt) for one in rewrites if not (one.fallback or one.error))
        )

    async def ask(self, step: str, message: str | list[Message] | None = None, **changes: Any) -> Reply:
        """Call the responder with the user's conversation, in which `message` replaces the last one."""
        messages = message if isinstance(message, list) else self.prompt.messages(message)
        params = {name: value for name, value in self.prompt.request.items() if name not in _SAMPLING_FIELDS}
        request = Request(messages, **{"sampling": self.sampling, "params": params, **changes})
        return await self.trace.call(step, self.answerer.responder, request)

    async def answer(self, message: str | list[Message] | None = None, **changes: Any) -> Reply:
        """The last call, whose reply is the user's answer and is streamed to them."""
        self.lift_deadline()
        return await self.ask("answer", message, **changes)

    def lift_deadline(self) -> None:
        """From here on, falling back to the plain answer would be no quicker than going on."""
        if self._deadline:
            self._deadline.reschedule(None)
        self._deadline = None

    @property
    def sampling(self) -> Sampling:
        """The options that the user gave, and under them the row's own. Of two limits, the lower holds."""
        settings, own = self.settings, self.prompt.request
        limits = settings.max_tokens, own.get("max_completion_tokens"), own.get("max_tokens")
        return Sampling(
            min(filter(None, limits), default=None),
            own.get("temperature") if settings.temperature is None else settings.temperature,
            own.get("seed") if settings.seed is None else settings.seed,
            provider_defaults=bool(own or self.answerer.patience),
        )


def continued(messages: list[Message], reply: str, text: str) -> list[Message]:
    """The conversation after the assistant has said `reply`, and the user `text`."""
    return [*messages, Message(role="assistant", content=reply), Message(role="user", content=text)]
