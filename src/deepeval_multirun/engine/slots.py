"""A semaphore that works across threads and event loops, and serves the oldest case first."""

from __future__ import annotations

import asyncio
import bisect
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class _Claim:
    priority: int
    capacity: int | None
    owner: object
    loop: asyncio.AbstractEventLoop
    granted: asyncio.Event

    def may_wait_for(self, other: _Claim) -> bool:
        """Only a user's metric can, and then the other is another metric, in another thread."""
        apart = self.owner is not other.owner and self.loop is not other.loop
        return self.owner is not None and apart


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
        self, capacity: int | None, priority: int = 0, owner: object = None
    ) -> AsyncIterator[None]:
        """Enter once fewer than `capacity` are inside. The lowest `priority` goes first.

        `owner` is the user's metric that runs inside, if any. It may cast votes in a thread, so
        when all inside may be waiting for a claim, that one enters too.
        """
        claim = _Claim(priority, capacity, owner, asyncio.get_running_loop(), asyncio.Event())
        try:
            with self._lock:
                bisect.insort(self._waiting, claim, key=lambda each: each.priority)
                self._grant(claim)
                must_wait = claim not in self._held
            if must_wait:
                await claim.granted.wait()
            yield
        finally:
            with self._lock:
                (self._held if claim in self._held else self._waiting).remove(claim)
                self._grant()

    def _inside(self) -> list[_Claim]:
        # After an error DeepEval stops its loop with tasks pending. Those are not in flight.
        with self._lock:
            return [claim for claim in self._held if claim.loop.is_running()]

    def _grant(self, own: _Claim | None = None) -> None:
        while claim := self._next():
            self._waiting.remove(claim)
            self._held.add(claim)
            if claim is not own:
                claim.loop.call_soon_threadsafe(claim.granted.set)

    def _next(self) -> _Claim | None:
        inside = self._inside()
        for claim in (each for each in self._waiting if not each.loop.is_closed()):
            full = claim.capacity and len(inside) >= claim.capacity
            if not full or all(each.may_wait_for(claim) for each in inside):
                return claim
            if any(each.owner is None for each in inside):  # That one will end by itself.
                break
        return None
