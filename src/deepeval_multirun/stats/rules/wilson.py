from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.intervals import wilson_interval
from deepeval_multirun.stats.rules.base import Outcome, Rule


def compare(interval: tuple[float, float], threshold: float) -> Outcome:
    low, high = interval
    if low > threshold:
        return Outcome.PASS
    return Outcome.FAIL if high < threshold else Outcome.INCONCLUSIVE


@dataclass(frozen=True, kw_only=True)
class Wilson(Rule):
    """Takes every trial, then compares the Wilson interval with the threshold."""

    name: Literal["wilson"] = "wilson"
    threshold: float
    z: float = 1.96

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        if trials < self.limit:
            return None
        return compare(self.interval(passes, trials), self.threshold)

    def next_look(self, trials: int) -> int:
        return self.limit

    def interval(self, passes: int, trials: int, missing: int = 0) -> tuple[float, float]:
        return wilson_interval(passes, trials, self.z)

    def describe(self) -> str:
        return f"a pass rate above {self.threshold:g}, from {self.limit}"
