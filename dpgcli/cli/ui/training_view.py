"""Showing a training run: its plan, and then its steps as they end."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from dpgcli.cli.ui import terminal
from dpgcli.client.roles import TYPICAL_VERDICT
from dpgcli.files.run_folder import RunFolder
from dpgcli.judge.function import names_function
from dpgcli.models import names
from dpgcli.models.prices import Tokens
from dpgcli.records import Json
from dpgcli.report.curves import chart_lines, describe
from dpgcli.text import dollars
from dpgcli.train.reward import reward_name
from dpgcli.train.settings import configure


def describe_plan(plan: Json) -> str:
    config, prompts = plan["config"], plan["prompts"]
    skipped = ", ".join(f"{reason} {count:,}" for reason, count in prompts["skipped"].items()) or "none"
    split = f"{prompts['train']:,} to train on, {prompts['held_out']:,} held out"
    split += f", {prompts.get('test', 0):,} for the test"
    lines = {"Data": f"{config['data']}: {split}; skipped: {skipped}"}
    lines |= _instruction_lines(plan) if config["objective"] == "instruction" else _weights_lines(plan)
    return "\n".join(f"{name:8} {text}" for name, text in lines.items())


def _instruction_lines(plan: Json) -> dict[str, str]:
    config, most = plan["config"], plan["at_most"]
    return {
        "Policy": f"{plan['models']['policy']}, with instructions proposed by {plan['models']['proposer']}",
        "Answers": config["responder"],
        "Reward": f"{config['reward']}, on the final answer",
        "Steps": f"{plan['steps']:,} of {config['batch_size']} prompts",
        "Calls": f"about {most['calls']:,} if every proposal is kept, estimated cost {dollars(most['cost'])}",
    }


def _weights_lines(plan: Json) -> dict[str, str]:
    config, prompts = plan["config"], plan["prompts"]
    weights = f"LoRA of rank {config['lora_rank']}" if config["lora_rank"] else "full weights"
    learning = f"by {config['objective']}, from a rate of {configure(config).rate:g}"
    memory = f"each needing about {plan['memory_gb']} of {plan['available_gb']} GB"
    memory += f", in micro-batches of {config['micro_batch_tokens']:,} tokens"
    if config.get("gradient_checkpointing"):
        memory += " with gradient checkpointing"
    lines = {
        "Policy": f"{config['policy']}, {weights}",
        "Steps": f"{plan['steps']:,} of {config['batch_size']} prompts, {learning}",
        "Ranks": f"{plan['ranks']} on {plan['device']}, {memory}",
    }
    if config["objective"] == "remax":
        trained = plan["steps"] * config["batch_size"] * (config["samples"] + 2)
        calls = (trained + prompts["held_out"] * (plan["steps"] // config["eval_every"] + 3)) * (
            1 + (config["scored"] == "final")
        )
        calls += 5 * prompts.get("test", 0)
        price = names.parse(
            config["responder"] or f"hf:{plan['weights']['base']['source']}", "responder"
        ).price
        cost = dollars(calls * price.cost(Tokens(150, min(500, config["max_tokens"]))) if price else None)
        lines["Answers"] = (
            f"{config['responder'] or 'the frozen base'}: up to {calls:,} calls, estimated cost {cost}"
        )
        lines["Reward"] = f"{config['reward']}, on the {config['scored']} text"
        reward = reward_name(config["reward"])
        if not (names_function(reward) or reward.startswith("reward:")):
            verdicts = 2 * (trained + 2 * prompts.get("test", 0)) * (1 + config.get("both_orders", False))
            price = names.parse(reward, "judge").price
            cost = dollars(verdicts * price.cost(TYPICAL_VERDICT) if price else None)
            lines["Reward"] += f": up to about {verdicts:,} calls, estimated cost {cost}"
    return lines


class TrainingWatch:
    """Follows the run's own log, so it shows the same for any number of ranks and machines."""

    def __init__(self, folder: RunFolder, plan: Json) -> None:
        self._folder, self._steps, self._held_out = folder, plan["steps"], plan["prompts"]["held_out"]
        self._rows = folder.logged("metrics")
        self._size = 0
        self._live: Any = None

    @contextlib.contextmanager
    def stopping_after_a_step(self) -> Iterator[None]:
        """Within this, the first Ctrl-C asks the workers to save and end."""
        stopping = False

        def stop(*_: object) -> None:
            nonlocal stopping
            if stopping:
                raise KeyboardInterrupt
            stopping = True
            self._folder.stop_file.touch()
            terminal.say("Saving a checkpoint after this step. Ctrl-C again leaves at once.", "yellow")

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if stopping:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def showing(self) -> Iterator[None]:
        from rich.live import Live

        live = Live("Scoring the untrained policy", console=terminal.console(), refresh_per_second=2)
        with live if sys.stderr.isatty() else contextlib.nullcontext() as self._live:
            yield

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
            if row.get("best") and row["step"]:
                for name, text in row.get("instructions", {}).items():
                    terminal.say(f"  {name}: {text!r}")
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
