"""Choosing the engine that suits a network and its device."""

import os
from typing import Any

import psutil

from dpgcli.engine.cpu.packed_linear import pack_linears
from dpgcli.engine.device import free_memory, runs_kernels
from dpgcli.engine.job import Engine
from dpgcli.engine.padded import PaddedEngine
from dpgcli.engine.scheduler import StepBudget, pages_for
from dpgcli.engine.shared_kv_pool import PooledEngine
from dpgcli.engine.transformers_forward import supports_paging
from dpgcli.errors import InputError

GPU_BATCH = 256  # sequences
PREFIX_CACHE_PAGES = 128


def context_length(network: Any) -> int:
    return int(getattr(network.config.get_text_config(), "max_position_embeddings", 2**17))


def chosen_engine() -> str | None:
    if (chosen := os.environ.get("DPG_ENGINE")) and chosen not in ("paged", "padded"):
        raise InputError("DPG_ENGINE must be paged or padded")
    return chosen


def make_engine(network: Any) -> Engine:
    """`network` is a transformers model, or an `Int8Decoder`."""
    if not hasattr(network, "device"):
        return _paged_on_cpu(network, PREFIX_CACHE_PAGES)
    device, chosen = network.device.type, chosen_engine()
    pack_linears(network)
    is_on_several_devices = len({weight.device for weight in network.parameters()}) > 1
    if chosen != "padded" and supports_paging(network.config) and not is_on_several_devices:
        if device == "cpu":
            return _paged_on_cpu(network)
        # On many GPUs, routing tokens to experts reads their counts back, which a CUDA graph cannot record.
        has_experts = getattr(network.config, "num_experts", None)
        if device == "cuda" and not has_experts and chosen == "paged":
            return _paged_on_cuda(network)
    return PaddedEngine(network, GPU_BATCH if device == "cuda" else 16, context_length(network))


def _paged_on_cpu(network: Any, prefix_cache_pages: int = 0) -> Engine:
    from dpgcli.engine.cpu.runner import DRAFT_TOKENS, CpuRunner

    memory = psutil.virtual_memory().available // 2
    budget = StepBudget(draft_tokens=DRAFT_TOKENS, prefix_cache_pages=prefix_cache_pages)
    return PooledEngine(lambda: CpuRunner(network, memory, budget, pages_for(context_length(network))))


def _paged_on_cuda(network: Any) -> Engine:
    if not runs_kernels(network.device):
        needs = "an NVIDIA GPU from Ampere on, Triton, a C compiler and Python's headers"
        raise InputError(f"on a GPU, the paged engine needs {needs}. Set DPG_ENGINE=padded")
    from dpgcli.engine.cuda.graphs import CudaRunner

    budget = StepBudget(GPU_BATCH, prefill_tokens=2048)
    runner = CudaRunner(network, budget, pages_for(context_length(network)))

    def allocate() -> CudaRunner:
        # Half of what is free, rounded so that the next pool is likely to be the same and keep the graphs.
        half = free_memory(network.device) // 2
        runner.allocate(half - half % 2**28 or half)
        return runner

    return PooledEngine(allocate, runner.free)
