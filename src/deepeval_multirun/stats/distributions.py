"""Discrete probability distributions, from which the exact tests and forecasts are built."""

from __future__ import annotations

import math
from collections import defaultdict

Distribution = dict[int, float]
"""The chance of each whole number. Numbers whose chance is negligible are left out."""

# Dropping chances this small keeps a distribution about as wide as its standard deviation.
_NEGLIGIBLE = 1e-30


def binomial(trials: int, rate: float) -> Distribution:
    """Returns the distribution of the number of passes in independent trials."""
    if rate == 0:
        return {0: 1.0}
    if rate == 1:
        return {trials: 1.0}
    log_pass = math.log(rate)
    log_fail = math.log1p(-rate)
    log_weights = {
        k: _log_comb(trials, k) + k * log_pass + (trials - k) * log_fail for k in range(trials + 1)
    }
    return _from_log_weights(log_weights)


def hypergeometric(passes: int, trials: int, drawn: int) -> Distribution:
    """Returns the distribution of the passes among `drawn` trials, picked at random from all."""
    fewest = max(0, passes + drawn - trials)
    most = min(passes, drawn)
    log_weights = {
        k: _log_comb(passes, k) + _log_comb(trials - passes, drawn - k)
        for k in range(fewest, most + 1)
    }
    return _from_log_weights(log_weights)


def convolve(first: Distribution, second: Distribution) -> Distribution:
    """Returns the distribution of the sum of two independent values."""
    total: Distribution = defaultdict(float)
    for first_value, first_chance in first.items():
        for second_value, second_chance in second.items():
            total[first_value + second_value] += first_chance * second_chance
    return {value: chance for value, chance in total.items() if chance > _NEGLIGIBLE}


def chance_of_at_most(distribution: Distribution, limit: int) -> float:
    return min(1.0, sum(chance for value, chance in distribution.items() if value <= limit))


def mean(distribution: Distribution) -> float:
    return sum(value * chance for value, chance in distribution.items())


def variance(distribution: Distribution) -> float:
    centre = mean(distribution)
    return sum((value - centre) ** 2 * chance for value, chance in distribution.items())


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _from_log_weights(log_weights: dict[int, float]) -> Distribution:
    """Normalises weights that are given as logarithms, since they could overflow a float."""
    largest = max(log_weights.values())
    weights = {value: math.exp(log - largest) for value, log in log_weights.items()}
    total = sum(weights.values())
    return {value: weight / total for value, weight in weights.items() if weight > _NEGLIGIBLE}
