"""Confirming, through `evaluate_app` and `check_regression`: `pytest -m benchmark -s`.

The application and the judge are simulated.
"""

import io
import itertools
import random
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import pytest
from deepeval.dataset import Golden
from deepeval.metrics import BaseMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase

from deepeval_multirun import MultiRunEvaluator, check_regression, save_baseline
from tests.benchmarks.rates import TASKS
from tests.support.judges import geval

pytestmark = [
    pytest.mark.benchmark,
    pytest.mark.timeout(3600),
    pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning"),
]

RNG = random.Random()


class Judged(BaseMetric):
    """Casts the wrong vote with the chance `wrong`."""

    def __init__(self, wrong):
        self.wrong, self.threshold = wrong, 0.5

    def measure(self, test_case):
        raise NotImplementedError

    async def a_measure(self, test_case):
        self.success = test_case.actual_output.startswith("good") != (RNG.random() < self.wrong)
        self.score = float(self.success)

    def is_successful(self):
        return self.success


def run(rates, wrong, texts=None, wording="", **options):
    """The results, and the outputs that they took. Each case has `texts` good and bad answers."""
    calls = itertools.count()

    async def application(golden):
        word = "good" if RNG.random() < rates[golden.name] else "bad"
        next(calls)
        return LLMTestCase(
            input=golden.input, actual_output=f"{word} {RNG.randrange(texts or 2**60)}{wording}"
        )

    goldens = [Golden(input=name, name=name) for name in rates]
    evaluator = MultiRunEvaluator(max_concurrency=1)  # So that a seed fixes every draw.
    results = evaluator.evaluate_app(application, goldens, [Judged(wrong)], **options)
    return results, next(calls)


def gated(rates, wrong, texts=None):
    results, outputs = run(rates, wrong, texts, baseline="base.json")
    return results, outputs, check_regression(results, "base.json")


def saved(rates, wrong, texts=None):
    Path("base.json").unlink(missing_ok=True)
    with redirect_stderr(io.StringIO()):
        save_baseline(run(rates, wrong, texts)[0], "base.json")


@pytest.mark.parametrize(
    ("cases", "wrong", "suites"), [(50, 0.1, 100), (50, 0.2, 20), (200, 0.1, 4), (200, 0.2, 4)]
)
def test_a_real_applications_rates(cases, wrong, suites):
    seen = Counter()
    for suite in range(suites):
        RNG.seed(suite)
        tasks = {f"case {n}": task for n, task in enumerate(RNG.sample(TASKS, cases))}
        better, worse = ({name: task[side] for name, task in tasks.items()} for side in (0, 1))
        saved(better, wrong)
        results, outputs, found = gated(better, wrong)
        shards = (check_regression(results[part::3], "base.json") for part in range(3))
        seen.update(red=bool(found), outputs=outputs / cases, in_shards=bool(found) or any(shards))
        RNG.seed(f"worse {suite}")  # So that a change to one step leaves the others' draws alone.
        seen["caught"] += bool(gated(worse, wrong)[2])
        # A case's standing rests on no other case of the run, so five are broken at a time.
        for batch in range(batches := cases // 25):
            RNG.seed(f"broken {suite} {batch}")
            reliable = RNG.sample([name for name, rate in better.items() if rate >= 0.9], 5)
            found = gated(dict.fromkeys(reliable, 0), wrong)[2]
            seen["named"] += sum(key != "<suite>" for key, _ in found) / 5 / batches
    mean = {name: round(total / suites, 3) for name, total in seen.items()}
    print(f"\n{cases} cases, {wrong:.0%} wrong votes, {suites} suites: {mean}")
    assert mean["red"] <= mean["in_shards"] <= 0.05
    assert mean["outputs"] <= 1.2
    if (cases, wrong) == (50, 0.1):
        assert min(mean["named"], mean["caught"]) >= 0.9


UNCHANGED = {
    "smooth rates": (lambda: RNG.betavariate(2, 1), 0.1, None),
    "all at 0.45": (lambda: 0.45, 0.1, None),
    "outputs that repeat": (lambda: 0.45, 0.1, 1),
    "one output, and a judge that tosses a coin": (lambda: 1, 0.5, 1),
}


@pytest.mark.parametrize("kind", UNCHANGED)
def test_an_unchanged_suite(kind):
    rate, wrong, texts = UNCHANGED[kind]
    assert unchanged(kind, rate, wrong, texts, 12) <= 0.05


def test_a_harmless_rewording_of_a_deterministic_application():
    RNG.seed(0)
    rates, red = {f"case {n}": 1 for n in range(50)}, 0
    for _ in range(20):
        saved(rates, 0.1, texts=1)
        for _ in range(5):
            results, _ = run(rates, 0.1, texts=1, wording=", in other words", baseline="base.json")
            red += bool(check_regression(results, "base.json"))
    print(f"\na harmless rewording: {red} of 100 runs red")
    assert red <= 5


class Judge(DeepEvalBaseLLM):
    cache_key = "simulated, and wrong one time in ten"

    def load_model(self):
        return self

    def get_model_name(self):
        return "simulated judge"

    def generate(self, prompt, schema):
        return schema(score=9 * (("good 0" in prompt) != (RNG.random() < 0.1)), reason="Simulated.")

    async def a_generate(self, prompt, schema):
        return self.generate(prompt, schema)


def test_outputs_that_repeat_with_the_cache_on(monkeypatch):
    monkeypatch.setenv("MULTIRUN_CACHE", "cache.sqlite")
    monkeypatch.setitem(globals(), "Judged", lambda _: geval(Judge()))
    assert unchanged("outputs that repeat, with the cache", lambda: 0.45, 0.1, 1, 5) <= 0.05


def unchanged(label, rate, wrong, texts, baselines, runs=5):
    RNG.seed(0)
    red = outputs = 0
    for suite in range(baselines):
        rates = {f"case {suite}.{n}": rate() for n in range(50)}
        saved(rates, wrong, texts)
        for _ in range(runs):
            _, taken, found = gated(rates, wrong, texts)
            red, outputs = red + bool(found), outputs + taken / 50
    total = baselines * runs
    print(f"\n{label}: {red} of {total} runs red, {outputs / total:.2f} outputs a case")
    return red / total
