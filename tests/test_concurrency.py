import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli import concurrency as runner


def batches(items, work, concurrency, may_block, into):
    async def emit(ready):
        into.append(ready)
        await asyncio.sleep(0)

    asyncio.run(runner.map_in_order(work, runner.iterate(items, may_block=may_block), emit, concurrency))
    return into


@given(st.lists(st.integers(0, 9), max_size=150), st.integers(1, 5), st.booleans(), st.booleans())
def test_every_result_comes_once_and_in_order_before_a_bad_item(delays, concurrency, may_block, ends_badly):
    running, emitted = set(), []

    def items():
        yield from enumerate(delays)
        if ends_badly:
            raise ValueError

    async def work(item):
        running.add(item)
        assert len(running) <= concurrency
        for _ in range(item[1]):
            await asyncio.sleep(0)
        running.remove(item)
        return item[0]

    if ends_badly:
        with pytest.raises(ValueError):
            batches(items(), work, concurrency, may_block, emitted)
    else:
        batches(items(), work, concurrency, may_block, emitted)
    assert [result for ready in emitted for result in ready] == list(range(len(delays)))


def test_a_result_does_not_wait_for_the_pipes_next_row():
    shown = threading.Event()

    class Seen(list):
        def append(self, ready):
            super().append(ready)
            shown.set()

    def items():
        yield 1
        assert shown.wait(30)
        yield 2

    assert batches(items(), lambda item: asyncio.sleep(0, item), 4, True, Seen()) == [[1], [2]]
