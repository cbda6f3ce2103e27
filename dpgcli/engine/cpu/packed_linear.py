"""Linear layers with their weights laid out once for the CPU's bfloat16 kernels."""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Linear):
    """`F.linear` repacks its weight on every call, which is most of the time at a small batch."""

    packed: Tensor

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_inference_mode_enabled():  # training compares passes, so they must round alike
            return super().forward(input)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.packed, self.bias, "none", [], "")
        return output


def pack_linears(network: nn.Module) -> None:
    """Store the frozen bfloat16 layers in the layout that oneDNN multiplies fastest.

    The originals stay mapped from their file, and cost no memory.
    """
    if not (torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()):
        return
    for layer in network.modules():
        if type(layer) is not nn.Linear or layer.weight.requires_grad:
            continue
        if layer.weight.dtype == torch.bfloat16 and layer.weight.is_cpu:
            layer.__class__ = PackedLinear
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 32)
