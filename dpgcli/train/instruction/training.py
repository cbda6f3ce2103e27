"""A whole run of `--objective instruction`: the search, and then the test."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dpgcli.client.async_client import AsyncClient
from dpgcli.client.observer import Observer
from dpgcli.client.trained_policy import POLICY_FOLDER, TrainedPolicy, rewriting_model
from dpgcli.files.run_folder import RunFolder
from dpgcli.methods.rewriter import Style
from dpgcli.models.names import is_model_folder
from dpgcli.train.final_test import Conclusion, judge_training
from dpgcli.train.instruction.plan import make_proposer
from dpgcli.train.instruction.rollouts import Rollouts
from dpgcli.train.instruction.search import Search
from dpgcli.train.instruction.template_slots import Instructions, instructions_of
from dpgcli.train.reward import make_reward
from dpgcli.train.settings import TrainSettings
from dpgcli.train.usage_log import logging_usage


def train_instructions(
    folder: RunFolder, config: TrainSettings, observer: Observer, on_step: Callable[[], None]
) -> Conclusion:
    """Run, or resume, the search that `folder` plans. Its `policy/` always holds the best result so far."""
    for log in ("metrics", "rollouts", "proposals"):
        folder.mend(log)
    with asyncio.Runner() as runner:
        client = AsyncClient(observer=observer, **config.for_client())
        try:
            return _train(folder, config, client, runner, on_step)
        finally:
            runner.run(client.aclose())


def _train(
    folder: RunFolder,
    config: TrainSettings,
    client: AsyncClient,
    runner: asyncio.Runner,
    on_step: Callable[[], None],
) -> Conclusion:
    roles = client.roles(policy=config.policy)
    model = rewriting_model(roles.policy_name)
    if model and is_model_folder(model):  # so that the policy works from any directory
        model = str(Path(model).resolve())
    untrained = replace(roles.rewriter(config.style, to_train=True), style=Style(**folder.plan()["style"]))
    reward = make_reward(roles, config)
    proposer = make_proposer(roles, config, untrained, reward, folder.prompts("train"))
    rollouts = Rollouts(folder, roles, untrained, reward)

    def publish(instructions: Instructions) -> None:
        policy = TrainedPolicy(rollouts.rewriter(instructions).style, has_weights=False, model=model)
        policy.write(folder.path / POLICY_FOLDER)

    start = instructions_of(untrained.style)
    if not (folder.path / POLICY_FOLDER).exists():
        publish(start)
    with logging_usage(folder, "training", client.session):
        best = Search(config, folder, runner, rollouts, proposer, publish, on_step, reward.highest).run(start)
    with logging_usage(folder, "test", client.session):
        return runner.run(judge_training(folder, roles, reward, rollouts.rewriter(best), untrained))
