"""Choosing the engine that suits a network and its device."""

import os
from typing import Any

import psutil
import torch

from dpgcli.engine.cpu.packed_linear import pack_linears
from dpgcli.engine.job import Engine
from dpgcli.engine.padded import PaddedEngine
from dpgcli.engine.paged import PagedEngine
from dpgcli.engine.scheduler import StepBudget, pages_for
from dpgcli.engine.transformers_forward import supports_paging
from dpgcli.errors import InputError


def context_length(network: Any) -> int:
    return int(getattr(network.config.get_text_config(), "max_position_embeddings", 2**17))


def make_engine(network: Any) -> Engine:
    """`network` is a transformers model, or an `Int8Decoder`."""
    if not hasattr(network, "device"):
        return _paged_on_cpu(network)
    device = network.device.type
    chosen = os.environ.get("DPG_ENGINE") or ("paged" if device == "cpu" else "padded")
    if chosen not in ("paged", "padded"):
        raise InputError("DPG_ENGINE must be paged or padded")
    pack_linears(network)
    spread = len({weight.device for weight in network.parameters()}) > 1
    if chosen == "padded" or spread or device not in ("cpu", "cuda") or not supports_paging(network.config):
        return PaddedEngine(network, 64 if device == "cuda" else 16, context_length(network))
    return _paged_on_cpu(network) if device == "cpu" else _paged_on_cuda(network)


def _paged_on_cpu(network: Any) -> Engine:
    from dpgcli.engine.cpu.runner import DRAFT_TOKENS, CpuRunner

    memory, budget = psutil.virtual_memory().available // 2, StepBudget(draft_tokens=DRAFT_TOKENS)
    return PagedEngine(CpuRunner(network, memory, budget, pages_for(context_length(network))))


def _paged_on_cuda(network: Any) -> Engine:
    from dpgcli.engine.cuda.graphs import CudaRunner

    memory, budget = torch.cuda.mem_get_info(network.device)[0] // 2, StepBudget(prefill_tokens=2048)
    return PagedEngine(CudaRunner(network, memory, budget, pages_for(context_length(network))))
