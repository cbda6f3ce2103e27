"""Rewriting, answering and scoring: the half of Algorithm 1 that needs no gradient.

A remote responder starts on each rewrite as it ends. A local one waits for them all: it shares the
device with the policy, so starting early would only make its batches smaller. Waiting also fixes what
is batched together, and so the rounding, which lets a resumed run repeat an unbroken one exactly.
"""

import asyncio
import math
import random
from collections.abc import Awaitable, Sequence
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
    answer: str = ""
    reward: float | None = None
    error: str | None = None  # a fault of the responder or the reward, not of the rewrite

    @property
    def key(self) -> tuple[str, str | None]:
        """The same for rollouts that put the same question to the responder."""
        return self.prompt.id, None if self.fallback else self.derived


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
        rewrites = [self._rewrite(prompt, seed or None) for seed, prompt in seeds]
        rollouts = await self._scored(rewrites, unusable_too=False)
        size = 1 + self.config.samples
        return [rollouts[at : at + size] for at in range(0, len(rollouts), size)]

    async def greedy(self, prompts: list[Prompt]) -> list[Rollout]:
        """What `ask` would get: an unusable rewrite earns the plain answer's reward."""
        return await self._scored([self._rewrite(prompt, None) for prompt in prompts])

    async def plain(self, prompts: list[Prompt]) -> list[Rollout]:
        async def unchanged(prompt: Prompt) -> Rollout:
            return Rollout(prompt, [], [], None, "original")

        return await self._scored(list(map(unchanged, prompts)))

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

    async def _scored(
        self, rewrites: Sequence[Awaitable[Rollout]], unusable_too: bool = True
    ) -> list[Rollout]:
        local = self.asker.responder.local
        limit = asyncio.Semaphore(len(rewrites) + 1 if local else self.config.concurrency)
        firsts: dict[tuple[str, str | None], Rollout] = {}  # identical rewrites need one answer

        async def answered(rewrite: Awaitable[Rollout]) -> Rollout:
            rollout = await rewrite
            if (unusable_too or not rollout.fallback) and firsts.setdefault(rollout.key, rollout) is rollout:
                async with limit:
                    await self._answer(rollout)
            return rollout

        started = list(map(asyncio.ensure_future, rewrites))
        if local:
            await asyncio.gather(*started)
        rollouts = await asyncio.gather(*map(answered, started))
        # No engine may still be in a step, with the adapter off or stale pages held, when the update begins.
        for model in (self.policy, self.asker.responder):
            if isinstance(model, LocalModel):
                await model.idle()
        # In the order of the rollouts, which is not always the order in which they ended.
        keys = dict.fromkeys(rollout.key for rollout in rollouts if rollout.key in firsts)
        await self._score([firsts[key] for key in keys if not firsts[key].error])
        for rollout in rollouts:
            if first := firsts.get(rollout.key):
                rollout.reward, rollout.error = first.reward, first.error
        return rollouts

    async def _answer(self, rollout: Rollout) -> None:
        derivation = Derivation(rollout.derived, fallback=rollout.fallback)
        trace = Trace(rollout.prompt.id, self.asker.sampling)
        try:
            rollout.answer = (await self.asker.answer(rollout.prompt, derivation, trace, {})).text
        except CallFailed as error:
            rollout.error = str(error)

    async def _score(self, rollouts: list[Rollout]) -> None:
        if not rollouts:
            return
        try:
            scores = await self.scorer(list(map(self._question, rollouts)), [one.answer for one in rollouts])
        except CallFailed as error:
            for rollout in rollouts:
                rollout.error = str(error)
            return
        for rollout, score in zip(rollouts, scores, strict=True):
            if math.isfinite(score):
                rollout.reward = score
            else:
                rollout.error = f"the reward is {score}"

    def _question(self, rollout: Rollout) -> str:
        derived = self.config.scored == "derived" and not rollout.fallback
        return (
            replace(rollout.prompt, prompt=str(rollout.derived)).transcript()
            if derived
            else rollout.prompt.transcript()
        )
