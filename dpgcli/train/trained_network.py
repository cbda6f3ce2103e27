"""The network being trained, and the frozen forms of it: the reference and the base."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.tuners_utils import BaseTunerLayer

from dpgcli.models.local import loading
from dpgcli.models.local.adapters import speed_up_lora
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
                rank = config.lora_rank
                lora = peft.LoraConfig(
                    task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
                )
                self._saved = peft.get_peft_model(network, lora)
                speed_up_lora(self._saved)
            self._saved.active_peft_config.revision = weights.base.revision
            self.base = self.network = self._saved.eval().get_base_model()
        self.trained = {name: value for name, value in self.network.named_parameters() if value.requires_grad}
        self._adapters = [layer for layer in self.network.modules() if isinstance(layer, BaseTunerLayer)]
        # After a warm start, the reference is the adapter as it came.
        self._start = (
            {name: value.detach().clone() for name, value in self.trained.items()} if weights.adapter else {}
        )

    @contextlib.contextmanager
    def as_base(self) -> Iterator[None]:
        """Within this, `base` is the frozen base. PEFT's own switch takes longer than a decoding step."""
        for layer in self._adapters:
            layer.__dict__["_disable_adapters"] = True
        try:
            yield
        finally:
            for layer in self._adapters:
                layer.__dict__["_disable_adapters"] = False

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
