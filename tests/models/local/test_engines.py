import random
from collections import Counter

import pytest
import torch

from dpgcli.models.local.adapters import streamline
from dpgcli.models.local.attention import Pages
from dpgcli.models.local.jobs import Job, advance
from dpgcli.models.local.linear import pack_linears
from dpgcli.models.local.padded import PaddedEngine
from dpgcli.models.local.paged import PagedEngine
from dpgcli.models.local.stock import covers
from tests.support import tiny

PAGE_BYTES = 2 * 2 * 8 * 32 * 8  # of the tiny model


def paged(network, pages=1000):
    return PagedEngine(network, Pages(network, pages * PAGE_BYTES, 6, 64), 6)


def padded(network):
    return PaddedEngine(network, 4, 2048)


def ragged(**options):
    """Prompts of many lengths: some share a prefix, and one takes several steps to read."""
    draw = random.Random(0)
    prefix = draw.choices(range(256), k=70)
    prompts = [
        prefix * (n % 2) + draw.choices(range(256), k=size)
        for n, size in enumerate([1, 26, 32, 5, 600, 58, 33])
    ]
    return [
        Job(p, draw.randint(3, 45), draws=random.Random(n), **options)
        for n, p in enumerate([*prompts, prompts[1]])
    ]


def finish(engine, jobs):
    for job in jobs:  # they join while others are under way
        engine.add(job)
        if len(job.prompt) % 3 == 0:
            engine.step()
    while engine.step():
        pass
    return jobs


def alone(network, job):
    options = {"max_new_tokens": job.max_tokens, "do_sample": False, "eos_token_id": -1, "pad_token_id": 258}
    return network.generate(torch.tensor([job.prompt]), **options)[0, len(job.prompt) :].tolist()


@pytest.mark.parametrize("adapter", [False, True])
@pytest.mark.parametrize(
    ("family", "engine"),
    [("llama", paged), ("qwen2", paged), ("qwen3", paged), ("llama", padded), ("gpt2", padded)],
)
def test_greedy_tokens_equal_generates(family, engine, adapter):
    network = tiny.network(family)
    network = tiny.with_adapter(network).get_base_model() if adapter else network
    expected = [alone(network, job) for job in ragged()]
    streamline(network)
    assert [job.tokens for job in finish(engine(network), ragged())] == expected


def test_short_memory_slows_a_run_and_changes_nothing():
    network = tiny.network()

    def jobs():
        return [Job([n] * 20, 100) for n in range(6)]

    assert [job.tokens for job in finish(paged(network, 7), jobs())] == [
        alone(network, job) for job in jobs()
    ]
    too_big, fine = finish(paged(network, 2), [Job([1] * 100, 5), Job([1], 5)])
    assert (too_big.finish_reason, fine.finish_reason) == ("memory", "length")


@pytest.mark.parametrize(("family", "engine"), [("llama", paged), ("gpt2", padded)])
def test_samples_and_their_logprobs_do_not_depend_on_the_batch(family, engine):
    network = tiny.network(family)
    network.generation_config.update(top_k=2, repetition_penalty=2.0, do_sample=True)
    for job, single in zip(
        finish(engine(network), ragged(temperature=1.0)), ragged(temperature=1.0), strict=True
    ):
        assert finish(engine(network), [single])[0].tokens == job.tokens
        logits = network(torch.tensor([job.prompt + job.tokens])).logits[0, len(job.prompt) - 1 : -1]
        expected = logits.log_softmax(-1)[range(len(job.tokens)), job.tokens]
        assert job.logprobs == pytest.approx(expected.tolist(), abs=1e-3)


def test_bfloat16_agrees_within_rounding():
    network = tiny.network(initializer_range=0.1).requires_grad_(False)
    exact = finish(paged(network), ragged(watch=[1, 2, 3], eos=range(259)))
    pack_linears(network.bfloat16())
    for job, other in zip(
        finish(paged(network), ragged(watch=[1, 2, 3], eos=range(259))), exact, strict=True
    ):
        assert job.scores == pytest.approx(other.scores, abs=0.05)


def test_sampling_follows_the_nucleus():
    jobs = [Job([0], 1, temperature=1.0, top_p=0.75, draws=random.Random(n)) for n in range(4000)]
    counts = Counter(advance(jobs, torch.tensor([[0.15, 0.5, 0.05, 0.3]]).log().repeat(4000, 1)))
    assert set(counts) == {1, 3} and counts[1] / 4000 == pytest.approx(0.625, abs=0.03)


def test_other_architectures_are_left_to_generate():
    sliding = tiny.network("qwen2", use_sliding_window=True, sliding_window=8, max_window_layers=0)
    assert not covers(sliding.config) and not covers(tiny.network("gpt2").config)
