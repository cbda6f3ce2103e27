"""What follows the training of weights: the folder that can be shared, and the test."""

import os
import shutil
from dataclasses import replace

from dpgcli.client.async_client import AsyncClient
from dpgcli.client.observer import Observer
from dpgcli.client.trained_policy import POLICY_FOLDER, TrainedPolicy
from dpgcli.files.run_folder import RunFolder
from dpgcli.methods.rewriter import Rewriter, Style
from dpgcli.models.base import Sampling
from dpgcli.train.final_test import NO_TEST, Conclusion, judge_training
from dpgcli.train.reward import make_reward
from dpgcli.train.settings import TrainSettings
from dpgcli.train.usage_log import logging_usage

_MODEL_FILES = ("*.safetensors", "*config.json", "*token*", "vocab*", "merges.txt", "*.jinja", "*.model")


def share_weights(folder: RunFolder) -> None:
    """Put the best weights and their template into `policy/`. Hard links take no more disk."""
    files = {path for pattern in _MODEL_FILES for path in folder.path.glob(pattern) if path.is_file()}
    if not files:
        return
    shared = folder.path / POLICY_FOLDER
    TrainedPolicy(Style(**folder.plan()["style"])).write(shared)
    for path in files:
        (shared / path.name).unlink(missing_ok=True)
        try:
            os.link(path, shared / path.name)
        except OSError:
            shutil.copy(path, shared / path.name)


async def judge_weights(
    folder: RunFolder, config: TrainSettings, spent: float, observer: Observer
) -> Conclusion:
    """Test the best weights against those that the run began with. `spent` is gone from the cap already."""
    if not folder.prompts("test"):
        return NO_TEST
    plan = folder.plan()
    base, adapter = plan["weights"]["base"], plan["weights"]["adapter"]
    options = config.for_client() | {"responder": config.responder or f"hf:{base['source']}"}
    async with AsyncClient(observer=observer, **options) as client:
        roles, session = client.roles(), client.session
        session.budget.spent = spent
        untrained = trained = Rewriter(
            session.model(f"hf:{(adapter or base)['source']}", "policy"),
            Style(**plan["style"]),
            Sampling(config.max_rewrite_tokens),
            config.guard,
        )
        if folder.best_step():
            trained = replace(untrained, policy=session.model(f"hf:{folder.path.resolve()}", "policy"))
        with logging_usage(folder, "test", session):
            return await judge_training(folder, roles, make_reward(roles, config), trained, untrained)
