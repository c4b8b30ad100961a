from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.k_of_n import majority, settled


@dataclass(frozen=True, kw_only=True)
class Cascade(Rule):
    """One judge, and the others only if its score is near the threshold. Then the mean decides.

    It reads scores, so its counts say little: to any statistic, its verdict is one trial.
    """

    name: Literal["cascade"] = "cascade"
    margin: float

    def is_clear(self, score: float, threshold: float) -> bool:
        # Rounded, or 0.65 would be more than 0.15 from 0.5.
        return round(abs(score - threshold), 9) > self.margin

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        """For votes that have no threshold to be near."""
        return settled(passes, trials, majority(self.limit), self.limit)

    def describe(self) -> str:
        return f"one score over {self.margin:g} from the threshold, or the mean of {self.limit}"
