"""Defines `ResultsAnalyzer`, with which users compute figures from a list of results in Python."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal, TypeVar

from deepeval_multirun.analysis.noise import split_noise
from deepeval_multirun.analysis.totals import count_cases, total_spending
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series, total_cost
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome

__tracebackhide__ = True

ResultT = TypeVar("ResultT", bound=Result)
ErrorPolicy = Literal["omit", "fail"]


class ResultsAnalyzer:
    """Computes pass rates and other figures from the results of one run.

    Every method is static. It takes a list of results, such as `MultiRunEvaluator.evaluate`,
    `run_suite` or `load_results` returns:

        results = load_results("results.jsonl")
        print(ResultsAnalyzer.calculate_overall_stats(results)["overall_pass_rate"])
        for result in ResultsAnalyzer.get_failed_cases(results):
            print(result)

    By default a case or an output with no verdict is left out of every rate, which flatters an
    application that crashes. Pass `errors="fail"` to count it as a failure in the rates.
    """

    @staticmethod
    def calculate_overall_stats(
        results: Iterable[Result], errors: ErrorPolicy = "omit"
    ) -> dict[str, Any]:
        """Returns the counts, rates and spending of a run, as a dict.

        Counts: `total_cases`, `passed_cases`, `failed_cases`, `error_cases`, `skipped_cases`,
        `settled_cases` (decided by a label), `high_confidence_cases` and `low_confidence_cases`.
        Rates: `overall_pass_rate`, its 95% `pass_rate_interval`, and `confidence_rate`.
        Spending: `total_requests`, `total_cost` in US dollars, `unpriced_requests`, and the
        cache's `total_cached` and `total_saved`.

        `errors` changes only the pass rate and its interval.
        """
        records = to_records(results)
        under_policy = count_cases(_apply_error_policy(records, errors))
        stats = count_cases(records) | total_spending(records)
        stats["overall_pass_rate"] = under_policy["overall_pass_rate"]
        stats["pass_rate_interval"] = under_policy["pass_rate_interval"]
        return stats

    @staticmethod
    def get_low_confidence_cases(results: Iterable[ResultT]) -> list[ResultT]:
        """Returns the results whose verdict has low confidence, for a person to review."""
        return _select_decided(results, lambda record: record.doubtful)

    @staticmethod
    def get_failed_cases(results: Iterable[ResultT]) -> list[ResultT]:
        """Returns the results that failed or were inconclusive, but not those with no verdict."""
        return _select_decided(results, lambda record: not record.passed)

    @staticmethod
    def get_metric_stats(
        results: Iterable[Result], errors: ErrorPolicy = "omit"
    ) -> dict[str, dict[str, Any]]:
        """Returns a dict of figures for each metric, by the metric's name.

        The figures are `cases`, `pass_rate`, `average_raw_score`, `split_votes` (the number of
        cases that were not unanimous) and `cost`. Cases that a label settled are left out.
        """
        by_metric: defaultdict[str, list[Series]] = defaultdict(list)
        for record in _apply_error_policy(to_records(results), errors):
            for series in record.series:
                if series.name and series.outcome and not series.settled:
                    by_metric[series.name].append(series)
        return {name: _metric_stats(checks) for name, checks in by_metric.items()}

    @staticmethod
    def pass_at_k(results: Iterable[Result], k: int, errors: ErrorPolicy = "omit") -> float:
        """Returns the chance that at least one of `k` trials passes, averaged over the cases.

        Each metric of a case counts once. Raises `ConfigError` if a case has fewer than `k` trials,
        or was drawn by a rule that stops early.
        """
        checks = _checks_with_k_trials(results, k, errors)
        return fmean(1 - _chance_of_all(series.n - series.k, series.n, k) for series in checks)

    @staticmethod
    def pass_hat_k(results: Iterable[Result], k: int, errors: ErrorPolicy = "omit") -> float:
        """Returns the chance that all of `k` trials pass, averaged over the cases.

        Each metric of a case counts once. Raises `ConfigError` if a case has fewer than `k` trials,
        or was drawn by a rule that stops early.
        """
        checks = _checks_with_k_trials(results, k, errors)
        return fmean(_chance_of_all(series.k, series.n, k) for series in checks)

    @staticmethod
    def split_noise(results: Iterable[Result]) -> dict[str, dict[str, float | None]]:
        """Returns, for each metric, how a vote's variance divides among its three sources.

        An example is `{"cases": 0.55, "application": 0.4, "judge": 0.05}`. A share that the data
        cannot show is None: the application's takes several outputs of a case, and the judge's
        takes several votes on an output.
        """
        return split_noise(to_records(results))


def _apply_error_policy(
    records: list[Record], errors: ErrorPolicy, min_trials: int = 1
) -> list[Record]:
    """Returns the records as the rates are to count them.

    With "fail", a case with no verdict has failed, and so has a missing output. Skipped cases are
    dropped. A series that had no verdict is given at least `min_trials` trials.
    """
    if UserValue("errors", errors).choice(["omit", "fail"]) == "omit":
        return records
    counted = []
    for record in records:
        if record.skipped:
            continue
        all_series = record.series
        if not all_series and not record.outcome:
            all_series = (Series(k=0, n=0),)
        recounted = tuple(
            _count_errors_as_failures(record, series, min_trials) for series in all_series
        )
        counted.append(replace(record, outcome=record.outcome or Outcome.FAIL, series=recounted))
    return counted


def _count_errors_as_failures(record: Record, series: Series, min_trials: int) -> Series:
    if series.outcome:
        # A missing output is a failure, but a missing vote is not: the others gave the verdict.
        missing_outputs = len(series.errors) if record.counts_outputs else 0
        return replace(series, n=series.n + missing_outputs)
    if record.outcome and not series.errors:  # The metric was skipped.
        return series
    return replace(series, outcome=Outcome.FAIL, n=max(len(series.trials), series.n, min_trials))


def _select_decided(
    results: Iterable[ResultT], is_wanted: Callable[[Record], bool]
) -> list[ResultT]:
    """Returns the results that have a verdict, and whose record `is_wanted` accepts."""
    listed = list(results)
    with_records = zip(listed, to_records(listed), strict=True)
    return [result for result, record in with_records if record.outcome and is_wanted(record)]


def _metric_stats(checks: Sequence[Series]) -> dict[str, Any]:
    """Sums up one metric, from its series on each case."""
    verdicts = [series.outcome is Outcome.PASS for series in checks if not series.score_only]
    mean_scores = (series.mean_score for series in checks)
    scores = [score for score in mean_scores if score is not None]
    return {
        "cases": len(checks),
        "pass_rate": fmean(verdicts) if verdicts else None,
        "average_raw_score": fmean(scores) if scores else None,
        "split_votes": sum(series.split for series in checks),
        "cost": total_cost(checks),
    }


def _chance_of_all(hits: int, trials: int, k: int) -> float:
    """Estimates, without bias, the chance of `k` hits in `k` trials.

    The estimate is the share of all the sets of `k` of the observed trials that hold only hits.
    """
    return math.comb(hits, k) / math.comb(trials, k)


def _checks_with_k_trials(results: Iterable[Result], k: int, errors: ErrorPolicy) -> list[Series]:
    """Returns each check's series, or raises if one cannot give a fair estimate for `k` trials."""
    k = UserValue("k", k).count()
    checks = []
    for record in _apply_error_policy(to_records(results), errors, min_trials=k):
        for series in record.series:
            if not series.outcome or series.score_only or series.settled:
                continue
            key = record.key(series)
            if series.rule and series.rule.stops_early:
                raise ConfigError(
                    f"{key!r} was drawn by a rule that stops early ({series.rule.name}), which "
                    "biases this estimate. Use run_case, run_suite or strategy='fixed'."
                )
            if series.n < k:
                advice = f"{key!r} has only {series.n} trials; lower k or draw more"
                raise UserValue("k", k).refused(advice)
            checks.append(series)
    if not checks:
        raise ConfigError("There are no decided results to estimate from.")
    return checks
