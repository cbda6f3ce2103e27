"""How much memory a network's weights take, and which GPUs they go to."""

from collections.abc import Mapping
from typing import Any

import torch

from dpgcli.engine.device import free_memory

GB = 2**30
HEADROOM = 1.1  # a GPU must have this much more than the weights, for a sequence's keys and values
SCALE_BITS = 0.5  # for each quantised weight, its share of the scales and zero points


def weight_bytes(skeleton: Any, dtype: torch.dtype) -> int:
    """The size of a network's weights once loaded. Quantisation leaves the embeddings and norms whole."""
    total = sum(weight.numel() for weight in skeleton.parameters())
    if not (bits := quantised_bits(skeleton.config)):
        return int(total * dtype.itemsize)
    embeddings = skeleton.get_input_embeddings(), skeleton.get_output_embeddings()
    whole = {layer.weight for layer in embeddings if layer is not None}
    quantised = sum(one.numel() for one in skeleton.parameters() if one.ndim > 1 and one not in whole)
    return int(quantised * (bits + SCALE_BITS) / 8 + (total - quantised) * dtype.itemsize)


def quantised_bits(config: Any) -> float | None:
    """The bits of a quantised weight, or None if the checkpoint is not quantised in a way that is known."""
    given = getattr(config, "quantization_config", None) or {}
    settings = given if isinstance(given, Mapping) else given.to_dict()
    if settings.get("load_in_4bit") or settings.get("quant_method") == "mxfp4":
        return 4
    if settings.get("load_in_8bit") or settings.get("quant_method") in ("fp8", "fbgemm_fp8", "eetq"):
        return 8
    groups = (settings.get("config_groups") or {}).values()  # compressed-tensors
    widths = [(group.get("weights") or {}).get("num_bits", 16) for group in groups]
    return settings.get("bits") or max(widths, default=None)  # GPTQ and AWQ have `bits`


def gpu_placement(size: int) -> dict[str, Any]:
    """`from_pretrained`'s options for weights of `size` bytes: the emptiest GPU if they fit it, else all."""
    free = {index: free_memory(torch.device("cuda", index)) for index in range(torch.cuda.device_count())}
    emptiest = max(free, key=free.__getitem__)
    if size * HEADROOM <= free[emptiest]:
        return {"device_map": torch.device("cuda", emptiest)}
    if size * HEADROOM > sum(free.values()):
        room = f"the GPUs have {sum(free.values()) / GB:,.1f} GB free"
        raise torch.OutOfMemoryError(f"its weights take about {size / GB:,.1f} GB, and {room}")
    return {"device_map": "auto", "max_memory": free}  # main memory is left out


def is_offloaded(network: Any) -> bool:
    """Whether part of a network that was spread over the GPUs did not fit them."""
    return bool({"cpu", "disk"} & set(getattr(network, "hf_device_map", {}).values()))
