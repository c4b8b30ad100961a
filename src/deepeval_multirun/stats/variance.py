"""Measures how much votes vary, and why.

`variance_components` splits the variance of a vote among cases, outputs and votes.
`krippendorff_alpha` sets the variance among the judges of one output against the total variance.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple


class OutputVotes(NamedTuple):
    """The votes on one distinct output, which the application gave `times` times."""

    times: int
    votes: Sequence[float]


class VarianceComponents(NamedTuple):
    """The variance of one vote, by its source.

    A component that cannot be estimated is None, and is included in the one listed before it.
    """

    cases: float | None
    application: float | None
    """The variance among the outputs of one case."""
    judge: float | None
    """The variance among the votes on one output."""
    application_in_mean: float
    """What the application adds to the variance of a case's mean, with the outputs that it had."""
    judge_in_mean: float
    """What the judge adds to the variance of a case's mean, with the votes that it had."""


class _CaseMoments(NamedTuple):
    mean: float
    outputs: int
    output_variance: float | None
    """The variance among its outputs, less the judge's part. None if it has only one."""
    judge_in_mean: float
    """What the judge adds to the variance of `mean`."""


def variance_components(cases: Sequence[Sequence[OutputVotes]]) -> VarianceComponents:
    """Returns the components of a nested analysis of variance, by the method of moments.

    Each case is given as its distinct outputs. Cases weigh alike, however many votes each had.
    """
    judge = _mean_of_known(_judge_variance(outputs) for outputs in cases)
    moments = [_case_moments(outputs, judge or 0.0) for outputs in cases]
    judge_in_mean = fmean([case.judge_in_mean for case in moments])

    application = _clamped(_mean_of_known(case.output_variance for case in moments))
    added_by_application = []
    for case in moments:
        output_variance = case.output_variance
        if output_variance is None:
            output_variance = application or 0.0
        added_by_application.append(output_variance / case.outputs)
    application_in_mean = max(fmean(added_by_application), 0.0)

    between_cases = _sample_variance([case.mean for case in moments])
    if between_cases is not None:
        between_cases = between_cases - application_in_mean - judge_in_mean
    return VarianceComponents(
        _clamped(between_cases), application, judge, application_in_mean, judge_in_mean
    )


def _judge_variance(outputs: Sequence[OutputVotes]) -> float | None:
    """Returns the mean variance of the votes on an output, over the outputs of one case."""
    variances = []
    for output in outputs:
        variances += [_sample_variance(output.votes)] * output.times
    return _mean_of_known(variances)


def _case_moments(outputs: Sequence[OutputVotes], usual_judge_variance: float) -> _CaseMoments:
    """Sums up one case. An output with a single vote is taken to have the usual variance."""
    size = sum(output.times for output in outputs)
    mean = sum(output.times * fmean(output.votes) for output in outputs) / size
    sum_of_squares = 0.0
    judge_in_mean = 0.0
    for output in outputs:
        vote_variance = _sample_variance(output.votes)
        if vote_variance is None:
            vote_variance = usual_judge_variance
        # The copies of an output share their votes, and so the error in the mean of those votes.
        error_variance = vote_variance / len(output.votes)
        weight = output.times / size
        squared_deviation = (fmean(output.votes) - mean) ** 2
        sum_of_squares += output.times * (squared_deviation - (1 - weight) * error_variance)
        judge_in_mean += weight**2 * error_variance
    output_variance = sum_of_squares / (size - 1) if size > 1 else None
    return _CaseMoments(mean, size, output_variance, judge_in_mean)


def _sample_variance(values: Sequence[float]) -> float | None:
    if len(values) < 2:
        return None
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _clamped(variance: float | None) -> float | None:
    """Replaces with 0 an estimate that subtraction left below zero, or a rounding error above."""
    if variance is None:
        return None
    return variance if variance > 1e-12 else 0.0


def krippendorff_alpha(units: Iterable[tuple[int, int]]) -> float | None:
    """Returns Krippendorff's alpha for verdicts, which is 1 for full agreement and 0 for chance.

    Each unit is the (passes, ratings) of one output. The result is None where it is undefined: if
    no unit has two ratings, or if all the ratings are the same.
    """
    pairable = [(k, n) for k, n in units if n >= 2]
    passes = sum(k for k, _ in pairable)
    ratings = sum(n for _, n in pairable)
    if passes in (0, ratings):
        return None
    disagreement = sum(k * (n - k) / (n - 1) for k, n in pairable)
    return 1 - disagreement * (ratings - 1) / (passes * (ratings - passes))
