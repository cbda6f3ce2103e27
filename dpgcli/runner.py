"""A bounded, ordered, concurrent map."""

import asyncio
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# How many finished rows, for each row in flight, may wait behind a slow one.
LOOKAHEAD = 16


async def run(
    work: Callable[[T], Awaitable[R]],
    items: AsyncIterable[T],
    emit: Callable[[R], Awaitable[None]],
    concurrency: int,
) -> None:
    """Keep `concurrency` items in flight and emit their results in order.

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
            while (task := await waiting.get()) is not None:
                if isinstance(task, Exception):
                    raise task
                await emit(await task)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def off_loop(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a call stuck on a silent pipe cannot keep the process from exiting."""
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
    iterator = iter(items)

    def take() -> T | None:
        return next(iterator, None)

    while (item := await off_loop(take) if may_block else take()) is not None:
        yield item
