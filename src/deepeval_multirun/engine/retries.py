"""When and how soon to try again: one policy, for a request and for a whole vote."""

from __future__ import annotations

import random
from collections.abc import Callable

from deepeval_multirun.engine.faults import Fault, causes, classify, retry_after

FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_GIVEN_UP = "multirun_given_up"

_jitter = random.Random()  # Its own, so that a user's seeded sequence stays as it is.


class Retries:
    def __init__(self, most: int, pause: Callable[[float], None]) -> None:
        """`pause` holds back the next try, and every other request that shares its limit."""
        self._most, self._pause = most, pause
        self.made = 0

    def wait_after(self, error: Exception) -> float | None:
        """The seconds before the next try, or None to give up, here and in any retries outside."""
        if classify(error) is not Fault.TRANSIENT or _was_given_up(error):
            return None
        if seconds := retry_after(error):
            self._pause(seconds)
        if self.made == self._most:
            vars(error)[_GIVEN_UP] = True
            return None
        backoff = min(FIRST_WAIT_SECONDS * 2.0**self.made, _LONGEST_WAIT_SECONDS)
        self.made += 1
        return backoff + _jitter.uniform(0, FIRST_WAIT_SECONDS)


def _was_given_up(error: BaseException) -> bool:
    return any(_GIVEN_UP in vars(each) for each in (error, *causes(error)))
