"""What each objective makes of a batch of prompts: samples to learn from, and figures to log."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from dpgcli.methods.rewriter import Style
from dpgcli.models.local.chat import Chat
from dpgcli.records import Json, Prompt
from dpgcli.train.learner import Learner
from dpgcli.train.packing import Sample
from dpgcli.train.rollout import Rollout, Rollouts


@dataclass
class RolloutBatch:
    """One rank's share of a step or an evaluation. Each figure is logged as its mean over all ranks."""

    samples: list[Sample] = field(default_factory=list)
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)
    shown: list[Json] = field(default_factory=list)
    rollouts: int = 0

    def note(self, rollouts: list[Rollout], reward: str) -> None:
        self.figures[reward] += [rollout.reward for rollout in rollouts if rollout.reward is not None]
        self.rollouts += len(rollouts)
        self.errors += [rollout.error for rollout in rollouts if rollout.error]

    def note_rewrites(self, rollouts: list[Rollout]) -> None:
        self.note(rollouts, "reward")
        self.figures["rewrite_tokens"] += [len(rollout.tokens) for rollout in rollouts]
        self.figures["fallbacks"] += [bool(rollout.fallback) for rollout in rollouts]


class Objective(Protocol):
    measured: str  # the name of what the learner reports for each sample

    async def collect(self, prompts: dict[int, Prompt], step: int) -> RolloutBatch: ...

    async def evaluate(self, prompts: list[Prompt], step: int) -> RolloutBatch: ...


@dataclass
class ReMax:
    rollouts: Rollouts
    measured: str = "kl"

    async def collect(self, prompts: dict[int, Prompt], step: int) -> RolloutBatch:
        batch = RolloutBatch()
        for baseline, *sampled in await self.rollouts.groups(prompts, step):
            batch.note([baseline], "baseline")
            batch.note_rewrites(sampled)
            # A rollout that failed says nothing of its rewrite, so it has no weight.
            for rollout in sampled:
                if (advantage := self._advantage(rollout, baseline)) is not None:
                    batch.samples.append(Sample(rollout.context, rollout.tokens, advantage))
        return batch

    def _advantage(self, sample: Rollout, baseline: Rollout) -> float | None:
        """How far a sample beats the greedy rewrite. The baseline never depends on the sample: that is bias.

        An unusable rewrite earns the plain answer's reward less a penalty, and never beats a usable baseline.
        """
        if sample.reward is None or baseline.reward is None:
            return None
        penalty = self.rollouts.config.fallback_penalty
        value = min(sample.reward, baseline.reward) - penalty if sample.fallback else sample.reward
        return value - (baseline.reward - penalty if baseline.fallback else baseline.reward)

    async def evaluate(self, prompts: list[Prompt], step: int) -> RolloutBatch:
        batch, rollouts = RolloutBatch(), await self.rollouts.greedy(prompts)
        batch.note_rewrites(rollouts)
        if not step:
            batch.note(await self.rollouts.plain(prompts), "original")
        batch.shown = [
            {
                "id": r.prompt.id,
                "prompt": r.prompt.prompt,
                "derived_prompt": r.derived,
                "fallback": r.fallback,
                "reward": r.reward,
            }
            for r in rollouts
        ]
        return batch


@dataclass
class Supervised:
    """Eq. 1: the likelihood of the given rewrites, written as `ask` will start and end them."""

    chat: Chat
    style: Style
    learner: Learner
    measured: str = "loss"

    async def collect(self, prompts: dict[int, Prompt], step: int) -> RolloutBatch:
        return RolloutBatch([self._sample(prompt) for prompt in prompts.values()])

    async def evaluate(self, prompts: list[Prompt], step: int) -> RolloutBatch:
        return RolloutBatch(
            figures={"loss": self.learner.losses([self._sample(prompt) for prompt in prompts])}
        )

    def _sample(self, prompt: Prompt) -> Sample:
        assert prompt.rewrite and prompt.rewrite.derived_prompt
        text = prompt.rewrite.derived_prompt.strip()
        if self.style.name == "pas":
            text = text.removeprefix(prompt.prompt.strip()).strip()
        context, _ = self.chat.prompt(self.style.request(prompt))
        closed = f'{text}"' if self.style.start else text
        return Sample(
            context, [*self.chat.encode(self.chat.as_text(closed)), self.chat.tokenizer.eos_token_id]
        )
