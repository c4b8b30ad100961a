"""Tests what every stopping rule must do, each rule's own behaviour, and the exact forecasts."""

import csv
import itertools
import random
from typing import get_args

import pytest
from scipy import stats

from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.intervals import normal_tail
from deepeval_multirun.stats.rules import (
    Adaptive,
    AnyRule,
    Cascade,
    Confirming,
    Early,
    Fixed,
    Outcome,
    Sequential,
    Wilson,
)
from deepeval_multirun.stats.rules.adaptive import chance_leader_is_right
from tests.benchmarks.flip_rate import votes_and_flips
from tests.support.programs import ROOT
from tests.support.records import drawn

# Keep the limits small, since one test runs every sequence of trials.
EXAMPLE_RULES = [
    Fixed(limit=5, needed=3),
    Early(limit=7, needed=5),
    Adaptive(limit=9),
    Adaptive(limit=10),
    Cascade(limit=3, margin=0.15),
    Wilson(limit=10, threshold=0.5),
    Sequential(limit=11, threshold=0.4, first=3, batch=3),
    Confirming(limit=9, failures_needed=(3, 4, 5)),
]


def sequences(length):
    return itertools.product([True, False], repeat=length)


def test_every_kind_of_rule_has_an_example_and_a_name_of_its_own():
    kinds = get_args(AnyRule)
    assert {type(rule) for rule in EXAMPLE_RULES} == set(kinds)
    assert len({rule.name for rule in EXAMPLE_RULES}) == len(kinds)


@pytest.mark.parametrize("rule", EXAMPLE_RULES, ids=repr)
def test_a_rule_decides_at_its_limit(rule):
    for passes in range(rule.limit + 1):
        assert rule.verdict(passes, rule.limit) is not None


@pytest.mark.parametrize("rule", EXAMPLE_RULES, ids=repr)
def test_a_pass_in_place_of_a_failure_never_gives_a_worse_result(rule):
    rank = {Outcome.FAIL: 0, None: 1, Outcome.INCONCLUSIVE: 1, Outcome.PASS: 2}
    for trials in range(1, rule.limit + 1):
        ranks = [rank[rule.verdict(passes, trials)] for passes in range(trials + 1)]
        assert ranks == sorted(ranks)


@pytest.mark.parametrize("limit", range(1, 9))
def test_early_gives_the_fixed_verdict_and_starts_no_vote_that_was_not_needed(limit):
    for needed, votes in itertools.product(range(1, limit + 1), sequences(limit)):
        early = drawn(Early(limit=limit, needed=needed), iter(votes).__next__)
        fixed = drawn(Fixed(limit=limit, needed=needed), iter(votes).__next__)
        first_settled = next(
            n
            for n in range(1, limit + 1)
            if sum(votes[:n]) >= needed or sum(votes[:n]) + limit - n < needed
        )
        assert early.outcome is fixed.outcome
        assert (fixed.outcome is Outcome.PASS) == (sum(votes) >= needed)
        assert (early.n, fixed.n) == (first_settled, limit)


@pytest.mark.parametrize("rule", EXAMPLE_RULES, ids=repr)
def test_the_recursion_equals_running_the_engine_on_every_sequence(rule):
    chances, mean = dict.fromkeys(Outcome, 0.0), 0.0
    for votes in sequences(rule.limit):
        chance = 0.7 ** sum(votes) * 0.3 ** (rule.limit - sum(votes))
        series = drawn(rule, iter(votes).__next__)
        chances[series.outcome] += chance
        mean += chance * series.n
    exact = forecast(rule, 0.7)
    assert exact.chances == pytest.approx(chances)
    assert exact.mean_trials == pytest.approx(mean)


@pytest.mark.parametrize("rate", [0, 0.01, 0.5, 0.83, 1])
def test_the_recursion_agrees_with_scipy(rate):
    passing = forecast(Early(limit=101, needed=80), rate).chances[Outcome.PASS]
    assert passing == pytest.approx(stats.binom.sf(79, 101, rate))


def test_the_adaptive_posterior_agrees_with_scipy():
    for behind, lead in itertools.product([0, 1, 5, 400], [0, 1, 3, 30]):
        expected = stats.beta.sf(0.5, behind + lead + 0.5, behind + 0.5)
        assert chance_leader_is_right(behind + lead, behind) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "votes", "flips"),
    [
        (Fixed(limit=1, needed=1), 1, 2.71),
        (Early(limit=5, needed=3), 3.05, 1.32),
        (Fixed(limit=11, needed=6), 11, 0.86),
        (Adaptive(limit=21), 3.34, 0.73),
    ],
)
def test_flip_rates_on_real_judges(rule, votes, flips):
    mean_votes, flip_rate = votes_and_flips(rule)
    assert (round(mean_votes, 2), round(100 * flip_rate, 2)) == (votes, flips)


def test_the_judge_noise_file_is_whole():
    with (ROOT / "tests/samples/judge-noise.csv").open(encoding="utf-8") as file:
        assert sum(int(row["cases"]) for row in csv.DictReader(file)) == 1080


@pytest.mark.parametrize("z", [1.0, 1.96, 2.58])
@pytest.mark.parametrize("threshold", [0.05, 0.3, 0.5, 0.8, 0.95, 0.99])
def test_sequential_error_rates_are_what_z_implies(threshold, z):
    for batch, limit in itertools.product([1, 5, 8, 50], [8, 30, 200]):
        rule = Sequential(limit=limit, threshold=threshold, batch=batch, z=z)
        at, below, above = (forecast(rule, threshold + d).chances for d in (0, -0.005, 0.005))
        assert below[Outcome.PASS] <= at[Outcome.PASS] <= normal_tail(z)
        assert above[Outcome.FAIL] <= at[Outcome.FAIL] <= normal_tail(z)


def test_sequential_costs_at_the_defaults():
    at = {
        rate: forecast(Sequential(limit=200, threshold=0.8), rate) for rate in (1, 0.95, 0.9, 0.2)
    }
    assert (at[1].mean_trials, at[1].chances[Outcome.PASS]) == (24, 1)
    assert at[0.95].mean_trials <= 48
    assert at[0.9].chances[Outcome.PASS] >= 0.9
    assert at[0.2].mean_trials <= 10
    assert at[0.2].chances[Outcome.FAIL] == pytest.approx(1)


def test_the_interval_never_contradicts_the_verdict_and_the_last_batch_shrinks():
    rng = random.Random(1)
    seen = set()
    for _ in range(600):
        threshold, limit = rng.choice([0.1, 0.5, 0.8, 0.95]), rng.choice([8, 21, 100])
        rule = Sequential(limit=limit, threshold=threshold, batch=rng.choice([1, 8]))
        rate = threshold + rng.uniform(-0.2, 0.2)
        series = drawn(rule, lambda rate=rate: rng.random() < rate)
        low, high = series.interval
        assert low <= series.k / series.n <= high
        assert (low > threshold) == (series.outcome is Outcome.PASS)
        assert (high < threshold) == (series.outcome is Outcome.FAIL)
        assert series.n == limit if series.outcome is Outcome.INCONCLUSIVE else series.n <= limit
        seen.add(series.outcome)
    assert seen == set(Outcome)
