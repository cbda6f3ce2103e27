"""One pool of keys and values for a network: shared by its adapters, and freed on request."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakSet

import torch
from torch import Tensor

from dpgcli.engine.device import device_guard
from dpgcli.engine.job import Engine, Job
from dpgcli.engine.paged import ModelRunner, PagedEngine
from dpgcli.engine.scheduler import Chunk, StepBudget


class PooledEngine:
    """A paged engine whose pool is allocated by `allocate` when a job needs it, and freed by `free`."""

    def __init__(self, allocate: Callable[[], ModelRunner], free: Callable[[], None] = lambda: None) -> None:
        self._allocate, self._free = allocate, free
        self._engine: Engine | None = None
        self._arrived: deque[Job] = deque()  # another thread may add to it during a step
        self._jobs: list[Job] = []
        self._budget: StepBudget | None = None  # of the engine's steps
        self._ran_out = False  # of memory, so that `_budget` has been cut
        _ENGINES.add(self)

    def add(self, job: Job) -> None:
        self._arrived.append(job)

    def step(self) -> bool:
        self._jobs = [job for job in self._jobs if not job.finish_reason]
        while self._arrived:
            self._engine = self._engine or self._start()
            self._jobs.append(self._arrived.popleft())
            self._engine.add(self._jobs[-1])
        try:
            with device_guard():
                stepped = self._engine is not None and self._engine.step()
        except torch.OutOfMemoryError:
            pass  # its traceback holds the step's tensors until this block ends
        else:
            if self._ran_out and not stepped:
                self.release_if_idle()  # later jobs get the whole budget again
            return stepped or bool(self._arrived)
        self._retry_in_smaller_steps()
        return bool(self._arrived)

    def release_if_idle(self) -> None:
        if self._engine and all(job.finish_reason for job in self._jobs):
            self._engine = self._budget = None
            self._ran_out = False
            self._free()

    def _start(self) -> Engine:
        runner = AdapterRunner(self._allocate())
        runner.budget = self._budget = self._budget or runner.budget
        return PagedEngine(runner)

    def _retry_in_smaller_steps(self) -> None:
        """Start again with a new pool. The jobs keep their tokens, so only their keys are computed again."""
        assert self._budget
        sequences, tokens = self._budget.sequences // 4, max(1, self._budget.prefill_tokens // 4)
        self._budget = (
            replace(self._budget, sequences=sequences, prefill_tokens=tokens) if sequences else None
        )
        unfinished = [job for job in self._jobs if not job.finish_reason]
        self._engine, self._jobs, self._ran_out = None, [], bool(sequences)
        self._free()
        if sequences:
            self._arrived.extendleft(reversed(unfinished))
        else:
            for job in unfinished:
                job.finish("memory")


_ENGINES: WeakSet[PooledEngine] = WeakSet()


def release_idle_pools() -> None:
    """Free the pool of every engine that has no job under way. Call it on the thread that steps them."""
    for engine in list(_ENGINES):
        engine.release_if_idle()


class AdapterRunner:
    """Runs a step as one pass for each adapter that its sequences use, over the same pages."""

    def __init__(self, runner: ModelRunner) -> None:
        self._runner = runner
        self.page_count, self.budget = runner.page_count, runner.budget

    def logits(self, chunks: list[Chunk], rows: list[int]) -> Tensor:
        adapters = dict.fromkeys(chunk.job.adapter for chunk in chunks)
        if len(adapters) == 1:
            with chunks[0].job.adapter():
                return self._runner.logits(chunks, rows)
        adapter_of = [chunk.job.adapter for chunk in chunks for _ in chunk.tokens]
        parts, order = list[Tensor](), list[int]()
        for adapter in adapters:
            tokens = [at for at, own in enumerate(adapter_of) if own == adapter]
            row_in_pass = {at: row for row, at in enumerate(tokens)}
            wanted = [index for index, row in enumerate(rows) if row in row_in_pass]
            own_chunks = [chunk for chunk in chunks if chunk.job.adapter == adapter]
            with adapter():
                parts.append(self._runner.logits(own_chunks, [row_in_pass[rows[index]] for index in wanted]))
            order += wanted
        return torch.cat(parts)[torch.tensor(order, dtype=torch.long).argsort()]
