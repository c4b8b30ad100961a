"""The rule that decides a pass rate batch by batch, and still keeps its error rates.

It is a group sequential test with an alpha-spending function. A PASS and a FAIL may each be wrong
with the chance that `z` implies. That allowance is released as the square root of the share of
samples used. Each *look*, which is the test after a batch, spends what it can of the allowance, by
the exact distribution of the series that are still undecided when the true rate is the threshold.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.stats.distributions import Distribution, binomial, convolve
from deepeval_multirun.stats.intervals import normal_tail, wilson_interval
from deepeval_multirun.stats.rules.base import Outcome, Rule


@dataclass(frozen=True, kw_only=True)
class Sequential(Rule):
    """Stops after the first batch that shows the pass rate to be above or below the threshold."""

    name: Literal["sequential"] = "sequential"
    threshold: float
    first: int = 8
    """The number of trials before the first look."""
    batch: int = 8
    """The number of trials between two looks."""
    z: float = 1.96

    def __post_init__(self) -> None:
        super().__post_init__()
        UserValue("threshold", self.threshold).fraction()
        UserValue("first", self.first).count()
        UserValue("batch", self.batch).count()
        UserValue("z", self.z).positive()

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        is_a_look = trials > 0 and self.next_look(trials - 1) == trials
        if not is_a_look:
            return None
        boundary = _boundaries_of(self).at(trials)
        if passes >= boundary.fewest_to_pass:
            return Outcome.PASS
        if passes <= boundary.most_to_fail:
            return Outcome.FAIL
        return Outcome.INCONCLUSIVE if trials == self.limit else None

    def next_look(self, trials: int) -> int:
        batches = max(0, (trials - self.first) // self.batch + 1)
        return min(self.first + batches * self.batch, self.limit)

    def interval(self, passes: int, trials: int, missing: int = 0) -> tuple[float, float]:
        """Returns the Wilson interval, widened to exclude the threshold only if this look decides.

        `missing` counts the trials that ended in an error, which `trials` leaves out.
        """
        look = trials + missing
        boundary = _boundaries_of(self).at(look)
        z_to_pass = self.z_score(boundary.fewest_to_pass - 0.5, look)
        z_to_fail = -self.z_score(boundary.most_to_fail + 0.5, look)
        low, _ = wilson_interval(passes, trials, max(self.z, z_to_pass))
        _, high = wilson_interval(passes, trials, max(self.z, z_to_fail))
        return low, high

    def z_score(self, passes: float, trials: int) -> float:
        """Returns by how many standard deviations the passes exceed those at the threshold."""
        expected = trials * self.threshold
        return (passes - expected) / math.sqrt(expected * (1 - self.threshold))

    def describe(self) -> str:
        return f"a pass rate above {self.threshold:g}, from at most {self.limit}"


class _Boundary(NamedTuple):
    """The numbers of passes that decide at one look."""

    most_to_fail: int
    fewest_to_pass: int


class _Boundaries:
    """Computes a rule's boundaries look by look, so that a high limit costs nothing until used."""

    def __init__(self, rule: Sequential) -> None:
        self._rule = rule
        self._by_look: dict[int, _Boundary] = {}
        self._trials = 0
        self._undecided: Distribution = {0: 1.0}
        self._alpha_spent = {Outcome.PASS: 0.0, Outcome.FAIL: 0.0}
        self._lock = threading.Lock()

    def at(self, look: int) -> _Boundary:
        """Returns the boundary of the look that comes after this number of trials."""
        with self._lock:
            while self._trials < look:
                batch = self._rule.next_look(self._trials) - self._trials
                self._undecided = convolve(self._undecided, binomial(batch, self._rule.threshold))
                self._trials += batch
                self._by_look[self._trials] = _Boundary(
                    most_to_fail=self._spend_alpha(Outcome.FAIL),
                    fewest_to_pass=self._spend_alpha(Outcome.PASS),
                )
            return self._by_look[look]

    def _spend_alpha(self, outcome: Outcome) -> int:
        """Gives `outcome` to the most extreme numbers of passes, while the allowance lasts.

        Returns the least extreme number of passes that gets the outcome.
        """
        rule = self._rule
        allowance = normal_tail(rule.z) * math.sqrt(self._trials / rule.limit)
        direction = 1 if outcome is Outcome.PASS else -1
        passes = max(self._undecided) if outcome is Outcome.PASS else min(self._undecided)
        while direction * rule.z_score(passes, self._trials) > rule.z:
            if self._alpha_spent[outcome] + self._undecided.get(passes, 0.0) > allowance:
                break
            self._alpha_spent[outcome] += self._undecided.pop(passes, 0.0)
            passes -= direction
        return passes + direction


@lru_cache(maxsize=64)
def _boundaries_of(rule: Sequential) -> _Boundaries:
    return _Boundaries(rule)
