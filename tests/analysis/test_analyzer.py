import pytest

from deepeval_multirun import (
    ConfidenceLevel,
    ConfigError,
    MultiRunResult,
    ResultsAnalyzer,
    run_case_budgeted,
    wilson_interval,
)
from tests.support.records import counted, voted

CLEAR, SPLIT, FAILED = voted("a", [1] * 5), voted("b", [1, 1, 1, 0, 0]), voted("c", [0] * 5)
UNDECIDED = MultiRunResult("d", False, 0, 1, ConfidenceLevel.LOW, {}, "the judge was down")
RESULTS = [CLEAR, SPLIT, FAILED, UNDECIDED]


def test_rates_are_fractions_of_the_decided_cases():
    stats = ResultsAnalyzer.calculate_overall_stats(RESULTS)
    assert (stats["overall_pass_rate"], stats["confidence_rate"]) == (2 / 3, 2 / 3)
    assert (stats["total_cases"], stats["failed_cases"], stats["error_cases"]) == (4, 1, 1)
    assert stats["pass_rate_interval"] == wilson_interval(2, 3)
    assert stats["total_cost"] == pytest.approx(0.015)


def test_an_empty_list():
    stats = ResultsAnalyzer.calculate_overall_stats([])
    assert (stats.pop("total_cost"), stats.pop("pass_rate_interval")) == (None, None)
    assert set(stats.values()) == {0}


def test_selections_and_metrics():
    assert ResultsAnalyzer.get_low_confidence_cases(RESULTS) == [SPLIT]
    assert ResultsAnalyzer.get_failed_cases(RESULTS) == [FAILED]
    assert ResultsAnalyzer.get_metric_stats(RESULTS)["GEval"] == pytest.approx(
        {
            "cases": 3,
            "pass_rate": 2 / 3,
            "average_raw_score": 1.6 / 3,
            "split_votes": 1,
            "cost": 0.015,
        }
    )


def test_the_published_tau_bench_figures():
    # Airline, GPT-4o: the number of tasks by their successes in 4 trials (Sierra, MIT licence).
    successes = [k for k, tasks in enumerate([14, 12, 10, 4, 10]) for _ in range(tasks)]
    results = [counted(str(task), k, 4) for task, k in enumerate(successes)]
    figures = [round(ResultsAnalyzer.pass_hat_k(results, k), 3) for k in (1, 2, 3, 4)]
    assert figures == [0.420, 0.273, 0.220, 0.200]
    assert ResultsAnalyzer.pass_at_k(results, 1) == pytest.approx(0.42)
    assert ResultsAnalyzer.pass_at_k(results, 4) == pytest.approx(36 / 50)


def test_counts_that_cannot_give_an_unbiased_estimate_are_refused():
    stopped = run_case_budgeted("id", bool, 1)
    with pytest.raises(ConfigError, match="stops early"):
        ResultsAnalyzer.pass_at_k([stopped], 2)
    with pytest.raises(ConfigError, match="only 5 trials"):
        ResultsAnalyzer.pass_hat_k([CLEAR], 6)
