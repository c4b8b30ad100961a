"""The variance of a vote, split into that of cases, of a case's outputs, and of an output's votes.

A nested analysis of variance, by moments. Cases weigh alike, however many votes each had.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple


class OutputVotes(NamedTuple):
    """The votes on one distinct output, which the application gave `times` times."""

    times: int
    votes: Sequence[float]


class Parts(NamedTuple):
    """A part that cannot be told is None, and is counted in the one above it."""

    cases: float | None
    application: float | None
    judge: float | None
    application_left: float
    """What the application adds to the variance of a case's mean, with the outputs that it had."""
    judge_left: float


def split_variance(cases: Sequence[Sequence[OutputVotes]]) -> Parts:
    judge = _known_mean(
        _known_mean(_variance(votes) for times, votes in case for _ in range(times))
        for case in cases
    )
    means, spreads, sizes, judge_left = zip(*(_case(c, judge or 0.0) for c in cases), strict=True)
    application = _not_negative(_known_mean(spreads))
    application_left = fmean(
        ((application or 0.0) if spread is None else spread) / size
        for spread, size in zip(spreads, sizes, strict=True)
    )
    application_left = max(application_left, 0.0)
    between = _variance(means)
    between = None if between is None else between - application_left - fmean(judge_left)
    return Parts(_not_negative(between), application, judge, application_left, fmean(judge_left))


def _case(outputs: Sequence[OutputVotes], judge: float) -> tuple[float, float | None, int, float]:
    """Its mean, the variance of its outputs, their number, and what the judge adds to the mean."""
    size = sum(output.times for output in outputs)
    mean = sum(times * fmean(votes) for times, votes in outputs) / size
    spread = judge_left = 0.0
    for times, votes in outputs:
        # The copies of an output share their votes, and so their error.
        error = (judge if (own := _variance(votes)) is None else own) / len(votes)
        spread += times * ((fmean(votes) - mean) ** 2 - (1 - times / size) * error)
        judge_left += (times / size) ** 2 * error
    return mean, spread / (size - 1) if size > 1 else None, size, judge_left


def _variance(values: Sequence[float]) -> float | None:
    if len(values) < 2:
        return None
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _not_negative(estimate: float | None) -> float | None:
    """A difference of two estimates can fall below zero, or a rounding error above it."""
    return None if estimate is None else estimate if estimate > 1e-12 else 0.0
