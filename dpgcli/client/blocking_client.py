"""`Client`, which is `AsyncClient` for code that is not async."""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Self, TypeVar

from dpgcli.client.async_client import AsyncClient, One
from dpgcli.errors import InputError
from dpgcli.models.budget import Usage

T = TypeVar("T")


def _blocking(method: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: Any, **options: Any) -> Any:
        return self._wait(lambda: method(self._client, *args, **options))

    return call


class Client:
    """Has the methods and keywords of `AsyncClient`, and waits for each result.

    Its calls run on a thread of its own, so they also work where an event loop is running, as in a notebook.
    """

    derive = _blocking(AsyncClient.derive)
    ask = _blocking(AsyncClient.ask)
    judge = _blocking(AsyncClient.judge)
    compare = _blocking(AsyncClient.compare)

    def __init__(self, responder: str | None = None, **options: Any) -> None:
        self._client = AsyncClient(responder, **options)
        self._closed = False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="dpg", daemon=True).start()

    @property
    def usage(self) -> Usage:
        """The calls, tokens and cost so far."""
        return self._client.usage

    def stream(self, prompt: One, method: str = "dpg", **options: Any) -> Iterator[str]:
        """Yield the answer to one prompt in pieces, as it arrives. A failure is raised."""
        pieces = self._client.stream(prompt, method, **options)
        try:
            while piece := self._wait(lambda: anext(pieces, None)):
                yield piece
        finally:
            if not self._closed:
                self._wait(pieces.aclose)

    def close(self) -> None:
        if not self._closed:
            self._wait(self._client.aclose)
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, start: Callable[[], Awaitable[T]]) -> T:
        if self._closed:  # its loop has stopped, and the call would wait for ever
            raise InputError("this client is closed")

        async def work() -> T:
            return await start()

        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # an interrupted call stops spending
