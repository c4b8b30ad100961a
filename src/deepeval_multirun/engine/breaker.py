"""A circuit breaker, which stops paying for a judge that gives no usable reply.

The judge counts as down once several cases in a row have lost votes to it. Its votes are then
refused without a request, except for an occasional *probe*: one vote, with no retries, that finds
out whether the judge is back. Any usable reply resets the counts.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from deepeval_multirun.engine.run import Run
from deepeval_multirun.errors import JudgeUnavailableError

__tracebackhide__ = True

# A judge is down when both counts are reached with no usable reply in between. If half of all
# requests failed at random, 20 failures in a row would come once in a million.
_FAILED_CASES_TO_TRIP = 3
_FAILED_REQUESTS_TO_TRIP = 20
FATAL_FAULT_WEIGHT = 7
"""The failed requests that a fault such as a wrong key counts as, so that three cases suffice."""
_PROBE_EVERY_CASES = 8
_PROBE_EVERY_SECONDS = 10
_POLL_SECONDS = 0.02


class CircuitBreaker:
    """One case's view of one judge. The counts are in the ledger, so all workers share them."""

    def __init__(
        self, run: Run, account: str, name: str, depth: int, *, always_probe: bool
    ) -> None:
        """Opens the breaker of the judge that `account` identifies and that messages call `name`.

        `depth` is how many other votes this case is nested in. With `always_probe`, the case
        probes a judge that is down even if no probe is due.
        """
        self._ledger = run.ledger
        self._judge_name = name
        self._always_probe = always_probe
        self._votes_in_flight = run.slots("judge", account, depth)
        self._case_is_counted = False
        self._case_had_its_chance = False
        """Whether this case has already lost a vote to the judge, or asked to probe it."""

        prefix = f"breaker {account}"
        self._failed_cases_key = f"{prefix} cases"
        self._failed_requests_key = f"{prefix} requests"
        self._refused_cases_key = f"{prefix} passed over"
        self._last_error_key = f"{prefix} cause"
        self._last_tried_key = f"{prefix} tried"

    @asynccontextmanager
    async def admit_vote(self) -> AsyncIterator[bool]:
        """Admits one vote, and yields whether it is a probe, which must not be retried.

        Raises JudgeUnavailableError if the judge is down and no probe is due.
        """
        # Faults come back sooner than replies, so wait for the votes in flight before giving up.
        error = self._error_if_down()
        while error and self._votes_in_flight.busy:
            await asyncio.sleep(_POLL_SECONDS)
            error = self._error_if_down()
        is_down = bool(error)
        if is_down and not self._claim_probe():
            raise JudgeUnavailableError(
                f"The judge {self._judge_name} gave no usable reply for several cases in a row, so "
                "it is now asked only now and then, to see whether it is back. It last said: "
                f"{error}"
            )
        async with self._votes_in_flight.hold(None):
            yield is_down

    def record_reply(self) -> None:
        """Records a usable reply, which resets the counts."""
        self._case_is_counted = False
        with self._ledger.open() as values:
            values[self._failed_cases_key] = 0
            values[self._failed_requests_key] = 0
            values[self._refused_cases_key] = 0

    def record_failure(self, requests: int, cause: str) -> None:
        """Records a vote that is missing after all its retries, and the requests that it took."""
        with self._ledger.open() as values:
            if not self._case_is_counted:
                values[self._failed_cases_key] += 1
            values[self._failed_requests_key] += requests
            values[self._last_error_key] = cause
            values[self._last_tried_key] = time.time()
        self._case_is_counted = True
        self._case_had_its_chance = True

    def _error_if_down(self) -> str | None:
        """Returns the judge's last error if it counts as down, and None otherwise."""
        with self._ledger.open() as values:
            is_down = (
                values[self._failed_cases_key] >= _FAILED_CASES_TO_TRIP
                and values[self._failed_requests_key] >= _FAILED_REQUESTS_TO_TRIP
            )
            return values[self._last_error_key] if is_down else None

    def _claim_probe(self) -> bool:
        """Returns True if this case may probe the judge now. Each case can ask only once."""
        if self._case_had_its_chance:
            return False
        self._case_had_its_chance = True
        with self._ledger.open() as values:
            values[self._refused_cases_key] += 1
            is_due = (
                self._always_probe
                or values[self._refused_cases_key] >= _PROBE_EVERY_CASES
                or time.time() - values[self._last_tried_key] >= _PROBE_EVERY_SECONDS
            )
            if is_due:
                values[self._refused_cases_key] = 0
                values[self._last_tried_key] = time.time()
        return bool(is_due)
