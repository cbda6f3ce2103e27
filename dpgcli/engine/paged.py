"""Continuous batching: jobs join and leave at every step, and nothing is padded to the longest."""

from itertools import accumulate
from typing import Protocol

import torch
from torch import Tensor

from dpgcli.engine.job import Job
from dpgcli.engine.sampler import advance
from dpgcli.engine.scheduler import Chunk, Scheduler, StepBudget


class ModelRunner(Protocol):
    """A network with its pages of keys and values, in the layout that one kind of device reads fastest."""

    page_count: int
    budget: StepBudget

    def logits(self, chunks: list[Chunk], rows: list[int]) -> Tensor:
        """Run the chunks' tokens, laid end to end. Returns the logits [rows, vocabulary] after `rows`."""
        ...


class PagedEngine:
    def __init__(self, runner: ModelRunner) -> None:
        self._runner = runner
        self._scheduler = Scheduler(runner.page_count, runner.budget)

    def add(self, job: Job) -> None:
        self._scheduler.waiting.append(job)

    @torch.inference_mode()
    def step(self) -> bool:
        chunks = self._scheduler.plan()
        if not chunks:
            return False
        ready: dict[int, Chunk] = {}  # by their first row of logits
        rows: list[int] = []
        for chunk, end in zip(chunks, accumulate(len(chunk.tokens) for chunk in chunks), strict=True):
            if chunk.end >= chunk.job.length:
                ready[len(rows)] = chunk
                rows += range(end - 1 - len(chunk.draft), end)
        logits = self._runner.logits(chunks, rows)
        # A job moves on to its next row for as long as its chosen token is the one that was drafted.
        position = 0
        while ready:
            jobs = [chunk.job for chunk in ready.values()]
            tokens = advance(jobs, logits if len(ready) == len(rows) else logits[list(ready)])
            ready = {
                row + 1: chunk
                for (row, chunk), token in zip(ready.items(), tokens, strict=True)
                if chunk.draft[position : position + 1] == [token] and not chunk.job.finish_reason
            }
            position += 1
        return True
