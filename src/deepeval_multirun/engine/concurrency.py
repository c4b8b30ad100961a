"""Running things together, so that a failure or Ctrl-C leaves nothing running behind."""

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

from deepeval_multirun.engine.loops import event_loop
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True

T = TypeVar("T")

# A thread cannot be stopped. One that outlasts this is a daemon, and is left to end by itself.
_THREAD_GRACE_SECONDS = 1.0
_TASK_GRACE_SECONDS = 3.0


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run to the end from synchronous code, also where an event loop is already running."""
    loop = event_loop()
    nested = loop.is_running()
    if nested:
        nest_asyncio.apply(loop)  # As DeepEval does.
    others = asyncio.all_tasks(loop)
    task = loop.create_task(coroutine)
    try:
        loop.run_until_complete(asyncio.wait([task]))
    except BaseException:
        ours = {task} if nested else asyncio.all_tasks(loop) - others | {task}
        loop.run_until_complete(cancel_and_drain(ours))
        raise
    if isinstance(error := task.exception(), MultiRunError):
        raise error.with_traceback(None)  # Its message says it all; asyncio's frames are noise.
    return task.result()


def resolved(value: T | Awaitable[T]) -> T:
    """The result of a user's function, whether or not it was async."""

    async def awaited(awaitable: Awaitable[T]) -> T:
        return await awaitable

    return run_sync(awaited(value)) if isinstance(value, Awaitable) else value


def without_a_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run one whose every wait blocks, so that synchronous code can share async code's steps."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a synchronous request waited for an event loop")


async def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure stops the rest."""
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    if not tasks:
        return []
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        return [task.result() for task in tasks if task in done]
    finally:
        await cancel_and_drain(tasks)


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Take the items in order, each only when an earlier one has finished and made room."""
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    await together(worker() for _ in range(at_once))


async def cancel_and_drain(tasks: Collection[asyncio.Task[Any]]) -> None:
    if running := [task for task in tasks if task.cancel()]:
        await _outlast(running, _TASK_GRACE_SECONDS)
    for task in tasks:
        if task.done() and not task.cancelled():
            task.exception()  # Seen, so that asyncio does not log it.


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but with no pool to cap the threads or to keep them alive."""
    loop = asyncio.get_running_loop()
    finished = loop.create_future()
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def work() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(finished.set_result, None)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    try:
        thread.start()
        await asyncio.wait([finished])
        return outcome.result()
    finally:
        await _outlast([finished], _THREAD_GRACE_SECONDS)
        if finished.done():
            thread.join()


async def off_loop(blocks: bool, function: Callable[[], T]) -> T:
    return await in_thread(function) if blocks else function()


async def _outlast(futures: Collection[asyncio.Future[Any]], seconds: float) -> None:
    """Wait for the futures even if cancelled meanwhile: the caller is already on its way out."""
    deadline = time.monotonic() + seconds
    while not all(future.done() for future in futures) and time.monotonic() < deadline:
        with suppress(asyncio.CancelledError):
            await asyncio.wait(futures, timeout=deadline - time.monotonic())
