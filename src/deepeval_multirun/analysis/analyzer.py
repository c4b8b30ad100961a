"""`ResultsAnalyzer`: the figures that users ask of a list of results."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal, TypeVar

from deepeval_multirun.analysis.noise import split_noise
from deepeval_multirun.analysis.totals import counts, spending
from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series, total_cost
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome

__tracebackhide__ = True

R = TypeVar("R", bound=Result)
Errors = Literal["omit", "fail"]


class ResultsAnalyzer:
    """Takes results of any kind. A case with no verdict counts as an error and nothing else.

    That flatters an application that crashes. With `errors="fail"`, the rates count it as failed.
    """

    @staticmethod
    def calculate_overall_stats(
        results: Iterable[Result], errors: Errors = "omit"
    ) -> dict[str, Any]:
        """Counts of cases, the pass rate with its 95% interval, the share of HIGH, and cost."""
        records = to_records(results)
        rates = counts(_counted(records, errors))
        changed = {name: rates[name] for name in ("overall_pass_rate", "pass_rate_interval")}
        return counts(records) | changed | spending(records)

    @staticmethod
    def get_low_confidence_cases(results: Iterable[R]) -> list[R]:
        """The cases for a person to review."""
        return _decided(results, lambda record: record.doubtful)

    @staticmethod
    def get_failed_cases(results: Iterable[R]) -> list[R]:
        return _decided(results, lambda record: not record.passed)

    @staticmethod
    def get_metric_stats(
        results: Iterable[Result], errors: Errors = "omit"
    ) -> dict[str, dict[str, Any]]:
        """Per metric: the share of cases it passed, its mean score, and how often it was split."""
        by_metric: defaultdict[str, list[Series]] = defaultdict(list)
        for record in _counted(to_records(results), errors):
            for series in record.series:
                if series.name and series.outcome and not series.settled:
                    by_metric[series.name].append(series)
        return {name: _metric_stats(cases) for name, cases in by_metric.items()}

    @staticmethod
    def pass_at_k(results: Iterable[Result], k: int, errors: Errors = "omit") -> float:
        """The chance that at least one of `k` trials passes, averaged over cases."""
        return fmean(1 - _all_among(s.n - s.k, s.n, k) for s in _fixed_size(results, k, errors))

    @staticmethod
    def pass_hat_k(results: Iterable[Result], k: int, errors: Errors = "omit") -> float:
        """The chance that all of `k` trials pass, averaged over cases."""
        return fmean(_all_among(s.k, s.n, k) for s in _fixed_size(results, k, errors))

    @staticmethod
    def split_noise(results: Iterable[Result]) -> dict[str, dict[str, float | None]]:
        """Per metric: the shares of a vote's variance that are due to the "cases", the
        "application" and the "judge". A part that the data cannot show is None."""
        return split_noise(to_records(results))


def _counted(records: list[Record], errors: Errors, trials: int = 1) -> list[Record]:
    """With `errors="fail"`, what has no verdict has failed, as has a missing output."""
    if Given("errors", errors).choice(["omit", "fail"]) == "omit":
        return records

    def failed(record: Record, series: Series) -> Series:
        if series.outcome:  # An error among votes that settled their verdict is still no vote.
            return replace(series, n=series.n + len(series.errors) * record.counts_outputs)
        if record.outcome and not series.errors:  # The metric was skipped.
            return series
        return replace(series, outcome=Outcome.FAIL, n=max(len(series.trials), series.n, trials))

    counted = []
    for record in (record for record in records if not record.skipped):
        every = record.series or ([] if record.outcome else [Series(k=0, n=0)])
        series = tuple(failed(record, each) for each in every)
        counted.append(replace(record, outcome=record.outcome or Outcome.FAIL, series=series))
    return counted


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


def _fixed_size(results: Iterable[Result], k: int, errors: Errors) -> list[Series]:
    k = Given("k", k).count()
    cases = [
        (record.key(series), series)
        for record in _counted(to_records(results), errors, k)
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
