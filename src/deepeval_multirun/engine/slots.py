"""A semaphore that works across threads and event loops, and serves the oldest case first."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


@dataclass(order=True)
class _Claim:
    priority: int
    arrival: int
    capacity: int | None = field(compare=False)
    granted: asyncio.Future[None] = field(compare=False)
    withdrawn: bool = field(default=False, compare=False)

    def wake(self) -> None:
        if not self.granted.done():
            self.granted.set_result(None)


class Slots:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._arrivals = itertools.count()
        self._waiting: list[_Claim] = []
        self._held: dict[int, asyncio.AbstractEventLoop] = {}

    @property
    def busy(self) -> bool:
        return self._inside() > 0

    @asynccontextmanager
    async def hold(self, capacity: int | None, priority: int = 0) -> AsyncIterator[None]:
        """Enter once fewer than `capacity` are inside. The lowest `priority` goes first."""
        granted = asyncio.get_running_loop().create_future()
        claim = _Claim(priority, next(self._arrivals), capacity, granted)
        try:
            with self._lock:
                heapq.heappush(self._waiting, claim)
                self._grant(claim)
                must_wait = claim.arrival not in self._held
            if must_wait:
                await granted
            yield
        finally:
            with self._lock:
                claim.withdrawn = True
                self._held.pop(claim.arrival, None)
                self._grant()

    def _inside(self) -> int:
        # After an error DeepEval stops its loop with tasks pending. Those are not in flight.
        with self._lock:
            return sum(loop.is_running() for loop in self._held.values())

    def _grant(self, own: _Claim | None = None) -> None:
        while self._waiting:
            claim = self._waiting[0]
            loop = claim.granted.get_loop()
            wanted = not claim.withdrawn and not loop.is_closed()
            if wanted and claim.capacity and self._inside() >= claim.capacity:
                return
            heapq.heappop(self._waiting)
            if wanted:
                self._held[claim.arrival] = loop
                if claim is not own:
                    loop.call_soon_threadsafe(claim.wake)
