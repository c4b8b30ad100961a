"""A semaphore that works across threads and event loops, and serves the oldest case first.

It has one exception to its capacity, which prevents a deadlock. A user's metric may hold a slot
while it waits for votes that it cast in a plain thread. Python does not tell such a thread who
started it, so those inner votes queue for the very slots that their parents hold. When every holder
is a user's metric that has not asked a judge for `_IDLE_SECONDS`, one waiter from each other event
loop is therefore let in. docs/architecture.md says why this is the safe side.
"""

from __future__ import annotations

import asyncio
import bisect
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

_IDLE_SECONDS = 1.0

LastActive = Callable[[], float]
"""Returns the monotonic time at which a user's metric was last seen to ask its judge."""


@dataclass(eq=False)
class _Claim:
    """One caller that holds a slot, or waits for one."""

    priority: int
    capacity: int | None
    last_active: LastActive | None
    loop: asyncio.AbstractEventLoop
    wake_up: asyncio.Event
    granted_at: float = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether this holder may be waiting for inner votes. Only a user's metric can be."""
        if self.last_active is None:
            return False
        return time.monotonic() - max(self.granted_at, self.last_active()) > _IDLE_SECONDS


class Slots:
    """A semaphore whose capacity is given by each caller, since callers' settings may differ."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: list[_Claim] = []
        self._holders: set[_Claim] = set()

    @property
    def busy(self) -> bool:
        """Whether anyone holds a slot."""
        return bool(self._running_holders())

    @asynccontextmanager
    async def hold(
        self, capacity: int | None, priority: int = 0, last_active: LastActive | None = None
    ) -> AsyncIterator[None]:
        """Waits until fewer than `capacity` slots are held, and holds one for the block.

        A `capacity` of None means no limit. The lowest `priority` is served first. `last_active`
        is given for a user's metric, so that it can be seen to be idle.
        """
        loop = asyncio.get_running_loop()
        claim = _Claim(priority, capacity, last_active, loop, asyncio.Event())
        try:
            with self._lock:
                bisect.insort(self._waiting, claim, key=lambda waiter: waiter.priority)
            while not self._try_to_enter(claim):
                # Nothing signals that the holders have become idle, so look again after a while.
                timer = loop.call_later(_IDLE_SECONDS, claim.wake_up.set)
                await claim.wake_up.wait()
                timer.cancel()
                claim.wake_up.clear()
            yield
        finally:
            with self._lock:
                if claim in self._holders:
                    self._holders.remove(claim)
                else:
                    self._waiting.remove(claim)
                self._grant_free_slots()

    def _try_to_enter(self, claim: _Claim) -> bool:
        with self._lock:
            if claim not in self._holders:
                self._grant_free_slots(already_awake=claim)
            return claim in self._holders

    def _running_holders(self) -> list[_Claim]:
        # After an error DeepEval stops its loop with tasks pending. Those will never give back
        # their slots, and are not in flight either.
        with self._lock:
            return [claim for claim in self._holders if claim.loop.is_running()]

    def _grant_free_slots(self, already_awake: _Claim | None = None) -> None:
        while claim := self._next_to_enter():
            self._waiting.remove(claim)
            self._holders.add(claim)
            claim.granted_at = time.monotonic()
            if claim is not already_awake:
                claim.loop.call_soon_threadsafe(claim.wake_up.set)

    def _next_to_enter(self) -> _Claim | None:
        holders = self._running_holders()
        may_be_deadlocked = all(holder.is_idle for holder in holders)
        for claim in self._waiting:
            if claim.loop.is_closed():
                continue
            if claim.capacity is None or len(holders) < claim.capacity:
                return claim
            if not may_be_deadlocked:
                return None  # Nobody may overtake the first in the queue.
            if all(holder.loop is not claim.loop for holder in holders):
                return claim
        return None
