"""Rewriting, answering and scoring: the half of Algorithm 1 that needs no gradient.

A remote responder starts on each rewrite as it ends. A local one waits for them all: it shares the
device with the policy, so starting early would only make its batches smaller. Waiting also fixes what
is batched together, and so the rounding, which lets a resumed run repeat an unbroken one exactly.
"""

import asyncio
import random
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace

from dpgcli.methods.rewriter import Style
from dpgcli.methods.run import Answerer
from dpgcli.models.base import Reply, Sampling
from dpgcli.models.local.model import LocalModel
from dpgcli.records import Answer, Prompt, Rewrite
from dpgcli.train.reward import Reward
from dpgcli.train.settings import TrainSettings

REMOTE_CONCURRENCY = 16


@dataclass
class Rollout:
    prompt: Prompt
    context: list[int]  # the policy's input
    tokens: list[int]
    derived: str | None
    fallback: str | None  # why `ask` would not use the rewrite
    answer: Answer | None = None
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
    answerer: Answerer  # `derived` for the example's answer y', `dpg` for the final answer y
    reward: Reward
    config: TrainSettings

    async def groups(self, prompts: dict[int, Prompt], step: int) -> list[list[Rollout]]:
        """For each prompt, by its place in the batch: the greedy baseline, then the samples."""
        rewrites = []
        for place, prompt in prompts.items():
            seeds = (f"{self.config.seed} {step} {place} {n + 1}" for n in range(self.config.samples))
            rewrites += [self._rewrite(prompt, seed) for seed in (None, *seeds)]
        rollouts = await self._scored(rewrites, list(prompts.values()))
        size = 1 + self.config.samples
        return [rollouts[at : at + size] for at in range(0, len(rollouts), size)]

    async def greedy(self, prompts: list[Prompt]) -> list[Rollout]:
        return await self._scored([self._rewrite(prompt, None) for prompt in prompts], prompts)

    async def plain(self, prompts: list[Prompt]) -> list[Rollout]:
        return await self._scored(list(map(_unchanged, prompts)), prompts)

    async def _rewrite(self, prompt: Prompt, seed: str | None) -> Rollout:
        request = self.style.request(prompt, Sampling(self.config.max_rewrite_tokens))
        job, thinking = self.policy.job(request)
        if seed:
            job.temperature, job.top_p, job.rng = self.config.temperature, 1.0, random.Random(seed)
        await self.policy.run(job)
        reply = Reply(self.policy.answer(job, request, thinking), str(job.finish_reason), continued=True)
        return Rollout(prompt, job.prompt, job.tokens, *self.style.read(prompt, reply, self.config.guard))

    async def _scored(self, rewrites: Sequence[Awaitable[Rollout]], prompts: list[Prompt]) -> list[Rollout]:
        """Answer and score each rewrite. As in `ask`, one that is unusable gets the plain answer."""
        wanted = len(rewrites)
        if self.reward.needs_plain:
            rewrites = [*rewrites, *map(_unchanged, prompts)]
        local = self.answerer.responder.shares_device
        limit = asyncio.Semaphore(
            len(rewrites) + 1 if local else self.config.concurrency or REMOTE_CONCURRENCY
        )
        firsts: dict[tuple[str, str | None], Rollout] = {}  # identical rewrites need one answer

        async def answered(rewrite: Awaitable[Rollout]) -> Rollout:
            rollout = await rewrite
            if firsts.setdefault(rollout.key, rollout) is rollout:
                async with limit:
                    await self._answer(rollout)
            return rollout

        started = list(map(asyncio.ensure_future, rewrites))
        if local:
            await asyncio.gather(*started)
        rollouts = (await asyncio.gather(*map(answered, started)))[:wanted]
        # No engine may still be in a step, with the adapter off or stale pages held, when the update begins.
        for model in (self.policy, self.answerer.responder):
            if isinstance(model, LocalModel):
                await model.idle()
        # In the order of the rollouts, which is not always the order in which they ended.
        keys = dict.fromkeys(rollout.key for rollout in rollouts if rollout.key in firsts)
        scored = [firsts[key] for key in keys if not firsts[key].error]
        await self._score(
            scored, [firsts[one.prompt.id, None] for one in scored] if self.reward.needs_plain else None
        )
        for rollout in rollouts:
            if first := firsts.get(rollout.key):
                rollout.reward, rollout.error = first.reward, first.error
        return rollouts

    async def _answer(self, rollout: Rollout) -> None:
        answer = await self.answerer(
            replace(rollout.prompt, rewrite=Rewrite(rollout.derived, fallback=rollout.fallback))
        )
        rollout.answer, rollout.error = answer, answer.error

    async def _score(self, rollouts: list[Rollout], plains: list[Rollout] | None) -> None:
        answers = list(map(self._as_scored, rollouts))
        scores = await self.reward.score(
            answers, None if plains is None else list(map(self._as_scored, plains))
        )
        for rollout, score in zip(rollouts, scores, strict=True):
            rollout.reward, rollout.error = score.value, score.error

    def _as_scored(self, rollout: Rollout) -> Answer:
        """The rollout's answer, with the question that the reward is to see."""
        assert rollout.answer
        if self.config.scored == "derived" and not rollout.fallback:
            return replace(rollout.answer, prompt=replace(rollout.prompt, prompt=str(rollout.derived)))
        return replace(rollout.answer, prompt=rollout.prompt)


async def _unchanged(prompt: Prompt) -> Rollout:
    return Rollout(prompt, [], [], None, "original")
