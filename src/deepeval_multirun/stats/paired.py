"""What the differences of paired cases say about their mean."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean

from deepeval_multirun.stats.distributions import add, binomial
from deepeval_multirun.stats.intervals import normal_tail

# Differences are rounded to sixtieths of the largest. That treats both signs alike, so the test
# stays exact, and it loses nothing of halves, thirds, quarters, fifths or tenths.
_STEPS = 60
_MOST_ENUMERATED = 100
_POWER = 0.8
_HALF_A_CASE = math.sqrt(0.5)  # In its variance.


def sign_flip_pvalue(differences: Sequence[float]) -> float:
    """Two-sided. If nothing changed, each difference was as likely to have the other sign.

    On verdicts this is McNemar's exact test. Past the largest hundred, the rest are summed as a
    normal, which keeps the time linear.
    """
    largest = max(map(abs, differences))
    if not largest:
        return 1.0
    steps = [round(_STEPS * each / largest) for each in differences]
    observed = abs(sum(steps))
    sizes = sorted(filter(None, map(abs, steps)), reverse=True)
    totals = {0: 1.0}
    for size, count in sorted(Counter(sizes[:_MOST_ENUMERATED]).items()):
        signs = binomial(count, 0.5)
        totals = add(totals, {size * (2 * up - count): chance for up, chance in signs.items()})
    if rest := math.hypot(*sizes[_MOST_ENUMERATED:]):
        edge = observed - math.gcd(*sizes)  # Halfway to the next possible total.
        tail = sum(chance * normal_tail((edge - total) / rest) for total, chance in totals.items())
    else:
        tail = sum(chance for total, chance in totals.items() if total >= observed)
    return min(1.0, 2 * tail)


def could_be_significant(differences: Sequence[float], alpha: float) -> bool:
    """Whether any signs could make them so. Those that cannot need no share of `alpha`."""
    return 2 * 0.5 ** sum(map(bool, differences)) <= alpha


def mean_change(
    differences: Sequence[float], alpha: float, reach: float = 1.0, *, symmetric: bool = True
) -> tuple[float, tuple[float, float]]:
    """A p-value, and an interval that agrees with it about zero and allows for unseen cases that
    move by `reach`. Runs that were sampled differently do not give `symmetric` differences."""
    centre, error = _padded(differences, reach)
    low, high = centre - _z(alpha) * error, centre + _z(alpha) * error
    pvalue = sign_flip_pvalue(differences)
    if not symmetric:
        pvalue = max(pvalue, 2 * normal_tail(abs(centre) / error))
    if pvalue > alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    elif symmetric:
        # The direction is settled, so the end nearer zero need only allow for moves as seen.
        centre, error = _padded(differences, max(map(abs, differences)))
        near = math.copysign(max(abs(centre) - _z(alpha) * error, 0.0), centre) or 0.0
        low, high = (near, high) if centre > 0 else (low, near)
    mean = fmean(differences)
    return pvalue, (min(mean, max(low, -reach)), max(mean, min(high, reach)))


def labelled_change(
    guesses: Sequence[float], known: Sequence[float | None], cases: int, alpha: float
) -> tuple[float, float, tuple[float, float]]:
    """The mean of differences of which a random part is `known`, its p-value and its interval.

    A line through the known ones predicts the rest from their `guesses`. The other `cases` are
    known to tie. The interval is for these cases; the test allows for their own luck as well.
    """
    points = [(x, y) for x, y in zip(guesses, known, strict=True) if y is not None]
    if cases and len(points) == len(guesses):
        differences = [y for _, y in points] + [0.0] * (cases - len(points))
        return fmean(differences), *mean_change(differences, alpha)
    share = len(guesses) / cases if cases else 1.0
    if not points:
        return 0.0, 1.0, (-share, share)
    # Two imagined cases with the mean guess, which rose and fell as in Agresti and Min's interval.
    # They also keep the line from being trusted far from the guesses that have labels.
    typical, seen = fmean(guesses), len(points)
    xs, ys = zip(*points, (typical, -_HALF_A_CASE), (typical, _HALF_A_CASE), strict=True)
    x_mean, y_mean = fmean(xs), fmean(ys)
    spread = math.fsum((x - x_mean) ** 2 for x in xs) + 1e-9
    slope = math.fsum((x - x_mean) * y for x, y in zip(xs, ys, strict=True)) / spread
    weights = (1 / len(xs) + (typical - x_mean) * (x - x_mean) / spread for x in xs)
    misses = [y - y_mean - slope * (x - x_mean) for x, y in zip(xs, ys, strict=True)]
    unlabelled = share * math.hypot(*(w * miss for w, miss in zip(weights, misses, strict=True)))
    level = y_mean + slope * (typical - x_mean)
    predicted = [level + slope * (x - typical) for x in guesses] + [0.0] * (cases - len(guesses))
    centre = fmean(predicted)
    luck = math.hypot(*(each - centre for each in predicted)) / cases
    pvalue = 2 * max(
        normal_tail(abs(centre) / math.hypot(unlabelled, luck)),
        0.5 ** sum(bool(y) for _, y in points),  # No test can say more than the signs do.
    )
    # Labelling every case would leave this much, so fewer labels must not look surer.
    least = math.hypot(unlabelled * math.sqrt(seen / len(guesses)), luck)
    error = max(least, unlabelled * math.sqrt((1 - seen / len(guesses)) * len(xs) / seen))
    low, high = centre - _z(alpha) * error, centre + _z(alpha) * error
    if pvalue > alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    else:
        low, high = (max(low, 0.0), high) if centre > 0 else (low, min(high, 0.0))
    low, high = max(low, -share), min(high, share)
    return min(max(centre * len(xs) / seen, low), high), min(pvalue, 1.0), (low, high)


def _padded(differences: Sequence[float], reach: float) -> tuple[float, float]:
    """The mean and its error, with one more case that rose by `reach` and one that fell, as Bonett
    and Price add for paired proportions. Most cases tie, so a few often show too little spread."""
    padded = [*differences, -reach, reach]
    centre = fmean(padded)
    variance = math.fsum((each - centre) ** 2 for each in padded) / (len(padded) - 1)
    return centre, math.sqrt(variance / len(padded))


def family_cutoff(pvalues: Sequence[float], alpha: float) -> float:
    """The largest p-value that still counts among all of these, by Hochberg's procedure."""
    for rank, pvalue in enumerate(sorted(pvalues, reverse=True), start=1):
        if pvalue <= alpha / rank:
            return pvalue
    return -1.0


def cases_to_find(size: float, cases: int, half_width: float, alpha: float, tests: int) -> int:
    """About how many cases find a change of `size` 80% of the time, to two digits."""
    error = half_width / _z(alpha)
    needed = cases * ((_z(alpha / tests) + NormalDist().inv_cdf(_POWER)) * error / size) ** 2
    needed = max(math.ceil(needed), cases + 1)
    unit = int(10 ** max(len(str(needed)) - 2, 0))
    return math.ceil(needed / unit) * unit


def _z(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)
