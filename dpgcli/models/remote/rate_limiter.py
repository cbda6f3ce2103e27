"""When the next request to an endpoint may start."""

import asyncio
import time


class RateLimiter:
    """Spaces requests evenly, and holds them all back when the server asks one of them to wait."""

    def __init__(self, rpm: float | None) -> None:
        self._gap = 60 / rpm if rpm else 0.0
        self._next = 0.0
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        async with self._turn:
            while (delay := self._next - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            self._next = time.monotonic() + self._gap

    def pause(self, seconds: float) -> None:
        self._next = max(self._next, time.monotonic() + seconds)
