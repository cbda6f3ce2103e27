"""Running `dpg train`: the plan, the training, the test, and what to tell the user at the end."""

import asyncio
import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpgcli.cli.ui import terminal
from dpgcli.cli.ui.run_summary import spending
from dpgcli.cli.ui.training_view import TrainingWatch, describe_plan
from dpgcli.client.async_client import AsyncClient
from dpgcli.client.observer import Observer
from dpgcli.errors import DpgError, InputError, require_extra
from dpgcli.files.run_folder import RunFolder
from dpgcli.models.budget import Usage
from dpgcli.text import counted
from dpgcli.train.final_test import NO_TEST, Conclusion, method_for
from dpgcli.train.launch import claimed, launch
from dpgcli.train.reward import make_reward
from dpgcli.train.settings import TrainSettings, configure
from dpgcli.train.weights_result import judge_weights, share_weights

if TYPE_CHECKING:
    from dpgcli.train.run_plan import Plan


class TrainingObserver(Observer):
    def show(self, notice: str) -> None:
        terminal.say(notice)


def run_training(settings: dict[str, Any], output: str, resume: bool) -> None:
    folder, observer = RunFolder(Path(output)), TrainingObserver()
    config = None if resume else configure(settings)
    if config:
        _require_empty(folder)
    learns_text = (config.objective if config else folder.plan()["config"]["objective"]) == "instruction"
    plan = (_plan_instructions if learns_text else _plan_weights)(folder, config, settings, observer)
    if plan.config.dry_run:
        return terminal.write(f"{describe_plan(plan.row)}\n")
    terminal.say(describe_plan(plan.row))
    with claimed(folder):
        if plan.prompts:
            _require_empty(folder)
        plan.write(folder)
        (folder.path / "verdicts.jsonl").unlink(missing_ok=True)  # further steps may choose another policy
        with _closing_summary(folder):
            conclusion = (_train_instructions if learns_text else _train_weights)(
                folder, plan.config, observer
            )
    return _tell(conclusion, folder, plan.config)


def _plan_instructions(
    folder: RunFolder, config: TrainSettings | None, settings: dict[str, Any], observer: Observer
) -> "Plan":
    from dpgcli.train.instruction.plan import new_plan, resumed_plan

    return new_plan(config, observer) if config else resumed_plan(folder, settings)


def _plan_weights(
    folder: RunFolder, config: TrainSettings | None, settings: dict[str, Any], observer: Observer
) -> "Plan":
    require_extra("train", "Training weights", "torch", "transformers", "peft", "tensorboard")
    from dpgcli.train.weights_plan import new_plan, resumed_plan

    if not config:
        # A run from before there was a length control goes on with the reward that it began with.
        earlier = {} if "length_control" in folder.plan()["config"] else {"length_control": False}
        return resumed_plan(folder, earlier | settings)
    plan = new_plan(config, settings)
    if config.objective == "remax" or config.test_prompts:
        client = AsyncClient(observer=observer, **replace(config, cache=False).for_client())
        make_reward(client.roles(), config)  # it raises now what would otherwise stop the run later
    return plan


def _train_instructions(folder: RunFolder, config: TrainSettings, observer: Observer) -> Conclusion:
    from dpgcli.train.instruction.training import train_instructions

    watch = TrainingWatch(folder, folder.plan())
    with watch.showing():
        return train_instructions(folder, config, observer, watch.poll)


def _train_weights(folder: RunFolder, config: TrainSettings, observer: Observer) -> Conclusion:
    plan, earlier = folder.plan(), len(folder.logged("usage"))
    watch = TrainingWatch(folder, plan)
    try:
        with watch.stopping_after_a_step(), watch.showing():
            launch(folder, config, plan["ranks"], watch.poll)
    finally:
        share_weights(folder)
    spent = sum(row["charged"] for row in folder.logged("usage")[earlier:])
    return asyncio.run(judge_weights(folder, config, spent, observer))


@contextlib.contextmanager
def _closing_summary(folder: RunFolder) -> Iterator[None]:
    """Say what the command spent, and if it was stopped, how to go on."""
    folder.mend("usage")
    earlier = len(folder.logged("usage"))
    try:
        yield
    except (DpgError, KeyboardInterrupt):
        if step := folder.best_step():
            terminal.say(f"The best policy so far, of step {step}, is kept in {folder.path}. It is untested.")
        terminal.say(f"To go on: dpg train -o {shlex.quote(str(folder.path))} --resume")
        raise
    finally:
        if rows := folder.logged("usage")[earlier:]:
            usage = Usage(**{name: sum(row[name] for row in rows) for name in vars(Usage())})
            terminal.say(f"{counted(usage.calls, 'call')} made, {usage.cached:,} cached | {spending(usage)}")


def _tell(conclusion: Conclusion, folder: RunFolder, config: TrainSettings) -> None:
    terminal.write("".join(f"{sentence}\n" for sentence in conclusion.sentences))
    step = folder.best_step()
    if not step:
        cause = "on the held-out prompts, no step beat the untrained policy"
        terminal.say(f"Training did not help: {cause}.", "yellow")
    elif conclusion is NO_TEST:
        terminal.say(f"The policy of step {step} is in {folder.path}. Test it with `dpg compare`.", "yellow")
    elif not conclusion.is_recommended:
        cause = "the test does not show that it beats both the untrained policy and the plain prompt"
        if conclusion.rests_on_length:
            cause = "length may explain its lead. If you want longer answers, train with --no-length-control"
        terminal.say(f"The policy of step {step} is not recommended: {cause}.", "yellow")
    else:
        command = ["dpg", "ask", "--policy", str(folder.path)]
        command += ["-m", config.responder] if config.responder else []
        command += ["-s", config.system] if config.system else []
        command += [] if config.style == "dpg" else ["--method", method_for(config.style)]
        command += [] if config.guard else ["--no-guard"]
        terminal.say(f"Training helped. To use the policy of step {step}: {shlex.join(command)}", "green")


def _require_empty(folder: RunFolder) -> None:
    if folder.started:
        raise InputError(
            f"{folder.path} holds an earlier run. Pass --resume, or choose another folder with -o"
        )
    if folder.path.is_file() or any(path.name != ".lock" for path in folder.path.glob("*")):
        raise InputError(f"{folder.path} is not an empty folder. Choose another with -o")
