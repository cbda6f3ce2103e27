"""A bounded, ordered, concurrent map."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import TypeGuard, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# How many finished rows, for each row in flight, may wait behind a slow one.
LOOKAHEAD = 16
READ_AHEAD = 64  # rows of a pipe


async def run(
    work: Callable[[T], Awaitable[R]],
    items: AsyncIterable[T],
    emit: Callable[[list[R]], Awaitable[None]],
    concurrency: int,
) -> None:
    """Keep `concurrency` items in flight and emit their results in order, as many at a time as are ready.

    An error in `work` or `emit` cancels everything at once. An error in `items` is raised after the
    results before it have been emitted.
    """
    slots = asyncio.Semaphore(concurrency)
    waiting: asyncio.Queue[asyncio.Task[R] | Exception | None] = asyncio.Queue(concurrency * LOOKAHEAD)

    async def work_on(item: T) -> R:
        result = await work(item)
        slots.release()  # not on an error: nothing new may start then
        return result

    async def feed() -> None:
        try:
            async for item in items:
                await slots.acquire()
                await waiting.put(group.create_task(work_on(item)))
        except Exception as error:
            await waiting.put(error)
        else:
            await waiting.put(None)

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(feed())
            task = await waiting.get()
            while isinstance(task, asyncio.Task):
                ready = [await task]
                while (more := not waiting.empty()) and _is_done(task := waiting.get_nowait()):
                    ready.append(task.result())
                await emit(ready)
                task = task if more else await waiting.get()
            if task:
                raise task
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _is_done(task: asyncio.Task[R] | Exception | None) -> TypeGuard[asyncio.Task[R]]:
    return isinstance(task, asyncio.Task) and task.done()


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


async def flow(items: Iterable[T], *, may_block: bool = False) -> AsyncIterator[T]:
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
