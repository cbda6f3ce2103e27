"""A remote model: the one layer of limits, retries, deadlines and checks over both transports."""

import asyncio
import json
import random
import re
import time
from collections import Counter
from dataclasses import dataclass, field, replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from dpgcli.errors import DpgError
from dpgcli.models.base import OnText, Reply, Request
from dpgcli.models.budget import Budget, Usage
from dpgcli.models.names import Spec
from dpgcli.models.remote.completion import Completion, Malformed, Transport
from dpgcli.models.remote.failures import Failure, Kind, classify
from dpgcli.models.remote.litellm_transport import LiteLLMTransport
from dpgcli.models.remote.openai_transport import OpenAITransport
from dpgcli.models.remote.parameters import ParameterAdapter, known_traits
from dpgcli.models.remote.rate_limiter import RateLimiter
from dpgcli.models.remote.redaction import Redactor
from dpgcli.models.remote.when_to_stop import MAX_RETRY_AFTER, Escalation
from dpgcli.models.thinking import remove_thinking
from dpgcli.records import Json, Message, message_text
from dpgcli.settings import SessionOptions

MAX_BACKOFF = 30.0
DEADLINE_TIMEOUTS = 3  # all of a call's attempts together get this many timeouts
IMAGE_TOKENS = 50_000  # the most that any provider counts for one image

# Each is at least one token: a word, or a few characters of a script that is written without spaces.
_TOKEN_OR_MORE = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,4}|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
_SHORT_PROMPT = 4000  # characters, which fit any server's context
# vLLM and SGLang need to be told to continue the last message. llama.cpp does so unasked.
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}


@dataclass
class Attempts:
    """One call's progress."""

    adapter: ParameterAdapter
    on_text: OnText | None
    time_left: float
    failures: Counter[Kind] = field(default_factory=Counter)
    spent: Usage = field(default_factory=Usage)


