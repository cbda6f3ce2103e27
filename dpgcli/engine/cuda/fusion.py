"""One kernel each for the RMS norm and the rotary embedding, which the stock model spreads over many."""

import contextlib
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch
from torch.nn.functional import rms_norm


@contextlib.contextmanager
def fused(network: Any) -> Iterator[None]:
    """Only while a graph is recorded: training, and every other user of the network, sees the stock one."""
    family: Any = sys.modules[type(network.base_model).__module__]
    rotate = family.apply_rotary_pos_emb
    norms = [module for module in network.modules() if type(module) is type(network.base_model.norm)]
    family.apply_rotary_pos_emb = _compiled(rotate)
    for norm in norms:
        weight = norm.weight
        norm.forward = partial(
            rms_norm, normalized_shape=weight.shape, weight=weight, eps=norm.variance_epsilon
        )
    try:
        yield
    finally:
        family.apply_rotary_pos_emb = rotate
        for norm in norms:
            del norm.forward


@cache
def _compiled(function: Any) -> Any:
    return torch.compile(function, dynamic=True)
