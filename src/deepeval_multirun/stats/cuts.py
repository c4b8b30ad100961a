"""Where to cut a judge's scores, and how a cut does, by labels that each stand for some cases.

The two kinds of error weigh alike. By agreement alone, passing everything often wins.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

_Z_ONE_SIDED = 1.645
_RIDGE = 1e-5  # Keeps the slope finite where the scores part the labels perfectly.
_NEWTON_STEPS = 15


class Weighted(NamedTuple):
    passed: bool
    """By people."""
    weight: float
    """Its share of all the cases that people pass, or of all that they fail."""


def balanced(labels: Sequence[tuple[bool, float]]) -> list[Weighted]:
    """From each label and the number of cases that it stands for."""
    totals = [sum(cases for passed, cases in labels if passed is side) for side in (False, True)]
    return [Weighted(passed, cases / totals[passed]) for passed, cases in labels]


def by_side(values: Sequence[float], labels: Sequence[Weighted]) -> tuple[float, float]:
    """The mean value of the cases that people fail, and of those that they pass."""
    means = [0.0, 0.0]
    for value, (passed, weight) in zip(values, labels, strict=True):
        means[passed] += weight * value
    return means[0], means[1]


def separation(scores: Sequence[float], labels: Sequence[Weighted]) -> float:
    """The correlation of the scores with the labels."""
    failed, passed = by_side(scores, labels)
    spread = sum(by_side([(score - (failed + passed) / 2) ** 2 for score in scores], labels))
    return (passed - failed) / math.sqrt(2 * spread) if spread > 1e-12 else 0.0


def even_odds(scores: Sequence[float], labels: Sequence[Weighted]) -> float:
    """The score at which a logistic curve through the labels crosses one half.

    Every label has a say in it, so it holds up better than the cut with the fewest errors.
    """
    low, high = sorted(by_side(scores, labels))
    middle, level, slope = (low + high) / 2, 0.0, 0.0
    scaled = [(score - middle) / (high - low or 1.0) for score in scores]
    for _ in range(_NEWTON_STEPS):
        pull, turn, a, b, c = -_RIDGE * level, -_RIDGE * slope, _RIDGE, 0.0, _RIDGE
        for x, (passed, weight) in zip(scaled, labels, strict=True):
            chance = (1 + math.tanh((level + slope * x) / 2)) / 2
            miss, bend = weight * (passed - chance), weight * chance * (1 - chance)
            pull, turn = pull + miss, turn + miss * x
            a, b, c = a + bend, b + bend * x, c + bend * x * x
        level += (c * pull - b * turn) / (a * c - b * b)
        slope += (a * turn - b * pull) / (a * c - b * b)
    return min(max(middle - (high - low) * level / slope, low), high) if slope > 0 else middle


def clear_gain(old: Sequence[bool], new: Sequence[bool], labels: Sequence[Weighted]) -> bool:
    """Whether the new verdicts are wrong less often than the old, beyond chance."""
    gains = [
        weight * ((now == passed) - (was == passed))
        for was, now, (passed, weight) in zip(old, new, labels, strict=True)
    ]
    return sum(gains) > _Z_ONE_SIDED * math.hypot(*gains)
