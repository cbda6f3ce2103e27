"""Steps of a few fixed sizes, each recorded once as a CUDA graph and then replayed with no Python in it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dpgcli.models.local.cuda import kernel
from dpgcli.models.local.cuda.fusion import fused
from dpgcli.models.local.scheduler import PAGE, Chunk, end_to_end
from dpgcli.models.local.stock import forward, page_shape


def step_size(tokens: int) -> int:
    """The size that a step is padded to. A padding token attends to itself alone."""
    unit = 256 if tokens > 256 else 32 if tokens > 32 else 1 << (tokens - 1).bit_length()
    return -(-tokens // unit) * unit


class GraphedPages:
    """Every layer's keys and values, and the buffers that the graphs read their input from."""

    prefill_tokens = 2048

    def __init__(self, network: Any, budget: int, max_batch: int, pages_each: int) -> None:
        self._network = network
        layers, heads, width = page_shape(network.config)
        page_bytes = 2 * layers * heads * width * PAGE * network.dtype.itemsize
        self.count = min(max_batch * pages_each, budget // page_bytes)
        # The page after the last is the padding tokens'.
        shape = (2, layers, (self.count + 1) * PAGE, heads, width)
        self._keys, self._values = torch.empty(shape, dtype=network.dtype, device=network.device)
        zeros = partial(torch.zeros, dtype=torch.long, device=network.device)
        self._table = zeros(1 + max_batch * min(pages_each, self.count))  # the sequences' pages, end to end
        self._inputs = zeros(3, step_size(self.prefill_tokens + max_batch))
        self._replays: dict[int, Callable[[], Tensor]] = {}
        self._memory: tuple[Any, Any] | None = None  # a pool, and the one stream that can reuse its blocks

    def run(self, chunks: list[Chunk], fresh: list[int]) -> Tensor:
        table = [self.count]
        tokens, positions = end_to_end(chunks)
        offsets: list[int] = []
        for chunk in chunks:
            offsets += [len(table)] * len(chunk.tokens)
            table += chunk.pages
        size = step_size(len(tokens))
        padding = [0] * (size - len(tokens))
        self._inputs[:, :size] = torch.tensor([tokens + padding, positions + padding, offsets + padding])
        self._table[: len(table)] = torch.tensor(table)
        if size not in self._replays:
            self._replays[size] = self._recorded(partial(self._step, size))
        return self._replays[size]()

    def _step(self, size: int) -> Tensor:
        tokens, positions, offsets = self._inputs[:, :size]
        slots = self._table[offsets + positions // PAGE] * PAGE + positions % PAGE

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys, values = self._keys[layer], self._values[layer]
            keys.index_copy_(0, slots, key)
            values.index_copy_(0, slots, value)
            return kernel.attend(query, keys, values, self._table, offsets, positions, scale)

        with fused(self._network):
            return forward(self._network, tokens, positions, attend)

    def _recorded(self, step: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """The graphs share their memory, so an output lasts only until the next replay."""
        with torch.cuda.device(self._network.device):
            self._memory = self._memory or (torch.cuda.graph_pool_handle(), torch.cuda.Stream())
            (pool, stream), graph = self._memory, torch.cuda.CUDAGraph()
            step()  # compiles the kernels, which a graph cannot record. Storing keys twice is harmless.
            # Other threads, such as NCCL's, may use the GPU meanwhile.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                output = step()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay
