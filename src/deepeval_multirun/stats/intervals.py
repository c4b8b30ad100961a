"""Confidence intervals and a test for pass rates, all based on the normal approximation."""

from __future__ import annotations

import math
from collections.abc import Sequence

from deepeval_multirun.core.checks import UserValue, checked_counts


def normal_tail(z: float) -> float:
    """Returns the chance that a standard normal value exceeds `z`, such as 2.5% at 1.96."""
    return math.erfc(z / math.sqrt(2)) / 2


def wilson_interval(k: int, n: int, z: float = 1.96) -> tuple[float, float]:
    """Returns the Wilson score interval for `k` passes in `n` trials, or (0, 1) with no trials."""
    k, n = checked_counts(k, n)
    z = UserValue("z", z).positive()
    if n == 0:
        return 0.0, 1.0
    return wilson_interval_of_rate(k / n, n, z)


def wilson_interval_of_rate(rate: float, size: float, z: float = 1.96) -> tuple[float, float]:
    """Returns the Wilson score interval for a sample whose effective size need not be whole."""
    centre = (size * rate + z * z / 2) / (size + z * z)
    half_width = z * math.sqrt(size * rate * (1 - rate) + z * z / 4) / (size + z * z)
    # At a rate of 0 or 1, rounding errors must not move the end of the interval.
    low = centre - half_width if rate > 0 else 0.0
    high = centre + half_width if rate < 1 else 1.0
    return low, high


def weighted_interval(rate: float, weights: Sequence[float]) -> tuple[float, float]:
    """Returns the Wilson score interval of a weighted rate, at Kish's effective sample size."""
    effective_size = (sum(weights) / math.hypot(*weights)) ** 2
    return wilson_interval_of_rate(min(rate, 1.0), effective_size)


def two_proportion_pvalue(k1: int, n1: int, k2: int, n2: int) -> float:
    """Returns the one-sided p-value of the pooled z-test that the second rate is below the first.

    It is 1.0 if either side has no trials, or if all the trials have the same result.
    """
    k1, n1 = checked_counts(k1, n1)
    k2, n2 = checked_counts(k2, n2)
    if 0 in (n1, n2) or k1 + k2 in (0, n1 + n2):
        return 1.0
    pooled_rate = (k1 + k2) / (n1 + n2)
    standard_error = math.sqrt(pooled_rate * (1 - pooled_rate) * (1 / n1 + 1 / n2))
    return normal_tail((k1 / n1 - k2 / n2) / standard_error)
