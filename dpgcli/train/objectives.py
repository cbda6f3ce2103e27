"""What each objective makes of a batch of prompts: samples to learn from, and figures to log."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from dpgcli.derive import Style
from dpgcli.models.base import Request
from dpgcli.models.local.chat import Chat
from dpgcli.records import Prompt, Row
from dpgcli.train import remax
from dpgcli.train.learner import Learner
from dpgcli.train.packing import Sample
from dpgcli.train.rollout import Rollout, Rollouts


@dataclass
class Harvest:
    """One rank's share of a step or an evaluation. Each figure is logged as its mean over all ranks."""

    samples: list[Sample] = field(default_factory=list)
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)
    shown: list[Row] = field(default_factory=list)

    def note(self, rollouts: list[Rollout], reward: str) -> None:
        self.figures[reward] += [rollout.reward for rollout in rollouts if rollout.reward is not None]
        self.errors += [rollout.error for rollout in rollouts if rollout.error]

    def note_rewrites(self, rollouts: list[Rollout]) -> None:
        self.note(rollouts, "reward")
        self.figures["rewrite_tokens"] += [len(rollout.tokens) for rollout in rollouts]
        self.figures["fallbacks"] += [bool(rollout.fallback) for rollout in rollouts]


class Objective(Protocol):
    measured: str  # the name of what the learner reports for each sample

    async def collect(self, prompts: dict[int, Prompt], step: int) -> Harvest: ...

    async def evaluate(self, prompts: list[Prompt], step: int) -> Harvest: ...


@dataclass
class ReMax:
    rollouts: Rollouts
    measured: str = "kl"

    async def collect(self, prompts: dict[int, Prompt], step: int) -> Harvest:
        harvest = Harvest()
        for baseline, *sampled in await self.rollouts.groups(prompts, step):
            harvest.note([baseline], "baseline")
            harvest.note_rewrites(sampled)
            # A rollout that failed says nothing of its rewrite, so it has no weight.
            scored = [] if baseline.error else [rollout for rollout in sampled if not rollout.error]
            rewards = [rollout.reward for rollout in (baseline, *scored)]
            for rollout, advantage in zip(
                scored, remax.advantages(rewards, self.rollouts.config.fallback_penalty), strict=True
            ):
                harvest.samples.append(Sample(rollout.context, rollout.tokens, advantage))
        return harvest

    async def evaluate(self, prompts: list[Prompt], step: int) -> Harvest:
        harvest, rollouts = Harvest(), await self.rollouts.greedy(prompts)
        harvest.note_rewrites(rollouts)
        if not step:
            harvest.note(await self.rollouts.plain(prompts), "original")
        harvest.shown = [
            {
                "id": r.prompt.id,
                "prompt": r.prompt.prompt,
                "derived_prompt": r.derived,
                "fallback": r.fallback,
                "reward": r.reward,
            }
            for r in rollouts
        ]
        return harvest


@dataclass
class Supervised:
    """Eq. 1: the likelihood of the given rewrites, written as `ask` will start and end them."""

    chat: Chat
    style: Style
    learner: Learner
    measured: str = "loss"

    async def collect(self, prompts: dict[int, Prompt], step: int) -> Harvest:
        return Harvest([self._sample(prompt) for prompt in prompts.values()])

    async def evaluate(self, prompts: list[Prompt], step: int) -> Harvest:
        return Harvest(figures={"loss": self.learner.losses([self._sample(prompt) for prompt in prompts])})

    def _sample(self, prompt: Prompt) -> Sample:
        assert prompt.derivation and prompt.derivation.derived_prompt
        text = prompt.derivation.derived_prompt.strip()
        if self.style.name == "pas":
            text = text.removeprefix(prompt.prompt.strip()).strip()
        context, _ = self.chat.prompt(Request(**self.style.request(prompt.prompt, local=True)))
        closed = f'{text}"' if self.style.start else text
        return Sample(
            context, [*self.chat.encode(self.chat.as_text(closed)), self.chat.tokenizer.eos_token_id]
        )
