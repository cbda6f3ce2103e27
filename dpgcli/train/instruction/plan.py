"""What is checked and counted before a search for instructions makes its first call."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from dpgcli.client.async_client import AsyncClient
from dpgcli.client.observer import Observer
from dpgcli.client.roles import Roles
from dpgcli.concurrency import gather
from dpgcli.errors import InputError
from dpgcli.files.run_folder import RunFolder
from dpgcli.judge.base import judge_pair
from dpgcli.judge.function import FunctionJudge
from dpgcli.methods.rewriter import Rewriter, Style
from dpgcli.records import Answer, Json, Prompt
from dpgcli.train import data
from dpgcli.train.final_test import answerer_for
from dpgcli.train.instruction.proposer import Proposer
from dpgcli.train.instruction.rollouts import Rollout
from dpgcli.train.instruction.template_slots import instructions_of, with_instructions
from dpgcli.train.reward import Reward, make_reward
from dpgcli.train.run_plan import Plan, resumed_settings
from dpgcli.train.settings import TrainSettings

FEWEST_PROMPTS = 10
_SAMPLED_PROMPTS = 20  # for the estimate


def make_proposer(
    roles: Roles, config: TrainSettings, rewriter: Rewriter, reward: Reward, rows: list[Prompt]
) -> Proposer:
    model = roles.session.model(config.proposer, "proposer") if config.proposer else rewriter.policy
    return Proposer(model, rows, reward.judge.criteria, config.temperature, config.seed)


def new_plan(config: TrainSettings, observer: Observer) -> Plan:
    return asyncio.run(_new_plan(config, observer))


def resumed_plan(folder: RunFolder, settings: dict[str, Any]) -> Plan:
    row = folder.plan()
    # The replies that `--refresh` replaced are this run's own by now.
    config = resumed_settings(folder, {"refresh": False} | settings)
    taken = max((one["step"] for one in folder.logged("metrics")), default=0)
    if (config.steps or 0) < taken:
        raise InputError(f"{folder.path} has already taken {taken} steps, so --steps cannot be lower")
    return Plan(config, row | {"config": config.stored(), "steps": config.steps})


async def _new_plan(config: TrainSettings, observer: Observer) -> Plan:
    options = replace(config, dry_run=True, cache=False).for_client()
    async with AsyncClient(observer=observer, **options) as client:
        roles = client.roles(policy=config.policy, template=config.template, raw=config.raw)
        rewriter, reward = roles.rewriter(config.style, to_train=True), make_reward(roles, config)
        if rewriter.style.raw:
            raise InputError("--objective instruction cannot start from a raw template. Use a chat message")
        style = with_instructions(rewriter.style, instructions_of(rewriter.style))
        prompts = _load_prompts(config, style)
        await reward.judge.check(prompts.train[0], None)
        proposer = make_proposer(roles, config, rewriter, reward, [])
        row = {
            "config": config.stored(),
            "style": style._asdict(),
            "steps": config.steps,
            "prompts": prompts.counts(),
            "models": {"policy": rewriter.policy.name, "proposer": proposer.model.name},
            "at_most": await _estimate(
                roles, config, replace(rewriter, style=style), reward, proposer, prompts
            ),
        }
    return Plan(config, row, prompts)


def _load_prompts(config: TrainSettings, style: Style) -> data.Data:
    prompts = data.load(config, style)
    usable = len(prompts.train) + len(prompts.held_out) + len(prompts.test)
    if usable < FEWEST_PROMPTS:
        skipped = f" (skipped: {dict(prompts.skipped)})" if prompts.skipped else ""
        raise InputError(
            f"{config.data} has {usable} usable prompts{skipped}. Training, choosing and testing need at "
            f"least {FEWEST_PROMPTS}, and a verdict needs a few hundred"
        )
    if not prompts.held_out:
        raise InputError("--objective instruction chooses on held-out prompts, so held_out cannot be 0")
    return prompts


async def _estimate(
    roles: Roles,
    config: TrainSettings,
    rewriter: Rewriter,
    reward: Reward,
    proposer: Proposer,
    prompts: data.Data,
) -> Json:
    """The calls and cost if every proposal is kept, from a dry run of each kind of call on a few prompts."""
    usage, sample = roles.session.usage, prompts.train[:_SAMPLED_PROMPTS]
    steps, held_out, test = config.steps or 0, len(prompts.held_out), len(prompts.test)
    rollouts = held_out + steps * (2 * config.batch_size + held_out) + 2 * test
    calls = cost = 0.0

    async def count(times: int, work: list[Awaitable[Any]]) -> list[Any]:
        nonlocal calls, cost
        before, results = replace(usage), await gather(work)
        calls += times * (usage.calls - before.calls) / len(work)
        cost += times * (usage.cost - before.cost) / len(work)
        return results

    asked = min(len(prompts.train), steps * config.batch_size) + held_out + test
    plains: list[Answer] = await count(asked, [answerer_for(roles, None)(one) for one in sample])
    answers: list[Answer] = await count(rollouts, [answerer_for(roles, rewriter)(one) for one in sample])
    if not isinstance(reward.judge, FunctionJudge):
        pairs = zip(sample, answers, plains, strict=True)
        await count(rollouts * (1 + reward.length_control), [judge_pair(reward.judge, *one) for one in pairs])
    cases = [Rollout("", "", one.prompt.text, None, None, one.text, 0, 0, one.text, None) for one in answers]
    await count(steps, [proposer.model.complete(proposer.request("answer", "", cases, 0))])
    return {"calls": round(calls), "cost": None if usage.unpriced else cost}
