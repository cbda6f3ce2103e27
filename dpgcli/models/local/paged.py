"""Continuous batching: jobs join and leave at every step, and nothing is padded to the longest."""

from itertools import accumulate
from typing import Any, Protocol

import torch
from torch import Tensor

from dpgcli.models.local.jobs import Job, advance
from dpgcli.models.local.scheduler import Chunk, Scheduler


class Cache(Protocol):
    """The pages of keys and values, in the layout that one kind of device reads fastest."""

    count: int
    prefill_tokens: int  # a step's share of prompt tokens

    def run(self, chunks: list[Chunk], fresh: list[int]) -> Tensor:
        """The hidden state of each token of `chunks`. The `fresh` pages have stale contents."""
        ...


class PagedEngine:
    def __init__(self, network: Any, cache: Cache, max_batch: int) -> None:
        self._head = network.get_output_embeddings()
        self._cache = cache
        self._scheduler = Scheduler(cache.count, max_batch, cache.prefill_tokens)

    def add(self, job: Job) -> None:
        self._scheduler.waiting.append(job)

    @torch.inference_mode()
    def step(self) -> bool:
        chunks = self._scheduler.plan()
        if not chunks:
            return False
        hidden = self._cache.run(chunks, self._scheduler.fresh)
        ready = {
            end - 1: chunk.job
            for chunk, end in zip(chunks, accumulate(len(chunk.tokens) for chunk in chunks), strict=True)
            if chunk.end == len(chunk.job.prompt) + len(chunk.job.tokens)
        }
        if ready:
            advance(list(ready.values()), self._head(hidden[list(ready)]))
        return True
