"""The rule that decides a pass rate from a fixed number of samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.intervals import wilson_interval
from deepeval_multirun.stats.rules.base import Outcome, Rule


def outcome_of_interval(interval: tuple[float, float], threshold: float) -> Outcome:
    """Returns PASS for an interval above the threshold, FAIL below it, and else INCONCLUSIVE."""
    low, high = interval
    if low > threshold:
        return Outcome.PASS
    if high < threshold:
        return Outcome.FAIL
    return Outcome.INCONCLUSIVE


@dataclass(frozen=True, kw_only=True)
class Wilson(Rule):
    """Draws all `limit` trials, and then compares the Wilson score interval with the threshold."""

    name: Literal["wilson"] = "wilson"
    threshold: float
    z: float = 1.96

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        if trials < self.limit:
            return None
        return outcome_of_interval(self.interval(passes, trials), self.threshold)

    def next_look(self, trials: int) -> int:
        return self.limit

    def interval(self, passes: int, trials: int, missing: int = 0) -> tuple[float, float]:
        """Returns the interval of the pass rate. Only `Sequential` has a use for `missing`."""
        return wilson_interval(passes, trials, self.z)

    def describe(self) -> str:
        return f"a pass rate above {self.threshold:g}, from {self.limit}"
