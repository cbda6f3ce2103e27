"""The options of `dpg train`. Each is a key of its config file, and the usual ones are also on the
command line.
"""

import os
import tomllib
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, Literal

from dpgcli.errors import InputError
from dpgcli.options import flag, option, same_option, with_options
from dpgcli.settings import InputOptions, PolicyOptions, SessionOptions, Settings

PAPERS_DATA = "THUDM/BPO"
PAPERS_REWARD = "Ray2333/gpt2-large-helpful-reward_model"
# Every instruction that is kept is scored on all the held-out prompts, so there are fewer of them.
INSTRUCTION_DEFAULTS = {"steps": 20, "held_out": 50}
SECRETS = ("header", "key")  # never written into a run's folder
# These can differ when a run is resumed. Any other change would make it another run.
ADJUSTABLE = {
    *("steps", "save_every", "micro_batch_tokens", "gradient_checkpointing", "hostfile"),
    *(field.name for field in fields(SessionOptions) if field.name != "param"),
}

in_config_only = partial(option, on_command_line=False)


@dataclass(frozen=True, kw_only=True)
class Task:
    """What to train"""

    objective: Literal["remax", "sft", "instruction"] = option(
        "remax",
        "Train a local model's weights, by reinforcement learning (remax) or on rewrites that the data holds "
        "(sft); or learn the text of any model's instructions, which needs no GPU (instruction).",
    )
    data: str = option(PAPERS_DATA, "The prompts: a file, or a Hugging Face data set.", "FILE")
    responder: str | None = option(
        None, "The model that answers. Default: the untrained policy.", "MODEL", short="-m"
    )
    system: str | None = same_option(Settings, "system")
    reward: str = option(
        PAPERS_REWARD,
        "What scores the answers: a chat model, a reward model, FILE.py:FUNCTION or match.",
        "JUDGE",
    )
    criteria: str | None = same_option(Settings, "criteria")
    both_orders: bool = same_option(Settings, "both_orders")
    length_control: bool = option(True, "Let an answer gain by being longer, looping or cut off.")
    proposer: str | None = option(
        None, "The model that writes new instructions, for that objective. Default: the policy.", "MODEL"
    )
    style: Literal["dpg", "bpo", "pas"] = option("dpg", "The method that the rewrites are for.")
    max_tokens: int = option(1024, "Maximum new tokens in an answer.", least=1)
    steps: int | None = option(
        None,
        "How many training steps to take. Default: one pass over the data, or 20 for instructions.",
        least=1,
    )
    batch_size: int = option(16, "Prompts per training step, across all GPUs.", least=1)
    seed: int = option(0, "The seed for splitting the data and for sampling.")
    held_out: int = in_config_only(
        128, "Prompts set aside to choose the best policy, at most a fifth.", least=0
    )
    test_prompts: int = in_config_only(200, "Prompts set aside for the verdict, at most a third.", least=0)


