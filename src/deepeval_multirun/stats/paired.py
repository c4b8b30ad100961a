"""Tests and intervals for the mean difference between two runs of the same cases.

A *difference* is one case's value in the second run, minus its value in the first. `analysis/`
uses these functions to compare runs and judges.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from deepeval_multirun.stats.distributions import binomial, convolve
from deepeval_multirun.stats.intervals import normal_tail

# Differences are rounded to sixtieths of the largest. That treats both signs alike, so the test
# stays exact, and it loses nothing of halves, thirds, quarters, fifths or tenths.
_ROUNDING_STEPS = 60
_MAX_ENUMERATED = 100
_POWER = 0.8
# A difference of this size adds half as much to a sum of squares as a case that turned.
_HALF_CASE_DIFFERENCE = math.sqrt(0.5)


def sign_flip_pvalue(differences: Sequence[float]) -> float:
    """Returns the two-sided p-value of the sign-flip permutation test.

    If nothing changed, each difference was as likely to have the other sign. On verdicts this is
    McNemar's exact test. The signs of the largest hundred differences are enumerated, and the sum
    of the rest is taken to be normal, which keeps the time linear.
    """
    largest = max(map(abs, differences))
    if not largest:
        return 1.0
    rounded = [round(_ROUNDING_STEPS * difference / largest) for difference in differences]
    observed = abs(sum(rounded))
    sizes = sorted((abs(difference) for difference in rounded if difference), reverse=True)

    totals = {0: 1.0}
    for size, count in sorted(Counter(sizes[:_MAX_ENUMERATED]).items()):
        plus_signs = binomial(count, 0.5)
        subtotals = {size * (2 * pluses - count): chance for pluses, chance in plus_signs.items()}
        totals = convolve(totals, subtotals)

    deviation_of_rest = math.hypot(*sizes[_MAX_ENUMERATED:])
    if deviation_of_rest:
        # A continuity correction moves the edge halfway to the next possible total.
        edge = observed - math.gcd(*sizes)
        tail = sum(
            chance * normal_tail((edge - total) / deviation_of_rest)
            for total, chance in totals.items()
        )
    else:
        tail = sum(chance for total, chance in totals.items() if total >= observed)
    return min(1.0, 2 * tail)


def could_be_significant(differences: Sequence[float], alpha: float) -> bool:
    """Returns whether the sign-flip test would reach `alpha` if all the signs were the same.

    A test that could not reach it needs no share of `alpha`.
    """
    not_tied = sum(1 for difference in differences if difference)
    return 2 * 0.5**not_tied <= alpha


def pvalue_and_interval(
    differences: Sequence[float], alpha: float, reach: float = 1.0, *, symmetric: bool = True
) -> tuple[float, tuple[float, float]]:
    """Returns the p-value and the confidence interval of the mean difference.

    The interval agrees with the p-value about zero. It allows for unseen cases that move by
    `reach`, the largest difference that is possible. Runs that were sampled in different ways do
    not give `symmetric` differences, so their change must pass a z-test as well.
    """
    centre, error = _padded_mean_and_error(differences, reach)
    low = centre - _critical_z(alpha) * error
    high = centre + _critical_z(alpha) * error
    pvalue = sign_flip_pvalue(differences)
    if not symmetric:
        pvalue = max(pvalue, 2 * normal_tail(abs(centre) / error))

    if pvalue > alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    elif symmetric:
        # The direction is settled, so the end nearer zero need only allow for moves as seen.
        centre, error = _padded_mean_and_error(differences, max(map(abs, differences)))
        distance_from_zero = max(abs(centre) - _critical_z(alpha) * error, 0.0)
        if centre > 0:
            low = distance_from_zero
        else:
            high = 0.0 - distance_from_zero  # A plain minus could give -0.0.

    # The interval holds only possible differences, and always holds the observed mean.
    mean = fmean(differences)
    low = min(mean, max(low, -reach))
    high = max(mean, min(high, reach))
    return pvalue, (low, high)


def _padded_mean_and_error(differences: Sequence[float], reach: float) -> tuple[float, float]:
    """Returns the mean and its standard error, with Bonett and Price's adjustment.

    That adds one case that rose by `reach` and one that fell by it. Most cases tie, so a small
    sample often shows too little spread.
    """
    padded = [*differences, -reach, reach]
    mean = fmean(padded)
    variance = math.fsum((difference - mean) ** 2 for difference in padded) / (len(padded) - 1)
    return mean, math.sqrt(variance / len(padded))


def estimate_labelled_change(
    guesses: Sequence[float], known: Sequence[float | None], cases: int, alpha: float
) -> tuple[float, float, tuple[float, float]]:
    """Returns the mean difference in people's verdicts, its p-value and its confidence interval.

    `guesses` has the judge's difference for each case whose output changed. `known` has people's
    difference for a random part of those cases, and None for the rest. The others of all the
    `cases` are known to tie.

    This is survey sampling's regression estimator: a line through the known differences predicts
    the rest from their guesses. The interval is for these very cases, while the test also allows
    for the cases being a sample themselves.
    """
    labelled = [(x, y) for x, y in zip(guesses, known, strict=True) if y is not None]
    if cases and len(labelled) == len(guesses):
        differences = [y for _, y in labelled] + [0.0] * (cases - len(labelled))
        pvalue, interval = pvalue_and_interval(differences, alpha)
        return fmean(differences), pvalue, interval
    changed_share = len(guesses) / cases if cases else 1.0
    if not labelled:
        return 0.0, 1.0, (-changed_share, changed_share)

    # Two imagined cases with the mean guess rise and fall, as in Agresti and Min's interval.
    # They also keep the line from being trusted far from the guesses that have labels.
    mean_guess = fmean(guesses)
    padded = [*labelled, (mean_guess, -_HALF_CASE_DIFFERENCE), (mean_guess, _HALF_CASE_DIFFERENCE)]
    line = _fit_line(padded, origin=mean_guess)
    predicted = [line.intercept + line.slope * (guess - mean_guess) for guess in guesses]
    predicted += [0.0] * (cases - len(guesses))
    centre = fmean(predicted)
    fit_error = changed_share * line.intercept_error
    sampling_error = math.hypot(*(difference - centre for difference in predicted)) / cases

    normal_bound = normal_tail(abs(centre) / math.hypot(fit_error, sampling_error))
    # No test can say more than the signs of the known differences do.
    sign_bound = 0.5 ** sum(1 for _, y in labelled if y)
    pvalue = 2 * max(normal_bound, sign_bound)

    # Labelling every case would still leave an error, and fewer labels must not look surer.
    labelled_share = len(labelled) / len(guesses)
    error_if_all_labelled = math.hypot(fit_error * math.sqrt(labelled_share), sampling_error)
    finite_correction = math.sqrt((1 - labelled_share) * len(padded) / len(labelled))
    error = max(error_if_all_labelled, fit_error * finite_correction)
    low = centre - _critical_z(alpha) * error
    high = centre + _critical_z(alpha) * error

    # The interval must agree with the p-value about zero, and hold only possible differences.
    if pvalue > alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    elif centre > 0:
        low = max(low, 0.0)
    else:
        high = min(high, 0.0)
    low, high = max(low, -changed_share), min(high, changed_share)

    # The imagined cases pulled the centre towards zero, which the estimate undoes.
    unpadded_centre = centre * len(padded) / len(labelled)
    return min(max(unpadded_centre, low), high), min(pvalue, 1.0), (low, high)


class _Line(NamedTuple):
    intercept: float
    slope: float
    intercept_error: float
    """White's standard error, which allows the residuals to differ in variance."""


