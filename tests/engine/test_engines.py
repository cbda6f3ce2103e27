import copy
import random
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.engine.cpu.int8_decoder import Int8Decoder
from dpgcli.engine.cpu.int8_linear import Int8Linear
from dpgcli.engine.cpu.packed_linear import pack_linears
from dpgcli.engine.cpu.runner import CpuRunner
from dpgcli.engine.job import Job
from dpgcli.engine.padded import PaddedEngine
from dpgcli.engine.paged import PagedEngine
from dpgcli.engine.sampler import advance
from dpgcli.engine.scheduler import PAGE, StepBudget
from dpgcli.engine.transformers_forward import supports_paging
from dpgcli.models.local.adapters import speed_up_lora
from tests.support import tiny

FAMILIES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "smollm3": {"no_rope_layer_interval": 2, "pad_token_id": 258},
    "mistral": {"sliding_window": None},
    "phi3": {"pad_token_id": 258},
    "olmo2": {},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}


class Counting(CpuRunner):
    """Counts its steps, and the tokens that they compute."""

    steps = tokens = 0

    def logits(self, chunks, rows):
        self.steps += 1
        self.tokens += sum(len(chunk.tokens) for chunk in chunks)
        return super().logits(chunks, rows)


def paged(network, pages=1000, draft_tokens=8, prefix_cache_pages=0, prefill_tokens=512):
    runner = Counting(network, 2**30, StepBudget(6, prefill_tokens, draft_tokens, prefix_cache_pages), 200)
    runner.page_count = pages
    return PagedEngine(runner)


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
        Job(p, draw.randint(3, 45), rng=random.Random(n), **options)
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


def exact_logprobs(network, job):
    logits = network(torch.tensor([job.prompt + job.tokens])).logits[0, len(job.prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(job.tokens)), job.tokens].tolist()


def alone(network, job):
    options = {"max_new_tokens": job.max_tokens, "do_sample": False, "eos_token_id": -1, "pad_token_id": 258}
    return network.generate(torch.tensor([job.prompt]), **options)[0, len(job.prompt) :].tolist()


@pytest.mark.parametrize(
    ("family", "engine", "adapter"),
    [
        *((family, paged, False) for family in FAMILIES),
        *(("llama", paged, True), ("llama", padded, True), ("gpt2", padded, False), ("gpt2", padded, True)),
    ],
)
def test_greedy_tokens_equal_generates(family, engine, adapter):
    network = tiny.network(family, **FAMILIES.get(family, {}))
    network = tiny.with_adapter(network).get_base_model() if adapter else network
    expected = [alone(network, job) for job in ragged()]
    speed_up_lora(network)
    assert [job.tokens for job in finish(engine(network), ragged())] == expected


def test_short_memory_slows_a_run_and_changes_nothing():
    network = tiny.network()

    def jobs():
        return [Job([n] * 20, 100) for n in range(6)]

    short = paged(network, 7, draft_tokens=0)
    assert [job.tokens for job in finish(short, jobs())] == [alone(network, job) for job in jobs()]
    assert short._runner.tokens > 6 * 119  # some were evicted, and computed again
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
        assert job.logprobs == pytest.approx(exact_logprobs(network, job), abs=1e-3)


@pytest.mark.parametrize("prefill_tokens", [512, 2 * PAGE, 50])
def test_a_shared_prefix_is_computed_once(prefill_tokens):
    engine, prefix = paged(tiny.network(), prefill_tokens=prefill_tokens), list(range(4 * PAGE))
    finish(engine, [Job([*prefix, 200 + n, 1, 2], 1) for n in range(5)])
    assert engine._runner.tokens == len(prefix) + 5 * 3


@pytest.mark.parametrize("pages", [6, 8, 100])
def test_a_prefix_outlives_its_job_and_gives_way_when_pages_are_short(pages):
    network, draw = tiny.network(), random.Random(0)
    engine, prefixes = (
        paged(network, pages, prefix_cache_pages=5),
        [[n] * 3 * PAGE for n in (1, 1, 2, 1, 3, 3)],
    )
    for prefix in prefixes:
        (job,) = finish(engine, [Job(prefix + draw.choices(range(256), k=PAGE + 5), 3)])
        assert job.tokens == alone(network, job)
    assert engine._runner.tokens <= 6 * (4 * PAGE + 12) - 2 * 3 * PAGE


@pytest.mark.parametrize("temperature", [0.0, 0.02])
def test_drafts_save_steps_and_change_no_token(temperature):
    network = tiny.network(initializer_range=0.05)  # with such small weights, it soon repeats itself
    engines = paged(network, draft_tokens=0), paged(network)
    without, drafted = (
        finish(engine, [Job([1, 2], 200, temperature=temperature, rng=random.Random(0))])[0]
        for engine in engines
    )
    assert drafted.tokens == without.tokens and drafted.logprobs == pytest.approx(without.logprobs, abs=1e-3)
    assert engines[1]._runner.steps < 0.9 * engines[0]._runner.steps


@pytest.mark.parametrize(
    ("family", "precision"),
    [("llama", "bfloat16"), ("llama", "int8"), ("smollm3", "int8"), ("mistral", "int8")],
)
def test_lower_precisions_agree_within_rounding_at_every_token(family, precision):
    network = tiny.network(family, initializer_range=0.1, **FAMILIES[family]).requires_grad_(False)
    if precision == "int8":
        rounded = Int8Decoder(network.config, network.state_dict().__getitem__)
    else:
        pack_linears(rounded := copy.deepcopy(network).bfloat16())
    for job in finish(paged(rounded), ragged(temperature=1.0)):
        assert len(job.tokens) == job.max_tokens
        assert job.logprobs == pytest.approx(exact_logprobs(network, job), abs=0.06)


@given(st.integers(1, 9), st.integers(1, 40), st.sampled_from([2, 34, 4096]), st.booleans())
def test_an_int8_layer_multiplies_and_never_overflows(tokens, outputs, inputs, all_alike):
    torch.manual_seed(0)
    x, weight = ((torch.ones if all_alike else torch.randn)(size, inputs) for size in (tokens, outputs))
    error = torch.from_numpy(Int8Linear(weight)(x.numpy())) - x @ weight.T
    assert error.abs().max() < (0.002 * inputs if all_alike else 0.06 * inputs**0.5)


@pytest.mark.parametrize("sizes", [(64, 32, 5), (40, 8, 8)])
def test_joined_int8_layers_equal_the_separate_ones(sizes):
    torch.manual_seed(0)
    x, weights = torch.randn(3, 70).numpy(), [torch.randn(size, 70) for size in sizes]
    separate = torch.cat([torch.from_numpy(Int8Linear(weight)(x)) for weight in weights], 1)
    assert torch.equal(torch.from_numpy(Int8Linear(*weights)(x)), separate)


def test_sampling_follows_the_nucleus():
    jobs = [Job([0], 1, temperature=1.0, top_p=0.75, rng=random.Random(n)) for n in range(4000)]
    counts = Counter(advance(jobs, torch.tensor([[0.15, 0.5, 0.05, 0.3]]).log().repeat(4000, 1)))
    assert set(counts) == {1, 3} and counts[1] / 4000 == pytest.approx(0.625, abs=0.03)


def test_other_architectures_are_left_to_generate():
    assert not supports_paging(tiny.network("mistral", sliding_window=8).config)
    sliding = tiny.network("qwen2", use_sliding_window=True, sliding_window=8, max_window_layers=0)
    assert not supports_paging(sliding.config) and not supports_paging(tiny.network("gpt2").config)
