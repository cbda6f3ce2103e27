"""Attention over a paged cache on a CPU."""

from typing import NamedTuple

import numba
import numpy as np
from numba import prange
from numpy.typing import NDArray

from dpgcli.engine.cpu.elementwise import Floats, exp
from dpgcli.engine.cpu.simd import (
    LANES,
    kernel,
    load,
    maximum,
    multiply_add,
    parallel_kernel,
    prefetch,
    store,
    zeros,
)
from dpgcli.engine.scheduler import PAGE, Chunk

BLOCK = 4  # queries that share each load of a key or a value

Integers = NDArray[np.int64]
Pages = NDArray[np.float32] | NDArray[np.uint16]  # uint16 holds float16


class Layout(NamedTuple):
    """Where a step's tokens are, worked out once for all the layers."""

    table: Integers  # the sequences' pages, end to end
    offsets: Integers  # for each token, where its sequence's pages start in the table
    positions: Integers
    blocks: Integers  # [blocks, 2]: runs of up to BLOCK queries, numbered token * group + head in the group


class KVCache:
    """Every layer's keys and values. A page takes no memory until it is first used."""

    def __init__(self, shape: tuple[int, int, int], heads: int, exact: bool, memory: int, most_pages: int):
        layers, key_heads, head_dim = shape
        self._group = heads // key_heads
        dtype = np.dtype(np.float32 if exact else np.uint16)
        padded = -(-head_dim // LANES) * LANES
        page_bytes = layers * key_heads * PAGE * (head_dim + padded) * dtype.itemsize
        self.page_count = min(most_pages, memory // page_bytes)
        # Both products of attention run along the last axis: slots for the keys, head_dim for the values.
        self._keys = np.zeros((layers, self.page_count, key_heads, head_dim * PAGE), dtype)
        self._values = np.zeros((layers, self.page_count, key_heads, PAGE * padded), dtype)

    def layout(self, chunks: list[Chunk]) -> Layout:
        table: list[int] = []
        offsets: list[int] = []
        blocks: list[tuple[int, int]] = []
        for chunk in chunks:
            first, end = len(offsets) * self._group, (len(offsets) + len(chunk.tokens)) * self._group
            blocks += [(at, min(at + BLOCK, end) - 1) for at in range(first, end, BLOCK)]
            offsets += [len(table)] * len(chunk.tokens)
            table += chunk.pages
        positions = [at for chunk in chunks for at in range(chunk.start, chunk.end)]
        return Layout(*(np.array(part, np.int64) for part in (table, offsets, positions, blocks)))

    def attend(self, layout: Layout, layer: int, qkv: Floats, scale: float) -> Floats:
        """Store the step's keys and values, and attend to all that are stored.

        `qkv` is [tokens, query heads + key heads + value heads, head_dim], and the result is
        [tokens, query heads, head_dim].
        """
        keys, values = self._keys[layer], self._values[layer]
        output: Floats = _attend(qkv, keys, values, *layout, scale, numba.get_num_threads())
        return output


@parallel_kernel
def _attend(
    qkv: Floats,
    keys: Pages,
    values: Pages,
    table: Integers,
    offsets: Integers,
    positions: Integers,
    blocks: Integers,
    scale: float,
    threads: int,
) -> Floats:
    _write(qkv, keys, values, table, offsets, positions)
    key_heads, head_dim = keys.shape[1], qkv.shape[2]
    group = qkv.shape[1] // key_heads - 2
    output = np.empty((len(qkv), group * key_heads, head_dim), np.float32)
    longest = (_longest(positions) // PAGE + 1) * PAGE
    for thread in prange(threads):  # blocks are dealt out in turn, since their lengths differ
        queries, scores = np.empty((BLOCK, head_dim), np.float32), np.empty((BLOCK, longest), np.float32)
        mixed = np.empty((BLOCK, values.shape[2] // PAGE), np.float32)
        for task in range(thread, len(blocks) * key_heads, threads):
            key_head = task // len(blocks)
            first, last = blocks[task % len(blocks)]
            pages, length = table[offsets[first // group] :], positions[last // group] + 1
            for row in range(BLOCK):
                token, head = divmod(min(first + row, last), group)
                for k in range(head_dim):
                    queries[row, k] = qkv[token, key_head * group + head, k] * np.float32(scale)
            _score(queries, keys, key_head, pages, length, scores)
            for row in range(last + 1 - first):
                _softmax(scores[row], positions[(first + row) // group] + 1, length)
            _mix(scores, values, key_head, pages, length, mixed)
            for row in range(last + 1 - first):
                token, head = divmod(first + row, group)
                for k in range(head_dim):
                    output[token, key_head * group + head, k] = mixed[row, k]
    return output


@kernel
def _longest(positions: Integers) -> int:
    return int(positions.max())


@kernel
def _write(
    qkv: Floats, keys: Pages, values: Pages, table: Integers, offsets: Integers, positions: Integers
) -> None:
    key_heads, padded = keys.shape[1], values.shape[2] // PAGE
    first_key = qkv.shape[1] - 2 * key_heads
    for token in range(len(qkv)):
        page, slot = table[offsets[token] + positions[token] // PAGE], positions[token] % PAGE
        for head in range(key_heads):
            key_page, value_page = keys[page, head], values[page, head]
            for k in range(qkv.shape[2]):
                store(key_page, k * PAGE + slot, qkv[token, first_key + head, k])
                store(value_page, slot * padded + k, qkv[token, first_key + key_heads + head, k])


@kernel
def _score(queries: Floats, keys: Pages, head: int, pages: Integers, length: int, scores: Floats) -> None:
    for position in range(0, length, LANES):
        page, slot = keys[pages[position // PAGE], head], position % PAGE
        following = keys[pages[min(position + PAGE, length - 1) // PAGE], head]
        a = b = c = d = zeros(np.float32)
        for k in range(queries.shape[1]):
            prefetch(following, slot * queries.shape[1] + k * LANES)
            key = load(page, k * PAGE + slot)
            a, b = multiply_add(a, key, queries[0, k]), multiply_add(b, key, queries[1, k])
            c, d = multiply_add(c, key, queries[2, k]), multiply_add(d, key, queries[3, k])
        for row, total in enumerate((a, b, c, d)):
            store(scores[row], position, total)


@kernel
def _softmax(scores: Floats, visible: int, length: int) -> None:
    """Turn the first `visible` scores into probabilities, and the rest, up to `length`, into zeros."""
    top, total = scores[0], np.float32(0)
    for at in range(visible):
        top = maximum(top, scores[at])
    for at in range(visible):
        scores[at] = exp(scores[at] - top)
        total += scores[at]
    for at in range(visible):
        scores[at] /= total
    for at in range(visible, length):
        scores[at] = 0


@kernel
def _mix(weights: Floats, values: Pages, head: int, pages: Integers, length: int, mixed: Floats) -> None:
    padded = mixed.shape[1]
    mixed[:] = 0
    for start in range(0, length, PAGE):
        page, w = values[pages[start // PAGE], head], weights[:, start:]
        following = values[pages[min(start + PAGE, length - 1) // PAGE], head]
        for k in range(0, padded, LANES):
            a, b, c, d = load(mixed[0], k), load(mixed[1], k), load(mixed[2], k), load(mixed[3], k)
            for slot in range(min(PAGE, length - start)):
                prefetch(following, k * PAGE + slot * LANES)
                value = load(page, slot * padded + k)
                a, b = multiply_add(a, value, w[0, slot]), multiply_add(b, value, w[1, slot])
                c, d = multiply_add(c, value, w[2, slot]), multiply_add(d, value, w[3, slot])
            for row, total in enumerate((a, b, c, d)):
                store(mixed[row], k, total)
