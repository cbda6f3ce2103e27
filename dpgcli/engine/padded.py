"""Padded batches through transformers' `generate`: any architecture, on any device.

Work goes in rounds of one `generate` call each. A job that a round leaves unfinished keeps its tokens, and
goes on in a later one.
"""

import contextlib
import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from dpgcli.engine.device import device_guard
from dpgcli.engine.job import Job
from dpgcli.engine.sampler import advance

SHORT = 512  # tokens: any job may be padded by this many, and starts with room to grow by as many
PREFILL_SPEEDUP = 8  # about how many tokens are read in the time that it takes to generate one


class PaddedEngine:
    def __init__(self, network: Any, max_batch: int, context: int) -> None:
        self._network = network
        self._max_batch = max_batch
        self._context = context
        # Rows times their padded length, learnt from running out of memory. A limit on rows alone would
        # let one long prompt shrink the batches of all the short ones after it.
        self._max_slots = math.inf
        self._arrived: deque[Job] = deque()  # another thread may add to it during a round
        self._waiting: list[Job] = []

    def add(self, job: Job) -> None:
        self._arrived.append(job)

    def step(self) -> bool:
        while self._arrived:
            self._waiting.append(self._arrived.popleft())
        if batch := self._next_batch():
            try:
                self._generate(batch)
                self._max_slots *= 1.1  # memory that was short may have been given back
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    batch[0].finish("memory")
                else:
                    self._max_slots = 0.75 * len(batch) * _width(batch)
        self._waiting = [job for job in self._waiting if not job.finish_reason]
        return bool(self._waiting or self._arrived)

    def _next_batch(self) -> list[Job]:
        """The oldest job, with as many of those nearest to it in length as fit."""
        waiting = [job for job in self._waiting if not job.finish_reason]
        batch = waiting[:1]
        for job in sorted(waiting[1:], key=lambda job: abs(job.length - waiting[0].length)):
            if len(batch) == self._max_batch:
                break
            if job.adapter == batch[0].adapter and self._fits([*batch, job]):
                batch.append(job)
        return batch

    def _fits(self, jobs: list[Job]) -> bool:
        width, shortest = _width(jobs), min(job.length for job in jobs)
        growth = min(max(job.tokens_left for job in jobs), max(width, SHORT))
        return width - shortest <= max(shortest, SHORT) and len(jobs) * (width + growth) <= self._max_slots

    def _generate(self, jobs: list[Job]) -> None:
        width, device = _width(jobs), self._network.device
        padded = [[0] * (width - job.length) + job.prompt + job.tokens for job in jobs]
        mask = [[0] * (width - job.length) + [1] * job.length for job in jobs]
        longest = self._context if len(jobs) == 1 else min(self._context, self._max_slots / len(jobs))
        idle_slots = 0

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            tokens = torch.tensor(advance(jobs, logits), device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0.0)

        def done(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            # A finished row is still computed. Once most are, and they have cost as much as reading the
            # others again would, the round ends so that new jobs can take their places.
            nonlocal idle_slots
            finished = [job.finish_reason is not None for job in jobs]
            idle_slots += sum(finished)
            left = finished.count(False)
            regroup = 2 * left <= len(jobs) and idle_slots * PREFILL_SPEEDUP >= left * ids.shape[1]
            return torch.tensor([regroup or one for one in finished], device=device)

        with torch.inference_mode(), device_guard(), _plain_settings(self._network), jobs[0].adapter():
            self._network.generate(
                input_ids=torch.tensor(padded, device=device),
                attention_mask=torch.tensor(mask, device=device),
                max_new_tokens=max(1, min(max(job.tokens_left for job in jobs), int(longest) - width)),
                do_sample=False,
                pad_token_id=0,
                logits_processor=[choose],
                stopping_criteria=[done],
            )


def _width(jobs: list[Job]) -> int:
    return max(job.length for job in jobs)


@contextlib.contextmanager
def _plain_settings(network: Any) -> Iterator[None]:
    """`generate` would apply the checkpoint's own top_k and penalties."""
    own, network.generation_config = network.generation_config, GenerationConfig()
    try:
        yield
    finally:
        network.generation_config = own
