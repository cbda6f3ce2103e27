"""A linear layer with int8 weights, scaled for each output.

The inputs are rounded too: to 8 bits on a processor with VNNI, and elsewhere to 16, which is as fast there.
Each group of inputs has its own scale, because one scale for a whole token costs a small model several
percent in perplexity.
"""

import math

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray

from dpgcli.engine.cpu.elementwise import Floats
from dpgcli.engine.cpu.simd import (
    DOT,
    LANES,
    broadcast,
    dot_add,
    kernel,
    load,
    load_bytes,
    maximum,
    multiply,
    multiply_add,
    parallel_kernel,
    prefetch,
    store,
    to_floats,
    zeros,
)

GROUP = 64
STEPS = GROUP // DOT  # instructions for one group
OFFSET = 128  # added to each weight, since VNNI wants one of its factors unsigned
PREFETCH_BYTES = 4096
Input, Run = (np.int8, np.int32) if DOT == 4 else (np.int16, np.int16)  # a run is DOT weights
LARGEST_INPUT = np.iinfo(Input).max

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int32]


class Int8Linear:
    """The large arrays are made by NumPy, because it asks Linux for huge pages and Numba does not."""

    def __init__(self, *weights: torch.Tensor) -> None:
        """Several `weights` with the same inputs act as one layer, with their outputs end to end."""
        parts = [weight.bfloat16().view(torch.uint16).numpy() for weight in weights]
        if any(len(part) % LANES for part in parts[:-1]):  # a tile would span two of them
            parts = [np.concatenate(parts)]
        self._outputs, inputs = sum(map(len, parts)), parts[0].shape[1]
        count, padded = -(-self._outputs // LANES), -(-inputs // GROUP) * GROUP
        self._tiles = np.empty((count, padded * LANES), np.uint8)
        self._scales = np.empty(count * LANES, np.float32)
        first = 0
        for part in parts:
            end = first + math.ceil(len(part) / LANES)
            _quantize_weight(part, self._tiles[first:end], self._scales[first * LANES :])
            first = end

    def __call__(self, x: Floats) -> Floats:
        """[tokens, inputs] to [tokens, outputs]."""
        y = np.empty((len(x), len(self._scales)), np.float32)
        _multiply(x, self._tiles, self._scales, y)
        return y[:, : self._outputs]


@parallel_kernel
def _quantize_weight(bfloat16: NDArray[np.uint16], tiles: Bytes, scales: Floats) -> None:
    """Fill tiles of LANES outputs, each laid out in the order of its use: [inputs / DOT, LANES, DOT]."""
    (outputs, inputs), padded = bfloat16.shape, tiles.shape[1] // LANES
    for tile in prange(len(tiles)):
        bits, rounded = np.zeros(padded, np.uint32), np.empty(padded, np.uint8)
        row, runs, packed = bits.view(np.float32), rounded.view(Run), tiles[tile].view(Run)
        for lane in range(LANES):
            source = bfloat16[min(tile * LANES + lane, outputs - 1)]
            for k in range(inputs):
                bits[k] = np.uint32(source[k]) << 16
            scale = _largest(row) / np.float32(127)
            _round(row, scale, OFFSET, rounded)
            scales[tile * LANES + lane] = scale
            for k in range(len(runs)):
                packed[k * LANES + lane] = runs[k]


@parallel_kernel
def _multiply(x: Floats, tiles: Bytes, scales: Floats, y: Floats) -> None:
    inputs, factors, starts = _quantize_inputs(x)
    for tile in prange(len(tiles)):
        for m in range(0, len(x) - 1, 4):
            _four_tokens(inputs, factors, starts, m, tiles[tile], scales, y, tile * LANES)
        if len(x) % 4 == 1:
            _last_token(inputs[-1], factors[-1], starts[-1], tiles[tile], scales, y[-1], tile * LANES)


@kernel
def _four_tokens(
    x: Integers,
    factors: Floats,
    starts: Integers,
    m: int,
    tile: Bytes,
    scales: Floats,
    y: Floats,
    column: int,
) -> None:
    """The tokens from `m` on share each load of the weights."""
    n, o, p = m + 1, min(m + 2, len(x) - 1), min(m + 3, len(x) - 1)
    passes = (len(x) + 2) // 4  # over this tile. Each prefetches a part of the next tile
    ahead, stride = len(tile) + m // 4 * len(tile) // passes, -(-DOT * LANES // passes)
    ya = yb = yc = yd = zeros(np.float32)
    for group in range(factors.shape[1]):
        a, b = broadcast(starts[m, group]), broadcast(starts[n, group])
        c, d = broadcast(starts[o, group]), broadcast(starts[p, group])
        for step in range(STEPS):
            k = group * STEPS + step
            w = _weights(tile, k, ahead + k * stride)
            a, b = dot_add(a, w, x[m, k]), dot_add(b, w, x[n, k])
            c, d = dot_add(c, w, x[o, k]), dot_add(d, w, x[p, k])
        ya = multiply_add(ya, to_floats(a), factors[m, group])
        yb = multiply_add(yb, to_floats(b), factors[n, group])
        yc = multiply_add(yc, to_floats(c), factors[o, group])
        yd = multiply_add(yd, to_floats(d), factors[p, group])
    for row, total in ((m, ya), (n, yb), (o, yc), (p, yd)):
        store(y[row], column, multiply(total, load(scales, column)))


@kernel
def _last_token(
    x: Integers, factors: Floats, starts: Integers, tile: Bytes, scales: Floats, y: Floats, column: int
) -> None:
    total = zeros(np.float32)
    for group in range(len(factors)):
        a = broadcast(starts[group])
        for step in range(STEPS):
            k = group * STEPS + step
            a = dot_add(a, _weights(tile, k, DOT * LANES * k + PREFETCH_BYTES), x[k])
        total = multiply_add(total, to_floats(a), factors[group])
    store(y, column, multiply(total, load(scales, column)))


@kernel
def _weights(tile: Bytes, step: int, wanted_later: int) -> object:
    for line in range(0, DOT * LANES, 64):
        prefetch(tile, wanted_later + line)
    return load_bytes(tile, DOT * LANES * step)


@kernel
def _quantize_inputs(x: Floats) -> tuple[Integers, Floats, Integers]:
    """The rounded inputs, and each group's scale and the starting sum that cancels the weights' offset."""
    groups = -(-x.shape[1] // GROUP)
    rounded = np.zeros((len(x), groups * GROUP), Input)
    factors, starts = np.empty((len(x), groups), np.float32), np.empty((len(x), groups), np.int32)
    for m in range(len(x)):
        for group in range(groups):
            source, into = x[m, group * GROUP : (group + 1) * GROUP], rounded[m, group * GROUP :]
            factors[m, group] = _largest(source) / np.float32(LARGEST_INPUT)
            starts[m, group] = -OFFSET * _round(source, factors[m, group], 0, into)
    return rounded.view(np.int32), factors, starts


@kernel
def _largest(row: Floats) -> np.float32:
    largest = np.float32(1e-20)
    for k in range(len(row)):
        largest = maximum(largest, abs(row[k]))
    return largest


@kernel
def _round(row: Floats, scale: np.float32, offset: int, into: NDArray[np.integer]) -> np.int32:
    """Write `row / scale + offset` as integers, and return their sum."""
    inverse, total = np.float32(1) / scale, np.int32(0)
    for k in range(len(row)):
        rounded = np.int32(np.rint(row[k] * inverse) + np.float32(offset))
        into[k] = rounded
        total = np.int32(total + rounded)
    return total
