"""Fused attention over a paged cache, in Triton, which comes with torch's CUDA builds.

torch's own flash kernel reads pages only from 2.13 on, and only of 256 tokens, which is longer than
the instruction that prompts share.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dpgcli.engine.scheduler import PAGE

KEYS_A_PASS = 64
LEAST_TILE = 16  # of a matrix product


def attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    offsets: Tensor,
    positions: Tensor,
    scale: float,
) -> Tensor:
    """Each token's `query` [tokens, heads, head_dim] against its sequence's cache, up to its own position.

    `keys` and `values` are [slots, key heads, head_dim]. A token's pages start at its offset into `table`.
    No shape depends on a length, so a CUDA graph can replay the call.
    """
    query = query.contiguous()
    output = torch.empty_like(query)
    tokens, heads, head_dim = query.shape
    tensors = query, keys, values, output, table, offsets, positions
    _attend[tokens, keys.shape[1]](*tensors, scale, **sizes(heads, keys.shape[1], head_dim))
    return output


def sizes(heads: int, key_heads: int, head_dim: int) -> dict[str, int]:
    group = heads // key_heads
    rows, columns = (max(LEAST_TILE, triton.next_power_of_2(size)) for size in (group, head_dim))
    shape = {"KEY_HEADS": key_heads, "GROUP": group, "HEAD_DIM": head_dim}
    return {**shape, "ROWS": rows, "COLUMNS": columns, "KEYS": KEYS_A_PASS, "PAGE": PAGE}


@triton.jit  # type: ignore[untyped-decorator]
def _attend(
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    output: tl.tensor,
    table: tl.tensor,
    offsets: tl.tensor,
    positions: tl.tensor,
    scale: tl.float32,
    KEY_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    KEYS: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:
    """One token and one key head. The group of query heads that share that head read its keys once."""
    token, head = tl.program_id(0), tl.program_id(1)
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    own = ((token * KEY_HEADS + head) * GROUP + row) * HEAD_DIM + column
    real = (row < GROUP) & (column < HEAD_DIM)
    q = tl.load(query + own, real, other=0.0)
    pages, length = table + tl.load(offsets + token), (tl.load(positions + token) + 1).to(tl.int32)
    # A softmax in pieces: the sums so far are rescaled whenever the greatest score rises.
    m_i = tl.full([ROWS], -float("inf"), tl.float32)
    l_i = tl.zeros([ROWS], tl.float32)
    acc = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, length, KEYS):
        at = first + tl.arange(0, KEYS)
        seen = at < length
        slot = tl.load(pages + at // PAGE, seen, other=0) * PAGE + at % PAGE
        where = (slot[:, None] * KEY_HEADS + head) * HEAD_DIM + column
        held = seen[:, None] & (column < HEAD_DIM)
        scores = tl.dot(q, tl.trans(tl.load(keys + where, held, other=0.0)), input_precision="ieee")
        scores = tl.where(seen[None, :], scores * scale, -float("inf"))
        m_new = tl.maximum(m_i, tl.max(scores, 1))
        weights, alpha = tl.exp(scores - m_new[:, None]), tl.exp(m_i - m_new)
        value = tl.load(values + where, held, other=0.0)
        acc = acc * alpha[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        l_i, m_i = l_i * alpha + tl.sum(weights, 1), m_new
    tl.store(output + own, (acc / l_i[:, None]).to(q.dtype), real)
