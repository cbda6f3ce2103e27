"""Continuous batching on a stock transformers model: only its attention function is swapped."""

from typing import Any

import torch
from transformers import AttentionInterface

from dpgcli.models.local.attention import Pages, Step, paged_attention
from dpgcli.models.local.jobs import Job, advance
from dpgcli.models.local.scheduler import Scheduler, pages_for

FAMILIES = ("llama", "qwen2", "qwen3")
PREFILL_TOKENS = 512  # a step's share of prompt tokens


def covers(config: Any) -> bool:
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    windowed = any(kind != "full_attention" for kind in getattr(config, "layer_types", None) or ())
    # The other kinds of rotary embedding change with the longest sequence in the batch.
    return config.model_type in FAMILIES and not windowed and rope in ("default", "linear", "llama3", "yarn")


class PagedEngine:
    def __init__(self, network: Any, max_batch: int, context: int, memory: int) -> None:
        AttentionInterface.register("dpg_paged", paged_attention)
        self._network = network
        self._pages = Pages(
            network.config, network.dtype, network.device, memory, max_batch * pages_for(context)
        )
        self._scheduler = Scheduler(self._pages.count, max_batch, PREFILL_TOKENS)

    def add(self, job: Job) -> None:
        self._scheduler.waiting.append(job)

    @torch.inference_mode()
    def step(self) -> bool:
        chunks = self._scheduler.plan()
        if not chunks:
            return False
        self._pages.clear(self._scheduler.fresh)
        tokens: list[int] = []
        positions: list[int] = []
        last, ready = [], []
        for chunk in chunks:
            tokens += chunk.tokens
            positions += range(chunk.start, chunk.end)
            if chunk.end == len(chunk.job.prompt) + len(chunk.job.tokens):
                last.append(len(tokens) - 1)
                ready.append(chunk.job)
        network, config = self._network, self._network.config
        stock, config._attn_implementation = config._attn_implementation, "dpg_paged"
        try:
            hidden = network.base_model(
                input_ids=torch.tensor([tokens], device=network.device),
                position_ids=torch.tensor([positions], device=network.device),
                use_cache=False,
                step=Step(self._pages, chunks),
            ).last_hidden_state[0]
        finally:
            config._attn_implementation = stock
        if ready:
            advance(ready, network.get_output_embeddings()(hidden[last]))
        return True
