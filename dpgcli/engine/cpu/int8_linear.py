"""A linear layer with int8 weights, scaled for each output, and int16 inputs, scaled for each token.

Rounding the inputs to 8 bits as well would be no faster on AVX2, and it costs a small model several
percent in perplexity.
"""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray

from dpgcli.engine.cpu.elementwise import Floats
from dpgcli.engine.cpu.simd import (
    LANES,
    dot_add,
    kernel,
    load,
    load_pairs,
    maximum,
    parallel_kernel,
    prefetch,
    scaled,
    store,
    zeros,
)

# While a token's inputs sum to less than this in magnitude, no int32 total of products can overflow.
MAX_INPUT_SUM = 0.99 * 2**31 / 127
PREFETCH_BYTES = 4096


class Int8Linear:
    def __init__(self, weight: torch.Tensor) -> None:
        self._outputs = len(weight)
        self._tiles, self._scales = _quantize_weight(weight.bfloat16().view(torch.uint16).numpy())

    def __call__(self, x: Floats) -> Floats:
        """[tokens, inputs] to [tokens, outputs]."""
        y: Floats = _multiply(x, self._tiles, self._scales)
        return y[:, : self._outputs]


@parallel_kernel
def _quantize_weight(bfloat16: NDArray[np.uint16]) -> tuple[NDArray[np.int8], Floats]:
    """Tiles of LANES outputs, each laid out in the order of its use: [inputs / 2, LANES, 2]."""
    outputs, inputs = bfloat16.shape
    count = -(-outputs // LANES)
    tiles, scales = np.empty((count, inputs * LANES), np.int8), np.empty(count * LANES, np.float32)
    for tile in prange(count):
        bits, rounded = np.empty(inputs, np.uint32), np.empty(inputs, np.int8)
        row, pairs, packed = bits.view(np.float32), rounded.view(np.int16), tiles[tile].view(np.int16)
        for lane in range(LANES):
            source = bfloat16[min(tile * LANES + lane, outputs - 1)]
            for k in range(inputs):
                bits[k] = np.uint32(source[k]) << 16
            scale = _largest(row) / np.float32(127)
            _round(row, scale, rounded)
            scales[tile * LANES + lane] = scale
            for k in range(inputs // 2):
                packed[k * LANES + lane] = pairs[k]
    return tiles, scales


@parallel_kernel
def _multiply(x: Floats, tiles: NDArray[np.int8], scales: Floats) -> Floats:
    pairs, factors = _quantize_inputs(x)
    y = np.empty((len(x), len(scales)), np.float32)
    for tile in prange(len(tiles)):
        _multiply_tile(pairs, factors, tiles[tile], scales, y, tile * LANES)
    return y


@kernel
def _multiply_tile(
    x: NDArray[np.int32], factors: Floats, tile: NDArray[np.int8], scales: Floats, y: Floats, column: int
) -> None:
    """Four tokens at a time share each load of the weights."""
    tokens, pairs = x.shape
    scale = load(scales, column)
    for m in range(0, tokens - 1, 4):
        xa, xb, xc, xd = x[m], x[m + 1], x[min(m + 2, tokens - 1)], x[min(m + 3, tokens - 1)]
        a = b = c = d = zeros(np.int32)
        for k in range(pairs):
            prefetch(tile, 2 * LANES * k + PREFETCH_BYTES)
            w = load_pairs(tile, 2 * LANES * k)
            a, b, c, d = (
                dot_add(a, w, xa[k]),
                dot_add(b, w, xb[k]),
                dot_add(c, w, xc[k]),
                dot_add(d, w, xd[k]),
            )
        for row, total in enumerate((a, b, c, d), m):
            if row < tokens:
                store(y[row], column, scaled(total, scale, factors[row]))
    if tokens % 4 == 1:
        xa, a = x[-1], zeros(np.int32)
        for k in range(pairs):
            prefetch(tile, 2 * LANES * k + PREFETCH_BYTES)
            a = dot_add(a, load_pairs(tile, 2 * LANES * k), xa[k])
        store(y[-1], column, scaled(a, scale, factors[-1]))


@kernel
def _quantize_inputs(x: Floats) -> tuple[NDArray[np.int32], Floats]:
    rounded, factors = np.empty(x.shape, np.int16), np.empty(len(x), np.float32)
    for m in range(len(x)):
        total = np.float32(0)
        for k in range(x.shape[1]):
            total += abs(x[m, k])
        factors[m] = max(_largest(x[m]) / 32767, total / MAX_INPUT_SUM)
        _round(x[m], factors[m], rounded[m])
    return rounded.view(np.int32), factors


@kernel
def _largest(row: Floats) -> np.float32:
    largest = np.float32(1e-20)
    for k in range(len(row)):
        largest = maximum(largest, abs(row[k]))
    return largest


@kernel
def _round(row: Floats, scale: np.float32, into: NDArray[np.integer]) -> None:
    inverse = np.float32(1) / scale
    for k in range(len(row)):
        into[k] = np.int32(np.rint(row[k] * inverse))
