"""One rank of a run: `python -m dpgcli.train.worker RUN_DIR`, as the launcher starts it."""

import asyncio
import json
import os
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import torch

from dpgcli.derive import Style
from dpgcli.errors import DpgError, InputError, RunStopped
from dpgcli.files.output import write_whole
from dpgcli.methods import Asker, example_form
from dpgcli.models.base import Model, Sampling
from dpgcli.models.local.chat import Chat
from dpgcli.models.local.model import LocalModel
from dpgcli.models.local.weights import Checkpoint, Weights
from dpgcli.models.session import Limits, Session
from dpgcli.train.config import Config
from dpgcli.train.folder import RunFolder
from dpgcli.train.learner import Learner
from dpgcli.train.loop import Loop
from dpgcli.train.objectives import Objective, ReMax, Supervised
from dpgcli.train.policy import Policy
from dpgcli.train.ranks import Alone, Ranks, Zero
from dpgcli.train.rewards import scorer
from dpgcli.train.rollout import Rollouts


async def train(folder: RunFolder) -> None:
    plan = folder.plan()
    config, style = Config(**plan["config"]), Style(**plan["style"])
    ranks: Ranks = Zero(config) if config.on_deepspeed else Alone(config)
    os.environ["DPG_DEVICE"] = str(ranks.device)  # for the responder and the reward model too
    weights = Weights(**{part: Checkpoint(**where) for part, where in plan["weights"].items() if where})
    policy = Policy(weights, config, ranks.device)
    learner = Learner(policy, ranks, config)
    cost, rpm = (limit and limit / ranks.size for limit in (config.max_cost, config.rpm))
    async with aclosing(Session(Limits(cost, rpm, cache=bool(config.responder)))) as session:
        objective: Objective
        if config.objective == "sft":
            objective = Supervised(Chat(policy.tokenizer), style, learner)
        else:
            objective = ReMax(rollouts(policy, style, config, session))
        await Loop(config, plan["steps"], folder, ranks, policy, learner, objective).run()


def rollouts(policy: Policy, style: Style, config: Config, session: Session) -> Rollouts:
    """The policy samples with its live weights, and by default their frozen base answers."""
    responder: Model
    if config.responder:
        responder = session.model(config.responder, "responder")
    else:
        responder = LocalModel(policy.base, policy.weights, session.compute, session.usage, policy.as_base)
    sampler = LocalModel(policy.network, policy.weights, session.compute, session.usage)
    method = "dpg" if config.scored == "final" else "derived"
    asker = Asker(
        responder,
        method,
        sampling=Sampling(config.max_tokens),
        example_as=example_form(responder, config.guard),
        guarded=config.guard,
    )
    return Rollouts(sampler, style, asker, scorer(config.reward, session), config)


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
                "out of memory. Lower micro_batch_tokens, or use --offload or a smaller model"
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
