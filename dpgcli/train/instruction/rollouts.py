"""Answering prompts under a pair of instructions, and scoring the final answers."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace

from dpgcli.client.roles import Roles
from dpgcli.concurrency import gather_limited
from dpgcli.errors import RunStopped
from dpgcli.files.run_folder import RunFolder
from dpgcli.methods.rewriter import Rewriter
from dpgcli.records import Answer, Prompt
from dpgcli.train.final_test import answerer_for
from dpgcli.train.instruction.template_slots import Instructions, with_instructions
from dpgcli.train.reward import Reward, most_failed


@dataclass(frozen=True)
class Rollout:
    """One prompt's way to a scored final answer. It is a row of `rollouts.jsonl`."""

    instructions: str  # their digest
    id: str
    prompt: str
    derived_prompt: str | None
    fallback: str | None
    response: str
    reward: float | None
    plain_reward: float | None
    reason: str
    error: str | None

    @property
    def score(self) -> float:
        """The reward or, after a failure, the plain answer's, so that no candidate lacks a prompt."""
        return (self.plain_reward or 0.0) if self.reward is None else self.reward


def digest(instructions: Instructions) -> str:
    return hashlib.sha256(json.dumps(instructions, sort_keys=True).encode()).hexdigest()[:12]


class Rollouts:
    """Every rollout is logged and never made twice, so a resumed search retraces its steps exactly.

    The reply cache alone could not promise that: it holds neither failures nor a Python function's scores.
    """

    def __init__(self, folder: RunFolder, roles: Roles, untrained: Rewriter, reward: Reward) -> None:
        self._folder, self._roles, self._untrained, self._reward = folder, roles, untrained, reward
        self._plain: dict[str, Answer] = {}
        logged = (Rollout(**row) for row in folder.logged("rollouts"))
        self._done = {(one.instructions, one.id): one for one in logged}

    def rewriter(self, instructions: Instructions) -> Rewriter:
        return replace(self._untrained, style=with_instructions(self._untrained.style, instructions))

    async def run(self, instructions: Instructions, prompts: list[Prompt]) -> list[Rollout]:
        key = digest(instructions)
        if missing := {prompt.id: prompt for prompt in prompts if (key, prompt.id) not in self._done}:
            fresh = await self._roll_out(instructions, list(missing.values()))
            failed = [one for one in fresh if one.error]
            if most_failed(len(failed), len(prompts)):
                raise RunStopped(f"{len(failed)} of {len(prompts)} answers got no reward: {failed[0].error}")
            self._folder.log("rollouts", [asdict(one) for one in fresh])
            self._done |= {(key, one.id): one for one in fresh}
        return [self._done[key, prompt.id] for prompt in prompts]

    async def _roll_out(self, instructions: Instructions, prompts: list[Prompt]) -> list[Rollout]:
        limit = self._reward.concurrency
        new = [prompt for prompt in prompts if prompt.id not in self._plain]
        for plain in await gather_limited(answerer_for(self._roles, None), new, limit):
            self._plain[plain.prompt.id] = plain
        answers = await gather_limited(answerer_for(self._roles, self.rewriter(instructions)), prompts, limit)
        scores = await self._reward.score(answers, [self._plain[prompt.id] for prompt in prompts])
        return [
            Rollout(
                digest(instructions),
                answer.prompt.id,
                answer.prompt.text,
                answer.derived_prompt,
                answer.fallback,
                answer.text,
                score.value,
                score.plain,
                score.reason,
                score.error,
            )
            for answer, score in zip(answers, scores, strict=True)
        ]
