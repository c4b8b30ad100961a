"""Splits the variance of a metric's votes among the cases, the application and the judge.

`ResultsAnalyzer.split_noise` returns the shares, and a run's report says what to spend more on in
order to lessen the noise. The arithmetic is in `stats/variance.py`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from deepeval_multirun.analysis.evidence import (
    MetricKey,
    cases_inside_reruns,
    metric_key,
    metric_names,
    unbiased_trials,
    without_confirming_outputs,
)
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.variance import OutputVotes, VarianceComponents, variance_components

Shares = dict[str, float | None]
"""The share of the variance that is due to "cases", "application" and "judge", if it is known."""

_APPLICATION_AND_JUDGE = "application and judge together"
_MIN_REPEATED_OUTPUTS = 10
# With less of its variance left to remove, twice the outputs narrow an interval by 5% at most.
_MIN_REMOVABLE_SHARE = 0.2


class _MetricVotes(NamedTuple):
    """All of one metric's votes in a run."""

    name: str
    label: str
    cases: list[list[OutputVotes]]
    """For each case, the votes on each of its distinct outputs."""


def split_noise(records: Iterable[Record]) -> dict[str, Shares]:
    """Returns the shares of each metric's variance, by the metric's name."""
    metrics = _votes_by_metric(list(records))
    return {metric.name: _shares(variance_components(metric.cases)) for metric in metrics}


def noise_advice(records: Iterable[Record]) -> list[str]:
    """Returns a line for each noisy metric, with its shares and what to spend more on.

    A metric gets one only if it judged enough outputs of cases that have several.
    """
    listed = list(records)
    if not any(record.samples or record.is_inside_marked_test for record in listed):
        return []
    # A metric that gave scores without any request has no judge.
    metrics_with_a_judge = {
        series.label
        for record in listed
        for series in record.series
        if series.requests or series.cached or not series.scores
    }
    lines = []
    for metric in _votes_by_metric(listed):
        if _count_repeated_outputs(metric) < _MIN_REPEATED_OUTPUTS:
            continue
        parts = variance_components(metric.cases)
        if parts.judge or parts.application:
            shares = _shares_to_show(parts, has_judge=metric.label in metrics_with_a_judge)
            listing = ", ".join(f"{source} {share:.0%}" for source, share in shares.items())
            lines.append(f"Noise in {metric.label}: {listing}. {_remedy(parts, shares)}")
    return lines


def _count_repeated_outputs(metric: _MetricVotes) -> int:
    """Counts the outputs of the cases that have more than one."""
    output_counts = (sum(output.times for output in case) for case in metric.cases)
    return sum(count for count in output_counts if count > 1)


def _shares_to_show(parts: VarianceComponents, *, has_judge: bool) -> dict[str, float]:
    """Returns the shares that are known, by the words that the advice uses for their sources."""
    shares = {source: share for source, share in _shares(parts).items() if share is not None}
    if not has_judge and not parts.judge:
        shares.pop("judge", None)
    elif parts.judge is None:  # With one vote an output, the two cannot be told apart.
        shares[_APPLICATION_AND_JUDGE] = shares.pop("application")
    return shares


def _remedy(parts: VarianceComponents, shown_sources: Container[str]) -> str:
    """Says whether more cases, more outputs or more votes would sharpen the pass rate most."""
    removable = parts.application_in_mean + parts.judge_in_mean
    if removable < _MIN_REMOVABLE_SHARE * (removable + (parts.cases or 0.0)):
        return "Add more cases: repeating these would barely sharpen the pass rate."
    if _APPLICATION_AND_JUDGE in shown_sources:
        return "Sample more outputs of each case; two votes on each would tell the two apart."
    if "judge" not in shown_sources:
        return "Sample more outputs of each case."
    if parts.application_in_mean >= parts.judge_in_mean:
        return "Sample more outputs of each case: asking the judge again would do less."
    return "Take more votes on each output: the judge is what makes a case unsteady."


def _shares(parts: VarianceComponents) -> Shares:
    variances = {"cases": parts.cases, "application": parts.application, "judge": parts.judge}
    total = sum(variance for variance in variances.values() if variance)
    return {
        source: variance / total if total and variance is not None else None
        for source, variance in variances.items()
    }


def _votes_by_metric(records: Sequence[Record]) -> list[_MetricVotes]:
    cases = [
        without_confirming_outputs(record)
        for record in records
        if record.kind == "votes" and not record.is_inside_marked_test
    ]
    cases += cases_inside_reruns(records)
    checks = [(case, series) for case in cases for series in case.series]

    by_metric: defaultdict[MetricKey, list[list[OutputVotes]]] = defaultdict(list)
    for case, series in checks:
        if outputs := _votes_by_distinct_output(case, series.name):
            by_metric[metric_key(case, series)].append(outputs)
    names = metric_names(checks)
    return [
        _MetricVotes(names[key].name, names[key].label, votes) for key, votes in by_metric.items()
    ]


def _votes_by_distinct_output(case: Record, metric: str) -> list[OutputVotes]:
    """Returns one metric's votes on a case, with those on the repeats of an output pooled."""
    repeats_by_output: defaultdict[str | int, list[list[float]]] = defaultdict(list)
    for position, output in enumerate(case.voted_outputs):
        for series in output.series:
            if series.name == metric and (votes := _votes_as_numbers(series)):
                repeats_by_output[output.fingerprint or output.output or position].append(votes)

    # Before version 4, `evaluate_app` gave a repeated output a copy of the first one's votes.
    repeats_have_own_votes = bool(case.is_inside_marked_test or case.drawn)
    outputs = []
    for repeats in repeats_by_output.values():
        independent = repeats if repeats_have_own_votes else repeats[:1]
        pooled = [vote for votes in independent for vote in votes]
        outputs.append(OutputVotes(len(repeats), pooled))
    return outputs


def _votes_as_numbers(series: Series) -> list[float]:
    """Returns passes and failures as 1 and 0, or the scores of a metric that has no threshold."""
    trials = unbiased_trials(series)
    votes = (trial.score if series.score_only else trial.passed for trial in trials)
    return [float(vote) for vote in votes if vote is not None]
