"""The maths, and that the sampler and the trainer see the same policy."""

import asyncio
import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dpgcli import AsyncClient
from dpgcli.files.run_folder import RunFolder
from dpgcli.judge.base import ScoringJudge
from dpgcli.methods.rewriter import STYLES
from dpgcli.models.base import Request
from dpgcli.models.local.weights import locate
from dpgcli.records import Prompt
from dpgcli.train import data, remax, worker
from dpgcli.train.distributed import SingleProcess
from dpgcli.train.learner import Learner
from dpgcli.train.metrics_log import MetricsLog
from dpgcli.train.objectives import ReMax
from dpgcli.train.packing import Sample, packs
from dpgcli.train.reward import Reward
from dpgcli.train.rollout import Rollout
from dpgcli.train.settings import TrainSettings
from dpgcli.train.trained_network import TrainedNetwork
from tests.support import tiny


def test_the_gradient_is_exact_on_an_enumerable_policy():
    torch.manual_seed(0)
    eos, beta = 2, 0.3
    every = (tokens for size in (1, 2, 3) for tokens in itertools.product(range(3), repeat=size))
    sequences = [s for s in every if eos not in s[:-1] and (s[-1] == eos or len(s) == 3)]
    prefixes = {s[:at] for s in sequences for at in range(len(s))}
    policy, reference = (
        {p: torch.randn(3, dtype=torch.float64, requires_grad=True) for p in prefixes} for _ in "pr"
    )
    objective = estimate = 0
    for sequence in sequences:
        ours, theirs = (
            torch.stack([table[sequence[:at]].log_softmax(0)[token] for at, token in enumerate(sequence)])
            for table in (policy, reference)
        )
        reward = torch.randn(()).item()
        objective += ours.sum().exp() * (reward - beta * (ours - theirs).sum())
        estimate += ours.sum().exp().detach() * remax.loss(ours, theirs.detach(), reward - 0.7, beta)
    exact, got = (
        torch.stack(torch.autograd.grad(x, list(policy.values()), retain_graph=True))
        for x in (objective, -estimate)
    )
    assert (exact - got).abs().max() < 1e-14 < exact.abs().max()


def test_the_baseline_does_not_depend_on_the_sample_when_the_greedy_rewrite_is_unusable():
    def advantage(reward):
        async def groups(*_):
            unusable = Rollout(Prompt("1", "Why"), [], [1], None, "empty", reward=0.5)
            return [[unusable, Rollout(Prompt("1", "Why"), [], [2], "Why so?", None, reward=reward)]]

        objective = ReMax(SimpleNamespace(groups=groups, config=TrainSettings(fallback_penalty=1.0)))
        return asyncio.run(objective.collect({}, 1)).samples[0].advantage

    assert (advantage(-2.0), advantage(3.0)) == (-1.5, 3.5)


def test_checkpoints_are_compared_on_the_prompts_that_both_answered(tmp_path):
    folder = RunFolder(tmp_path)
    log = MetricsLog(folder, None)
    folder.log(
        "samples", [{"step": 0, "id": "easy", "reward": 9.0}, {"step": 0, "id": "hard", "reward": 1.0}]
    )
    log.log({"kind": "eval", "step": 0, "reward": 5.0, "best": True})
    assert not log.is_best({"reward": 8.0}, [{"id": "easy", "reward": 8.0}, {"id": "hard", "reward": None}])
    assert log.is_best({"reward": 2.0}, [{"id": "easy", "reward": None}, {"id": "hard", "reward": 2.0}])


@given(st.integers(1, 30), st.integers(1, 7))
def test_each_epoch_holds_every_prompt_once_whatever_the_sizes(count, size):
    stream = [n for step in range(1, 2 * count + 1) for n in data.batch(list(range(count)), step, size, 0)]
    assert sorted(stream[:count]) == sorted(stream[count : 2 * count]) == list(range(count))


def learner_for(folder, **settings):
    config = TrainSettings(policy=str(folder), **settings)
    policy = TrainedNetwork(locate(str(folder)), config, torch.device("cpu"))
    return policy, Learner(policy, SingleProcess(config), config), config


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("DPG_DTYPE", "float32")
    monkeypatch.setenv("DPG_DEVICE", "cpu")


def samples():
    draw = random.Random(0)
    prompts = [[tiny.BOS, 5, tiny.END, 6, *draw.choices(range(256), k=size)] for size in (3, 20, 9)]
    return [
        Sample(p, draw.choices(range(4), k=draw.randint(1, 9)), draw.gauss())
        for p in prompts
        for _ in range(3)
    ]


