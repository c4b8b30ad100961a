import itertools
import math
from dataclasses import replace
from random import Random

import pytest

from deepeval_multirun import ResultsAnalyzer, load_results
from deepeval_multirun.analysis.evidence import unbiased_trials
from deepeval_multirun.analysis.noise import noise_advice
from deepeval_multirun.results import to_records
from deepeval_multirun.stats.rules import Adaptive, Early, Fixed
from tests.analysis.simulated import output, sampled
from tests.support.records import counted, drawn, voted

FIVE = Fixed(limit=5, needed=3)


def simulate(cases, outputs, *, spread, slip, rule=FIVE, repeats=False, seed=0):
    """A case gives good outputs at 0.5 +- `spread`; the judge misreads one at the rate `slip`."""
    random, results = Random(seed), []
    for case in range(cases):
        rate, judged, drawn_outputs = 0.5 + random.choice([-spread, spread]), {}, []
        for number in range(outputs):
            good = random.random() < rate
            text = f"{case} {good} {'' if repeats else number}"
            if text not in judged:
                judged[text] = output(text, rule, 1 - slip if good else slip, random)
            drawn_outputs.append(judged[text])
        results.append(sampled(str(case), drawn_outputs))
    return results


def true_shares(spread, slip):
    kept = (1 - 2 * slip) ** 2
    parts = {
        "cases": kept * spread**2,
        "application": kept * (0.25 - spread**2),
        "judge": slip * (1 - slip),
    }
    return {name: part / 0.25 for name, part in parts.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("spread", "slip"), [(0.4, 0.02), (0.1, 0.1), (0.5, 0.25)])
@pytest.mark.parametrize(
    "design",
    [{}, {"repeats": True}, {"rule": Early(limit=5, needed=3)}, {"rule": Adaptive(limit=21)}],
    ids=["fixed", "repeated outputs", "early", "adaptive"],
)
def test_known_parts_are_recovered(spread, slip, design):
    results = simulate(600, 4, spread=spread, slip=slip, **design)
    shares = ResultsAnalyzer.split_noise(results)["GEval"]
    assert shares == pytest.approx(true_shares(spread, slip), abs=0.06)
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("rule", [Early(limit=5, needed=3), Early(limit=5, needed=4), FIVE])
def test_fair_trials_are_exactly_unbiased(rule):
    rate, mean, variance = 0.7, 0.0, 0.0
    for votes in itertools.product([True, False], repeat=5):
        chance = math.prod(rate if vote else 1 - rate for vote in votes)
        fair = [trial.passed for trial in unbiased_trials(drawn(rule, iter(votes).__next__))]
        k, n = sum(fair), len(fair)
        mean += chance * k / n
        variance += chance * k * (n - k) / (n * (n - 1))
    assert (mean, variance) == pytest.approx((rate, rate * (1 - rate)))


def test_a_part_that_the_data_cannot_show_is_none():
    def unknown(results):
        shares = ResultsAnalyzer.split_noise(results)["GEval"]
        return [name for name, share in shares.items() if share is None]

    noisy = {"spread": 0.3, "slip": 0.1}
    assert unknown(simulate(50, 1, **noisy)) == ["application"]
    assert unknown(simulate(50, 4, rule=Fixed(limit=1, needed=1), **noisy)) == ["judge"]
    assert unknown(simulate(1, 20, **noisy)) == ["cases"]
    assert len(unknown([voted("a", [1] * 5), voted("b", [1] * 5)])) == 3
    assert ResultsAnalyzer.split_noise([counted("a rate", 3, 5)]) == {}


@pytest.mark.parametrize(
    ("spread", "slip", "remedy"),
    [(0.49, 0.01, "Add more cases"), (0.1, 0.02, "more outputs"), (0.5, 0.42, "more votes")],
)
def test_advice_names_what_would_help_most(spread, slip, remedy):
    (line,) = noise_advice(to_records(simulate(200, 4, spread=spread, slip=slip)))
    assert line.startswith("Noise in GEval: cases ")
    assert remedy in line


def test_with_one_vote_the_advice_does_not_blame_the_application():
    results = simulate(50, 4, spread=0.1, slip=0.3, rule=Fixed(limit=1, needed=1))
    (line,) = noise_advice(to_records(results))
    assert "application and judge together" in line


def test_no_advice_without_repeated_outputs_or_from_a_handful():
    assert noise_advice(to_records([voted(str(case), [1, 0, 1]) for case in range(20)])) == []
    assert noise_advice(to_records(simulate(2, 3, spread=0.1, slip=0.1))) == []


def test_a_label_adds_no_votes():
    (record,) = to_records([voted("a", [1])])
    settled = replace(record.series[0], settled=True, k=0, n=0, trials=())
    assert noise_advice([replace(record, series=(settled,), run=1)]) == []


def test_votes_inside_rerun_tests(suite):
    suite.makepyfile("""
        import itertools, pytest
        from deepeval_multirun import record
        from tests.support.records import voted

        answers = itertools.cycle([("good", 1), ("bad", 0)])

        @pytest.mark.parametrize("number", range(3))
        @pytest.mark.llm(max_runs=4, min_passes=2)
        def test_answer(number):
            text, score = next(answers)
            record(voted(f"case {number}", [score] * 3, text=text))
    """)
    suite.runpytest("--multirun-results=run.jsonl").assert_outcomes(passed=3)
    shares = ResultsAnalyzer.split_noise(load_results("run.jsonl"))
    assert shares == {"GEval": {"cases": 0, "application": 1, "judge": 0}}


def test_pass_hat_k_counts_outputs_and_not_votes():
    random = Random(0)
    outputs = [output(str(n), FIVE, rate, random) for n, rate in enumerate([1, 1, 1, 0])]
    assert ResultsAnalyzer.pass_hat_k([sampled("a", outputs)], 2) == 0.5
