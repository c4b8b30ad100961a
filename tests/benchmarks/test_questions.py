"""The error rates of `compare_results`, and how the analyses grow: `pytest -m benchmark -s`."""

import statistics
from random import Random
from statistics import fmean

import pytest

from deepeval_multirun import ResultsAnalyzer, compare_results, to_rows
from deepeval_multirun.analysis.history import read_history
from deepeval_multirun.reports import history, html
from tests.analysis.simulated import application_rates, application_runs, judged_run, saved_runs
from tests.analysis.test_noise import simulate, true_shares
from tests.benchmarks.test_speed import median_ratio, peak_memory, shown

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

DRAWS = 2_000


def prompts(model):
    return application_rates(model), application_rates(f"{model}+cot")


def share_decided(runs):
    return fmean(compare_results(*both).verdict != "INCONCLUSIVE" for both in runs)


@pytest.mark.parametrize("cases", [20, 50, 200])
@pytest.mark.parametrize("model", ["gpt-4-0613", "codellama-34b"])
def test_coverage_and_power(model, cases):
    random, (before, after) = Random(0), prompts(model)
    truth, covered, better = fmean(after) - fmean(before), 0, 0
    for _ in range(DRAWS):
        found = compare_results(*application_runs(before, after, cases, random, outputs=None))
        low, high = found.interval
        assert low < high
        covered += low <= truth <= high
        better += found.verdict == "BETTER"
    assert shown(f"{model}, {cases} cases: covered", covered / DRAWS) >= 0.94
    if model == "gpt-4-0613":
        assert shown("  found BETTER", better / DRAWS) >= (0.88 if cases == 200 else 0)


@pytest.mark.parametrize("cases", [20, 50, 200])
@pytest.mark.parametrize("outputs", [(10, 10), (1, 10)])
def test_nothing_changed(outputs, cases):
    random, rates = Random(0), application_rates("codellama-34b+cot")
    runs = (application_runs(rates, rates, cases, random, outputs) for _ in range(DRAWS))
    assert shown(f"{outputs} outputs, {cases} cases: false verdicts", share_decided(runs)) <= 0.05


def test_nothing_changed_in_five_metrics():
    random, rates = Random(0), application_rates("codellama-34b+cot")
    tasks = (random.choices(rates, k=50) for _ in range(DRAWS))
    runs = ([judged_run(each, 5, random) for _ in "ab"] for each in tasks)
    assert shown("five metrics, 50 cases: false verdicts", share_decided(runs)) <= 0.05


def test_the_cases_said_to_settle_it_do():
    random, (before, after) = Random(0), prompts("gpt-4-0613")
    truth = fmean(after) - fmean(before)
    pilots = (compare_results(*application_runs(before, after, 50, random)) for _ in range(500))
    needed = statistics.median_low(
        pilot.cases_needed
        for pilot in pilots
        if pilot.cases_needed and abs(pilot.size_to_find - truth) < 0.01
    )
    runs = (application_runs(before, after, needed, random) for _ in range(500))
    assert 0.7 <= shown(f"found with the {needed} cases advised", share_decided(runs)) <= 0.95


def test_the_split_of_noise_is_unbiased():
    runs = (simulate(50, 5, spread=0.3, slip=0.05, seed=seed) for seed in range(300))
    splits = [ResultsAnalyzer.split_noise(results)["GEval"] for results in runs]
    for part, share in true_shares(0.3, 0.05).items():
        estimates = [split[part] for split in splits]
        shown(f"{part}, truly {share:.3f}: standard deviation", statistics.stdev(estimates))
        assert shown("  mean", fmean(estimates)) == pytest.approx(share, abs=0.01)


def grows_in_step(label, large, small):
    assert shown(f"{label}: time", median_ratio(large, small, 5)) <= 13
    assert shown(f"{label}: memory", peak_memory(large) / peak_memory(small)) <= 13


def test_10_000_cases_against_1_000():
    random, rates = Random(0), application_rates("codellama-34b+cot") * 13
    before, after = (judged_run(rates[:10_000], 2, random) for _ in "ab")
    sampled = simulate(10_000, 3, spread=0.3, slip=0.05)
    for label, work in {
        "diff": lambda n: html.render_diff(compare_results(before[:n], after[:n])),
        "split_noise": lambda n: ResultsAnalyzer.split_noise(sampled[:n]),
        "to_rows": lambda n: to_rows(sampled[:n]),
    }.items():
        grows_in_step(label, lambda work=work: work(10_000), lambda work=work: work(1_000))


def test_100_runs_against_10():
    random, rates = Random(0), application_rates("codellama-34b+cot")[:500]
    paths = saved_runs(*(judged_run(rates, 2, random) for _ in range(100)))

    def work(runs):
        return lambda: history.render_html(read_history(paths[:runs]))

    grows_in_step("history", work(100), work(10))
