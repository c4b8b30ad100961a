"""When and how soon to try again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenacity import retry_if_exception, stop_after_attempt, wait_exponential, wait_random

from deepeval_multirun.engine.faults import Fault, classify, retry_after
from deepeval_multirun.engine.limits import Limits

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30


def retry_policy(limits: Limits, eligible: Callable[[], bool]) -> dict[str, Any]:
    """The arguments for tenacity's `Retrying` and `AsyncRetrying` alike."""

    def worth_retrying(error: BaseException) -> bool:
        if (
            not isinstance(error, Exception)
            or classify(error) is not Fault.PASSING
            or not eligible()
        ):
            return False
        if seconds := retry_after(error):
            limits.pause(seconds)  # The next try waits for it too, like every other request.
        return True

    backoff = wait_exponential(FIRST_WAIT_SECONDS, max=_LONGEST_WAIT_SECONDS)
    return {
        "retry": retry_if_exception(worth_retrying),
        "stop": stop_after_attempt(1 + limits.settings.max_retries),
        "wait": backoff + wait_random(0, FIRST_WAIT_SECONDS),
        "reraise": True,
    }
