"""The rule of the "cascade" strategy, which asks further judges only about close scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deepeval_multirun.stats.rules.base import Outcome, Rule
from deepeval_multirun.stats.rules.k_of_n import majority, outcome_if_certain


@dataclass(frozen=True, kw_only=True)
class Cascade(Rule):
    """Asks one judge, and if its score is near the threshold, lets the mean of all judges decide.

    It is the only rule that reads scores, so `CascadeTally` in `engine/tally.py` carries it out.
    Its counts say little, and any statistic treats its verdict as one trial.
    """

    name: Literal["cascade"] = "cascade"
    margin: float
    """A score is near the threshold if it is at most this far from it."""

    def is_clear(self, score: float, threshold: float) -> bool:
        """Returns whether the first judge's score is far enough from the threshold to decide."""
        # Without rounding, 0.65 would be more than 0.15 from 0.5.
        return round(abs(score - threshold), 9) > self.margin

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        """Decides by majority. This serves only for votes that have no threshold to be near."""
        return outcome_if_certain(passes, trials, majority(self.limit), self.limit)

    def describe(self) -> str:
        return f"one score over {self.margin:g} from the threshold, or the mean of {self.limit}"
