"""The one retry loop, for a request and for a whole vote."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from deepeval_multirun.engine.faults import Fault, causes, classify, retry_after
from deepeval_multirun.engine.permit import Permit, Sleep
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_GIVEN_UP = "multirun_given_up"

_jitter = random.Random()  # Its own, so that a user's seeded sequence stays as it is.


async def retried(attempt: Callable[[], Awaitable[T]], permit: Permit, sleep: Sleep) -> T:
    """What is given up here is not tried again by any loop around this one."""
    made = 0
    while True:
        try:
            return await attempt()
        except Exception as error:
            given_up = any(_GIVEN_UP in vars(each) for each in (error, *causes(error)))
            if (
                given_up
                or isinstance(error, MultiRunError)
                or classify(error) is not Fault.TRANSIENT
            ):
                raise
            if seconds := retry_after(error):
                permit.pause(seconds)
            if made >= permit.retries:
                vars(error)[_GIVEN_UP] = True
                raise
        backoff = min(FIRST_WAIT_SECONDS * 2.0**made, _LONGEST_WAIT_SECONDS)
        await sleep(backoff + _jitter.uniform(0, FIRST_WAIT_SECONDS))
        made += 1
