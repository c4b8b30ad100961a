"""When and how soon to try again."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import tenacity

from deepeval_multirun.engine.faults import Fault, classify, retry_after
from deepeval_multirun.engine.limits import Limits

__tracebackhide__ = True

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30


async def retried(
    attempt: Callable[[], Awaitable[T]], limits: Limits, eligible: Callable[[], bool]
) -> T:
    """`attempt`, tried again after each passing fault while `eligible` says so."""
    retrying = tenacity.AsyncRetrying(**_policy(limits, eligible))
    try:
        return await retrying(attempt)
    finally:
        # It refers to itself, which would leave every vote for the garbage collector to find.
        retrying.iter_state.reset()


def retried_blocking(attempt: Callable[[], T], limits: Limits, abandoned: threading.Event) -> T:
    """`retried` for synchronous code, which cannot be cancelled and so is told to stop."""
    policy = _policy(limits, lambda: not abandoned.is_set())
    return tenacity.Retrying(sleep=abandoned.wait, **policy)(attempt)  # type: ignore[arg-type]


def _policy(limits: Limits, eligible: Callable[[], bool]) -> dict[str, Any]:
    def worth_retrying(error: BaseException) -> bool:
        if (
            not isinstance(error, Exception)
            or classify(error) is not Fault.TRANSIENT
            or not eligible()
        ):
            return False
        if seconds := retry_after(error):
            limits.pause(seconds)  # The next try waits for it too, like every other request.
        return True

    backoff = tenacity.wait_exponential(FIRST_WAIT_SECONDS, max=_LONGEST_WAIT_SECONDS)
    return {
        "retry": tenacity.retry_if_exception(worth_retrying),
        "stop": tenacity.stop_after_attempt(1 + limits.settings.max_retries),
        "wait": backoff + tenacity.wait_random(0, FIRST_WAIT_SECONDS),
        "reraise": True,
    }
