"""Rewriting, answering and scoring: the half of Algorithm 1 that needs no gradient.

Each of the three finishes before the next begins. That fixes what is batched together, and so the
rounding, which lets a resumed run repeat an unbroken one exactly.
"""

import asyncio
import math
import random
from dataclasses import dataclass, replace

from dpgcli.derive import Style
from dpgcli.errors import CallFailed
from dpgcli.methods import Asker
from dpgcli.models.base import Reply, Request, Sampling
from dpgcli.models.local.model import LocalModel
from dpgcli.records import Derivation, Prompt
from dpgcli.trace import Trace
from dpgcli.train.config import Config
from dpgcli.train.rewards import Scorer


@dataclass
class Rollout:
    prompt: Prompt
    context: list[int]  # the policy's input
    tokens: list[int]
    derived: str | None
    fallback: str | None  # why `ask` would not use the rewrite
    reward: float | None = None
    error: str | None = None  # a fault of the responder or the reward, not of the rewrite


@dataclass(frozen=True)
class Rollouts:
    policy: LocalModel
    style: Style
    asker: Asker  # `derived` for the example's answer y', `dpg` for the final answer y
    scorer: Scorer
    config: Config

    async def groups(self, prompts: dict[int, Prompt], step: int) -> list[list[Rollout]]:
        """For each prompt, by its place in the batch: the greedy baseline, then the samples."""
        seeds = [
            (n and f"{self.config.seed} {step} {place} {n}", p)
            for place, p in prompts.items()
            for n in range(1 + self.config.samples)
        ]
        rollouts = await asyncio.gather(*(self._rewrite(prompt, seed or None) for seed, prompt in seeds))
        await self._score([rollout for rollout in rollouts if not rollout.fallback])
        size = 1 + self.config.samples
        return [rollouts[at : at + size] for at in range(0, len(rollouts), size)]

    async def greedy(self, prompts: list[Prompt]) -> list[Rollout]:
        """What `ask` would get: an unusable rewrite earns the plain answer's reward."""
        rollouts = await asyncio.gather(*(self._rewrite(prompt, None) for prompt in prompts))
        await self._score(rollouts)
        return rollouts

    async def plain(self, prompts: list[Prompt]) -> list[Rollout]:
        rollouts = [Rollout(prompt, [], [], None, "original") for prompt in prompts]
        await self._score(rollouts)
        return rollouts

    async def _rewrite(self, prompt: Prompt, seed: str | None) -> Rollout:
        request = Request(
            **self.style.request(prompt.prompt, local=True), sampling=Sampling(self.config.max_rewrite_tokens)
        )
        job, thinking = self.policy.job(request)
        if seed:
            job.temperature, job.top_p, job.draws = self.config.temperature, 1.0, random.Random(seed)
        await self.policy.run(job)
        reply = Reply(self.policy.answer(job, request, thinking), str(job.finish_reason))
        return Rollout(
            prompt, job.prompt, job.tokens, *self.style.read(prompt.prompt, reply, True, self.config.guard)
        )

    async def _score(self, rollouts: list[Rollout]) -> None:
        alike: dict[tuple[str, str | None], list[Rollout]] = {}  # identical rewrites need one answer
        for rollout in rollouts:
            alike.setdefault((rollout.prompt.id, None if rollout.fallback else rollout.derived), []).append(
                rollout
            )
        firsts = [first for first, *_ in alike.values()]
        limit = asyncio.Semaphore(len(firsts) + 1 if self.asker.responder.local else self.config.concurrency)
        answers = await asyncio.gather(*(self._answer(first, limit) for first in firsts))
        # No engine may still be in a step, with the adapter off or stale pages held, when the update begins.
        for model in (self.policy, self.asker.responder):
            if isinstance(model, LocalModel):
                await model.idle()
        answered = [
            (first, answer) for first, answer in zip(firsts, answers, strict=True) if answer is not None
        ]
        try:
            scores = (
                await self.scorer([self._question(r) for r, _ in answered], [a for _, a in answered])
                if answered
                else []
            )
        except CallFailed as error:
            for first, _ in answered:
                first.error = str(error)
        else:
            for (first, _), score in zip(answered, scores, strict=True):
                first.reward, first.error = (
                    (score, None) if math.isfinite(score) else (None, f"the reward is {score}")
                )
        for first, *others in alike.values():
            for other in others:
                other.reward, other.error = first.reward, first.error

    async def _answer(self, rollout: Rollout, limit: asyncio.Semaphore) -> str | None:
        derivation = Derivation(rollout.derived, fallback=rollout.fallback)
        trace = Trace(rollout.prompt.id, self.asker.sampling)
        try:
            async with limit:
                return (await self.asker.answer(rollout.prompt, derivation, trace, {})).text
        except CallFailed as error:
            rollout.error = str(error)
        return None

    def _question(self, rollout: Rollout) -> str:
        derived = self.config.scored == "derived" and not rollout.fallback
        return (
            replace(rollout.prompt, prompt=str(rollout.derived)).transcript()
            if derived
            else rollout.prompt.transcript()
        )
