"""A step that runs out of memory beside the pool."""

import pytest
import torch

from dpgcli.engine.cpu.runner import CpuRunner
from dpgcli.engine.job import Job
from dpgcli.engine.scheduler import StepBudget
from dpgcli.engine.shared_kv_pool import PooledEngine
from tests.engine.test_engines import alone, finish, ragged
from tests.support import tiny


def with_room_for(network, room, error=torch.OutOfMemoryError):
    """An engine whose steps fail if they have more tokens than `room[0]`."""

    class Cramped(CpuRunner):
        def logits(self, chunks, rows):
            if sum(len(chunk.tokens) for chunk in chunks) > room[0]:
                raise error
            return super().logits(chunks, rows)

    return PooledEngine(lambda: Cramped(network, 2**26, StepBudget(), 64))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, MemoryError, RuntimeError("DefaultCPUAllocator")])
def test_smaller_steps_give_the_same_tokens(error):
    network = tiny.network()
    jobs = finish(with_room_for(network, [50], error), ragged())
    assert [job.tokens for job in jobs] == [alone(network, job) for job in jobs]


def test_steps_are_whole_again_once_the_jobs_have_ended():
    engine = with_room_for(tiny.network(), room := [50])
    finish(engine, ragged())
    room[0] = 1000
    engine.add(job := Job([1] * 100, 1))
    engine.step()
    assert job.finish_reason == "length"


def test_jobs_fail_if_no_step_fits_and_later_ones_still_run():
    engine = with_room_for(tiny.network(), room := [0])
    assert {job.finish_reason for job in finish(engine, ragged())} == {"memory"}
    room[0] = 1000
    assert finish(engine, [Job([1, 2], 3)])[0].finish_reason == "length"
