"""The one retry loop. It serves a single request, and a whole vote whose reply was unreadable."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from deepeval_multirun.engine.faults import Fault, classify_fault, error_chain, retry_after
from deepeval_multirun.engine.permit import Permit, Sleep
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_RETRIES_USED_UP = "multirun_given_up"
"""The attribute that marks an error whose retries have all been made."""

_jitter = random.Random()  # A generator of our own leaves a user's seeded sequence as it is.


async def with_retries(attempt: Callable[[], Awaitable[T]], permit: Permit, sleep: Sleep) -> T:
    """Calls `attempt`, and calls it again with exponential backoff after a transient fault.

    A request's loop runs inside its vote's loop. So that the two do not multiply, an error that
    has used up its retries is marked, and the outer loop lets it through.
    """
    retries_made = 0
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not _is_worth_retrying(error):
                raise
            if seconds := retry_after(error):
                permit.pause_requests(seconds)
            if retries_made >= permit.max_retries:
                vars(error)[_RETRIES_USED_UP] = True
                raise
        backoff = min(FIRST_WAIT_SECONDS * 2.0**retries_made, _LONGEST_WAIT_SECONDS)
        await sleep(backoff + _jitter.uniform(0, FIRST_WAIT_SECONDS))
        retries_made += 1


def _is_worth_retrying(error: Exception) -> bool:
    if any(_RETRIES_USED_UP in vars(link) for link in (error, *error_chain(error))):
        return False
    return not isinstance(error, MultiRunError) and classify_fault(error) is Fault.TRANSIENT
