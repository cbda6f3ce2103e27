"""Planning a run, and showing it as it goes."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from dpgcli.cli.ui import terminal
from dpgcli.errors import DpgError, InputError, require_extra
from dpgcli.files.run_folder import RunFolder
from dpgcli.models import names
from dpgcli.models.prices import Tokens
from dpgcli.records import Json
from dpgcli.report.curves import chart_lines, describe
from dpgcli.text import dollars
from dpgcli.train.settings import configure


def run_training(settings: dict[str, Any], output: str, resume: bool) -> None:
    folder = RunFolder(Path(output))
    config = None if resume else configure(settings)
    if config:
        _require_empty(folder)
    require_extra("train", "Training", "torch", "transformers", "peft", "tensorboard")
    from dpgcli.train.launch import claimed, launch
    from dpgcli.train.plan import new_plan, resumed_plan

    plan = new_plan(config, settings) if config else resumed_plan(folder, settings)
    if plan.config.dry_run:
        return terminal.write(f"{_described(plan.row)}\n")
    terminal.say(_described(plan.row))
    with claimed(folder):
        if config:
            _require_empty(folder)
        plan.write(folder)
        watch = TrainingWatch(folder, plan.row)
        try:
            with watch.showing():
                launch(folder, plan.config, plan.row["ranks"], watch.poll)
        except (DpgError, KeyboardInterrupt):
            terminal.say(f"To go on: dpg train -o {output} --resume")
            raise
    best = [row for row in folder.logged("metrics") if row.get("best")][-1]
    if not best["step"]:
        return terminal.say(
            "Training did not help: on the held-out prompts, no step beat the untrained policy.", "yellow"
        )
    terminal.say(
        f"The best policy is that of step {best['step']}. To use it: dpg ask --policy {output}", "green"
    )
    return None


def _require_empty(folder: RunFolder) -> None:
    if folder.started:
        raise InputError(
            f"{folder.path} holds an earlier run. Pass --resume, or choose another folder with -o"
        )
    if folder.path.is_file() or any(path.name != ".lock" for path in folder.path.glob("*")):
        raise InputError(f"{folder.path} is not an empty folder. Choose another with -o")


def _described(plan: Json) -> str:
    config, prompts = plan["config"], plan["prompts"]
    skipped = ", ".join(f"{reason} {count:,}" for reason, count in prompts["skipped"].items()) or "none"
    weights = f"LoRA of rank {config['lora_rank']}" if config["lora_rank"] else "full weights"
    split = f"{prompts['train']:,} to train on, {prompts['held_out']:,} held out"
    learning = f"by {config['objective']}, from a rate of {configure(config).rate:g}"
    memory = f"each needing about {plan['memory_gb']} of {plan['available_gb']} GB"
    memory += f", in micro-batches of {config['micro_batch_tokens']:,} tokens"
    if config.get("gradient_checkpointing"):
        memory += " with gradient checkpointing"
    lines = {
        "Policy": f"{config['policy']}, {weights}",
        "Data": f"{config['data']}: {split}; skipped: {skipped}",
        "Steps": f"{plan['steps']:,} of {config['batch_size']} prompts, {learning}",
        "Ranks": f"{plan['ranks']} on {plan['device']}, {memory}",
    }
    if config["objective"] == "remax":
        trained = plan["steps"] * config["batch_size"] * (config["samples"] + 1)
        calls = (trained + prompts["held_out"] * (plan["steps"] // config["eval_every"] + 3)) * (
            1 + (config["scored"] == "final")
        )
        price = names.parse(
            config["responder"] or f"hf:{plan['weights']['base']['source']}", "responder"
        ).price
        cost = dollars(calls * price.cost(Tokens(150, min(500, config["max_tokens"]))) if price else None)
        lines["Answers"] = (
            f"{config['responder'] or 'the frozen base'}: up to {calls:,} calls, estimated cost {cost}"
        )
        lines["Reward"] = f"{config['reward']}, on the {config['scored']} text"
    return "\n".join(f"{name:8} {text}" for name, text in lines.items())


class TrainingWatch:
    """Follows the run's own log, so it shows the same for any number of ranks and machines."""

    def __init__(self, folder: RunFolder, plan: Json) -> None:
        self._folder, self._steps, self._held_out = folder, plan["steps"], plan["prompts"]["held_out"]
        self._rows = folder.logged("metrics")
        self._size = 0
        self._live: Any = None

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        from rich.live import Live

        stopping = False

        def stop(*_: object) -> None:
            nonlocal stopping
            if stopping:
                raise KeyboardInterrupt
            stopping = True
            self._folder.stop_file.touch()
            terminal.say("Saving a checkpoint after this step. Ctrl-C again leaves at once.", "yellow")

        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        live = Live(
            "Loading the models, then a first evaluation", console=terminal.console(), refresh_per_second=2
        )
        with live if sys.stderr.isatty() else contextlib.nullcontext() as self._live:
            yield
        if stopping:
            raise KeyboardInterrupt

    def poll(self) -> None:
        log = self._folder.path / "metrics.jsonl"
        size = log.stat().st_size if log.exists() else 0
        if size == self._size:
            return
        self._size, rows = size, self._folder.logged("metrics")
        fresh, self._rows = rows[len(self._rows) :], rows
        for row in fresh:
            if row["kind"] == "eval" and not self._held_out:
                continue
            if row["kind"] == "eval" or not self._live:
                terminal.say(self._line(row), "cyan" if row["kind"] == "eval" else "dim")
            if row["kind"] == "eval":
                for sample in [one for one in self._folder.logged("samples") if one["step"] == row["step"]][
                    :2
                ]:
                    terminal.say(f"  {sample['prompt'][:200]!r} -> {sample['derived_prompt']!r}")
        if self._live and (steps := [row for row in fresh if row["kind"] == "train"]):
            self._live.update(
                "\n".join(
                    [
                        *chart_lines(rows, min(terminal.console().width, 90)),
                        terminal.inert(self._line(steps[-1])),
                    ]
                )
            )

    def _line(self, row: Json) -> str:
        if row["kind"] == "eval":
            return f"Held out at step {row['step']}: {describe(row)}{', the best so far' * row['best']}"
        recent = [one["seconds"] for one in self._rows if one["kind"] == "train"][-20:]
        left = timedelta(seconds=round(sum(recent) / len(recent) * (self._steps - row["step"])))
        return f"Step {row['step']} of {self._steps}: {describe(row)}, {left} left"
