"""What a run has spent, and the cap on it."""

import asyncio
from dataclasses import dataclass

from dpgcli.errors import RunStopped
from dpgcli.models.base import Reply


@dataclass
class Usage:
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0  # calls whose cost is unknown, and so missing from `cost`

    def add(self, reply: Reply) -> None:
        self.calls += 1
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0
        self.cost += reply.cost or 0.0
        self.unpriced += reply.cost is None


class Budget:
    """A cap that holds under concurrency: a call starts only if its worst case fits beside the others'."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self._committed = 0.0  # spent, or held for a call in flight
        self._in_flight = 0
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    async def hold(self, worst: float) -> None:
        async with self._turn:
            while self.cap is not None and self._committed + worst > self.cap + 1e-12:
                if not self._in_flight:
                    raise RunStopped(
                        f"the next call could cost ${worst:.4f} and take the run past --max-cost "
                        f"{self.cap:g}. Raise the cap, or lower --max-tokens"
                    )
                self._settled.clear()
                await self._settled.wait()
            self._committed += worst
            self._in_flight += 1

    def settle(self, worst: float, cost: float | None) -> None:
        """A call whose cost is not known keeps all that was held for it."""
        if cost is not None:
            self._committed += cost - worst
        self._in_flight -= 1
        self._settled.set()
