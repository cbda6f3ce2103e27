"""One rank of a run: `python -m dpgcli.train.worker RUN_DIR`, as the launcher starts it."""

import asyncio
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import torch

from dpgcli.client.async_client import AsyncClient
from dpgcli.client.observer import Observer
from dpgcli.errors import DpgError, InputError, RunStopped
from dpgcli.files.output import write_whole
from dpgcli.files.run_folder import RunFolder
from dpgcli.methods.registry import find_method
from dpgcli.methods.rewriter import Rewriter, Style
from dpgcli.methods.run import Answerer
from dpgcli.models.base import Model
from dpgcli.models.local.chat import Chat
from dpgcli.models.local.model import LocalModel
from dpgcli.models.local.weights import Checkpoint, Weights
from dpgcli.models.session import COMPUTE
from dpgcli.train.distributed import DeepSpeedZero, Ranks, SingleProcess
from dpgcli.train.learner import Learner
from dpgcli.train.loop import Loop
from dpgcli.train.objectives import Objective, ReMax, Supervised
from dpgcli.train.reward import make_reward
from dpgcli.train.rollout import Rollouts
from dpgcli.train.settings import TrainSettings, configure
from dpgcli.train.trained_network import TrainedNetwork
from dpgcli.train.usage_log import logging_usage


class WorkerObserver(Observer):
    stops_on_failures = False  # the loop stops by itself, with a checkpoint, after a few failed steps


async def train(folder: RunFolder) -> None:
    plan = folder.plan()
    config, style = (
        configure(plan["config"] | json.loads(os.environ.get("DPG_SECRETS", "{}"))),
        Style(**plan["style"]),
    )
    ranks: Ranks = DeepSpeedZero(config) if config.on_deepspeed else SingleProcess(config)
    os.environ["DPG_DEVICE"] = str(ranks.device)  # for the responder and the reward model too
    weights = Weights(**{part: Checkpoint(**where) for part, where in plan["weights"].items() if where})
    policy = TrainedNetwork(weights, config, ranks.device)
    learner = Learner(policy, ranks, config)
    shares = {name: limit / ranks.size for name in ("max_cost", "rpm") if (limit := getattr(config, name))}
    options: dict[str, Any] = (
        config.for_client() | shares | {"cache": config.cache and bool(config.responder)}
    )
    async with AsyncClient(observer=WorkerObserver(), **options) as client:
        objective: Objective
        if config.objective == "sft":
            objective = Supervised(Chat(policy.tokenizer), style, learner)
        else:
            objective = ReMax(rollouts(policy, style, config, client))
        with logging_usage(folder, "training", client.session):
            await Loop(config, plan["steps"], folder, ranks, policy, learner, objective).run()


def rollouts(policy: TrainedNetwork, style: Style, config: TrainSettings, client: AsyncClient) -> Rollouts:
    """The policy samples with its live weights, and by default their frozen base answers."""
    roles, usage = client.roles(), client.session.usage
    responder: Model
    if config.responder:
        responder = roles.responder()
    else:
        responder = LocalModel(policy.frozen_base(), policy.weights, COMPUTE, usage)
    sampler = LocalModel(policy.live, policy.weights, COMPUTE, usage)
    # The rollouts bring their own rewrites, so this rewriter only takes them over.
    rewriter = Rewriter(sampler, style, roles.sampling, config.guard, reuses=(None,))
    method = find_method("dpg" if config.scored == "final" else "derived")
    reward = make_reward(roles, config)
    return Rollouts(sampler, style, Answerer(method, responder, rewriter, roles.settings), reward, config)


def _end_with_launcher() -> None:
    """The launcher holds the other end of standard input, so a killed one leaves no worker behind."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    folder = RunFolder(Path(sys.argv[-1]))
    if os.environ.get("DPG_LAUNCHED"):
        threading.Thread(target=_end_with_launcher, daemon=True).start()
    try:
        try:
            asyncio.run(train(folder))
        except torch.OutOfMemoryError:
            raise RunStopped(
                "out of memory. Set gradient_checkpointing or a lower micro_batch_tokens in a --config file, "
                "or use --offload or a smaller model"
            ) from None
        except OSError as error:
            raise RunStopped(str(error)) from error
    except DpgError as error:
        write_whole(
            folder.error_file, json.dumps({"message": str(error), "input": isinstance(error, InputError)})
        )
        sys.exit(1)


if __name__ == "__main__":
    main()
