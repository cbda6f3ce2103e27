"""Attention over a paged cache on a CPU, from the operations that torch has there."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from dpgcli.models.local.scheduler import PAGE, Chunk, end_to_end, pages_for
from dpgcli.models.local.stock import forward, page_shape


class Pages:
    """Every layer's keys and values. A page takes no memory until it is first used."""

    prefill_tokens = 512

    def __init__(self, network: Any, budget: int, max_batch: int, pages_each: int) -> None:
        self._network = network
        layers, self.heads, self.width = page_shape(network.config)
        self.query_heads = network.config.num_attention_heads
        page_bytes = layers * self.heads * self.width * PAGE * (4 + network.dtype.itemsize)
        self.count = min(max_batch * pages_each, budget // page_bytes)
        shape, device = (layers, self.count, self.heads), network.device
        # Keys are float32 because the scores come out in their type, and bfloat16 would blur them.
        self.keys = torch.empty(*shape, self.width, PAGE, dtype=torch.float32, device=device)
        self.values = torch.empty(*shape, PAGE, self.width, dtype=network.dtype, device=device)

    def run(self, chunks: list[Chunk], fresh: list[int]) -> Tensor:
        for page in fresh:  # whole pages are read, and even a weight of zero would let a stale NaN through
            self.keys[:, page] = 0
            self.values[:, page] = 0
        tokens, positions = torch.tensor(end_to_end(chunks), device=self.keys.device)
        return forward(self._network, tokens, positions, Step(self, chunks).attend)


class Step:
    """One forward pass's layout, worked out once for all the layers."""

    def __init__(self, pages: Pages, chunks: list[Chunk]) -> None:
        self._pages = pages
        device = pages.keys.device
        places = [
            (chunk.pages[at // PAGE], at % PAGE) for chunk in chunks for at in range(chunk.start, chunk.end)
        ]
        self._page, self._slot = torch.tensor(places, device=device).unbind(1)
        singles = [chunk for chunk in chunks if len(chunk.tokens) == 1]
        self._singles = len(singles)
        self._decode = _Decode(pages, singles) if singles else None
        self._prefills = [_Prefill(chunk, device) for chunk in chunks[len(singles) :]]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """`query`, `key`, `value` and the result are [tokens, heads, width]."""
        keys, values = self._pages.keys[layer], self._pages.values[layer]
        keys[self._page, :, :, self._slot] = key.float()
        values[self._page, :, self._slot] = value
        at = self._singles
        parts = [self._decode.attend(query[:at], keys, values, scale)] if self._decode else []
        for prefill in self._prefills:
            parts.append(prefill.attend(query[at : at + prefill.size], keys, values, scale))
            at += prefill.size
        return parts[0] if len(parts) == 1 else torch.cat(parts)


class _Prefill:
    """Several tokens of one sequence, against its pages gathered into one piece."""

    def __init__(self, chunk: Chunk, device: torch.device) -> None:
        self.size, self._end = len(chunk.tokens), chunk.end
        self._table = torch.tensor(chunk.pages[: pages_for(chunk.end)], device=device)
        visible = torch.ones(self.size, chunk.end, dtype=torch.bool, device=device)
        self._mask = visible.tril(chunk.start) if chunk.start else None

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        key = keys[self._table].permute(1, 0, 3, 2).to(query.dtype, memory_format=torch.contiguous_format)
        value = values[self._table].transpose(0, 1)  # both [heads, pages, PAGE, width]
        return scaled_dot_product_attention(
            query.transpose(0, 1)[None],
            key.flatten(1, 2)[None, :, : self._end],
            value.flatten(1, 2)[None, :, : self._end],
            attn_mask=self._mask,
            is_causal=self._mask is None,
            scale=scale,
            enable_gqa=True,
        )[0].transpose(0, 1)


class _Decode:
    """One token for each of many sequences.

    Both of attention's products are weighted sums of the cache's rows, which `embedding_bag` computes
    in place and for any lengths: a page's scores are its key rows (one for each dimension) weighted
    by the query, and the output is the value rows weighted by the probabilities.
    """

    def __init__(self, pages: Pages, chunks: list[Chunk]) -> None:
        device, heads = pages.keys.device, pages.query_heads
        most = max(pages_for(chunk.end) for chunk in chunks)
        table = torch.tensor([(chunk.pages + [-1] * most)[:most] for chunk in chunks], device=device)
        lengths = torch.tensor([chunk.end for chunk in chunks], device=device)
        # One bag for each (sequence, query head, page) that holds something.
        used = (table >= 0)[:, None].expand(-1, heads, -1)
        sequence, head, nth = used.nonzero().unbind(1)
        block = (table[sequence, nth] * pages.heads + head // (heads // pages.heads))[:, None]
        slots = torch.arange(PAGE, device=device)
        self._query = sequence * heads + head
        self._place = self._query * most + nth
        self._key_rows = (block * pages.width + torch.arange(pages.width, device=device)).flatten()
        self._key_starts = torch.arange(len(block), device=device) * pages.width
        self._value_rows = (block * PAGE + slots).flatten()
        self._value_starts = (nth == 0).nonzero()[:, 0] * PAGE
        self._bias = torch.where(nth[:, None] * PAGE + slots < lengths[sequence, None], 0.0, -torch.inf)
        self._scores = torch.full((len(chunks) * heads, most * PAGE), -torch.inf, device=device)

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        width = query.shape[-1]
        weights = query.float().reshape(-1, width).index_select(0, self._query)
        scores = _weighted_sums(keys.view(-1, PAGE), self._key_rows, self._key_starts, weights)
        self._scores.view(-1, PAGE).index_copy_(0, self._place, self._bias.add(scores, alpha=scale))
        probs = self._scores.softmax(-1).view(-1, PAGE).index_select(0, self._place).to(values.dtype)
        return _weighted_sums(values.view(-1, width), self._value_rows, self._value_starts, probs).view(
            query.shape
        )


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights.view(-1))
