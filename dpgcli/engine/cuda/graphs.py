"""Steps of a few fixed sizes, each recorded once as a CUDA graph and then replayed with no Python in it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dpgcli.engine.cuda import attention, rotary
from dpgcli.engine.cuda.fusion import fused
from dpgcli.engine.job import Adapter
from dpgcli.engine.scheduler import PAGE, Chunk, StepBudget, end_to_end
from dpgcli.engine.transformers_forward import forward, page_shape


def step_size(tokens: int) -> int:
    """The size that a step is padded to. A padding token attends to itself alone."""
    unit = 256 if tokens > 256 else 32 if tokens > 32 else 1 << (tokens - 1).bit_length()
    return -(-tokens // unit) * unit


class CudaRunner:
    """Every layer's keys and values, and the buffers that the graphs read their input from."""

    def __init__(self, network: Any, budget: StepBudget, pages_each: int) -> None:
        self._network = network
        self.budget = budget
        self.page_count = 0
        self._most_pages = budget.sequences * pages_each
        self._pool = torch.empty(0)  # [keys or values, layers, slots, key heads, head_dim]
        zeros = partial(torch.zeros, dtype=torch.long, device=network.device)
        self._table = zeros(1 + self._most_pages)  # the sequences' pages, end to end
        self._inputs = zeros(3, step_size(budget.prefill_tokens + budget.sequences))
        self._replays: dict[tuple[int, Adapter], Callable[[], Tensor]] = {}
        self._recorded_on: tuple[int, int] | None = None  # the address and the pages of the graphs' pool
        self._memory: tuple[Any, Any] | None = None  # the graphs' memory pool and capture stream

    def allocate(self, memory: int) -> None:
        """Take up to `memory` bytes for the pool. The graphs are kept if it lies where the last one did."""
        network = self._network
        layers, heads, head_dim = page_shape(network.config)
        page_bytes = 2 * layers * heads * head_dim * PAGE * network.dtype.itemsize
        self.page_count = min(self._most_pages, memory // page_bytes)
        # The page after the last is the padding tokens'.
        shape = (2, layers, (self.page_count + 1) * PAGE, heads, head_dim)
        self._pool = torch.empty(shape, dtype=network.dtype, device=network.device)
        if (place := (self._pool.data_ptr(), self.page_count)) != self._recorded_on:
            self._replays, self._memory, self._recorded_on = {}, None, place

    def free(self) -> None:
        """Give the pool back to the driver. Left in torch's cache, other tensors would split it up."""
        self._pool = torch.empty(0)
        torch.cuda.empty_cache()

    def logits(self, chunks: list[Chunk], rows: list[int]) -> Tensor:
        """Run chunks that all have the same adapter."""
        table = [self.page_count]
        tokens, positions = end_to_end(chunks)
        offsets: list[int] = []
        for chunk in chunks:
            offsets += [len(table)] * len(chunk.tokens)
            table += chunk.pages
        size = step_size(len(tokens))
        padding = [0] * (size - len(tokens))
        self._inputs[:, :size] = torch.tensor([tokens + padding, positions + padding, offsets + padding])
        self._table[: len(table)] = torch.tensor(table)
        if (graph := (size, chunks[0].job.adapter)) not in self._replays:
            self._replays[graph] = self._recorded(partial(self._step, size))
        logits: Tensor = self._network.get_output_embeddings()(self._replays[graph]()[rows])
        return logits

    def _step(self, size: int) -> Tensor:
        tokens, positions, offsets = self._inputs[:, :size]
        slots = self._table[offsets + positions // PAGE] * PAGE + positions % PAGE

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            keys, values = self._pool[:, layer]
            own_angles = angles.pop() if angles else None
            query = rotary.rotate_and_store(query, key, value, own_angles, keys, values, slots)
            return attention.attend(query, keys, values, self._table, offsets, positions, scale)

        with fused(self._network) as angles:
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
