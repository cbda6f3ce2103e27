"""The training loop (Algorithm 1), the same for one process and for many."""

import math
import shutil
import time
from collections.abc import Awaitable
from dataclasses import dataclass, replace

from dpgcli.errors import DpgError, RunStopped
from dpgcli.files.run_folder import RunFolder
from dpgcli.records import Json, Prompt
from dpgcli.train import data
from dpgcli.train.distributed import Ranks
from dpgcli.train.learner import Learner
from dpgcli.train.metrics_log import MetricsLog
from dpgcli.train.objectives import Objective, RolloutBatch
from dpgcli.train.reward import most_failed
from dpgcli.train.settings import TrainSettings
from dpgcli.train.trained_network import TrainedNetwork

FAILED_STEPS_TO_STOP = 3
FINAL_RATE = 0.1  # of the first, where the rate decays


@dataclass
class Loop:
    config: TrainSettings
    steps: int
    folder: RunFolder
    ranks: Ranks
    policy: TrainedNetwork
    learner: Learner
    objective: Objective

    async def run(self) -> None:
        prompts, step = self.folder.prompts("train"), await self._begin()
        failures = 0
        try:
            while step < self.steps and not any(self.ranks.gather(self.folder.stop_file.exists())):
                failure = await self._step(prompts, step + 1)
                step += 1
                failures = failures + 1 if failure else 0
                if failures == FAILED_STEPS_TO_STOP:
                    raise RunStopped(f"{failures} steps in a row failed: {failure}")
                await self._evaluate(step)
                if step % self.config.save_every == 0:
                    self._save(step)
        except DpgError:
            self._save(step)
            raise
        self._save(step)

    async def _step(self, prompts: list[Prompt], step: int) -> str | None:
        """Roll out a batch and learn from it. Returns the cause if the step, or most of it, failed."""
        config, ranks, started = self.config, self.ranks, time.monotonic()
        placed = list(enumerate(data.batch(prompts, step, config.batch_size, config.seed)))
        mine, everyone = await self._together(
            self.objective.collect(dict(placed[ranks.rank :: ranks.size]), step)
        )
        rate = config.rate
        if config.decay:
            rate *= 1 - (1 - FINAL_RATE) * (step - 1) / self.steps
        outcome = _figures(everyone)
        failure = outcome.get("error") if None in (outcome.get("reward"), outcome.get("baseline")) else None
        if not failure:
            measured, norm = self.learner.update(mine.samples, rate)
            learnt = {self.objective.measured: _mean(ranks.gather(measured)), "grad_norm": norm}
            failure = None if math.isfinite(norm) else "the gradient is not finite"
            outcome |= {"error": failure} if failure else learnt
        if self._log:
            seconds = round(time.monotonic() - started, 3)
            self._log.log(
                {"kind": "train", "step": step, **outcome, "learning_rate": rate, "seconds": seconds}
            )
        # Stored replies can keep a few rollouts of every step alive after their server has gone.
        return failure or (outcome["error"] if most_failed(outcome["failed"], outcome["rollouts"]) else None)

    async def _begin(self) -> int:
        """The step to go on from."""
        latest = self.ranks.gather(self.folder.latest())[0]
        self._saved = latest[0] if latest else None
        if latest:
            self.ranks.load(latest[1])
        self._log = MetricsLog(self.folder, self._saved) if self.ranks.rank == 0 else None
        step = self._saved or 0
        if not self.ranks.gather(self._log and self._log.evaluated(step))[0]:
            await self._evaluate(step)
        return step

    async def _together(self, work: Awaitable[RolloutBatch]) -> tuple[RolloutBatch, list[RolloutBatch]]:
        """This rank's batch and everyone's. What stops one rank stops them all, at the same place."""
        try:
            mine: RolloutBatch | DpgError = await work
        except DpgError as error:
            mine = error
        shared = self.ranks.gather(
            replace(mine, samples=[], figures=dict(mine.figures)) if isinstance(mine, RolloutBatch) else mine
        )
        for outcome in shared:
            if isinstance(outcome, DpgError):
                raise outcome
        assert isinstance(mine, RolloutBatch)
        return mine, [outcome for outcome in shared if isinstance(outcome, RolloutBatch)]

    async def _evaluate(self, step: int) -> None:
        if step % self.config.eval_every and step != self.steps:
            return
        held_out = self.folder.prompts("held_out")[self.ranks.rank :: self.ranks.size]
        _, everyone = await self._together(self.objective.evaluate(held_out, step))
        row = _figures(everyone)
        if self._log:
            samples = [{"step": step, **shown} for batch in everyone for shown in batch.shown]
            if best := self._log.is_best(row, samples):
                with self.folder.publishing() as staging:
                    self.policy.export(staging)
            self.folder.log("samples", samples)
            self._log.log({"kind": "eval", "step": step, **row, "best": best})

    def _save(self, step: int) -> None:
        if step == self._saved:
            return
        if self._log:
            shutil.rmtree(self.folder.draft, ignore_errors=True)
            self.folder.draft.mkdir(parents=True)
        self.ranks.gather(None)
        self.ranks.save(self.folder.draft)
        self.ranks.gather(None)
        if self._log:
            self.folder.commit(step)
        self._saved = step


def _mean(shares: list[list[float]]) -> float | None:
    values = [value for share in shares for value in share]
    return sum(values) / len(values) if values else None


def _figures(everyone: list[RolloutBatch]) -> Json:
    names = dict.fromkeys(name for batch in everyone for name in batch.figures)
    errors = [error for batch in everyone for error in batch.errors]
    means = {name: _mean([batch.figures.get(name, []) for batch in everyone]) for name in names}
    rollouts = sum(batch.rollouts for batch in everyone)
    return {**means, "rollouts": rollouts, "failed": len(errors), **({"error": errors[0]} if errors else {})}
