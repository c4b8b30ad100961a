"""What the cache saves and costs, each as a ratio within one run: `pytest -m benchmark -s`."""

import itertools
import os
import random
import shutil
import statistics

import pytest

from deepeval_multirun import MultiRunEvaluator, recording
from tests.benchmarks.test_speed import (
    LATENCY,
    evaluate_five_times,
    measure_five_times,
    median_ratio,
    metric,
    seconds,
    shown,
)
from tests.support.judges import SimulatedJudge, case, cases, geval

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _as_in_a_script(monkeypatch):
    monkeypatch.setattr(recording, "_running", [])


class Unhurried(SimulatedJudge):
    """Its latency is no part of its identity, so that a cache can be filled at once."""

    cache_key = "simulated"

    def __init__(self):
        super().__init__()
        self.keep_prompts = False

    seconds = property(lambda self: float(os.environ.get("WAIT", LATENCY)), lambda self, _: None)


def fill(path, batch):
    os.environ["WAIT"] = "0"
    MultiRunEvaluator(cache=path, rate_limit_delay=0).evaluate(batch, [geval(Unhurried())])
    del os.environ["WAIT"]


def test_a_second_run_of_1000_cases_at_the_default_settings(real_defaults):
    """A cached vote still runs its metric. So both sides do that, and neither waits for a judge."""
    fill("cache", batch := cases(1_000))
    judge, instant = Unhurried(), metric(latency=0)

    def second_run():
        MultiRunEvaluator(cache="cache").evaluate(batch, [geval(judge)])

    against_evaluate = median_ratio(
        second_run, lambda: evaluate_five_times(batch, instant), times=3
    )
    against_the_metric = median_ratio(
        second_run, lambda: measure_five_times(batch, instant), times=3
    )
    shown("our second run / deepeval.evaluate on the same votes", against_evaluate)
    shown("our second run / the metric's own code on the same votes", against_the_metric)
    assert judge.calls == 0
    assert against_evaluate <= 1


def test_twenty_runs_in_which_a_tenth_of_the_outputs_change():
    rng, judge, batch = random.Random(13), SimulatedJudge(), cases(200)
    for run in range(20):
        MultiRunEvaluator(cache="cache", strategy="early").evaluate(batch, [geval(judge)])
        for number in rng.sample(range(200), 20):
            batch[number] = case(number, actual_output=f"The answer of run {run}.")
    assert shown("requests a case and run, with the first", judge.calls / (20 * 200)) < 0.5


def test_a_first_run_with_the_cache_against_none():
    batch, paths = cases(100), map("cache{}".format, itertools.count())
    ratio = median_ratio(
        lambda: MultiRunEvaluator(cache=next(paths)).evaluate(batch, [geval(Unhurried())]),
        lambda: MultiRunEvaluator().evaluate(batch, [geval(Unhurried())]),
        times=3,
    )
    assert shown("a first run with the cache / with none", ratio) <= 1.05


def test_a_cache_ten_times_the_size():
    fill("small", batch := cases(1_000))
    shutil.copy("small", "large")
    fill("large", [case(number) for number in range(1_000, 10_000)])
    copies = map("copy{}".format, itertools.count())

    def second_run(path):
        """On a copy, since a process checks each file only once."""
        copy = shutil.copy(path, next(copies))
        return seconds(lambda: MultiRunEvaluator(cache=copy).evaluate(batch, [geval(Unhurried())]))

    ratio = statistics.median(second_run("large") / second_run("small") for _ in range(5))
    assert shown("against ten times the cache / against its own", ratio) <= 1.2
