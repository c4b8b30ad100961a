"""Confirming, through `evaluate_app` and `check_regression`: `pytest -m benchmark -s`.

The application and the judge are simulated.
"""

from collections import Counter

import pytest
from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun import check_regression
from tests.benchmarks.rates import TASKS
from tests.benchmarks.simulated_suite import RNG, gated, saved, votes_a_case
from tests.support.judges import geval

pytestmark = [
    pytest.mark.benchmark,
    pytest.mark.timeout(3600),
    pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning"),
]

screened_or_not = pytest.mark.parametrize("screen", [False, True], ids=["all votes", "screened"])


@screened_or_not
@pytest.mark.parametrize(
    ("cases", "wrong", "suites"), [(50, 0.1, 100), (50, 0.2, 20), (200, 0.1, 4), (200, 0.2, 4)]
)
def test_a_real_applications_rates(cases, wrong, suites, screen):
    seen = Counter()
    for suite in range(suites):
        RNG.seed(suite)
        tasks = {f"case {n}": task for n, task in enumerate(RNG.sample(TASKS, cases))}
        better, worse = ({name: task[side] for name, task in tasks.items()} for side in (0, 1))
        saved(better, wrong)
        results, outputs, found = gated(better, wrong, screen=screen)
        shards = (check_regression(results[part::3], "base.json") for part in range(3))
        seen.update(red=bool(found), outputs=outputs / cases, in_shards=bool(found) or any(shards))
        seen["votes"] += votes_a_case(results)
        RNG.seed(f"worse {suite}")  # So that a change to one step leaves the others' draws alone.
        seen["caught"] += bool(gated(worse, wrong, screen=screen)[2])
        # A case's standing rests on no other case of the run, so five are broken at a time.
        for batch in range(batches := cases // 25):
            RNG.seed(f"broken {suite} {batch}")
            reliable = RNG.sample([name for name, rate in better.items() if rate >= 0.9], 5)
            found = gated(dict.fromkeys(reliable, 0), wrong, screen=screen)[2]
            seen["named"] += sum(key != "<suite>" for key, _ in found) / 5 / batches
    mean = {name: round(total / suites, 3) for name, total in seen.items()}
    print(f"\n{cases} cases, {wrong:.0%} wrong votes, {suites} suites, {screen=}: {mean}")
    assert mean["red"] <= mean["in_shards"] <= 0.05
    assert mean["outputs"] <= 1.2
    if (cases, wrong) == (50, 0.1):
        assert mean["outputs"] <= 1.1
        assert mean["caught"] >= 0.9
        # test_partial_drops.py holds the screened naming rate to its target, exactly.
        assert mean["votes"] <= 1.5 if screen else mean["named"] >= 0.9


UNCHANGED = {
    "smooth rates": (lambda: RNG.betavariate(2, 1), 0.1, None),
    "all at 0.45": (lambda: 0.45, 0.1, None),
    "outputs that repeat": (lambda: 0.45, 0.1, 1),
    "one output, and a judge that tosses a coin": (lambda: 1, 0.5, 1),
}


@screened_or_not
@pytest.mark.parametrize("kind", UNCHANGED)
def test_an_unchanged_suite(kind, screen):
    rate, wrong, texts = UNCHANGED[kind]
    assert unchanged(kind, rate, wrong, texts, screen, baselines=40, runs=10) <= 0.05


@screened_or_not
def test_a_harmless_rewording_of_a_deterministic_application(screen):
    RNG.seed(0)
    rates, red = {f"case {n}": 1 for n in range(50)}, 0
    for _ in range(20):
        saved(rates, 0.1, texts=1)
        for _ in range(5):
            reworded = dict.fromkeys(rates, "in other words")
            red += bool(gated(rates, 0.1, texts=1, wordings=reworded, screen=screen)[2])
    print(f"\na harmless rewording, {screen=}: {red} of 100 runs red")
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


@screened_or_not
def test_outputs_that_repeat_with_the_cache_on(monkeypatch, screen):
    monkeypatch.setenv("MULTIRUN_CACHE", "cache.sqlite")
    label, metric = "outputs that repeat, with the cache", geval(Judge())
    assert unchanged(label, lambda: 0.45, 0.1, 1, screen, 20, runs=10, metric=metric) <= 0.05


def unchanged(label, rate, wrong, texts, screen, baselines, runs=5, metric=None):
    RNG.seed(0)
    red = outputs = 0
    for suite in range(baselines):
        rates = {f"case {suite}.{n}": rate() for n in range(50)}
        saved(rates, wrong, texts, metric=metric)
        for _ in range(runs):
            _, taken, found = gated(rates, wrong, texts, screen=screen, metric=metric)
            red, outputs = red + bool(found), outputs + taken / 50
    total = baselines * runs
    print(f"\n{label}, {screen=}: {red} of {total} runs red, {outputs / total:.2f} outputs a case")
    return red / total
