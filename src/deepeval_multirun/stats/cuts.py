"""Chooses a threshold for a judge's scores from people's labels, and tests whether it helps.

The labels are class-balanced: all the passing labels together weigh as much as all the failing
ones. Without that, a threshold that passes everything would often agree with people best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

_Z_ONE_SIDED = 1.645  # For a test at 5%.
_RIDGE_PENALTY = 1e-5  # Keeps the slope finite where the scores separate the labels perfectly.
_NEWTON_STEPS = 15


class WeightedLabel(NamedTuple):
    """A person's label, with its class-balanced weight."""

    passed: bool
    weight: float
    """Its share of all the cases that people pass, or of all that they fail."""


def class_balanced(labels: Sequence[tuple[bool, float]]) -> list[WeightedLabel]:
    """Weights the labels so that the passing ones add up to 1, and so do the failing ones.

    Each item of `labels` is a person's verdict and the number of cases that it stands for.
    """
    class_sizes = {
        True: sum(cases for passed, cases in labels if passed),
        False: sum(cases for passed, cases in labels if not passed),
    }
    return [WeightedLabel(passed, cases / class_sizes[passed]) for passed, cases in labels]


def class_means(values: Sequence[float], labels: Sequence[WeightedLabel]) -> tuple[float, float]:
    """Returns the mean value of the cases that people fail, and then of those that they pass."""
    failing_mean = passing_mean = 0.0
    for value, label in zip(values, labels, strict=True):
        if label.passed:
            passing_mean += label.weight * value
        else:
            failing_mean += label.weight * value
    return failing_mean, passing_mean


def point_biserial_correlation(scores: Sequence[float], labels: Sequence[WeightedLabel]) -> float:
    """Returns the point-biserial correlation of scores and labels, or 0 if no score differs."""
    failing_mean, passing_mean = class_means(scores, labels)
    grand_mean = (failing_mean + passing_mean) / 2
    squared_deviations = [(score - grand_mean) ** 2 for score in scores]
    sum_of_squares = sum(class_means(squared_deviations, labels))
    if sum_of_squares > 1e-12:
        return (passing_mean - failing_mean) / math.sqrt(2 * sum_of_squares)
    return 0.0


def logistic_threshold(scores: Sequence[float], labels: Sequence[WeightedLabel]) -> float:
    """Returns the score at which a logistic regression gives a pass a chance of one half.

    Every label contributes to the fit, so it holds up on new data better than the threshold with
    the fewest errors. The result is kept between the mean scores of the two classes.
    """
    low, high = sorted(class_means(scores, labels))
    middle = (low + high) / 2
    gap = high - low
    scaled_scores = [(score - middle) / (gap or 1.0) for score in scores]
    intercept, slope = _fit_logistic(scaled_scores, labels)
    if slope > 0:
        crossing = middle - gap * intercept / slope
        return min(max(crossing, low), high)
    return middle


def _fit_logistic(xs: Sequence[float], labels: Sequence[WeightedLabel]) -> tuple[float, float]:
    """Returns the intercept and slope of a weighted logistic regression, by Newton's method."""
    intercept = slope = 0.0
    for _ in range(_NEWTON_STEPS):
        # The gradient and the information matrix of the penalised log-likelihood.
        gradient_intercept = -_RIDGE_PENALTY * intercept
        gradient_slope = -_RIDGE_PENALTY * slope
        info_intercept = info_slope = _RIDGE_PENALTY
        info_cross = 0.0
        for x, label in zip(xs, labels, strict=True):
            # This form of the logistic function cannot overflow.
            predicted = (1 + math.tanh((intercept + slope * x) / 2)) / 2
            residual = label.weight * (float(label.passed) - predicted)
            curvature = label.weight * predicted * (1 - predicted)
            gradient_intercept += residual
            gradient_slope += residual * x
            info_intercept += curvature
            info_cross += curvature * x
            info_slope += curvature * x * x
        determinant = info_intercept * info_slope - info_cross * info_cross
        intercept += (info_slope * gradient_intercept - info_cross * gradient_slope) / determinant
        slope += (info_intercept * gradient_slope - info_cross * gradient_intercept) / determinant
    return intercept, slope


def is_significantly_better(
    old: Sequence[bool], new: Sequence[bool], labels: Sequence[WeightedLabel]
) -> bool:
    """Returns whether the new verdicts are wrong less often than the old, beyond chance.

    This is a weighted, one-sided McNemar test, in its normal approximation.
    """
    gains = []
    for old_verdict, new_verdict, label in zip(old, new, labels, strict=True):
        if old_verdict != new_verdict:
            gains.append(label.weight if new_verdict == label.passed else -label.weight)
    return sum(gains) > _Z_ONE_SIDED * math.hypot(*gains)
