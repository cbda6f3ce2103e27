"""The network being trained, and the frozen forms of it: the reference and the base."""

import copy
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import peft
import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from dpgcli.engine.factory import make_engine
from dpgcli.models.local import loading
from dpgcli.models.local.adapters import adapter_layers, disabled, speed_up_lora
from dpgcli.models.local.networks import Loaded
from dpgcli.models.local.weights import Weights
from dpgcli.train.settings import TrainSettings


class TrainedNetwork:
    """Always in evaluation mode: with dropout, the trainer would not see what the sampler saw."""

    def __init__(self, weights: Weights, config: TrainSettings, device: torch.device) -> None:
        self.weights = weights
        self.tokenizer = loading.load_tokenizer(weights)
        full = not config.lora_rank
        # A step at the paper's rate is below bfloat16's precision. DeepSpeed keeps its own float32 copy.
        float32 = full and not (config.on_deepspeed and device.type == "cuda")
        network = loading.load_network(
            Weights(weights.base), device, dtype=torch.float32 if float32 else None
        )
        torch.manual_seed(config.seed)
        if full:
            self._saved = self.network = network
            self.base = copy.deepcopy(network).requires_grad_(False)
        else:
            if weights.adapter:
                self._saved = loading.with_adapter(network, weights.adapter, weights.base, trainable=True)
            else:
                self._saved = with_new_lora(network, config.lora_rank)
            self._saved.active_peft_config.revision = weights.base.revision
            self.base = self.network = self._saved.eval().get_base_model()
        self.trained = {name: value for name, value in self.network.named_parameters() if value.requires_grad}
        self._adapters = adapter_layers(self.network)
        if config.gradient_checkpointing:
            checkpoint_layers(self.network)
        # After a warm start, the reference is the adapter as it came.
        self._start = (
            {name: value.detach().clone() for name, value in self.trained.items()} if weights.adapter else {}
        )

    @cached_property
    def live(self) -> Loaded:
        """For generating with the weights as they are at each step."""
        return Loaded(self.network, make_engine(self.network))

    def frozen_base(self) -> Loaded:
        """For generating with the base. Under LoRA it is the same network, and so has the same engine."""
        if self.base is self.network:
            return self.live._replace(adapter=self.as_base)
        return Loaded(self.base, make_engine(self.base))

    def as_base(self) -> AbstractContextManager[None]:
        """Within this, `base` is the frozen base."""
        return disabled(self._adapters)

    @torch.no_grad()
    def reference(self, **inputs: Any) -> Any:
        if self._start:
            return torch.func.functional_call(self.network, self._start, kwargs=inputs)
        with self.as_base():
            return self.base(**inputs)

    def export(self, folder: Path) -> None:
        """For plain PEFT or transformers. The weights are one file, so they are replaced in one step."""
        self._saved.save_pretrained(folder, max_shard_size="1000GB")
        self.tokenizer.save_pretrained(folder)


def lora_targets(network: Any) -> dict[str, Any]:
    """The linear layers of the text decoder, by name.

    PEFT's "all-linear" would add an image encoder, which text never reaches, and Llama 4's routers, which are
    a subclass that returns a pair.
    """
    decoder = set(network.get_decoder().modules()) - {network.get_output_embeddings()}
    return {
        name: layer
        for name, layer in network.named_modules()
        if layer in decoder and isinstance(layer, torch.nn.Linear | Conv1D) and not name.endswith("router")
    }


def with_new_lora(network: Any, rank: int) -> Any:
    targets = list(lora_targets(network))
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules=targets)
    adapted = peft.get_peft_model(network, lora)
    speed_up_lora(adapted)
    return adapted


def checkpoint_layers(network: Any) -> None:
    """Keep only each decoder layer's input for the backward pass, which computes the rest again.

    transformers' own switch acts only in training mode, which would turn dropout on too.
    """

    def checkpointed(forward: Any) -> Any:
        def run(*args: Any, **kwargs: Any) -> Any:
            if not torch.is_grad_enabled():
                return forward(*args, **kwargs)
            return checkpoint(forward, *args, use_reentrant=False, **kwargs)

        return run

    for layer in network.modules():
        if isinstance(layer, GradientCheckpointingLayer):
            layer.forward = checkpointed(layer.forward)
