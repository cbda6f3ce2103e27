"""Working on many rows at once, with their results in order."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import TypeGuard, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# While the reader of the results is slow, only this many finished rows wait for each row in flight.
LOOKAHEAD = 16
# While one slow row holds up the others' results, they can grow to this many characters.
MAX_BACKLOG = 2**26
READ_AHEAD = 64  # rows of a pipe


async def map_in_order(
    work: Callable[[T], Awaitable[R]],
    items: AsyncIterable[T],
    emit: Callable[[list[R]], Awaitable[None]],
    concurrency: int,
) -> None:
    """Keep `concurrency` items in flight and emit their results in order, as many at a time as are ready.

    An error in `work` or `emit` cancels everything at once. An error in `items` is raised after the
    results before it have been emitted.
    """
    slots, room = asyncio.Semaphore(concurrency), asyncio.Event()
    waiting: asyncio.Queue[asyncio.Task[R] | Exception | None] = asyncio.Queue()
    backlog, emitting = 0, False

    def is_backed_up() -> bool:
        return waiting.qsize() >= concurrency * LOOKAHEAD

    async def work_on(item: T) -> R:
        nonlocal backlog
        result = await work(item)
        backlog = backlog + len(repr(result)) if is_backed_up() else 0
        slots.release()  # not on an error: nothing new may start then
        return result

    async def feed() -> None:
        try:
            async for item in items:
                await slots.acquire()
                while is_backed_up() and (emitting or backlog > MAX_BACKLOG):
                    room.clear()
                    await room.wait()
                waiting.put_nowait(group.create_task(work_on(item)))
        except Exception as error:
            waiting.put_nowait(error)
        else:
            waiting.put_nowait(None)

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(feed())
            task = await waiting.get()
            while isinstance(task, asyncio.Task):
                ready = [await task]
                while (more := not waiting.empty()) and _is_done(task := waiting.get_nowait()):
                    ready.append(task.result())
                emitting = True
                await emit(ready)
                emitting = False
                room.set()
                task = task if more else await waiting.get()
            if task:
                raise task
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _is_done(task: asyncio.Task[R] | Exception | None) -> TypeGuard[asyncio.Task[R]]:
    return isinstance(task, asyncio.Task) and task.done()


async def gather(calls: Iterable[Awaitable[R]]) -> list[R]:
    """Like `asyncio.gather`, but an error cancels the other calls, which would otherwise go on spending."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def gather_limited(work: Callable[[T], Awaitable[R]], items: Iterable[T], concurrency: int) -> list[R]:
    """The results of `work` on each item, in order, with at most `concurrency` under way."""
    results: list[R] = []

    async def keep(ready: list[R]) -> None:
        results.extend(ready)

    await map_in_order(work, iterate(items), keep, concurrency)
    return results


async def off_loop(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a call stuck on a full pipe cannot keep the process from exiting."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(future)


async def iterate(items: Iterable[T], *, may_block: bool = False) -> AsyncIterator[T]:
    """Iterate over `items`, off the event loop if the next one may be long in coming."""
    if not may_block:
        for item in items:
            yield item
        return
    loop, room = asyncio.get_running_loop(), threading.Semaphore(READ_AHEAD)
    arrived: asyncio.Queue[T | Exception | None] = asyncio.Queue()

    def hand_over(item: T | Exception | None) -> None:
        room.acquire()
        with contextlib.suppress(RuntimeError):  # the run has ended, and its loop with it
            loop.call_soon_threadsafe(arrived.put_nowait, item)

    def read() -> None:
        try:
            for item in items:
                hand_over(item)
        except Exception as error:
            hand_over(error)
        else:
            hand_over(None)

    threading.Thread(target=read, daemon=True).start()  # a silent pipe must not keep the process alive
    while (taken := await arrived.get()) is not None:
        if isinstance(taken, Exception):
            raise taken
        room.release()
        yield taken
