"""The one object that says whether a request may be sent."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from deepeval_multirun.engine.breaker import Breaker
from deepeval_multirun.engine.budget import Budget, Ticket
from deepeval_multirun.engine.concurrency import off_loop
from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.redis_pace import RedisPace
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings

__tracebackhide__ = True

Sleep = Callable[[float], Awaitable[object]]

# Requests take uneven times to arrive; this keeps a minute at the provider within the limit.
_MARGIN = 1.01


def pace_of(settings: Settings, run: Run) -> Ledger | RedisPace:
    """Where the rate limit and its pauses are kept."""
    url = settings.redis_url
    return run.shared(("pace", url), partial(RedisPace, url)) if url else run.ledger


@dataclass
class Spacing:
    """Keeps the starts of one judge's votes on a metric `rate_limit_delay` apart."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    next_start: float = 0.0


@dataclass(kw_only=True)
class Permit:
    """Of one vote. It waits for nothing until it is started, so a cached vote is free."""

    ticket: Ticket
    settings: Settings
    budgets: Sequence[Budget]
    spacing: Spacing
    breaker: Breaker | None
    """None for a metric that has no judge."""
    stop: Callable[[], Exception | None]
    """What ended the case, if anything has."""
    seat: str
    """In a panel, the judge whose pause applies; else "", which is the pause of all."""
    other_seats: int
    runs_users_code: bool
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Its slots, which the vote gives up when it ends."""
    started: bool = False
    _probing: bool = False
    _asking: list[None] = field(default_factory=list)
    _last_asked: float = 0.0
    _starting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def retries(self) -> int:
        return 0 if self._probing else self.settings.max_retries

    async def start(self) -> None:
        """Wait for the budget, the delay, a slot and the breaker. Once a vote."""
        async with self._starting:
            if self.started:
                return
            await self.ticket.set_aside()
            delay = self.settings.rate_limit_delay if self.breaker else 0
            # With no delay, a whole wave queues for slots at once, ahead of later cases.
            async with self.spacing.lock if delay else nullcontext():
                self._refuse_if_ended()
                if (wait := self.spacing.next_start - time.monotonic()) > 0:
                    await self._delay(wait)
                await self._take_a_slot()
                self._refuse_if_ended()
                if self.breaker:
                    self._probing = await self.held.enter_async_context(self.breaker.vote())
                self.spacing.next_start = time.monotonic() + delay
            self.started = True
            self._count_in_flight(1)
            self.held.callback(self._count_in_flight, -1)

    async def be_the_only(self, vote: str) -> None:
        """Wait for any other of that name. Whoever holds this must not wait for the budget."""
        await self.ticket.set_aside()
        await self.held.enter_async_context(self.ticket.run.slots(vote).hold(1))

    async def send(self, *, first: bool, blocking: Sleep | None = None) -> None:
        """Count one request, and wait for its turn under the rate limit.

        Synchronous code sleeps with `blocking`. It cannot queue: it may be blocking the loop.
        """
        self._spend("max_requests", 1)
        pace, rpm = pace_of(self.settings, self.ticket.run), self.settings.max_rpm
        take_turn = partial(pace.take_turn, 60 * _MARGIN / rpm if rpm else 0.0, self.seat)
        # The others queue, so that only one polls the ledger.
        async with (
            self.ticket.queue(1, "turn", self.seat) if rpm and not blocking else nullcontext()
        ):
            while wait := await off_loop(pace.blocks and not blocking, take_turn):
                await (blocking or asyncio.sleep)(wait)
        if first:  # A vote that has started is let finish.
            self._spend("max_cost", 0)

    @contextmanager
    def asking(self) -> Iterator[None]:
        self._asking.append(None)
        try:
            yield
        finally:
            self._asking.pop()
            self._last_asked = time.monotonic()

    def pause(self, seconds: float) -> None:
        """Hold back every request that shares the limit."""
        pace_of(self.settings, self.ticket.run).pause(seconds, self.seat)

    def charge(self, dollars: float | None) -> None:
        """After a try that sent requests."""
        self.ticket.paid_votes += 1
        self._spend("max_cost", dollars or 0, refusable=False)

    def alone(self) -> AbstractAsyncContextManager[None]:
        """Unless its user asks for more by name, a metric with async off gets one thread."""
        asked = self.settings.source("max_concurrency").source == "argument"
        most = self.settings.max_concurrency if asked else 1
        return self._queue(most, "threads")

    def _queue(self, capacity: int, *name: str) -> AbstractAsyncContextManager[None]:
        def busy_at() -> float:
            return time.monotonic() if self._asking else self._last_asked

        return self.ticket.queue(capacity, *name, busy_at=busy_at if self.runs_users_code else None)

    async def _delay(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if not self.ticket.in_flight:
            self.ticket.delayed += min(seconds, time.monotonic() - self.ticket.last_busy)

    def _count_in_flight(self, change: int) -> None:
        self.ticket.in_flight += change
        self.ticket.last_busy = time.monotonic()

    async def _take_a_slot(self) -> None:
        most, enter = self.settings.max_concurrency, self.held.enter_async_context
        if self.other_seats:  # A judge that is told to wait must not sit in every slot.
            await enter(self._queue(max(most - self.other_seats, 1), "votes", self.seat))
        await enter(self._queue(most, "votes"))

    def _refuse_if_ended(self) -> None:
        if stop := self.stop():
            raise stop
        for budget in self.budgets if self.breaker else ():
            self.ticket.spend(budget, 0)

    def _spend(self, name: str, amount: float, *, refusable: bool = True) -> None:
        for budget in self.budgets:
            if budget.name == name:
                self.ticket.spend(budget, amount, refusable=refusable)
