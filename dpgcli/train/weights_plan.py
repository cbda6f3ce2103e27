"""Planning the training of weights: access, data and memory are checked before the first long step."""

import json
import math
from collections.abc import Collection
from dataclasses import asdict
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
from dpgcli.models.local.placement import GB
from dpgcli.models.local.weights import Weights, locate
from dpgcli.models.role_options import for_role
from dpgcli.train import data
from dpgcli.train.hostfile import hosts
from dpgcli.train.memory import Setup, estimate, fit_to_memory
from dpgcli.train.reward import reward_name
from dpgcli.train.run_plan import Plan, resumed_settings
from dpgcli.train.settings import TrainSettings


def new_plan(config: TrainSettings, given: Collection[str]) -> Plan:
    """Plan a run. `given` names the settings that the user chose, which are never fitted to the memory."""
    weights = _local(str(config.policy), "the policy")
    if weights.adapter and not config.lora_rank:
        raise InputError(f"{config.policy} is an adapter, so it cannot start a run on the full weights")
    ranks = _ranks(config)
    responder, reward = _frozen_models(config)
    skeleton = loading.skeleton(weights)
    style = style_for(config.style, config, (weights.adapter or weights.base).source)
    chat = Chat(loading.load_tokenizer(weights))
    prompts = data.load(config, style, chat, context_length(skeleton))
    device = loading.pick_device()
    memory = _device_memory(device, ranks)
    setup = Setup(skeleton, responder, reward, device.type, loading.pick_dtype(device), memory, ranks)
    config = fit_to_memory(config, given, setup, len(prompts.train))
    row = {
        "config": config.stored(),
        "style": style._asdict(),
        "weights": asdict(weights),
        "ranks": ranks,
        "steps": config.steps or math.ceil(config.epochs * len(prompts.train) / config.batch_size),
        "prompts": prompts.counts(),
        "device": device.type,
        "memory_gb": round(estimate(config, setup).total / GB, 1),
        "available_gb": round(memory / GB, 1),
    }
    return Plan(config, row, prompts)


def resumed_plan(folder: RunFolder, settings: dict[str, Any]) -> Plan:
    row, config = folder.plan(), resumed_settings(folder, settings)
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


def _frozen_models(config: TrainSettings) -> tuple[Any, Any]:
    """The shapes of the responder and the reward model, or None for one that the ranks do not load."""
    responder = reward = None
    if config.objective == "sft":
        return responder, reward
    judge = reward_name(config.reward)
    if names_function(judge):
        FunctionJudge(judge)  # raises if it cannot be loaded
    elif judge.startswith("reward:"):
        name = judge.removeprefix("reward:").removeprefix("hf:")
        reward = loading.skeleton(_local(f"hf:{name}", "the reward"), "AutoModelForSequenceClassification")
    elif (spec := names.parse(judge, "judge")).kind == "local":  # a chat model
        reward = loading.skeleton(locate(spec.model))
    if config.responder:
        spec = names.parse(config.responder, "responder", for_role(config, ("responder",)))
        if spec.kind == "local":
            responder = loading.skeleton(locate(spec.model))
        elif config.max_cost is not None and not spec.price:
            raise InputError(f"--max-cost cannot hold: the price of {spec.name} is unknown")
    return responder, reward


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


def _device_memory(device: torch.device, ranks: int) -> float:
    """The memory of a rank: that of the smallest GPU that the run uses, or its share of main memory."""
    if device.type != "cuda":
        return psutil.virtual_memory().total / ranks
    used = range(min(ranks, torch.cuda.device_count())) if ranks > 1 else [device.index or 0]
    # Asking for the free memory would leave this process's CUDA context on the GPU for the whole run.
    return float(min(torch.cuda.get_device_properties(index).total_memory for index in used))
