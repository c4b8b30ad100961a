"""Runs coroutines and threads so that an error or Ctrl-C leaves nothing running behind.

It also bridges the two kinds of code: it runs async code for synchronous callers, and blocking
functions for async ones.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import nest_asyncio

from deepeval_multirun.engine.loops import thread_event_loop
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True

T = TypeVar("T")

# How long to wait for work that was cancelled. A thread cannot be stopped, so one that takes
# longer is left to end by itself. It is a daemon, and does not keep the process alive.
_THREAD_GRACE_SECONDS = 1.0
_TASK_GRACE_SECONDS = 3.0


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end from synchronous code, even if an event loop is running."""
    loop = thread_event_loop()
    is_nested = loop.is_running()
    if is_nested:
        nest_asyncio.apply(loop)  # DeepEval does the same.
    earlier_tasks = asyncio.all_tasks(loop)
    task = loop.create_task(coroutine)
    try:
        loop.run_until_complete(asyncio.wait([task]))
    except BaseException:
        our_tasks: set[asyncio.Task[Any]] = {task}
        if not is_nested:  # In a loop that was already running, new tasks may be someone else's.
            our_tasks |= asyncio.all_tasks(loop) - earlier_tasks
        loop.run_until_complete(cancel_and_drain(our_tasks))
        raise
    error = task.exception()
    if isinstance(error, MultiRunError):
        raise error.with_traceback(None)  # Its message is enough, and asyncio's frames are noise.
    return task.result()


def await_if_needed(value: T | Awaitable[T]) -> T:
    """Returns what a user's function returned, after awaiting it if the function was async."""

    async def wait_for(awaitable: Awaitable[T]) -> T:
        return await awaitable

    return run_sync(wait_for(value)) if isinstance(value, Awaitable) else value


def run_without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, with no event loop.

    This lets synchronous requests share the code of async ones, as long as each wait in that code
    is made by blocking. Raises RuntimeError if the coroutine does suspend.
    """
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a synchronous request waited for an event loop")


async def run_together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs the coroutines at once, and returns their results in order.

    Unlike in `asyncio.gather`, the first exception cancels the others before it is raised.
    """
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    if not tasks:
        return []
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        return [task.result() for task in tasks if task in done]
    finally:
        await cancel_and_drain(tasks)


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], max_concurrency: int
) -> None:
    """Awaits `work(item)` for each item, starting them in order and a limited number at a time."""
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    await run_together(worker() for _ in range(max_concurrency))


async def cancel_and_drain(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancels the tasks that are still running, and waits a short while for them to end."""
    cancelled = []
    for task in tasks:
        if task.cancel():
            cancelled.append(task)
    if cancelled:
        await _wait_despite_cancellation(cancelled, _TASK_GRACE_SECONDS)
    for task in tasks:
        if task.done() and not task.cancelled():
            task.exception()  # asyncio would log an exception that was never retrieved.


async def run_in_thread(function: Callable[[], T]) -> T:
    """Calls a function in a new thread, with the caller's context variables.

    Unlike `asyncio.to_thread` it has no pool, which would cap the threads and keep them alive.
    """
    loop = asyncio.get_running_loop()
    finished = loop.create_future()
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def work() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)
        with suppress(RuntimeError):  # The loop may have closed meanwhile.
            loop.call_soon_threadsafe(finished.set_result, None)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    try:
        thread.start()
        await asyncio.wait([finished])
        return outcome.result()
    finally:
        await _wait_despite_cancellation([finished], _THREAD_GRACE_SECONDS)
        if finished.done():
            thread.join()


async def run_in_thread_if(may_block: bool, function: Callable[[], T]) -> T:
    """Calls a function in a thread if it may block, and directly otherwise."""
    if may_block:
        return await run_in_thread(function)
    return function()


async def _wait_despite_cancellation(
    futures: Collection[asyncio.Future[Any]], seconds: float
) -> None:
    """Waits up to `seconds` for the futures, for a caller that is already cleaning up."""
    deadline = time.monotonic() + seconds
    while not all(future.done() for future in futures) and time.monotonic() < deadline:
        with suppress(asyncio.CancelledError):
            await asyncio.wait(futures, timeout=deadline - time.monotonic())
