"""Padded batches through transformers' `generate`: any architecture, on any device."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GenerationConfig

from dpgcli.engine.job import Job
from dpgcli.engine.sampler import advance

# cuDNN's attention plans each new sequence length anew, which halves the speed of decoding.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class PaddedEngine:
    def __init__(self, network: Any, max_batch: int, context: int) -> None:
        self._network = network
        self._max_batch = max_batch
        self._context = context
        self._waiting: deque[Job] = deque()

    def add(self, job: Job) -> None:
        self._waiting.append(job)

    def step(self) -> bool:
        batch: list[Job] = []
        while self._waiting and len(batch) < self._max_batch:
            together = [*batch, self._waiting[0]]
            if (
                batch
                and max(job.length for job in together) + max(job.tokens_left for job in together)
                > self._context
            ):
                break
            batch = [job for job in (*batch, self._waiting.popleft()) if not job.finish_reason]
        try:
            if batch:
                self._generate(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                batch[0].finish("memory")
            self._max_batch = max(1, len(batch) // 2) if len(batch) > 1 else self._max_batch
            self._waiting.extendleft(reversed(batch))
        return bool(self._waiting)

    def _generate(self, jobs: list[Job]) -> None:
        width, device = max(job.length for job in jobs), self._network.device
        padded = [[0] * (width - job.length) + job.prompt + job.tokens for job in jobs]
        mask = [[0] * (width - job.length) + [1] * job.length for job in jobs]

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            tokens = torch.tensor(advance(jobs, logits), device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0.0)

        def done(*_: Any, **__: Any) -> Tensor:
            return torch.tensor([job.finish_reason is not None for job in jobs], device=device)

        with torch.inference_mode(), sdpa_kernel(_ATTENTION), _plain_settings(self._network):
            self._network.generate(
                input_ids=torch.tensor(padded, device=device),
                attention_mask=torch.tensor(mask, device=device),
                max_new_tokens=max(job.tokens_left for job in jobs),
                do_sample=False,
                pad_token_id=0,
                logits_processor=[choose],
                stopping_criteria=[done],
            )


@contextlib.contextmanager
def _plain_settings(network: Any) -> Iterator[None]:
    """`generate` would apply the checkpoint's own top_k and penalties."""
    own, network.generation_config = network.generation_config, GenerationConfig()
    try:
        yield
    finally:
        network.generation_config = own