class RemoteModel:
    def __init__(
        self,
        spec: Spec,
        options: SessionOptions,
        limiter: RateLimiter,
        budget: Budget,
        usage: Usage,
        stop_on_failures: bool,
    ) -> None:
        self._spec = spec
        self._timeout = options.timeout
        self._limiter = limiter
        self._budget = budget
        self._usage = usage
        self._retries = {
            Kind.TRANSIENT: options.retries,
            Kind.UNREACHABLE: options.retries,
            Kind.THROTTLED: 2 * options.retries,  # limits reset by the minute
            Kind.EMPTY: min(options.retries, 1),  # paid for each time, and seldom different
            Kind.ADAPTED: 16,
        }
        self._transport: Transport = (
            LiteLLMTransport(spec) if spec.kind == "litellm" else OpenAITransport(spec)
        )
        self._traits = known_traits(spec)
        self._redactor = Redactor([spec.key, *spec.headers.values()])
        self._escalation = Escalation(spec.name, self._transport.key_variable, stop_on_failures)

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        if not (request.start and not request.raw and await self._transport.can_continue()):
            request = replace(request, start="")
        adapter = ParameterAdapter(self._spec, self._traits, request, must_limit=self._budget.cap is not None)
        attempts = Attempts(adapter, on_text, DEADLINE_TIMEOUTS * self._timeout)

        def wait(state: RetryCallState) -> float:
            failure = _failure_of(state)
            if failure.kind is Kind.ADAPTED or stop(state):
                return 0.0
            backoff = min(MAX_BACKOFF, 2.0 ** (attempts.failures[failure.kind] - 1)) * random.uniform(
                0.25, 0.75
            )
            if failure.retry_after or failure.kind is Kind.THROTTLED:
                self._limiter.pause(failure.retry_after or backoff / 2)
            return failure.retry_after + backoff

        def stop(state: RetryCallState) -> bool:
            failure = _failure_of(state)
            used_up = attempts.failures[failure.kind] > self._retries.get(failure.kind, 0)
            return used_up or attempts.time_left <= 0 or failure.retry_after > MAX_RETRY_AFTER

        retrying = AsyncRetrying(retry=retry_if_exception_type(Failure), wait=wait, stop=stop, reraise=True)
        spent = attempts.spent
        try:
            reply: Reply = await retrying(self._attempt, attempts)
        except Failure as failure:
            error = self._escalation.error_for(failure, self._redactor.error(str(failure)))
            error.spent = _with_totals(Reply("", "error"), spent) if spent.calls else None
            raise error from None
        self._escalation.note_success()
        adapter.succeeded()
        return _with_totals(reply, spent) if spent.calls > 1 else reply

    async def _attempt(self, attempts: Attempts) -> Reply:
        adapter, completion = attempts.adapter, Completion()
        request, settings = adapter.request(), adapter.settings(stream=attempts.on_text is not None)
        worst = self._worst_cost(request, adapter.limit)
        await self._budget.hold(worst)
        started, cost = time.monotonic(), None
        try:
            await self._limiter.wait()
            started = time.monotonic()
            try:
                await self._send(request, settings, attempts, completion)
            finally:  # an interrupted reply is billed too
                reply = self._reply(request, settings, completion, time.monotonic() - started)
                if completion.tokens or completion.finish_reason:
                    self._usage.add(reply)
                    attempts.spent.add(reply)
                    cost = reply.cost
            return self._checked(reply, request, completion, adapter)
        except Failure as failure:
            attempts.failures[failure.kind] += 1
            cost = cost if failure.billed else 0.0
            raise
        finally:
            self._budget.settle(worst, cost)
            attempts.time_left -= time.monotonic() - started

    def _worst_cost(self, request: Request, limit: int) -> float:
        if self._budget.cap is None or self._spec.price is None:
            return 0.0
        # No token is shorter than a byte; the rest is room for the chat template.
        tokens = len(json.dumps(request.params)) + sum(map(_most_tokens, request.messages))
        return self._spec.price.worst_cost(tokens, limit)

    async def _send(self, request: Request, settings: Json, attempts: Attempts, into: Completion) -> None:
        on_text, sent = attempts.on_text, settings
        if request.start:
            started = [*request.messages, Message(role="assistant", content=request.start)]
            request, sent = replace(request, messages=started), settings | _CONTINUE
        try:
            async with asyncio.timeout(min(self._timeout, attempts.time_left)):
                async for body in self._transport.send(request, sent, stream=on_text is not None):
                    into.add(body)
                    if on_text:
                        on_text(self._redactor.unfinished_reply(remove_thinking(into.text, request)))
        except TimeoutError:
            raise Failure(
                Kind.TRANSIENT, f"no whole reply within --timeout ({self._timeout:g} s)", 504
            ) from None
        except DpgError:
            raise
        except Exception as error:  # LiteLLM lets its providers' own exceptions through
            failure = classify(error)
            failure.args = (self._redactor.error(str(failure)),)
            if attempts.adapter.adapt(failure, settings):
                failure.kind = Kind.ADAPTED
            raise failure from None

    def _reply(self, request: Request, settings: Json, completion: Completion, seconds: float) -> Reply:
        tokens, cost = completion.tokens, completion.stated_cost
        if cost is None and tokens and self._spec.price:
            cost = self._spec.price.cost(tokens, completion.service_tier)
        answer = remove_thinking(completion.text, request)
        return Reply(
            self._redactor.reply(answer.removeprefix(request.start)),  # some servers send the start back
            input_tokens=tokens.input if tokens else None,
            output_tokens=tokens.output if tokens else None,
            cost=cost,
            seconds=round(seconds, 3),
            sent={name: value for name, value in settings.items() if name not in ("stream_options", "tools")},
            thought=answer.strip() != completion.text.strip(),
            tool_calls=list(completion.tool_calls.values()),
            logprobs=completion.logprobs,
            continued=bool(request.start),
        )

    def _checked(
        self, reply: Reply, request: Request, completion: Completion, adapter: ParameterAdapter
    ) -> Reply:
        """`reply`, if it is whole and answers the whole prompt."""
        if completion.refusal or completion.filtered:
            cause = completion.refusal or "the content filter ended the reply"
            raise Failure(Kind.MODERATED, f"refused: {cause}", 200)
        try:
            reply = replace(reply, finish_reason=completion.ending())
        except Malformed as error:
            raise classify(error) from None
        if reply.input_tokens and reply.input_tokens < 0.75 * (least := _least_tokens(request)):
            cause = f"the server read only {reply.input_tokens:,} tokens of a prompt of at least {least:,}"
            raise Failure(Kind.TOO_LONG, f"{cause}. Give the server a longer context", 400)
        starved = reply.cut_off and (completion.reasoned or reply.thought or not reply.text)
        if starved and adapter.make_room_to_think(reply.sent):
            raise Failure(Kind.ADAPTED, "its thinking left no room for the answer")
        if not (reply.text or reply.tool_calls):
            cause = "all its tokens went to thinking. Raise --max-tokens" if starved else "the reply is empty"
            raise Failure(Kind.EMPTY, cause, 200 if starved else None)
        return replace(reply, storable=False) if reply.cut_off and adapter.shrunken else reply

    async def close(self) -> None:
        await self._transport.close()


def _least_tokens(request: Request) -> int:
    text = "\n".join(map(message_text, request.messages))
    return _TOKEN_OR_MORE.subn("", text)[1] if len(text) > _SHORT_PROMPT else 0


def _most_tokens(message: Message) -> int:
    content = message["content"]
    attachments = sum(part.get("type") != "text" for part in content) if isinstance(content, list) else 0
    size = len(message_text(message).encode()) + len(json.dumps(message.get("tool_calls", "")))
    return size + 32 + attachments * IMAGE_TOKENS


def _with_totals(reply: Reply, spent: Usage) -> Reply:
    """`reply` with the tokens and the cost of every attempt."""
    cost = None if spent.unpriced else round(spent.cost, 12)
    return replace(reply, input_tokens=spent.input_tokens, output_tokens=spent.output_tokens, cost=cost)


def _failure_of(state: RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure
