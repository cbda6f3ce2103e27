"""How the padded engine makes up its batches."""

import random
from types import SimpleNamespace

import pytest
import torch

from dpgcli.engine.job import Job
from dpgcli.engine.padded import PaddedEngine
from tests.engine.test_engines import alone
from tests.support import tiny

CUDA_FULL = torch.OutOfMemoryError("CUDA out of memory")
MPS_FULL = RuntimeError("MPS backend out of memory (MPS allocated: 17.77 GB, max allowed: 18.13 GB)")


class Simulated:
    """A network with room for `slots` tokens, which notes the shape at which each round starts."""

    device, generation_config = torch.device("cpu"), None

    def __init__(self, slots=10**9, error=CUDA_FULL):
        self.slots, self.error = slots, error
        self.rounds, self.decoded = [], 0

    def generate(self, input_ids, max_new_tokens, logits_processor, stopping_criteria, **_):
        rows, width = input_ids.shape
        self.rounds.append((rows, width))
        for length in range(width + 1, width + 1 + max_new_tokens):
            if rows * length > self.slots:
                raise self.error
            self.decoded += rows
            logits_processor[0](None, torch.zeros(rows, 1))
            if stopping_criteria[0](SimpleNamespace(shape=(rows, length))).all():
                return


def run(engine, jobs):
    for job in jobs:
        engine.add(job)
    while engine.step():
        pass
    return jobs


def short_jobs(count):
    return [Job([1] * 100, 20) for _ in range(count)]


@pytest.mark.parametrize("error", [CUDA_FULL, MPS_FULL], ids=["cuda", "mps"])
def test_long_prompts_that_run_out_of_memory_do_not_shrink_the_batches_of_short_ones(error):
    network = Simulated(10_000, error)
    engine = PaddedEngine(network, 32, 2**15)
    jobs = run(engine, [Job([1] * size, 5) for size in (6000, 6000, 6000, 20_000)] + short_jobs(64))
    assert [job.finish_reason for job in jobs] == ["length"] * 3 + ["memory"] + ["length"] * 64
    assert network.rounds[0] == (3, 6000) and network.rounds[-2:] == [(32, 100)] * 2


def test_the_batch_grows_again_when_memory_comes_back():
    network = Simulated(1000)
    engine = PaddedEngine(network, 32, 2048)
    assert all(len(job.tokens) == 20 for job in run(engine, short_jobs(32)))
    network.slots = 10**9
    run(engine, short_jobs(400))
    assert (32, 100) in network.rounds[-3:]


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="shape mismatch"):
        run(PaddedEngine(Simulated(0, RuntimeError("shape mismatch")), 4, 2048), short_jobs(2))


def test_few_slots_go_to_rows_that_have_finished():
    draw, network = random.Random(0), Simulated()
    jobs = [Job([1] * 14, 1 + min(127, int(draw.lognormvariate(3.77, 0.5)))) for _ in range(256)]
    run(PaddedEngine(network, 64, 2048), jobs)
    assert sum(len(job.tokens) for job in jobs) / network.decoded > 0.7


def test_a_token_limit_near_the_context_still_gives_full_batches():
    network = tiny.network("gpt2", max_position_embeddings=64)  # which has no position past its context
    jobs = [Job(list(range(size)), 64 - size) for size in (3, 30, 11, 50)]
    expected, rows = [alone(network, job) for job in jobs], []
    network.register_forward_hook(lambda *call: rows.append(len(call[-1].logits)))
    assert [job.tokens for job in run(PaddedEngine(network, 4, 64), jobs)] == expected and rows[0] == 4
