"""Speed and memory, each as a ratio within one run: `pytest -m benchmark -s`."""

import asyncio
import gc
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import deepeval
import pytest
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig

from deepeval_multirun import (
    MultiRunEvaluator,
    load_results,
    multirun_assert_test,
    recording,
    save_results,
)
from tests.engine.test_limits import VOTING_SUITE
from tests.support.judges import SimulatedJudge, case, cases, geval
from tests.support.programs import ROOT, python
from tests.support.records import voted

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

LATENCY = 0.2


def seconds(work):
    gc.collect()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def median_ratio(work, reference, times):
    """Taken in turns, so that a busy moment hits both."""
    work(), reference()
    return statistics.median(seconds(work) / seconds(reference) for _ in range(times))


def metric(latency):
    judge = SimulatedJudge(seconds=latency)
    judge.keep_prompts = False
    return geval(judge)


def evaluate_five_times(batch, measured):
    """Five votes on each case, through DeepEval's own runner."""
    for _ in range(5):
        deepeval.evaluate(
            batch,
            [measured],
            async_config=AsyncConfig(max_concurrent=10),
            cache_config=CacheConfig(write_cache=False),
            display_config=DisplayConfig(show_indicator=False, print_results=False),
        )


def measure_five_times(batch, measured):
    """Five votes on each case, with nothing but the metric's own code."""

    async def one_by_one():
        for each in batch * 5:
            await measured.a_measure(each, _show_indicator=False)

    asyncio.run(one_by_one())


def shown(label, figure):
    print(f"\n{label}: {figure:.3g}")
    return figure


@pytest.fixture(autouse=True)
def _as_in_a_script(monkeypatch):
    """So that pytest's own summary does not keep a copy of every result."""
    monkeypatch.setattr(recording, "_running", [])


def test_one_case_of_five_votes():
    slow = metric(LATENCY)
    ratio = median_ratio(
        lambda: multirun_assert_test(case(), [slow]),
        lambda: deepeval.assert_test(case(), [slow]),
        times=9,
    )
    assert shown("five votes / one plain assert_test", ratio) <= 1.3


def test_one_case_at_the_default_delay(real_defaults):
    slow = metric(LATENCY)
    ratio = median_ratio(
        lambda: multirun_assert_test(case(), [slow]),
        lambda: deepeval.assert_test(case(), [slow]),
        times=3,
    )
    # Four seconds of delay and one vote, against a little more than one vote.
    assert shown("five votes at the default delay / one plain assert_test", ratio) <= 21


def test_200_cases():
    slow, batch = metric(LATENCY), cases(200)

    def plain_loop():
        for each in batch * 5:
            slow.measure(each, _show_indicator=False)

    ours = seconds(lambda: MultiRunEvaluator().evaluate(batch, [slow]))
    loop, theirs = seconds(plain_loop), seconds(lambda: evaluate_five_times(batch, slow))
    speed_up, relative = (
        shown("plain loop / ours", loop / ours),
        shown("ours / deepeval.evaluate", ours / theirs),
    )
    assert speed_up >= 9
    assert relative <= 1


def test_ten_times_the_cases():
    instant, small, large = metric(0), cases(1_000), cases(10_000)

    def evaluating(batch):
        return lambda: MultiRunEvaluator().evaluate(batch, [instant])

    def ratio():
        """Five small batches on either side, so that both sizes see the machine for as long."""
        around = [seconds(evaluating(batch)) for batch in [small] * 5 + [large] + [small] * 5]
        return around.pop(5) / statistics.mean(around)

    evaluating(small)()
    longer = shown("time, 10,000 / 1,000 cases", statistics.median(ratio() for _ in range(3)))
    larger = shown("memory", peak_memory(evaluating(large)) / peak_memory(evaluating(small)))
    assert max(longer, larger) <= 11


def test_our_own_cost_per_vote():
    instant, batch = metric(0), cases(400)

    def added():
        ours = seconds(lambda: MultiRunEvaluator().evaluate(batch, [instant]))
        return (ours - seconds(lambda: measure_five_times(batch, instant))) / (5 * len(batch))

    share = statistics.median(added() for _ in range(5)) / LATENCY
    assert shown("our cost per vote, in % of the judge's 200 ms", 100 * share) < 1


def test_ten_times_the_results_file():
    for count in (10_000, 100_000):
        save_results([voted(f"case {n}", [0.9] * 5) for n in range(count)], f"{count}.jsonl")
    small, large = (lambda: load_results("10000.jsonl")), (lambda: load_results("100000.jsonl"))
    longer = shown("time to load, 100,000 / 10,000 cases", median_ratio(large, small, times=5))
    larger = shown("memory", peak_memory(large) / peak_memory(small))
    assert max(longer, larger) <= 13


def test_a_bystanders_start_up(monkeypatch):
    """Against bare pytest, the harshest base: DeepEval's own plugin would add seconds to both."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("test_it.py").write_text("def test_it(): pass", encoding="utf-8")
    # Any -p makes pytest search the installed packages, as it does by default, so both get one.
    Path("empty_plugin.py").touch()
    ratio = median_ratio(
        lambda: python("-m", "pytest", "-q", "-p", "deepeval_multirun.pytest_plugin"),
        lambda: python("-m", "pytest", "-q", "-p", "empty_plugin"),
        times=401,
    )
    assert shown("added to pytest's start-up, in %", 100 * (ratio - 1)) < 3


def test_four_workers_use_the_limit_and_stay_within_it(suite, server, monkeypatch):
    limit = 300
    monkeypatch.setenv("MULTIRUN_MAX_RPM", str(limit))
    suite.makepyfile(VOTING_SUITE.format(tests=90))
    suite.runpytest_subprocess("-n", "4").assert_outcomes(passed=90)
    arrivals = server.arrivals
    minutes = [
        sum(start <= moment < start + 60 for moment in arrivals)
        for start in arrivals
        if start + 60 <= arrivals[-1]
    ]
    assert shown("the fullest minute, in % of the limit", 100 * max(minutes) / limit) <= 100
    assert shown("the emptiest minute, in % of the limit", 100 * min(minutes) / limit) >= 90


def test_the_first_batch_of_a_process(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    program = f"""
from deepeval_multirun import MultiRunEvaluator
from tests.benchmarks.test_speed import *
slow, batch = metric({LATENCY}), cases(30)
ours = seconds(lambda: MultiRunEvaluator().evaluate(batch, [slow]))
print(seconds(lambda: [slow.measure(c, _show_indicator=False) for c in batch * 5]) / ours)
"""
    ratio = float(subprocess.check_output([sys.executable, "-c", program]).split()[-1])
    assert shown("a plain loop / a first batch of 30", ratio) >= 9