def _fit_line(points: Sequence[tuple[float, float]], origin: float) -> _Line:
    """Fits a line by ordinary least squares. Its intercept is its value where x is `origin`."""
    x_mean = fmean([x for x, _ in points])
    y_mean = fmean([y for _, y in points])
    # The small constant keeps the slope defined where every x is the same.
    x_sum_of_squares = math.fsum((x - x_mean) ** 2 for x, _ in points) + 1e-9
    slope = math.fsum((x - x_mean) * y for x, y in points) / x_sum_of_squares
    weighted_residuals = []
    for x, y in points:
        weight = 1 / len(points) + (origin - x_mean) * (x - x_mean) / x_sum_of_squares
        residual = y - y_mean - slope * (x - x_mean)
        weighted_residuals.append(weight * residual)
    return _Line(y_mean + slope * (origin - x_mean), slope, math.hypot(*weighted_residuals))


def hochberg_cutoff(pvalues: Sequence[float], alpha: float) -> float:
    """Returns the largest p-value that Hochberg's procedure finds significant, or -1 if none."""
    for rank, pvalue in enumerate(sorted(pvalues, reverse=True), start=1):
        if pvalue <= alpha / rank:
            return pvalue
    return -1.0


def cases_needed(size: float, cases: int, half_width: float, alpha: float, tests: int) -> int:
    """Returns about how many cases would detect a change of `size` 80% of the time.

    It scales up from the present `cases`, whose interval has this `half_width`, and shares `alpha`
    among the `tests`. The result is rounded up to two significant digits.
    """
    standard_error = half_width / _critical_z(alpha)
    z_needed = _critical_z(alpha / tests) + NormalDist().inv_cdf(_POWER)
    needed = math.ceil(cases * (z_needed * standard_error / size) ** 2)
    needed = max(needed, cases + 1)
    rounding_unit = int(10 ** max(len(str(needed)) - 2, 0))
    return math.ceil(needed / rounding_unit) * rounding_unit


def _critical_z(alpha: float) -> float:
    """Returns the two-sided critical value of the standard normal, such as 1.96 at 5%."""
    return -NormalDist().inv_cdf(alpha / 2)
