"""A semaphore that works across threads and event loops, and serves the oldest case first."""

from __future__ import annotations

import asyncio
import bisect
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

_SILENT_SECONDS = 1.0


@dataclass(eq=False)
class _Claim:
    priority: int
    capacity: int | None
    busy_at: Callable[[], float] | None
    loop: asyncio.AbstractEventLoop
    woken: asyncio.Event
    entered: float = 0.0

    @property
    def is_silent(self) -> bool:
        last = max(self.entered, self.busy_at()) if self.busy_at else math.inf
        return time.monotonic() - last > _SILENT_SECONDS


class Slots:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: list[_Claim] = []
        self._held: set[_Claim] = set()

    @property
    def busy(self) -> bool:
        return bool(self._inside())

    @asynccontextmanager
    async def hold(
        self, capacity: int | None, priority: int = 0, busy_at: Callable[[], float] | None = None
    ) -> AsyncIterator[None]:
        """Enter once fewer than `capacity` are inside. The lowest `priority` goes first.

        `busy_at` says when a user's metric last asked its judge. One that has fallen silent may be
        waiting for votes in a thread, so when all inside have, a claim from another loop enters.
        """
        claim = _Claim(priority, capacity, busy_at, asyncio.get_running_loop(), asyncio.Event())
        try:
            with self._lock:
                bisect.insort(self._waiting, claim, key=lambda each: each.priority)
            while not self._enters(claim):
                look_again = claim.loop.call_later(_SILENT_SECONDS, claim.woken.set)
                await claim.woken.wait()
                look_again.cancel()
                claim.woken.clear()
            yield
        finally:
            with self._lock:
                (self._held if claim in self._held else self._waiting).remove(claim)
                self._grant()

    def _enters(self, claim: _Claim) -> bool:
        with self._lock:
            if claim not in self._held:
                self._grant(claim)
            return claim in self._held

    def _inside(self) -> list[_Claim]:
        # After an error DeepEval stops its loop with tasks pending. Those are not in flight.
        with self._lock:
            return [claim for claim in self._held if claim.loop.is_running()]

    def _grant(self, own: _Claim | None = None) -> None:
        while claim := self._next():
            self._waiting.remove(claim)
            self._held.add(claim)
            claim.entered = time.monotonic()
            if claim is not own:
                claim.loop.call_soon_threadsafe(claim.woken.set)

    def _next(self) -> _Claim | None:
        inside = self._inside()
        stuck = all(each.is_silent for each in inside)
        for claim in (each for each in self._waiting if not each.loop.is_closed()):
            full = claim.capacity and len(inside) >= claim.capacity
            if not full or (stuck and all(each.loop is not claim.loop for each in inside)):
                return claim
            if not stuck:
                break
        return None
