"""A vote's permit to send requests. Every limit that a user can set is enforced here.

The permit is started once for the vote, which waits for the budget, the delay between votes, a slot
and the circuit breaker. After that, each request waits for its turn under the rate limit.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from deepeval_multirun.engine.breaker import CircuitBreaker
from deepeval_multirun.engine.budget import Budget
from deepeval_multirun.engine.case_limits import CaseLimits
from deepeval_multirun.engine.concurrency import run_in_thread_if
from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.redis_client import RedisRateLimiter
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings

__tracebackhide__ = True

Sleep = Callable[[float], Awaitable[object]]

_RATE_LIMIT_MARGIN = 1.01
"""Requests take uneven times to arrive. This keeps each minute at the provider within the limit."""


def rate_limiter(settings: Settings, run: Run) -> Ledger | RedisRateLimiter:
    """Returns the store that keeps the rate limit and its pauses: Redis, or the run's ledger."""
    url = settings.redis_url
    return run.get_or_create(("pace", url), partial(RedisRateLimiter, url)) if url else run.ledger


@dataclass
class Spacing:
    """Keeps the starts of one judge's votes on one metric `rate_limit_delay` apart."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    next_start: float = 0.0


@dataclass(kw_only=True)
class Permit:
    """Lets one vote send requests. It waits for nothing until started, so a cached vote is free."""

    limits: CaseLimits
    settings: Settings
    budgets: Sequence[Budget]
    spacing: Spacing
    breaker: CircuitBreaker | None
    """The circuit breaker of the vote's judge, or None for a metric that has no judge."""
    case_error: Callable[[], Exception | None]
    """Returns the error that has ended the vote's case, if one has."""
    panel_account: str
    """In a panel, the judge's account, so that its `Retry-After` pauses no other. Otherwise ""."""
    other_panel_members: int
    runs_users_code: bool
    """Whether any of the metric's code is the user's, and not DeepEval's."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """The slots that the permit holds. The vote closes this stack when it ends."""
    started: bool = False
    _is_probe: bool = False
    _open_requests: set[object] = field(default_factory=set)
    _last_request_ended: float = 0.0
    _starting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def max_retries(self) -> int:
        """The retries for a request. A vote that only probes a judge that is down gets none."""
        return 0 if self._is_probe else self.settings.max_retries

    async def start(self) -> None:
        """Waits for the budget, the delay, a slot and the breaker. A second call does nothing."""
        async with self._starting:
            if self.started:
                return
            await self.limits.reserve_budgets()
            delay = self.settings.rate_limit_delay if self._has_a_judge else 0
            # With no delay there is no lock, so a whole wave queues at once, ahead of later cases.
            async with self.spacing.lock if delay else nullcontext():
                self._raise_if_case_has_ended()
                seconds_to_wait = self.spacing.next_start - time.monotonic()
                if seconds_to_wait > 0:
                    await self.limits.delay(seconds_to_wait)
                await self._take_slots()
                self._raise_if_case_has_ended()
                if self.breaker:
                    self._is_probe = await self.held.enter_async_context(self.breaker.admit_vote())
                self.spacing.next_start = time.monotonic() + delay
            self.started = True
            self.held.enter_context(self.limits.vote_in_flight())

    async def single_flight(self, vote_key: str) -> None:
        """Waits until no other vote with this key is running, and then keeps the others out."""
        # Reserve first. A vote that waited for the budget while it kept an identical one out could
        # be waiting for that one's reservation.
        await self.limits.reserve_budgets()
        await self.held.enter_async_context(self.limits.run.slots(vote_key).hold(1))

    async def admit_request(self, *, is_first: bool, blocking_sleep: Sleep | None = None) -> None:
        """Counts one request against the budget, and waits for its turn under the rate limit.

        A synchronous request passes `blocking_sleep`, since it may be blocking the event loop.
        """
        for budget in self.budgets_named("max_requests"):
            self.limits.reservation.spend(budget, 1)
        await self._wait_for_rate_limit(blocking_sleep)
        if is_first:  # A vote that has begun may finish, or what it had paid would be wasted.
            for budget in self.budgets_named("max_cost"):
                self.limits.reservation.raise_if_used_up(budget)

    @contextmanager
    def request_in_progress(self) -> Iterator[None]:
        """Marks the time in which the metric waits for its judge, and so is not idle."""
        token = object()
        self._open_requests.add(token)
        try:
            yield
        finally:
            self._open_requests.remove(token)
            self._last_request_ended = time.monotonic()

    def pause_requests(self, seconds: float) -> None:
        """Holds back every request that shares the rate limit, as a `Retry-After` asks."""
        rate_limiter(self.settings, self.limits.run).pause(seconds, self.panel_account)

    def charge(self, dollars: float | None) -> None:
        """Books the cost of one run of the metric that sent requests."""
        self.limits.reservation.paid_votes += 1
        for budget in self.budgets_named("max_cost"):
            self.limits.reservation.charge(budget, dollars or 0)

    def thread_slot(self) -> AbstractAsyncContextManager[None]:
        """Holds a thread for a metric that has `async_mode` off, which may not be thread-safe.

        Such metrics run one at a time, unless the user passed `max_concurrency` as an argument.
        """
        was_passed = self.settings.as_given("max_concurrency").source == "argument"
        return self._slot(self.settings.max_concurrency if was_passed else 1, "threads")

    def budgets_named(self, name: str) -> list[Budget]:
        return [budget for budget in self.budgets if budget.name == name]

    @property
    def _has_a_judge(self) -> bool:
        return self.breaker is not None

    async def _wait_for_rate_limit(self, blocking_sleep: Sleep | None) -> None:
        limiter = rate_limiter(self.settings, self.limits.run)
        max_rpm = self.settings.max_rpm
        interval = 60 * _RATE_LIMIT_MARGIN / max_rpm if max_rpm else 0.0
        take_turn = partial(limiter.take_turn, interval, self.panel_account)
        if blocking_sleep:
            while seconds := take_turn():
                await blocking_sleep(seconds)
            return
        # Requests queue here, so that only the first of them polls the limiter.
        async with self.limits.slot(1, "turn", self.panel_account) if max_rpm else nullcontext():
            while seconds := await run_in_thread_if(limiter.blocks, take_turn):
                await asyncio.sleep(seconds)

    async def _take_slots(self) -> None:
        capacity = self.settings.max_concurrency
        if self.other_panel_members:
            # A judge that has been told to wait must leave a slot for each of the others.
            own_share = max(capacity - self.other_panel_members, 1)
            await self.held.enter_async_context(self._slot(own_share, "votes", self.panel_account))
        await self.held.enter_async_context(self._slot(capacity, "votes"))

    def _slot(self, capacity: int, *queue_name: str) -> AbstractAsyncContextManager[None]:
        last_active = self._last_active if self.runs_users_code else None
        return self.limits.slot(capacity, *queue_name, last_active=last_active)

    def _last_active(self) -> float:
        return time.monotonic() if self._open_requests else self._last_request_ended

    def _raise_if_case_has_ended(self) -> None:
        if error := self.case_error():
            raise error
        if self._has_a_judge:
            for budget in self.budgets:
                self.limits.reservation.raise_if_used_up(budget)
