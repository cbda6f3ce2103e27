"""The web application: each request is checked, answered by a method, and sent back whole or streamed."""

import asyncio
import json
import math
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dpgcli.client.streaming import AnswerStream
from dpgcli.errors import DpgError, InputError, Refused
from dpgcli.methods.registry import METHODS
from dpgcli.methods.run import Answerer, Run
from dpgcli.models.base import Reply
from dpgcli.records import Answer, Json, Prompt
from dpgcli.serve.access import check_access
from dpgcli.serve.chat_api import ChatCompletions, Outcome, error_body, status_of
from dpgcli.serve.chat_request import read_request
from dpgcli.serve.responses_api import Responses

MAX_BODY = 32 * 2**20  # bytes
# A stream's headers wait this long for the answer to begin, so that they can say how it went.
KEEP_ALIVE_SECONDS = 2.0

Api = ChatCompletions | Responses


@dataclass
class Service:
    """What every request shares. Nothing in it depends on an earlier request, but the count of open ones."""

    answerers: dict[str, Answerer]  # by method, the default first
    prepare: Callable[[Prompt], Prompt]
    log: Callable[[Answer], None]
    key: str
    max_requests: int
    hosted_responder: bool
    store_replies: bool
    open_requests: int = 0

    @property
    def model(self) -> str:
        return _without_addresses(next(iter(self.answerers.values())).responder.name)

    def answerer(self, request: Request, body: Json) -> Answerer:
        """The method that the request names in its header or as its model. Any other model gets the
        default.
        """
        model = body.get("model")
        name = request.headers.get("x-dpg-method") or (
            model if model in METHODS else next(iter(self.answerers))
        )
        if name not in self.answerers:
            raise InputError(
                f"this server was started with the methods {', '.join(self.answerers)}, not {name}"
            )
        return self.answerers[name]


def make_app(service: Service) -> Starlette:
    async def health(request: Request) -> Response:
        return _json({"status": "ok"})

    async def models(request: Request) -> Response:
        check_access(request.headers, service.key)
        names = [service.model, *service.answerers]
        return _json(
            {
                "object": "list",
                "data": [{"id": n, "object": "model", "created": 0, "owned_by": "dpg"} for n in names],
            }
        )

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = InputError(
                f"{request.method} {request.url.path}: {error.detail.lower()}", error.status_code
            )
        return _error_response(error if isinstance(error, DpgError) else DpgError("the server failed", 500))

    routes = [
        Route("/v1/chat/completions", Endpoint(service, ChatCompletions), methods=["POST"]),
        Route("/v1/responses", Endpoint(service, Responses), methods=["POST"]),
        Route("/v1/models", models),
        Route("/health", health),
    ]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((DpgError, HTTPException, Exception), refuse)
    )


@dataclass
class Endpoint:
    service: Service
    api: type[Api]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request = self.service, Request(scope, receive)
        check_access(request.headers, service.key)
        if service.open_requests >= service.max_requests:
            raise DpgError(
                f"the server has {service.max_requests} requests under way, which is its limit", 429, 1
            )
        service.open_requests += 1
        try:
            api = self.api(await _read_body(request), service.model)
            prompt = service.prepare(read_request(api.chat_body, api.id, service.hosted_responder))
            stream = AnswerStream() if api.chat_body.get("stream") else None
            run = service.answerer(request, api.chat_body).start(prompt, stream)
            if service.store_replies:
                run.trace.row_id = prompt.content_id
            answering = asyncio.create_task(self._answer(run))
            leaving = asyncio.ensure_future(
                receive()
            )  # with the body read, all that can come is a disconnect
            leaving.add_done_callback(lambda _: answering.cancel())
            try:
                if stream:
                    await _send_stream(api, run, answering, stream, send)
                elif await asyncio.wait([answering]) and not answering.cancelled():
                    outcome = answering.result()
                    await _json(api.whole(outcome), headers=_how_headers(outcome.how))(scope, receive, send)
            finally:
                leaving.cancel()
        except ClientDisconnect:
            pass
        finally:
            service.open_requests -= 1

    async def _answer(self, run: Run) -> Outcome:
        try:
            reply = await run.finish()
        except DpgError as error:
            run.record.error = str(error)
            self.service.log(run.record)
            if error.status != 200:
                raise
            # The provider answered, with nothing: it filtered the reply, or the tokens went to thinking.
            return Outcome(
                run.record, Reply("", "content_filter" if isinstance(error, Refused) else "length")
            )
        self.service.log(run.record)
        return Outcome(run.record, reply)


async def _send_stream(
    api: Api, run: Run, answering: asyncio.Task[Outcome], stream: AnswerStream, send: Send
) -> None:
    answering.add_done_callback(lambda _: stream.queue.put_nowait(None))
    started = False

    async def write(events: str, more: bool = True) -> None:
        nonlocal started
        if not started:
            started, events = True, "".join(api.opening()) + events
            how = _how_headers(Outcome(run.record, Reply("")).how)
            headers = {
                "content-type": "text/event-stream",
                "cache-control": "no-cache",
                "x-accel-buffering": "no",
                **how,
            }
            raw = [(name.encode(), value.encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": 200, "headers": raw})
        await send({"type": "http.response.body", "body": events.encode(), "more_body": more})

    async for piece in _pieces(stream):
        await write("".join(api.piece(piece)) if piece else ": keep-alive\n\n")
    if answering.cancelled():
        return
    try:
        outcome = answering.result()
        rest = stream.rest(outcome.reply) if outcome.reply.text else ""
    except DpgError as error:
        if not started:  # so the error can still have its own status
            raise
        await write("".join(api.failure(_without_addresses(str(error)), status_of(error))), more=False)
        return
    await write("".join([*(api.piece(rest) if rest else ()), *api.closing(outcome)]), more=False)


async def _pieces(stream: AnswerStream) -> AsyncIterator[str]:
    """The answer's pieces, with an empty one whenever nothing has come for a while."""
    while True:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                piece = await stream.queue.get()
        except TimeoutError:
            piece = ""
        if piece is None:
            return
        yield piece


async def _read_body(request: Request) -> Json:
    too_large = InputError(f"the request is larger than the limit of {MAX_BODY:,} bytes", 413)
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY:
            raise too_large
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise InputError("the request's body is not a JSON object")
    return body


def _how_headers(how: Json) -> dict[str, str]:
    return {f"x-dpg-{name}": str(value) for name, value in how.items()}


def _json(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _error_response(error: DpgError) -> Response:
    headers = {"retry-after": str(math.ceil(error.retry_after))} if error.retry_after else None
    return _json(error_body(_without_addresses(str(error)), status_of(error)), status_of(error), headers)


def _without_addresses(text: str) -> str:
    """Where the operator's models run is no business of a client's."""
    return re.sub(r"@https?://\S+?(?=:?(?:\s|$))", "", text)
