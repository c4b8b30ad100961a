"""`ResultsAnalyzer`: the figures that users ask of a list of results."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any, TypeVar

from deepeval_multirun.analysis.noise import split_noise
from deepeval_multirun.analysis.totals import counts, spending
from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series, total_cost
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome

__tracebackhide__ = True

R = TypeVar("R", bound=Result)


class ResultsAnalyzer:
    """Takes results of any kind. A case with no verdict counts as an error and nothing else."""

    @staticmethod
    def calculate_overall_stats(results: Iterable[Result]) -> dict[str, Any]:
        """Counts of cases, the pass rate with its 95% interval, the share of HIGH, and cost."""
        records = to_records(results)
        return counts(records) | spending(records)

    @staticmethod
    def get_low_confidence_cases(results: Iterable[R]) -> list[R]:
        """The cases for a person to review."""
        return _decided(results, lambda record: not record.confident)

    @staticmethod
    def get_failed_cases(results: Iterable[R]) -> list[R]:
        return _decided(results, lambda record: not record.passed)

    @staticmethod
    def get_metric_stats(results: Iterable[Result]) -> dict[str, dict[str, Any]]:
        """Per metric: the share of cases it passed, its mean score, and how often it was split."""
        by_metric: defaultdict[str, list[Series]] = defaultdict(list)
        for record in to_records(results):
            for series in record.series:
                if series.name and series.outcome and not series.settled:
                    by_metric[series.name].append(series)
        return {name: _metric_stats(cases) for name, cases in by_metric.items()}

    @staticmethod
    def pass_at_k(results: Iterable[Result], k: int) -> float:
        """The chance that at least one of `k` trials passes, averaged over cases."""
        return fmean(1 - _all_among(s.n - s.k, s.n, k) for s in _fixed_size(results, k))

    @staticmethod
    def pass_hat_k(results: Iterable[Result], k: int) -> float:
        """The chance that all of `k` trials pass, averaged over cases."""
        return fmean(_all_among(s.k, s.n, k) for s in _fixed_size(results, k))

    @staticmethod
    def split_noise(results: Iterable[Result]) -> dict[str, dict[str, float | None]]:
        """Per metric: the shares of a vote's variance that are due to the "cases", the
        "application" and the "judge". A part that the data cannot show is None."""
        return split_noise(to_records(results))


def _decided(results: Iterable[R], wanted: Callable[[Record], bool]) -> list[R]:
    listed = list(results)
    pairs = zip(listed, to_records(listed), strict=True)
    return [result for result, record in pairs if record.outcome and wanted(record)]


def _metric_stats(cases: Sequence[Series]) -> dict[str, Any]:
    judged = [series.outcome is Outcome.PASS for series in cases if not series.score_only]
    scores = [score for series in cases if (score := series.mean_score) is not None]
    return {
        "cases": len(cases),
        "pass_rate": fmean(judged) if judged else None,
        "average_raw_score": fmean(scores) if scores else None,
        "split_votes": sum(series.split for series in cases),
        "cost": total_cost(cases),
    }


def _all_among(hits: int, trials: int, k: int) -> float:
    """The unbiased estimate: the share of all sets of `k` trials that hold only hits."""
    return math.comb(hits, k) / math.comb(trials, k)


def _fixed_size(results: Iterable[Result], k: int) -> list[Series]:
    k = Given("k", k).count()
    cases = [
        (record.key(series), series)
        for record in to_records(results)
        for series in record.series
        if series.outcome and not (series.score_only or series.settled)
    ]
    if not cases:
        raise ConfigError("There are no decided results to estimate from.")
    for key, series in cases:
        if series.rule and series.rule.stops_early:
            raise ConfigError(
                f"{key!r} was drawn by a rule that stops early ({series.rule.name}), which biases "
                "this estimate. Use run_case, run_suite or strategy='fixed'."
            )
        if series.n < k:
            raise Given("k", k).refused(f"{key!r} has only {series.n} trials; lower k or draw more")
    return [series for _, series in cases]
