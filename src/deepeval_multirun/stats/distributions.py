"""Distributions over whole numbers, each a dict from value to chance."""

from __future__ import annotations

import math
from collections import defaultdict

Chances = dict[int, float]

# Dropping chances this small keeps a distribution about as wide as its standard deviation.
NEGLIGIBLE = 1e-30


def binomial(trials: int, rate: float) -> Chances:
    if rate in (0, 1):
        return {round(rate) * trials: 1.0}
    log_pass, log_fail = math.log(rate), math.log1p(-rate)
    return _from_logs(
        {
            k: _log_comb(trials, k) + k * log_pass + (trials - k) * log_fail
            for k in range(trials + 1)
        }
    )


def hypergeometric(passes: int, trials: int, drawn: int) -> Chances:
    """How many of all the `passes` fall among `drawn` of the `trials`, by chance alone."""
    possible = range(max(0, passes + drawn - trials), min(passes, drawn) + 1)
    return _from_logs(
        {k: _log_comb(passes, k) + _log_comb(trials - passes, drawn - k) for k in possible}
    )


def add(first: Chances, second: Chances) -> Chances:
    """The distribution of the sum of two independent values."""
    total: Chances = defaultdict(float)
    for a, chance_a in first.items():
        for b, chance_b in second.items():
            total[a + b] += chance_a * chance_b
    return {value: chance for value, chance in total.items() if chance > NEGLIGIBLE}


def at_most(chances: Chances, limit: int) -> float:
    return min(1.0, sum(chance for value, chance in chances.items() if value <= limit))


def mean(chances: Chances) -> float:
    return sum(value * chance for value, chance in chances.items())


def variance(chances: Chances) -> float:
    centre = mean(chances)
    return sum((value - centre) ** 2 * chance for value, chance in chances.items())


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _from_logs(logs: dict[int, float]) -> Chances:
    top = max(logs.values())
    weights = {value: math.exp(log - top) for value, log in logs.items()}
    total = sum(weights.values())
    return {value: weight / total for value, weight in weights.items() if weight > NEGLIGIBLE}
