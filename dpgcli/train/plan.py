"""Everything that can be checked before a long step: access, data and memory."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from dpgcli.client.roles import style_for
from dpgcli.engine.factory import context_length
from dpgcli.errors import InputError, require_extra
from dpgcli.files.run_folder import RunFolder
from dpgcli.judge.function import FunctionJudge, names_function
from dpgcli.models import names
from dpgcli.models.local import loading
from dpgcli.models.local.chat import Chat
from dpgcli.models.local.weights import Weights, locate
from dpgcli.models.role_options import for_role
from dpgcli.records import Json
from dpgcli.train import data
from dpgcli.train.hostfile import hosts
from dpgcli.train.settings import ADJUSTABLE, TrainSettings, configure

GB = 2**30


@dataclass(frozen=True)
class Plan:
    config: TrainSettings
    row: Json  # as it is stored in the run's folder
    prompts: data.Data | None = None  # None once the folder holds the prompts

    def write(self, folder: RunFolder) -> None:
        if self.prompts:
            folder.write_prompts("train", self.prompts.train)
            folder.write_prompts("held_out", self.prompts.held_out)
        folder.write_plan(self.row)


def new_plan(config: TrainSettings) -> Plan:
    weights = _local(str(config.policy), "the policy")
    if weights.adapter and not config.lora_rank:
        raise InputError(f"{config.policy} is an adapter, so it cannot start a run on the full weights")
    ranks = _ranks(config)
    frozen = _frozen_models(config)
    skeleton = loading.skeleton(weights)
    style = style_for(config.style, config, (weights.adapter or weights.base).source)
    chat = Chat(loading.load_tokenizer(weights))
    prompts = data.load(config, style, chat, context_length(skeleton))
    row = {
        "config": config.stored(),
        "style": style._asdict(),
        "weights": asdict(weights),
        "ranks": ranks,
        "steps": config.steps or math.ceil(config.epochs * len(prompts.train) / config.batch_size),
        "prompts": {
            "train": len(prompts.train),
            "held_out": len(prompts.held_out),
            "skipped": dict(prompts.skipped),
        },
        **_memory(config, skeleton, frozen, ranks),
    }
    return Plan(config, row, prompts)


def resumed_plan(folder: RunFolder, settings: dict[str, Any]) -> Plan:
    row = folder.plan()
    config = configure(row["config"] | settings)
    for name, value in config.stored().items():
        if name not in ADJUSTABLE and value != row["config"].get(name, value):
            raise InputError(
                f"{folder.path} was started with {name} = {row['config'][name]!r}, which cannot change"
            )
    if _ranks(config) != row["ranks"]:
        raise InputError(f"{folder.path} was started on {row['ranks']} ranks, and needs as many to go on")
    _frozen_models(config)
    return Plan(config, row | {"config": config.stored(), "steps": config.steps or row["steps"]})


def _local(name: str, role: str) -> Weights:
    spec = names.parse(name, "policy")
    if spec.kind != "local":
        raise InputError(
            f"{role} must be a local model, and {name} is remote. A local one of that name is hf:{name}"
        )
    return locate(spec.model)


def _frozen_models(config: TrainSettings) -> list[Any]:
    """The shapes of the other models that each rank loads."""
    if config.objective == "sft":
        return []
    frozen = []
    if names_function(config.reward):
        FunctionJudge(config.reward)  # raises if it cannot be loaded
    else:
        name = config.reward.removeprefix("reward:").removeprefix("hf:")
        frozen.append(
            loading.skeleton(_local(f"hf:{name}", "the reward"), "AutoModelForSequenceClassification")
        )
    if config.responder:
        spec = names.parse(config.responder, "responder", for_role(config, ("responder",)))
        if spec.kind == "local":
            frozen.append(loading.skeleton(locate(spec.model)))
        elif config.max_cost is not None and not spec.price:
            raise InputError(f"--max-cost cannot hold: the price of {spec.name} is unknown")
    return frozen


def _ranks(config: TrainSettings) -> int:
    if config.on_deepspeed:
        require_extra("train", "Training on DeepSpeed", "deepspeed")
    if config.deepspeed_config:
        try:
            stage = (
                json.loads(Path(config.deepspeed_config).read_bytes())
                .get("zero_optimization", {})
                .get("stage", 2)
            )
        except (OSError, ValueError, AttributeError) as error:
            raise InputError(
                f"cannot read {config.deepspeed_config} as a DeepSpeed config: {error}"
            ) from None
        if stage not in (1, 2):
            raise InputError("the ZeRO stage must be 1 or 2: rollouts need the whole policy on every rank")
    if config.hostfile and config.gpus:
        raise InputError("give --gpus or --hostfile, not both")
    if config.hostfile:
        return sum(hosts(config.hostfile).values())
    if loading.pick_device().type == "cuda" and (config.gpus or 1) > torch.cuda.device_count():
        raise InputError(f"--gpus is {config.gpus}, and this machine has {torch.cuda.device_count()}")
    return config.gpus or 1


def _memory(config: TrainSettings, policy: Any, frozen: list[Any], ranks: int) -> Json:
    """The least that a rank needs: weights, the optimizer, and a micro-batch's activations."""
    device = loading.pick_device()
    on_gpu, width = device.type == "cuda", loading.pick_dtype(device).itemsize
    size, shape = policy.num_parameters(), policy.config.get_text_config()
    optimizer = 0.0 if config.offload and on_gpu else 12 / ranks
    if config.lora_rank:
        trained = 18 * config.lora_rank * shape.hidden_size * shape.num_hidden_layers
        need = size * width + trained * (8 + optimizer)
    else:  # with a frozen copy, as the reference
        need = size * (3 * width + optimizer if config.on_deepspeed and on_gpu else 12 + optimizer)
    need += sum(model.num_parameters() * width for model in frozen)
    need += config.micro_batch_tokens * (
        30 * width * shape.hidden_size * shape.num_hidden_layers + 8 * shape.vocab_size
    )
    have = (
        torch.cuda.get_device_properties(0).total_memory if on_gpu else psutil.virtual_memory().total / ranks
    )
    if need > have and not config.hostfile:
        remedies = "more --gpus, --offload, LoRA" if not config.lora_rank else "a lower micro_batch_tokens"
        raise InputError(
            f"each rank needs about {need / GB:,.0f} GB of {device.type} memory, and has {have / GB:,.0f}. "
            f"Use {remedies}, a smaller policy, or a responder behind a server"
        )
    return {"device": device.type, "memory_gb": round(need / GB, 1), "available_gb": round(have / GB, 1)}
