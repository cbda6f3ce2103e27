"""LoRA layers that do only their arithmetic. PEFT's own checks are a fifth of a small model's step."""

from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor
from torch.nn.functional import linear


def speed_up_lora(network: Any) -> None:
    """Replace the `forward` of each plain LoRA layer. The network must stay in evaluation mode."""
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
        weight = down.weight
        low = linear(input.to(weight.dtype), weight).flatten(0, -2)
        summed = torch.addmm(output.flatten(0, -2).to(weight.dtype), low, up.weight.t(), alpha=scale)
        return summed.to(output.dtype).view_as(output)

    return forward
