"""How much memory one rank of a run needs, and the settings that fit the memory that it has."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import torch

from dpgcli.engine.factory import GPU_BATCH, context_length
from dpgcli.engine.transformers_forward import head_size
from dpgcli.errors import InputError
from dpgcli.models.local.placement import GB, quantised_bits, weight_bytes
from dpgcli.train.settings import TrainSettings
from dpgcli.train.trained_network import lora_targets

GPU_OVERHEAD = GB  # CUDA's context, its libraries' workspaces, and the gaps between torch's blocks
GPU_MICRO_BATCHES = (2048, 1024, 512, 256)
LEAST_UNCHECKPOINTED = 1024  # below this, a larger micro-batch with checkpointing is preferred
GPU_BATCHES = (64, 32, 16)  # prompts a step, on each GPU
LEAST_STEPS = 100  # a larger batch is chosen only if a pass over the data still takes this many


@dataclass(frozen=True)
class Setup:
    """What a rank runs, and on what. The networks are skeletons, with no weights."""

    policy: Any
    responder: Any | None  # the network that answers, if it is another local one
    reward: Any | None
    device: str
    dtype: torch.dtype
    memory: float
    ranks: int = 1


@dataclass(frozen=True)
class Estimate:
    """Bytes on one rank."""

    weights: float  # of every model that it loads
    optimizer: float  # with the gradient
    activations: float  # at the peak of the largest backward pass
    keys_and_values: float  # of the rollouts, which take turns if this is less than they could use
    overhead: float
    on_gpu: bool

    @property
    def total(self) -> float:
        # A GPU gives the keys and values back before the backward pass. A CPU's allocator may keep them.
        passing = self.activations, self.keys_and_values
        return self.weights + self.optimizer + self.overhead + (max(passing) if self.on_gpu else sum(passing))


def fit_to_memory(config: TrainSettings, given: Collection[str], setup: Setup, prompts: int) -> TrainSettings:
    """Choose the micro-batch, checkpointing and the batch for `prompts` prompts, unless they are `given`."""
    if config.hostfile:  # this machine's memory says nothing of theirs
        return config
    sizes = [
        size for size in GPU_MICRO_BATCHES if setup.device == "cuda" or size <= config.micro_batch_tokens
    ]
    sizes = [config.micro_batch_tokens] if "micro_batch_tokens" in given else sizes
    choices = [(False, size) for size in sizes if size >= min(LEAST_UNCHECKPOINTED, sizes[0])]
    choices += [(True, size) for size in sizes]
    if "gradient_checkpointing" in given:
        choices = [(config.gradient_checkpointing, size) for size in sizes]
    for checkpointing, size in choices:
        config = replace(config, gradient_checkpointing=checkpointing, micro_batch_tokens=size)
        if (need := estimate(config, setup).total) <= setup.memory:
            return (
                config
                if "batch_size" in given
                else replace(config, batch_size=_batch(config, setup, prompts))
            )
    remedies = "a lower max_prompt_tokens" if config.lora_rank else "more --gpus, --offload, LoRA"
    if {"micro_batch_tokens", "gradient_checkpointing"} & {*given}:
        remedies += ", the default micro_batch_tokens and gradient_checkpointing"
    raise InputError(
        f"each rank needs about {need / GB:,.1f} GB of {setup.device} memory, and has "
        f"{setup.memory / GB:,.1f}. Use {remedies}, a smaller policy, or a responder behind a server"
    )


def _batch(config: TrainSettings, setup: Setup, prompts: int) -> int:
    """A step lasts as long as its longest answer, so a large batch takes little longer than a small."""
    if setup.device != "cuda" or config.objective != "remax" or (config.responder and not setup.responder):
        return config.batch_size
    for each in GPU_BATCHES:
        larger = replace(config, batch_size=each * setup.ranks)
        all_at_once = estimate(larger, setup).keys_and_values >= _rollout_bytes(larger, setup)[1]
        if all_at_once and larger.batch_size * LEAST_STEPS <= prompts:
            return larger.batch_size
    return config.batch_size


def estimate(config: TrainSettings, setup: Setup) -> Estimate:
    on_gpu, policy = setup.device == "cuda", setup.policy
    # These follow `TrainedNetwork` and `RewardModel.load`.
    dtype = setup.dtype if config.lora_rank or (config.on_deepspeed and on_gpu) else torch.float32
    weights = weight_bytes(policy, dtype)
    if config.lora_rank:
        trained = config.lora_rank * sum(sum(one.weight.shape) for one in lora_targets(policy).values())
        weights, gradient = weights + 4 * trained, 4 * trained
    else:  # with a frozen copy, as the reference
        trained, gradient, weights = policy.num_parameters(), weights, 2 * weights
    if setup.responder:
        weights += weight_bytes(setup.responder, setup.dtype)
    if setup.reward:
        weights += weight_bytes(setup.reward, torch.float32 if setup.device == "cpu" else setup.dtype)
    # Adam's two moments, and a float32 copy: DeepSpeed's of the weights, or torch's of the update.
    optimizer = gradient + (0 if config.offload and on_gpu else 12 * trained / setup.ranks)
    # A sample that is longer than a micro-batch goes alone, and whole.
    longest = min(config.max_prompt_tokens + config.max_rewrite_tokens, context_length(policy))
    tokens, predicted = (max(config.micro_batch_tokens, n) for n in (longest, config.max_rewrite_tokens))
    activations = activation_bytes(policy, dtype, tokens, predicted, config.gradient_checkpointing)
    least, most = _rollout_bytes(config, replace(setup, dtype=dtype))
    without = Estimate(weights, optimizer, 0 if on_gpu else activations, 0, GPU_OVERHEAD * on_gpu, on_gpu)
    keys_and_values = max(least, min(most, setup.memory - without.total - 1))
    return replace(without, activations=activations, keys_and_values=keys_and_values)


def _rollout_bytes(config: TrainSettings, setup: Setup) -> tuple[int, int]:
    """The memory in which a step's rollouts can run one at a time, and in which they can all run at once."""
    if config.objective != "remax":
        return 0, 0
    rewrite = config.max_prompt_tokens + config.max_rewrite_tokens
    lengths = [(setup.policy, rewrite)]
    if responder := setup.responder or (None if config.responder else setup.policy):
        answer = config.max_rewrite_tokens + config.max_tokens
        lengths.append((responder, rewrite + 2 * config.max_tokens if config.scored == "final" else answer))
    each = max(min(n, context_length(network)) * cache_bytes(network, setup.dtype) for network, n in lengths)
    sequences = min(GPU_BATCH, -(-config.batch_size // setup.ranks) * (1 + config.samples))
    return 2 * each, max(2, sequences) * each  # the paged engine takes half of what is free


def cache_bytes(network: Any, dtype: torch.dtype) -> int:
    """The keys and values of one token."""
    shape = network.config.get_text_config()
    key_heads = getattr(shape, "num_key_value_heads", None) or shape.num_attention_heads
    return int(2 * shape.num_hidden_layers * key_heads * head_size(shape) * dtype.itemsize)


def activation_bytes(
    network: Any, dtype: torch.dtype, tokens: int, predicted: int, checkpointing: bool
) -> int:
    """The peak of a forward and backward pass over `tokens` tokens, `predicted` of which have logits."""
    shape, width = network.config.get_text_config(), dtype.itemsize
    hidden, attention = shape.hidden_size, shape.num_attention_heads * head_size(shape)
    # Two norms, each with its float32 input and two results; the query, key, value, output and mask; the MLP.
    layer = 2 * (4 + 2 * width) * hidden + width * (4 * attention + tokens + _mlp_values(shape))
    if shape.model_type.startswith(("qwen3", "olmo", "gemma", "llama4")):  # they norm queries and keys too
        layer += 2 * (4 + width) * attention
    if shape.model_type.startswith("gemma"):  # four norms, each wholly in float32
        layer += 20 * hidden
    if quantised_bits(network.config):  # PEFT's layers for these keep a float32 copy of each input
        layer += 4 * (6 * hidden + _mlp_values(shape) // 4)
    kept = shape.num_hidden_layers * (width * hidden if checkpointing else layer)
    # The logits and three float32 arrays of their size are gone before a layer's backward pass begins.
    passing = max((12 + width) * shape.vocab_size * predicted, 2 * layer * tokens)
    return int(kept * tokens + passing)


def _mlp_values(shape: Any) -> int:
    """The values that an MLP keeps for each token: the gate, its activation, `up`, and the product."""
    inner = getattr(shape, "intermediate_size", None) or 4 * shape.hidden_size
    if experts := getattr(shape, "num_experts_per_tok", None):
        shared = getattr(shape, "shared_expert_intermediate_size", None) or 0
        inner = getattr(shape, "moe_intermediate_size", None) or inner
        return int(experts * (4 * inner + 3 * shape.hidden_size) + 4 * shared)
    return int(4 * inner)
