"""One step of the paged engine on a CPU, for a transformers network or an int8 decoder."""

from functools import partial
from typing import Any

import numba
import torch
from torch import Tensor

from dpgcli.engine.cpu.attention import KVCache
from dpgcli.engine.cpu.int8_decoder import Int8Decoder
from dpgcli.engine.cpu.simd import LANES
from dpgcli.engine.scheduler import Chunk, StepBudget, end_to_end
from dpgcli.engine.transformers_forward import forward, page_shape

# A step of this many tokens is still bound by reading the weights, so drafts within it are nearly free.
DRAFT_TOKENS = LANES // 4


class CpuRunner:
    def __init__(self, network: Any, memory: int, budget: StepBudget, pages_each: int) -> None:
        self._network = network
        self.budget = budget
        config, exact = network.config, getattr(network, "dtype", None) == torch.float32
        most_pages = budget.sequences * pages_each
        self._cache = KVCache(page_shape(config), config.num_attention_heads, exact, memory, most_pages)
        self.page_count = self._cache.page_count

    def logits(self, chunks: list[Chunk], rows: list[int]) -> Tensor:
        numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
        tokens, positions = end_to_end(chunks)
        attend = partial(self._cache.attend, self._cache.layout(chunks))
        if isinstance(self._network, Int8Decoder):
            return self._network.logits(tokens, positions, rows, attend)

        def attend_to_tensors(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            qkv = torch.cat([query, key, value], 1).float().numpy()
            return torch.from_numpy(attend(layer, qkv, scale)).to(query.dtype)

        hidden = forward(self._network, torch.tensor(tokens), torch.tensor(positions), attend_to_tensors)
        logits: Tensor = self._network.get_output_embeddings()(hidden[rows])
        return logits
