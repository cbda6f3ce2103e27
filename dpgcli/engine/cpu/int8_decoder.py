"""A Llama-style decoder on int8 weights.

It has a forward pass of its own because transformers' takes some sixty torch calls a layer. For a
small model and one sequence, those take as long as reading all the weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dpgcli.engine.cpu.elementwise import Floats, rms_norm, rotate, swiglu
from dpgcli.engine.cpu.int8_linear import Int8Linear
from dpgcli.engine.transformers_forward import page_shape, supports_paging

FAMILIES = ("llama", "mistral", "smollm3")

ReadWeight = Callable[[str], Tensor]  # by its name in the checkpoint
Attend = Callable[[int, Floats, float], Floats]  # see `KVCache.attend`


def supports_int8(config: Any) -> bool:
    extras = (getattr(config, name, None) for name in ("attention_bias", "mlp_bias", "quantization_config"))
    return (
        config.model_type in FAMILIES
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in ("default", "llama3")
        and supports_paging(config)
        and not any(extras)
    )


class Layer:
    def __init__(self, read: ReadWeight, prefix: str) -> None:
        def joined(*names: str) -> Int8Linear:
            return Int8Linear(*(read(f"{prefix}.{name}_proj.weight") for name in names))

        self.attention_norm = read(f"{prefix}.input_layernorm.weight").float().numpy()
        self.qkv = joined("self_attn.q", "self_attn.k", "self_attn.v")
        self.output = joined("self_attn.o")
        self.mlp_norm = read(f"{prefix}.post_attention_layernorm.weight").float().numpy()
        self.gate_and_up = joined("mlp.gate", "mlp.up")
        self.down = joined("mlp.down")


class Int8Decoder:
    def __init__(self, config: Any, read: ReadWeight) -> None:
        self.config = config
        self._embedding = read("model.embed_tokens.weight")
        self._head = Int8Linear(
            read(f"{'model.embed_tokens' if config.tie_word_embeddings else 'lm_head'}.weight")
        )
        self._layers = [Layer(read, f"model.layers.{index}") for index in range(config.num_hidden_layers)]
        self._norm = read("model.norm.weight").float().numpy()
        _, key_heads, self._head_dim = page_shape(config)
        self._rotated_heads = config.num_attention_heads + key_heads
        # Despite its name, SmolLM3's list holds 1 for each layer that has the rotary embedding.
        self._rotary_layers = getattr(config, "no_rope_layers", [1] * config.num_hidden_layers)
        self._frequencies = _rotary_frequencies(config, self._head_dim)

    def logits(self, tokens: list[int], positions: list[int], rows: list[int], attend: Attend) -> Tensor:
        epsilon, count = self.config.rms_norm_eps, len(tokens)
        angles = np.outer(np.array(positions, np.float32), self._frequencies)
        cos, sin = np.cos(angles), np.sin(angles)
        x = self._embedding[tokens].float().numpy()
        for index, layer in enumerate(self._layers):
            qkv = layer.qkv(rms_norm(x, layer.attention_norm, epsilon)).reshape(count, -1, self._head_dim)
            if self._rotary_layers[index]:
                rotate(qkv, self._rotated_heads, cos, sin)
            x += layer.output(attend(index, qkv, self._head_dim**-0.5).reshape(count, -1))
            x += layer.down(swiglu(layer.gate_and_up(rms_norm(x, layer.mlp_norm, epsilon))))
        return torch.from_numpy(self._head(rms_norm(x[rows], self._norm, epsilon)))


def _rotary_frequencies(config: Any, head_dim: int) -> Floats:
    rope = config.rope_parameters
    if rope["rope_type"] == "default":
        frequencies: Tensor = rope["rope_theta"] ** (-torch.arange(0, head_dim, 2) / head_dim)
    else:
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        frequencies = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config)[0]
    return frequencies.float().numpy()
