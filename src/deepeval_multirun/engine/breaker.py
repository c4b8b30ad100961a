"""Stops paying for a judge that gives no usable reply, and notices when it is back."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from deepeval_multirun.engine.run import Run
from deepeval_multirun.errors import JudgeUnavailableError

__tracebackhide__ = True

# Both, with no usable reply between. Chance gives 20 faults in a row once in a million at 50%.
_CASES, _REQUESTS = 3, 20
CERTAIN = 7
"""What a fault such as a wrong key counts for, so that three cases are enough."""
_PROBE_EVERY_CASES, _PROBE_EVERY_SECONDS = 8, 10
_POLL_SECONDS = 0.02


class Breaker:
    """One case's view of one judge. The counts are in the ledger, and so those of all workers."""

    def __init__(self, run: Run, account: str, name: str, depth: int, *, insist: bool) -> None:
        """With `insist`, the case probes a judge that is down even if no probe is due."""
        self._ledger, self._name, self._insist = run.ledger, name, insist
        self._in_flight = run.slots("judge", account, depth)
        self._key = f"breaker {account} "
        self._counted = self._asked = False

    @asynccontextmanager
    async def vote(self) -> AsyncIterator[bool]:
        """Raises if the judge is down. Gives True if this vote is a probe, to be tried once."""
        # Faults come back sooner than replies, so hear the votes in flight before giving up.
        while (cause := self._cause()) and self._in_flight.busy:
            await asyncio.sleep(_POLL_SECONDS)
        if cause and not self._may_probe():
            raise JudgeUnavailableError(
                f"The judge {self._name} gave no usable reply for several cases in a row, so it "
                f"is now asked only now and then, to see whether it is back. It last said: {cause}"
            )
        async with self._in_flight.hold(None):
            yield bool(cause)

    def replied(self) -> None:
        self._counted = False
        with self._ledger.open() as values:
            for part in ("cases", "requests", "passed over"):
                values[self._key + part] = 0

    def failed(self, requests: int, cause: str) -> None:
        """Of a vote that is lost, after all its retries."""
        with self._ledger.open() as values:
            values[self._key + "cases"] += not self._counted
            values[self._key + "requests"] += requests
            values.update({self._key + "cause": cause, self._key + "tried": time.time()})
        self._counted = self._asked = True

    def _cause(self) -> str | None:
        with self._ledger.open() as values:
            cases, requests = values[self._key + "cases"], values[self._key + "requests"]
            return (
                values[self._key + "cause"] if cases >= _CASES and requests >= _REQUESTS else None
            )

    def _may_probe(self) -> bool:
        if self._asked:
            return False
        self._asked = True
        with self._ledger.open() as values:
            values[self._key + "passed over"] += 1
            due = (
                self._insist
                or values[self._key + "passed over"] >= _PROBE_EVERY_CASES
                or time.time() - values[self._key + "tried"] >= _PROBE_EVERY_SECONDS
            )
            if due:
                values.update({self._key + "passed over": 0, self._key + "tried": time.time()})
        return bool(due)
