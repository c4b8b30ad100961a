"""What a vote waits for before it starts, and a request before it is sent."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from typing import TypeVar

from deepeval_multirun.engine.budget import Budget
from deepeval_multirun.engine.concurrency import in_thread
from deepeval_multirun.engine.ledger import run_ledger
from deepeval_multirun.engine.redis_pace import RedisPace
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.engine.slots import Slots

__tracebackhide__ = True

T = TypeVar("T")

# Requests take uneven times to arrive; this keeps a minute at the provider within the limit.
_MARGIN = 1.01

_in_flight = Slots()
_queue_for_turn = Slots()
_redis_pace = cache(RedisPace)


class Limits:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._pace = _redis_pace(settings.redis_url) if settings.redis_url else run_ledger()
        self._interval = 60 * _MARGIN / settings.max_rpm if settings.max_rpm else 0.0
        self._requests = Budget(settings, "max_requests") if settings.max_requests else None
        self._cost = Budget(settings, "max_cost") if settings.max_cost else None
        self._blocks = any(each.blocks for each in (self._pace, self._requests, self._cost) if each)

    def slot(self, priority: int) -> AbstractAsyncContextManager[None]:
        return _in_flight.hold(self.settings.max_concurrency, priority)

    async def admit(self, priority: int, *, starts_vote: bool = False) -> None:
        """Wait until one request may be sent. They queue, so that only one polls the ledger."""
        if self._requests:
            await self._off_loop(self._count_request)
        async with _queue_for_turn.hold(1, priority) if self._interval else nullcontext():
            while wait := await self._off_loop(self._take_turn):
                await asyncio.sleep(wait)
        if starts_vote and (cost := self._cost):
            await self._off_loop(lambda: cost.take(0))

    def admit_blocking(self, abandoned: threading.Event) -> None:
        """`admit` for synchronous code. It cannot queue, as it may be blocking the queue's loop."""
        self._count_request()
        while (wait := self._take_turn()) and not abandoned.wait(wait):
            pass

    def pause(self, seconds: float) -> None:
        """Hold back everything that shares the limit."""
        self._pace.pause(seconds)

    async def charge(self, dollars: float | None) -> None:
        if dollars and (cost := self._cost):
            await self._off_loop(lambda: cost.charge(dollars))

    def _count_request(self) -> None:
        if self._requests:
            self._requests.take(1)

    def _take_turn(self) -> float:
        return self._pace.take_turn(self._interval)

    async def _off_loop(self, function: Callable[[], T]) -> T:
        return await in_thread(function) if self._blocks else function()
