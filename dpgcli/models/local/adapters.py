"""LoRA layers that do only their arithmetic, and a switch that turns them off."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor
from torch.nn.functional import linear


def adapter_layers(network: Any) -> list[Any]:
    return [layer for layer in network.modules() if isinstance(layer, BaseTunerLayer)]


@contextlib.contextmanager
def disabled(layers: list[Any]) -> Iterator[None]:
    """Turn these adapter layers off for a while. PEFT's own switch takes longer than a decoding step."""
    for layer in layers:
        layer.__dict__["_disable_adapters"] = True
    try:
        yield
    finally:
        for layer in layers:
            layer.__dict__["_disable_adapters"] = False


def speed_up_lora(network: Any) -> None:
    """Replace the `forward` of each plain LoRA layer. The network must stay in evaluation mode.

    PEFT's own checks are a fifth of a small model's step, and it keeps a float32 copy of every layer's input
    for the backward pass.
    """
    for layer in network.modules():
        if type(layer) is lora.Linear and len(layer.lora_A) == 1 and not layer.lora_variant:
            (name,) = layer.lora_A
            if layer.lora_B[name].bias is None and not hasattr(layer, "_hf_hook"):
                layer.forward = _forward(layer, name)


def _forward(layer: Any, name: str) -> Any:
    base, down, up, scale = layer.base_layer, layer.lora_A[name], layer.lora_B[name], layer.scaling[name]

    def forward(input: Tensor) -> Tensor:
        output: Tensor = base.forward(input)
        if layer._disable_adapters:
            return output
        # As under autocast, the small float32 weights are rounded to the activations' type. A CPU that only
        # generates does the opposite, since it has a few rows and no backward pass to keep them for.
        dtype = down.weight.dtype if input.is_cpu and torch.is_inference_mode_enabled() else output.dtype
        low = linear(input.to(dtype), down.weight.to(dtype)).flatten(0, -2)
        summed = torch.addmm(output.flatten(0, -2).to(dtype), low, up.weight.to(dtype).t(), alpha=scale)
        return summed.to(output.dtype).view_as(output)

    return forward
