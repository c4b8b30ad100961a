"""Provides the event loops on which synchronous callers run async code.

These loops stay open between calls, unlike that of `asyncio.run`, because a judge's async client is
bound to the loop on which it was first used.
"""

from __future__ import annotations

import asyncio
import os
import threading
import warnings
import weakref
from asyncio import AbstractEventLoop
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_this_thread = threading.local()
_spare_loops: list[AbstractEventLoop] = []

# A forked child shares each loop's sockets with its parent, so it must neither use nor close an
# inherited loop. The dictionary tells whose a loop is, and the list keeps the child's garbage
# collector from closing it.
_process_ids: weakref.WeakKeyDictionary[AbstractEventLoop, int] = weakref.WeakKeyDictionary()
_kept_alive_across_fork: list[AbstractEventLoop] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _kept_alive_across_fork.extend(_process_ids),
        after_in_parent=_kept_alive_across_fork.clear,
    )


def thread_event_loop() -> AbstractEventLoop:
    """Returns this thread's current loop, which DeepEval uses too. It sets one if there is none."""
    with warnings.catch_warnings(), suppress(RuntimeError):
        warnings.simplefilter("ignore", DeprecationWarning)
        current = asyncio.get_event_loop()
        if _is_usable(current):
            return current
    loop: AbstractEventLoop | None = getattr(_this_thread, "loop", None)
    if loop is None or not _is_usable(loop):
        loop = _new_loop(threading.current_thread())
        _this_thread.loop = loop
    asyncio.set_event_loop(loop)
    return loop


@contextmanager
def borrowed_event_loop() -> Iterator[None]:
    """Gives a short-lived thread a current event loop, as user code expects on the main thread.

    The loop comes from a pool, most recently used first, so clients tend to meet the same one.
    """
    try:
        loop = _spare_loops.pop()
    except IndexError:
        loop = None
    if loop is None or not _is_usable(loop):
        loop = _new_loop(threading.main_thread())
    asyncio.set_event_loop(loop)
    try:
        yield
    finally:
        _spare_loops.append(loop)


def _is_usable(loop: AbstractEventLoop) -> bool:
    """Returns whether the loop is open, and was first seen in this process and not in a parent."""
    owner_process_id = _process_ids.setdefault(loop, os.getpid())
    return owner_process_id == os.getpid() and not loop.is_closed()


def _new_loop(owner: threading.Thread) -> AbstractEventLoop:
    """Returns a new loop, which is closed when the `owner` thread's object is gone."""
    loop = asyncio.new_event_loop()
    _process_ids[loop] = os.getpid()
    weakref.finalize(owner, _close_if_idle, loop)
    return loop


def _close_if_idle(loop: AbstractEventLoop) -> None:
    if _is_usable(loop) and not loop.is_running():
        loop.close()
