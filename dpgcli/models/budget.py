"""What a run has spent, and the cap on it."""

import asyncio
import time
from dataclasses import dataclass

from dpgcli.errors import RunStopped
from dpgcli.models.base import Reply

_DAY = 86_400  # seconds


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
        self.spent = 0.0
        self._held = 0.0  # for the calls in flight
        self._in_flight = 0
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()
        self._renews_at: float | None = None

    def renew_daily(self) -> None:
        """From now on, let the cap start afresh at each midnight, UTC."""
        self.spent, self._renews_at = 0.0, (time.time() // _DAY + 1) * _DAY

    async def hold(self, worst: float) -> None:
        if self._renews_at and time.time() >= self._renews_at:
            self.renew_daily()
        async with self._turn:
            while self.cap is not None and self.spent + self._held + worst > self.cap + 1e-12:
                if not self._in_flight:
                    wait = self._renews_at - time.time() if self._renews_at else 0.0
                    message = (
                        f"the next call could cost ${worst:.4f} and take the run past --max-cost {self.cap:g}"
                    )
                    raise RunStopped(f"{message}. Raise the cap, or lower --max-tokens", 402, wait)
                self._settled.clear()
                await self._settled.wait()
            self._held += worst
            self._in_flight += 1

    def settle(self, worst: float, cost: float | None) -> None:
        """End a call. One whose cost is not known counts at its worst case."""
        self.spent += worst if cost is None else cost
        self._held -= worst
        self._in_flight -= 1
        self._settled.set()


class RowPacer:
    """Starts a row only if the cap leaves room to finish it, and every row that is under way.

    Otherwise a capped run would pay for the first step of many rows, and finish none.
    """

    def __init__(self, budget: Budget, worst_call: float, calls_per_row: int) -> None:
        self._budget = budget
        self._worst_call = worst_call
        self._first_guess = worst_call * calls_per_row
        self._dearest_row = 0.0
        self._under_way = 0
        self._turn = asyncio.Lock()
        self._finished = asyncio.Event()

    async def start(self) -> None:
        async with self._turn:
            while self._under_way and not self._has_room():
                self._finished.clear()
                await self._finished.wait()
            self._under_way += 1

    def finish(self, cost: float) -> None:
        self._dearest_row = max(self._dearest_row, cost)
        self._under_way -= 1
        self._finished.set()

    def _has_room(self) -> bool:
        each = self._dearest_row + self._worst_call if self._dearest_row else self._first_guess
        cap = self._budget.cap
        return cap is None or self._budget.spent + (self._under_way + 1) * each <= cap
