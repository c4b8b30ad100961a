"""A rate test that may stop after any batch and still keeps its error rates.

Each side may be wrong with the chance that `z` implies. That allowance is released as the square
root of the share of samples used, and each look spends what it can, by the exact distribution of
the runs still undecided when the true rate equals the threshold.
"""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from deepeval_multirun.core.checks import Given
from deepeval_multirun.stats.distributions import Chances, add, binomial
from deepeval_multirun.stats.intervals import normal_tail, wilson_interval
from deepeval_multirun.stats.rules.base import Outcome, Rule


@dataclass(frozen=True, kw_only=True)
class Sequential(Rule):
    name: Literal["sequential"] = "sequential"
    threshold: float
    first: int = 8
    batch: int = 8
    z: float = 1.96

    def __post_init__(self) -> None:
        super().__post_init__()
        Given("threshold", self.threshold).fraction()
        Given("first", self.first).count()
        Given("batch", self.batch).count()
        Given("z", self.z).positive()

    def verdict(self, passes: int, trials: int) -> Outcome | None:
        if trials == 0 or self.next_look(trials - 1) != trials:
            return None
        fail_at, pass_at = _boundaries(self).at(trials)
        if passes >= pass_at:
            return Outcome.PASS
        if passes <= fail_at:
            return Outcome.FAIL
        return Outcome.INCONCLUSIVE if trials == self.limit else None

    def next_look(self, trials: int) -> int:
        batches = max(0, (trials - self.first) // self.batch + 1)
        return min(self.first + batches * self.batch, self.limit)

    def interval(self, passes: int, trials: int, missing: int = 0) -> tuple[float, float]:
        """The Wilson interval, widened to exclude the threshold just when this look decides."""
        look = trials + missing
        fail_at, pass_at = _boundaries(self).at(look)
        low, _ = wilson_interval(passes, trials, max(self.z, self.z_score(pass_at - 0.5, look)))
        _, high = wilson_interval(passes, trials, max(self.z, -self.z_score(fail_at + 0.5, look)))
        return low, high

    def z_score(self, passes: float, trials: int) -> float:
        expected = trials * self.threshold
        return (passes - expected) / math.sqrt(expected * (1 - self.threshold))

    def describe(self) -> str:
        return f"a pass rate above {self.threshold:g}, from at most {self.limit}"


class _Boundaries:
    """Worked out look by look, so that a case that stops soon never pays for a high limit."""

    def __init__(self, rule: Sequential) -> None:
        self._rule = rule
        self._known: dict[int, tuple[int, int]] = {}
        self._trials = 0
        self._undecided: Chances = {0: 1.0}
        self._spent = {+1: 0.0, -1: 0.0}
        self._lock = threading.Lock()

    def at(self, look: int) -> tuple[int, int]:
        """The most passes that fail, and the fewest that pass."""
        with self._lock:
            while self._trials < look:
                step = self._rule.next_look(self._trials) - self._trials
                self._undecided = add(self._undecided, binomial(step, self._rule.threshold))
                self._trials += step
                self._known[self._trials] = self._spend(-1), self._spend(+1)
            return self._known[look]

    def _spend(self, side: int) -> int:
        """Decide the extreme counts on one side while the allowance lasts; give the last one."""
        rule = self._rule
        allowance = normal_tail(rule.z) * math.sqrt(self._trials / rule.limit)
        passes = max(self._undecided) if side > 0 else min(self._undecided)
        while side * rule.z_score(passes, self._trials) > rule.z:
            if self._spent[side] + self._undecided.get(passes, 0.0) > allowance:
                break
            self._spent[side] += self._undecided.pop(passes, 0.0)
            passes -= side
        return passes + side


_boundaries = lru_cache(maxsize=64)(_Boundaries)
