"""A remote model: the one layer of limits, retries, deadlines and checks over both transports."""

import asyncio
import random
import time
from collections import Counter
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from dpgcli.errors import CallFailed, DpgError, EmptyReply, RunStopped, TooLong
from dpgcli.models.base import OnText, Reply, Request
from dpgcli.models.ledger import Budget, Usage
from dpgcli.models.names import Spec
from dpgcli.models.remote.compatible import Compatible
from dpgcli.models.remote.dialect import Dialect, token_limit
from dpgcli.models.remote.faults import Fault, Kind, classify
from dpgcli.models.remote.keys import Redactor
from dpgcli.models.remote.pace import Pace
from dpgcli.models.remote.providers import Provider
from dpgcli.models.remote.wire import Completion, Transport
from dpgcli.models.thinking import answer_of

MAX_BACKOFF = 30.0
MAX_RETRY_AFTER = 600.0
DEADLINE_TIMEOUTS = 3  # all of a call's attempts together get this many timeouts
FAILURES_TO_STOP = 32  # calls in a row that ran out of retries


class RemoteModel:
    def __init__(
        self, spec: Spec, timeout: float, retries: int, pace: Pace, budget: Budget, usage: Usage
    ) -> None:
        self._spec = spec
        self._timeout = timeout
        self._pace = pace
        self._budget = budget
        self._usage = usage
        self._retries = {
            Kind.TRANSIENT: retries,
            Kind.UNREACHABLE: retries,
            Kind.THROTTLED: 2 * retries,  # limits reset by the minute
            Kind.EMPTY: min(retries, 1),  # paid for each time, and seldom different
            Kind.ADAPTED: 12,
        }
        self._transport: Transport = Provider(spec) if spec.kind == "litellm" else Compatible(spec)
        self._dialect = Dialect(spec)
        self._redact = Redactor()
        self._failures = 0
        self._reached = False

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        seen: Counter[Kind] = Counter()
        time_left = DEADLINE_TIMEOUTS * self._timeout

        async def attempt() -> Reply:
            nonlocal time_left
            settings = self._dialect.settings(request.sampling, stream=on_text is not None)
            worst = self._worst_cost(request, settings)
            await self._budget.hold(worst)
            started, cost = time.monotonic(), None
            try:
                await self._pace.wait()
                started = time.monotonic()
                completion = await self._send(request, settings, on_text, min(self._timeout, time_left))
                reply = self._reply(request, settings, completion, time.monotonic() - started)
                self._usage.add(reply)
                cost = reply.cost
                self._check(request, settings, completion, reply)
                return reply
            except Fault as fault:
                seen[fault.kind] += 1
                cost = 0.0 if fault.unbilled else cost
                raise
            finally:
                self._budget.settle(worst, cost)
                time_left -= time.monotonic() - started

        def wait(state: RetryCallState) -> float:
            fault = _fault_of(state)
            if fault.kind is Kind.ADAPTED:
                return 0.0
            backoff = min(MAX_BACKOFF, 2.0 ** (seen[fault.kind] - 1)) * random.uniform(0.25, 0.75)
            if fault.retry_after or fault.kind is Kind.THROTTLED:
                self._pace.pause(min(fault.retry_after, MAX_RETRY_AFTER) or backoff / 2)
            return fault.retry_after + backoff

        def stop(state: RetryCallState) -> bool:
            fault = _fault_of(state)
            spent = seen[fault.kind] > self._retries.get(fault.kind, 0)
            return spent or time_left <= 0 or fault.retry_after > MAX_RETRY_AFTER

        retrying = AsyncRetrying(retry=retry_if_exception_type(Fault), wait=wait, stop=stop, reraise=True)
        try:
            reply: Reply = await retrying(attempt)
        except Fault as fault:
            raise self._error(fault) from None
        self._failures = 0
        return reply

    def _worst_cost(self, request: Request, settings: dict[str, Any]) -> float:
        if self._budget.cap is None or self._spec.price is None:
            return 0.0
        # No token is shorter than a byte; the rest is room for the chat template.
        input_tokens = sum(len(message["content"].encode()) + 32 for message in request.messages)
        return self._spec.price.cost(input_tokens, token_limit(settings))

    async def _send(
        self, request: Request, settings: dict[str, Any], on_text: OnText | None, timeout: float
    ) -> Completion:
        completion = Completion()
        try:
            async with asyncio.timeout(timeout):
                async for body in self._transport.send(request, settings, stream=on_text is not None):
                    completion.add(body)
                    if on_text:
                        on_text(self._redact.unfinished_reply(answer_of(completion.text, request)))
            completion.check(streamed=on_text is not None)
        except TimeoutError:
            raise Fault(Kind.TRANSIENT, f"no whole reply within --timeout ({self._timeout:g} s)") from None
        except DpgError:
            raise
        except Exception as error:  # LiteLLM lets its providers' own exceptions through
            fault = classify(error)
            refusal = self._redact.error(str(fault))
            if fault.kind in (Kind.REFUSED, Kind.TOO_LONG) and self._dialect.adapt(
                refusal, request.sampling, settings
            ):
                fault.kind = Kind.ADAPTED
            raise fault from None
        self._reached = True
        return completion

    def _reply(self, request: Request, settings: dict[str, Any], got: Completion, seconds: float) -> Reply:
        price, cost = self._spec.price, None
        if price and got.input_tokens is not None:
            cost = price.cost(got.input_tokens, got.output_tokens or 0, got.cached_tokens)
        answer = answer_of(got.text, request)
        return Reply(
            self._redact.reply(answer),
            self._redact.error(str(got.finish_reason or "stop")),
            got.input_tokens,
            got.output_tokens,
            cost,
            round(seconds, 3),
            sent={name: value for name, value in settings.items() if name != "stream_options"},
            thought=answer.strip() != got.text.strip(),
        )

    def _check(self, request: Request, settings: dict[str, Any], got: Completion, reply: Reply) -> None:
        if got.refusal or reply.finish_reason == "content_filter":
            raise Fault(Kind.REFUSED, f"refused: {got.refusal or 'the content filter ended the reply'}")
        starved = reply.cut_off and (got.reasoned or reply.thought or not reply.text)
        if starved and self._dialect.make_room(request.sampling, settings):
            raise Fault(Kind.ADAPTED, "its thinking left no room for the answer")
        if not reply.text:
            cause = "all its tokens went to thinking. Raise --max-tokens" if starved else "the reply is empty"
            raise Fault(Kind.EMPTY, cause)

    def _error(self, fault: Fault) -> DpgError:
        spec = self._spec
        message = f"{spec.name}: {' '.join(self._redact.error(str(fault)).split())[:500]}"
        remedies = {
            Kind.KEY: f"Check {spec.key_variable or 'the API key'}, and its access to this model",
            Kind.QUOTA: "The account's quota or credit is spent. Top it up",
            Kind.MODEL: "Check the model's name, and the /v1 in a server's URL. A local model is hf:NAME",
        }
        if fault.kind in remedies:
            return RunStopped(f"{message}\n{remedies[fault.kind]}")
        if fault.retry_after > MAX_RETRY_AFTER:
            return RunStopped(
                f"{message}\nThe server asks for a wait of {fault.retry_after / 60:,.0f} minutes"
            )
        if fault.kind is Kind.UNREACHABLE and not self._reached:
            return RunStopped(f"{message}\nCheck the address, and that the server is running")
        if fault.kind in (Kind.TRANSIENT, Kind.UNREACHABLE, Kind.THROTTLED):
            self._failures += 1
            if self._failures >= FAILURES_TO_STOP:
                return RunStopped(f"{message}\n{self._failures} calls in a row have failed")
        return {Kind.EMPTY: EmptyReply, Kind.TOO_LONG: TooLong}.get(fault.kind, CallFailed)(message)

    async def close(self) -> None:
        await self._transport.close()


def _fault_of(state: RetryCallState) -> Fault:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, Fault)
    return fault
