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
PREFILL_TILE = 64  # rows, in a step of more than `MOST_DECODED` tokens
MOST_DECODED = 256
FEW_TOKENS, SPLITS = 32, 8  # so few tokens would leave most of a GPU idle, so their keys are split up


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
    tokens, heads, head_dim = query.shape
    shape = sizes(tokens, heads, keys.shape[1], head_dim)
    splits, output = shape["SPLITS"], torch.empty_like(query)
    parts = query.new_empty(tokens, heads, splits, head_dim, dtype=torch.float32) if splits > 1 else output
    log_sums = query.new_empty(tokens, heads, splits, dtype=torch.float32)
    tensors = query, keys, values, parts, log_sums, table, offsets, positions
    _attend[tokens, keys.shape[1], splits](*tensors, scale, **shape)
    if splits > 1:
        _join[(tokens * heads,)](parts, log_sums, output, splits, head_dim, shape["COLUMNS"])
    return output


def sizes(tokens: int, heads: int, key_heads: int, head_dim: int) -> dict[str, int]:
    """The kernel's constants. Each new set of them is compiled, so there are only three for a network."""
    group = heads // key_heads
    return {
        "KEY_HEADS": key_heads,
        "GROUP": group,
        "HEAD_DIM": head_dim,
        "ROWS": max(PREFILL_TILE if tokens > MOST_DECODED else LEAST_TILE, triton.next_power_of_2(group)),
        "COLUMNS": max(LEAST_TILE, triton.next_power_of_2(head_dim)),
        "KEYS": KEYS_A_PASS,
        "SPLITS": SPLITS if tokens <= FEW_TOKENS else 1,
        "PAGE": PAGE,
    }


@triton.jit
def _attend(
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    parts: tl.tensor,
    log_sums: tl.tensor,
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
    SPLITS: tl.constexpr,
    PAGE: tl.constexpr,
) -> None:
    """One split of one key head, read once for its group of query heads and for a run of a sequence's tokens.

    Consecutive tokens of a sequence share a tile. The first one's program computes it, and the others return.
    """
    token, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    offset, position = tl.load(offsets + token), tl.load(positions + token).to(tl.int32)
    before, in_run = tl.maximum(token - 1, 0), position % (ROWS // GROUP)
    if (in_run > 0) & (tl.load(offsets + before) == offset) & (tl.load(positions + before) == position - 1):
        return
    row, column = tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    ahead = row // GROUP
    real = (in_run + ahead < ROWS // GROUP) & (token + ahead < tl.num_programs(0))
    real &= tl.load(offsets + token + ahead, real, other=-1) == offset
    real &= tl.load(positions + token + ahead, real, other=-1) == position + ahead
    own = ((token + ahead) * KEY_HEADS + head) * GROUP + row % GROUP
    wanted = real[:, None] & (column < HEAD_DIM)
    q = tl.load(query + own[:, None] * HEAD_DIM + column, wanted, other=0.0)
    length = position + tl.max(tl.where(real, ahead, 0)) + 1
    # A softmax in pieces: the sums so far are rescaled whenever the greatest score rises.
    m_i = tl.full([ROWS], -1e30, tl.float32)  # finite, since a row may see none of this split's keys
    l_i = tl.full([ROWS], 1e-30, tl.float32)
    acc = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(split * KEYS, length, SPLITS * KEYS):
        at = first + tl.arange(0, KEYS)
        slot = tl.load(table + offset + at // PAGE, at < length, other=0) * PAGE + at % PAGE
        where = (slot[:, None] * KEY_HEADS + head) * HEAD_DIM + column
        held = (at < length)[:, None] & (column < HEAD_DIM)
        scores = tl.dot(q, tl.trans(tl.load(keys + where, held, other=0.0)), input_precision="ieee")
        scores = tl.where(at[None, :] <= (position + ahead)[:, None], scores * scale, -float("inf"))
        m_new = tl.maximum(m_i, tl.max(scores, 1))
        weights, alpha = tl.exp(scores - m_new[:, None]), tl.exp(m_i - m_new)
        value = tl.load(values + where, held, other=0.0)
        acc = acc * alpha[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        l_i, m_i = l_i * alpha + tl.sum(weights, 1), m_new
    part = own * SPLITS + split
    tl.store(parts + part[:, None] * HEAD_DIM + column, acc / l_i[:, None], wanted)
    tl.store(log_sums + part, m_i + tl.log(l_i), real)


@triton.jit
def _join(
    parts: tl.tensor,
    log_sums: tl.tensor,
    output: tl.tensor,
    SPLITS: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One head of one token: the mean of its splits' results, each weighed by its share of the softmax."""
    own, column = tl.program_id(0), tl.arange(0, COLUMNS)
    part = own * SPLITS + tl.arange(0, SPLITS)
    log_sum = tl.load(log_sums + part)
    weights = tl.exp(log_sum - tl.max(log_sum))
    results = tl.load(parts + part[:, None] * HEAD_DIM + column[None, :], column[None, :] < HEAD_DIM)
    mean = tl.sum(results * weights[:, None], 0) / tl.sum(weights)
    tl.store(output + own * HEAD_DIM + column, mean, column < HEAD_DIM)