@dataclass(frozen=True, kw_only=True)
class GradientOptions:
    """Training the weights"""

    scored: Literal["derived", "example", "final"] = option(
        "example",
        "What the reward sees: the rewrite and its answer, as in the paper (derived); the original question "
        "and the rewrite's answer (example); or the original question and the final answer (final).",
    )
    learning_rate: float | None = option(None, "Default: 1e-4, or 1e-6 for full weights.", "RATE", above=0)
    lora_rank: int = option(16, "The rank of the LoRA adapter. 0 trains the full weights.", least=0)
    gpus: int | None = option(None, "Train on this many GPUs, or CPU processes, with DeepSpeed.", least=1)
    hostfile: str | None = option(None, "A DeepSpeed hostfile, for training on several machines.", "FILE")
    offload: bool = option(False, "Keep the optimizer in main memory.")
    deepspeed_config: str | None = option(None, "Your own DeepSpeed settings.", "FILE")

    samples: int = in_config_only(3, "Sampled rewrites for each prompt.", least=1)
    temperature: float = in_config_only(
        1.0, "The temperature at which rewrites, or proposals, are sampled.", least=0
    )
    beta: float = in_config_only(0.05, "The weight of the KL penalty.", least=0)
    fallback_penalty: float = in_config_only(
        1.0, "How far below the plain answer an unusable rewrite scores.", least=0
    )
    max_prompt_tokens: int = in_config_only(1024, "Longer prompts are skipped.", least=1)
    max_rewrite_tokens: int = in_config_only(256, "Maximum new tokens in a rewrite.", least=1)
    decay: bool = in_config_only(True, "Whether the learning rate falls linearly to a tenth.")
    max_grad_norm: float = in_config_only(1.0, "The gradient is clipped to this norm.", above=0)
    epochs: float = in_config_only(1.0, "Passes over the data, unless `steps` is given.", above=0)
    micro_batch_tokens: int = in_config_only(1024, "Tokens in one backward pass.", least=1)
    gradient_checkpointing: bool = in_config_only(False, "Compute activations again, to save memory.")
    eval_every: int = in_config_only(50, "Steps between evaluations on the held-out prompts.", least=1)
    save_every: int = in_config_only(10, "Steps between checkpoints.", least=1)


FOR_WEIGHTS = [field.name for field in fields(GradientOptions) if field.name != "temperature"]


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Task, GradientOptions, PolicyOptions, InputOptions, SessionOptions):
    """All the options of a training run."""

    @property
    def rate(self) -> float:
        return self.learning_rate or (1e-4 if self.lora_rank else 1e-6)

    @property
    def on_deepspeed(self) -> bool:
        return bool(self.gpus or self.hostfile or self.offload or self.deepspeed_config)

    def stored(self) -> dict[str, Any]:
        left_out = {*SECRETS, "dry_run", *(FOR_WEIGHTS if self.objective == "instruction" else ())}
        return {name: value for name, value in asdict(self).items() if name not in left_out}

    def for_client(self) -> dict[str, Any]:
        """The options with which a client answers and judges for this run."""
        shared = {field.name for field in fields(Settings)} - {
            "policy",
            "template",
            "raw",
            "temperature",
            "seed",
        }
        if self.objective == "instruction" and self.max_tokens == Task.max_tokens:
            shared.remove("max_tokens")  # as in `ask`, a model that thinks then gets room for that too
        return {name: value for name, value in asdict(self).items() if name in shared}


def read_settings(path: str) -> dict[str, Any]:
    from dpgcli.files.source import read_text

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def configure(given: dict[str, Any]) -> TrainSettings:
    settings = with_options(TrainSettings(), given)
    if settings.objective == "instruction":
        return _configure_instruction(settings, given)
    if settings.proposer:
        raise InputError("--proposer goes with --objective instruction")
    if settings.objective == "sft" and "reward" not in given:  # there is no judge to give a verdict
        settings = replace(settings, test_prompts=0)
    if not settings.policy:
        raise InputError("name the model to train with --policy")
    if not settings.temperature:
        raise InputError(
            "at temperature 0 a sampled rewrite equals its baseline, and nothing is learnt. Use 1"
        )
    return settings


def _configure_instruction(settings: TrainSettings, given: dict[str, Any]) -> TrainSettings:
    for name, what in (("data", "your prompts"), ("reward", "the judge of the answers")):
        if name not in given:
            raise InputError(f"name {what} with {flag(name)}")
    for name in FOR_WEIGHTS:
        if getattr(settings, name) != getattr(GradientOptions, name):
            raise InputError(f"{name} is for training weights, which --objective instruction does not do")
    policy = given.get("policy", os.environ.get("DPG_POLICY") or None)
    responder = settings.responder or os.environ.get("DPG_RESPONDER") or policy
    if not responder:
        raise InputError("name the model that answers with --responder")
    defaults = {name: value for name, value in INSTRUCTION_DEFAULTS.items() if name not in given}
    return with_options(settings, defaults | {"policy": policy, "responder": responder})
