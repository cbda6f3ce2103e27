"""Attention over a paged cache, for sequences packed end to end with no padding."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from dpgcli.models.local.scheduler import PAGE, Chunk, pages_for


class Pages:
    """Every layer's keys and values. On a CPU, a page takes no memory until it is first used."""

    def __init__(self, config: Any, dtype: torch.dtype, device: torch.device, budget: int, most: int) -> None:
        layers, self.heads, self.query_heads = (
            config.num_hidden_layers,
            config.num_key_value_heads,
            config.num_attention_heads,
        )
        self.width = getattr(config, "head_dim", None) or config.hidden_size // self.query_heads
        self.count = min(most, budget // (layers * self.heads * self.width * PAGE * (4 + dtype.itemsize)))
        shape = (layers, self.count, self.heads)
        # Keys are float32 because the scores come out in their type, and bfloat16 would blur them.
        self.keys = torch.empty(*shape, self.width, PAGE, dtype=torch.float32, device=device)
        self.values = torch.empty(*shape, PAGE, self.width, dtype=dtype, device=device)

    def clear(self, pages: list[int]) -> None:
        """Whole pages are read, and even a weight of zero would let a stale NaN through."""
        for page in pages:
            self.keys[:, page] = 0
            self.values[:, page] = 0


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


def paged_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    step: Step,
    **_: Any,
) -> tuple[Tensor, None]:
    """The function that transformers calls, with [1, heads, tokens, width]."""
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return step.attend(module.layer_idx, query, key, value, scaling)[None], None
