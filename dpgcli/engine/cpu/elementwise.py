"""The small steps of a decoder layer, each as one compiled loop."""

import numpy as np
from numpy.typing import NDArray

from dpgcli.engine.cpu.simd import kernel

Floats = NDArray[np.float32]


@kernel
def exp(x: np.float32) -> np.float32:
    """e to the `x`, to five digits. Unlike the C library's, it runs on a whole vector at once."""
    one = np.float32(1)
    t = min(max(x, np.float32(-60)), np.float32(60)) / np.float32(64)
    series = one
    for n in (6, 5, 4, 3, 2, 1):
        series = one + series * t / np.float32(n)
    for _ in range(6):
        series *= series
    return series


@kernel
def rms_norm(x: Floats, weight: Floats, epsilon: float) -> Floats:
    y = np.empty(x.shape, np.float32)
    for m in range(len(x)):
        squares = np.float32(0)
        for k in range(len(weight)):
            squares += x[m, k] * x[m, k]
        scale = np.float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for k in range(len(weight)):
            y[m, k] = x[m, k] * scale * weight[k]
    return y


@kernel
def swiglu(gate_and_up: Floats) -> Floats:
    """[tokens, 2 * size] to [tokens, size]."""
    size = gate_and_up.shape[1] // 2
    y = np.empty((len(gate_and_up), size), np.float32)
    for m in range(len(y)):
        gate, up = gate_and_up[m, :size], gate_and_up[m, size:]
        for k in range(size):
            y[m, k] = gate[k] * up[k] / (np.float32(1) + exp(-gate[k]))
    return y


@kernel
def rotate(heads: Floats, count: int, cos: Floats, sin: Floats) -> None:
    """Apply the rotary embedding, in place, to the first `count` of `heads` [tokens, heads, head_dim]."""
    half = cos.shape[1]
    for m in range(len(heads)):
        for head in range(count):
            first, second = heads[m, head, :half], heads[m, head, half:]
            for k in range(half):
                a, b = first[k], second[k]
                first[k], second[k] = a * cos[m, k] - b * sin[m, k], b * cos[m, k] + a * sin[m, k]
