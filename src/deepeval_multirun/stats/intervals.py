"""Normal approximations to pass rates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from deepeval_multirun.core.checks import Given, checked_counts


def normal_tail(z: float) -> float:
    """The chance that a standard normal exceeds `z`: 2.5% at 1.96."""
    return math.erfc(z / math.sqrt(2)) / 2


def wilson_interval(k: int, n: int, z: float = 1.96) -> tuple[float, float]:
    """The Wilson score interval for `k` passes in `n` trials; all of (0, 1) with no trials."""
    k, n = checked_counts(k, n)
    z = Given("z", z).positive()
    return score_interval(k / n, n, z) if n else (0.0, 1.0)


def score_interval(rate: float, size: float, z: float = 1.96) -> tuple[float, float]:
    """Wilson's, for a sample whose size need not be whole."""
    centre = (size * rate + z * z / 2) / (size + z * z)
    half = z * math.sqrt(size * rate * (1 - rate) + z * z / 4) / (size + z * z)
    return (centre - half if rate > 0 else 0.0), (centre + half if rate < 1 else 1.0)


def weighted_interval(rate: float, weights: Sequence[float]) -> tuple[float, float]:
    """Unequal weights make a sample worth fewer trials, by Kish's formula."""
    return score_interval(min(rate, 1.0), (sum(weights) / math.hypot(*weights)) ** 2)


def two_proportion_pvalue(k1: int, n1: int, k2: int, n2: int) -> float:
    """The pooled z-test, one-sided: is rate 2 below rate 1? 1.0 where there is no variance."""
    (k1, n1), (k2, n2) = checked_counts(k1, n1), checked_counts(k2, n2)
    if 0 in (n1, n2) or k1 + k2 in (0, n1 + n2):
        return 1.0
    pooled = (k1 + k2) / (n1 + n2)
    return normal_tail((k1 / n1 - k2 / n2) / math.sqrt(pooled * (1 - pooled) * (1 / n1 + 1 / n2)))
