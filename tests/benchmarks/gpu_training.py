"""Training steps in this process, with their time and their peak memory beside the plan's estimate.

These are `dpg train`'s own rollouts and learner, put together without its files and its checks of options,
which need packages that a bare GPU machine lacks.
"""

import asyncio
import math
import random
import time
from dataclasses import replace
from statistics import mean

import psutil
import torch

from dpgcli.engine.shared_kv_pool import release_idle_pools
from dpgcli.judge.reward import RewardJudge
from dpgcli.methods.registry import find_method
from dpgcli.methods.rewriter import STYLES, Rewriter
from dpgcli.methods.run import Answerer
from dpgcli.models.base import Sampling
from dpgcli.models.local import loading
from dpgcli.models.local.model import LocalModel
from dpgcli.models.local.placement import GB
from dpgcli.models.local.weights import locate
from dpgcli.models.session import COMPUTE, Session
from dpgcli.records import Prompt
from dpgcli.settings import Settings
from dpgcli.train import memory
from dpgcli.train.distributed import SingleProcess
from dpgcli.train.learner import Learner
from dpgcli.train.objectives import ReMax
from dpgcli.train.reward import Reward
from dpgcli.train.rollout import Rollouts
from dpgcli.train.settings import TrainSettings
from dpgcli.train.trained_network import TrainedNetwork

CARD_OF_24_GB = 22 * GB  # about what an L4 or an A10G leaves to programs
PROMPTS = 14_000  # about as many as the README's run trains on
STEPS = 3


class RaggedResponder(LocalModel):
    def __init__(self, length, *args):
        super().__init__(*args)
        self._length, self._draws = length, random.Random(0)

    def job(self, request):
        job, thinking = super().job(request)
        return replace(job, max_tokens=self._length(self._draws)), thinking


def random_prompts(count, seed=0):
    draws = random.Random(seed)
    return [Prompt(str(n), " ".join(f"w{draws.randrange(256)}" for _ in range(30))) for n in range(count)]


def measure(given, answer_length, card=None):
    """One line on a run with the settings `given`. With `card`, the GPU is filled until so much is left."""
    config = TrainSettings(**given)
    ranks = SingleProcess(config)
    device, on_gpu = ranks.device, ranks.device.type == "cuda"
    total = torch.cuda.get_device_properties(device).total_memory if on_gpu else psutil.virtual_memory().total
    ballast = torch.empty(max(0, total - (card or total)), dtype=torch.uint8, device=device)
    reward = loading.skeleton(locate(config.reward), "AutoModelForSequenceClassification")
    networks = loading.skeleton(locate(config.policy)), None, reward
    setup = memory.Setup(*networks, device.type, loading.pick_dtype(device), total - len(ballast))
    config = memory.fit_to_memory(config, given, setup, PROMPTS)
    seconds, peak = asyncio.run(run_steps(config, ranks, answer_length))
    step, estimate = mean(seconds[1:]), replace(memory.estimate(config, setup), keys_and_values=0, overhead=0)
    hours = step * PROMPTS / config.batch_size / 3600
    line = (
        f"{setup.memory / GB:.0f} GB, {config.batch_size} prompts a step, micro-batches of "
        f"{config.micro_batch_tokens}, checkpointing {'on' if config.gradient_checkpointing else 'off'}; "
        f"{step:.1f} s a step, so {hours:.1f} hours for {PROMPTS:,} prompts"
    )
    if on_gpu:
        line += (
            f"; the update peaked at {(peak - len(ballast)) / GB:.1f} GB of {estimate.total / GB:.1f} planned"
        )
    return line


async def run_steps(config, ranks, answer_length):
    """Each step's seconds, and the most bytes that the GPU's tensors took during an update."""
    policy = TrainedNetwork(locate(config.policy), config, ranks.device)
    learner, settings = Learner(policy, ranks, config), Settings(cache=False, guard=False)
    session, style = Session(settings), STYLES["dpg"]
    shared = policy.weights, COMPUTE, session.usage
    sampler = LocalModel(policy.live, *shared)
    responder = RaggedResponder(answer_length, policy.frozen_base(), *shared)
    rewriter = Rewriter(sampler, style, Sampling(), guarded=False, reuses=(None,))
    answerer = Answerer(find_method("derived"), responder, rewriter, settings)
    judge = RewardJudge(session.reward_model(config.reward))
    objective = ReMax(Rollouts(sampler, style, answerer, Reward(judge, length_control=False), config))
    seconds, peak = [], 0
    for step in range(1, STEPS + 1):
        started = time.monotonic()
        batch = await objective.collect(dict(enumerate(random_prompts(config.batch_size, step))), step)
        assert not batch.errors, batch.errors[0]
        if ranks.device.type == "cuda":
            COMPUTE.submit(release_idle_pools).result()  # or the peak would start at the pool's size
            torch.cuda.reset_peak_memory_stats()
        _, norm = learner.update(batch.samples, config.rate)
        assert math.isfinite(norm) and norm > 0, f"the gradient's norm is {norm}"
        if ranks.device.type == "cuda":
            torch.cuda.synchronize()
            peak = max(peak, torch.cuda.max_memory_allocated())
        seconds.append(time.monotonic() - started)
    await session.aclose()
    return seconds, peak
