"""How one case stands under the limits that a run shares: the queues, the budgets and the delay."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

from deepeval_multirun.engine.budget import Budget, BudgetReservation
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.slots import LastActive

__tracebackhide__ = True


class CaseLimits:
    """A case's place in every queue and its part of every budget. All its votes share one."""

    def __init__(self, run: Run, budgets: Iterable[Budget], most_votes: int, depth: int) -> None:
        self.run = run
        self.depth = depth
        """How many votes enclose this case: 0, unless a user's metric casts votes itself.

        An inner case must not wait for what the outer votes hold. So each depth has queues of its
        own, and only an outermost case reserves from a budget.
        """
        self.reservation = BudgetReservation(budgets if depth == 0 else (), most_votes)
        self.seconds_delayed = 0.0
        """The time for which nothing but `rate_limit_delay` held the case up."""
        self._priority = next(run.case_numbers)
        self._reserving = asyncio.Lock()
        self._votes_in_flight = 0
        self._last_in_flight = 0.0

    def slot(
        self, capacity: int, *queue_name: str, last_active: LastActive | None = None
    ) -> AbstractAsyncContextManager[None]:
        """Holds one of the `capacity` slots of the named queue. The oldest case is served first."""
        slots = self.run.slots(*queue_name, self.depth)
        return slots.hold(capacity, self._priority, last_active)

    async def reserve_budgets(self) -> None:
        """Waits, behind older cases, until the budgets can pay for this one. It does so once."""
        async with self._reserving:
            if self.reservation.is_pending:
                async with self.slot(1, "budget"):
                    await self.reservation.reserve()

    @contextmanager
    def vote_in_flight(self) -> Iterator[None]:
        """Marks the time that a vote is running, which `seconds_delayed` leaves out."""
        self._votes_in_flight += 1
        try:
            yield
        finally:
            self._votes_in_flight -= 1
            self._last_in_flight = time.monotonic()

    async def delay(self, seconds: float) -> None:
        """Sleeps between two votes, and counts the part of that time in which none was running."""
        await asyncio.sleep(seconds)
        if not self._votes_in_flight:
            self.seconds_delayed += min(seconds, time.monotonic() - self._last_in_flight)
