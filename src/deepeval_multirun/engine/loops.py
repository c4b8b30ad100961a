"""The event loops of synchronous callers. They stay open, as clients are bound to them."""

from __future__ import annotations

import asyncio
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_kept = threading.local()
_spare: list[asyncio.AbstractEventLoop] = []
# A forked child shares each loop's sockets with its parent. It must not use one, nor close it.
_processes: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, int] = weakref.WeakKeyDictionary()
_alive_across_fork: list[asyncio.AbstractEventLoop] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _alive_across_fork.extend(_processes),
        after_in_parent=_alive_across_fork.clear,
    )


def event_loop() -> asyncio.AbstractEventLoop:
    """The loop that DeepEval uses in this thread."""
    with warnings.catch_warnings(), suppress(RuntimeError):
        warnings.simplefilter("ignore", DeprecationWarning)
        if _usable(current := asyncio.get_event_loop()):
            return current
    loop: asyncio.AbstractEventLoop | None = getattr(_kept, "loop", None)
    if loop is None or not _usable(loop):
        loop = _kept.loop = _new_loop(threading.current_thread())
    asyncio.set_event_loop(loop)
    return loop


@contextmanager
def lent_loop() -> Iterator[None]:
    """Gives a short-lived thread a loop, as the main thread has one: if it can, the last one."""
    loop = None
    with suppress(IndexError):
        loop = _spare.pop()
    if loop is None or not _usable(loop):
        loop = _new_loop(threading.main_thread())
    asyncio.set_event_loop(loop)
    try:
        yield
    finally:
        _spare.append(loop)


def _usable(loop: asyncio.AbstractEventLoop) -> bool:
    return _processes.setdefault(loop, os.getpid()) == os.getpid() and not loop.is_closed()


def _new_loop(owner: threading.Thread) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    _processes[loop] = os.getpid()
    weakref.finalize(owner, _close, loop)
    return loop


def _close(loop: asyncio.AbstractEventLoop) -> None:
    if _usable(loop) and not loop.is_running():
        loop.close()