@pytest.mark.parametrize("lora_rank", [4, 0])
def test_any_split_over_micro_batches_gives_the_same_gradient(tiny_llama, lora_rank):
    gradients = []
    for tokens in (1, 40, 1000):
        policy, learner, _ = learner_for(tiny_llama, micro_batch_tokens=tokens, lora_rank=lora_rank)
        learner._ranks.step = lambda rate: 0.0
        learner.update(samples(), 0.0)
        gradients.append(torch.cat([value.grad.flatten() for value in policy.trained.values()]))
    assert gradients[0].abs().max() > 0.01
    assert all(torch.allclose(gradients[0], other, atol=1e-5) for other in gradients[1:])


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(("family", "dropout"), [("llama", "attention_dropout"), ("gpt2", "resid_pdrop")])
def test_the_sampler_and_the_trainer_agree(tmp_path, family, dropout):
    network = tiny.network(family, **{dropout: 0.5})
    network.generation_config.update(
        do_sample=True, top_k=2, repetition_penalty=3.0, eos_token_id=[*range(40, 70), tiny.END]
    )
    network.save_pretrained(tmp_path)
    tiny.tokenizer(pad_token="<|end|>").save_pretrained(tmp_path)
    policy, learner, config = learner_for(tmp_path, temperature=0.8, reward="math:dist")

    async def draw(responder=False):
        async with AsyncClient(**config.for_client() | {"cache": False}) as client:
            rollouts = worker.rollouts(policy, STYLES["dpg"], config, client)
            model = rollouts.answerer.responder if responder else rollouts.policy
            jobs = [model.job(Request([{"role": "user", "content": "x" * 9 * n}]))[0] for n in range(12)]
            for n, job in enumerate(jobs):
                job.max_tokens, job.temperature, job.top_p, job.rng = 8, 0.8, 1.0, random.Random(n)
            await asyncio.gather(*map(model.run, jobs))
            return jobs

    before = asyncio.run(draw())
    log_ratios, _ = learner.update([Sample(job.prompt, job.tokens) for job in before], 0.01)
    assert log_ratios == [0] * 12
    jobs = asyncio.run(draw())
    trained = [
        each
        for pack in packs([Sample(j.prompt, j.tokens) for j in jobs], learner._pack_tokens)
        for each in learner.logprobs(policy.network, pack)
    ]
    for job, logprobs in zip(jobs, trained, strict=True):
        assert job.logprobs == pytest.approx(logprobs.tolist(), abs=1e-3)
        assert job.prompt.count(tiny.BOS) == 1 and tiny.END in job.prompt
        assert [token in job.eos for token in job.tokens] == [False] * (len(job.tokens) - 1) + [
            job.finish_reason == "stop"
        ]
    assert {job.finish_reason for job in jobs} == {"stop", "length"}
    assert (
        [job.tokens for job in asyncio.run(draw(responder=True))]
        == [job.tokens for job in before]
        != [job.tokens for job in jobs]
    )


@pytest.mark.parametrize(
    ("scored", "question", "answer"),
    [("derived", "Why, rewritten?", "Plain"), ("example", "Why", "Plain"), ("final", "Why", "Final")],
)
def test_the_text_that_is_scored(tiny_llama, server, scored, question, answer):
    policy, _, config = learner_for(tiny_llama, scored=scored, responder=server.model, reward="math:dist")
    seen = []

    async def rewritten(after_a_call=False):
        if after_a_call:  # a remote responder starts on one rewrite while the next is under way
            await asyncio.to_thread(server.wait_for, 1)
        return Rollout(Prompt("1", "Why"), [], [], "Why, rewritten?", None)

    async def score():
        class Scorer(ScoringJudge):
            async def score(self, prompts, responses, trace):
                seen.extend(zip([prompt.prompt for prompt in prompts], responses, strict=True))
                return [1.0]

        async with AsyncClient(**config.for_client() | {"cache": False}) as client:
            rollouts = replace(
                worker.rollouts(policy, STYLES["dpg"], config, client), reward=Reward(Scorer(), False)
            )
            return [
                twin.reward
                for twin in await rollouts._scored([rewritten(), rewritten(after_a_call=True)], [])
            ]

    assert asyncio.run(score()) == [1, 1]
    assert [(prompt, response[:5]) for prompt, response in seen] == [(question, answer)]


def test_a_chat_judge_compares_each_rollout_with_the_plain_answer(tiny_llama, server):
    policy, _, config = learner_for(tiny_llama, responder=server.model, reward=server.model)

    def script(seen):
        if not seen.text.startswith("[User Question]"):
            return None
        first, second = seen.text.split("Start of Assistant B")
        return "[[A]]" if "kind" in first or "rude" in second else "[[B]]"

    async def rewritten(text):
        return Rollout(prompt, [], [], text, None)

    async def score():
        async with AsyncClient(**config.for_client() | {"cache": False}) as client:
            rollouts = worker.rollouts(policy, STYLES["dpg"], config, client)
            return await rollouts._scored([rewritten("Why, kind?"), rewritten("Why, rude?")], [prompt])

    prompt, server.script = Prompt("1", "Why, tell me?"), script
    assert [one.reward for one in asyncio.run(score())] == [1, 0]
