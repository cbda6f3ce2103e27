"""The search for better instructions: dpg's side of `gepa.optimize`.

In each step, GEPA picks a candidate that is the best on some held-out prompt and runs it on a batch of
training prompts. The proposer rewrites one of its instructions. If that does better on the same batch, it
becomes a candidate and is scored on the held-out prompts.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.state import GEPAState

from dpgcli.files.run_folder import RunFolder
from dpgcli.records import Json, Prompt
from dpgcli.train.instruction.proposer import Proposal, Proposer
from dpgcli.train.instruction.rollouts import Rollout, Rollouts, digest
from dpgcli.train.instruction.template_slots import Instructions
from dpgcli.train.settings import TrainSettings


class _ProposerFailed(BaseException):
    """Carries an error past GEPA, which would log any `Exception` from a proposer and go on spending."""


class _Silent:
    def log(self, message: str) -> None:
        """GEPA prints unless it is given a logger. The run's own logs hold the same facts."""


@dataclass
class _Step:
    started: float = field(default_factory=time.monotonic)
    batches: list[list[Rollout]] = field(default_factory=list)  # current, proposed, held out
    changed: str | None = None
    rejection: str | None = None


@dataclass
class Search:
    """GEPA's adapter, proposer and stopping rule. GEPA is synchronous, so `runner` runs the model calls."""

    config: TrainSettings
    folder: RunFolder
    runner: asyncio.Runner
    rollouts: Rollouts
    proposer: Proposer
    publish: Callable[[Instructions], None]  # receives each candidate that is the best so far
    on_step: Callable[[], None]
    highest_reward: float  # a candidate that earns this on every held-out prompt cannot be beaten
    propose_new_texts: ProposalFn | None = None  # GEPA reads this even when it is given a proposer

    def run(self, untrained: Instructions) -> Instructions:
        """The instructions that did best on the held-out prompts. A resumed run replays its logs first."""
        self._logged = {(row["kind"], row["step"]) for row in self.folder.logged("metrics")}
        self._proposals = {(row["step"], row["parent"]): row for row in self.folder.logged("proposals")}
        self._best, self._best_score = untrained, -float("inf")
        self._number, self._step, self._candidates = 0, _Step(), 0
        self._seen: set[tuple[str, str]] = set()
        train = self.folder.prompts("train")
        try:
            optimize(
                untrained,
                train,
                self.folder.prompts("held_out"),
                adapter=self,
                custom_candidate_proposer=self.propose,
                reflection_minibatch_size=min(self.config.batch_size, len(train)),
                skip_perfect_score=False,  # a reward has no known top, and 1 may be a poor score
                stop_callbacks=self._end_step,
                logger=_Silent(),
                track_best_outputs=False,
                seed=self.config.seed,
            )
        except _ProposerFailed as failure:
            raise failure.args[0] from None
        return self._best

    def evaluate(
        self, batch: list[Prompt], candidate: Instructions, capture_traces: bool = False
    ) -> EvaluationBatch[Rollout, Rollout]:
        rollouts = self.runner.run(self.rollouts.run(candidate, batch))
        self._step.batches.append(rollouts)
        return EvaluationBatch(rollouts, [one.score for one in rollouts], rollouts)

    def make_reflective_dataset(
        self,
        candidate: Instructions,
        eval_batch: EvaluationBatch[Rollout, Rollout],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {name: [asdict(one) for one in eval_batch.outputs] for name in components_to_update}

    def propose(
        self,
        candidate: Instructions,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> Instructions:
        (name,) = components_to_update
        try:
            proposal = self._proposal_for(
                candidate, name, [Rollout(**row) for row in reflective_dataset[name]]
            )
        except Exception as error:
            raise _ProposerFailed(error) from None
        self._step.changed, self._step.rejection = name, proposal.rejection
        return {} if proposal.rejection else {name: proposal.text}

    def _proposal_for(self, candidate: Instructions, name: str, rollouts: list[Rollout]) -> Proposal:
        step, parent = self._number, digest(candidate)
        if row := self._proposals.get((step, parent)):
            return Proposal(row["text"], row["rejection"])
        proposal = self.runner.run(self.proposer.propose(name, candidate[name], rollouts, step))
        self.folder.log("proposals", [{"step": step, "parent": parent, "changed": name, **asdict(proposal)}])
        return proposal

    def _end_step(self, gepa_state: GEPAState[Any, Any]) -> bool:
        """Log the step that has just ended, and say whether it was the last.

        This is GEPA's stopping rule and not one of its callbacks, because it ignores their errors.
        """
        step, is_kept = self._step, len(gepa_state.program_candidates) > self._candidates
        held_out = step.batches.pop() if is_kept else None
        if self._number:
            self._log_training(step, is_kept)
        if held_out:
            self._log_evaluation(gepa_state.program_candidates[-1], held_out)
        self.on_step()
        self._candidates = len(gepa_state.program_candidates)
        self._number, self._step = self._number + 1, _Step()
        return self._number > (self.config.steps or 0) or self._best_score >= self.highest_reward

    def _log_training(self, step: _Step, is_kept: bool) -> None:
        means = [fmean(one.score for one in batch) for batch in step.batches]
        outcome = "kept" if is_kept else f"dropped: {step.rejection or 'it did no better'}"
        self._log(
            "train",
            [one for batch in step.batches for one in batch],
            dict(zip(("current", "proposed"), means, strict=False))
            | {"changed": step.changed, "outcome": outcome}
            | {"seconds": round(time.monotonic() - step.started, 3)},
        )

    def _log_evaluation(self, candidate: Instructions, rollouts: list[Rollout]) -> None:
        score = fmean(one.score for one in rollouts)
        if is_best := score > self._best_score:
            self._best, self._best_score = candidate, score
            if ("eval", self._number) not in self._logged:
                self.publish(candidate)
        row = {"reward": score, "fallbacks": fmean(bool(one.fallback) for one in rollouts)}
        if not self._number:
            row["original"] = fmean(one.plain_reward or 0.0 for one in rollouts)
        self._log("eval", rollouts, row | {"instructions": candidate, "best": is_best})

    def _log(self, kind: str, rollouts: list[Rollout], figures: Json) -> None:
        new = {(one.instructions, one.id) for one in rollouts} - self._seen
        self._seen |= new
        if (kind, self._number) not in self._logged:
            errors = [one.error for one in rollouts if one.error]
            failures = {"failed": len(errors), **({"error": errors[0]} if errors else {})}
            row = {"kind": kind, "step": self._number, **figures, "rollouts": len(new), **failures}
            self.folder.log("metrics", [row])
