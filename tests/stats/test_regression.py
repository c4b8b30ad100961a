"""Tests the p-values for a drop in one check and in a suite, and their false-alarm rates."""

import itertools

import numpy as np
import pytest
from scipy import stats

from deepeval_multirun.stats import regression
from deepeval_multirun.stats.regression import Count, CountPair, significant_drops, suite_pvalue
from deepeval_multirun.stats.rules import Adaptive, Early, Fixed, Sequential
from tests.support.records import drawn


@pytest.mark.parametrize(
    "counts", [(20, 20, 6, 20), (18, 20, 1, 7), (5, 5, 0, 5), (90, 99, 70, 99)]
)
def test_a_fixed_size_case_gets_fishers_exact_pvalue(counts):
    k1, n1, k2, n2 = counts
    expected = stats.fisher_exact([[k1, n1 - k1], [k2, n2 - k2]], alternative="greater").pvalue
    assert significant_drops([CountPair(Count(k1, n1), Count(k2, n2))], 0.5) == {
        0: pytest.approx(expected)
    }


def test_cases_that_could_never_alarm_take_no_share_of_alpha():
    steady = [CountPair(Count(5, 5), Count(5, 5))] * 5000
    assert list(significant_drops([*steady, CountPair(Count(5, 5), Count(0, 5))], 0.025)) == [5000]


def test_the_suite_test_is_the_exact_stratified_one():
    tables = [(18, 20, 15, 20), (5, 5, 3, 10), (40, 50, 33, 45)]
    total = np.array([1.0])
    for k1, n1, k2, n2 in tables:
        total = np.convolve(total, stats.hypergeom.pmf(range(n2 + 1), n1 + n2, k1 + k2, n2))
    pairs = [CountPair(Count(k1, n1), Count(k2, n2)) for k1, n1, k2, n2 in tables]
    assert suite_pvalue(pairs) == pytest.approx(total[: 15 + 3 + 33 + 1].sum())


def test_stopped_counts_get_a_sign_flip_test():
    rule = Early(limit=5, needed=3)
    down = CountPair(Count(3, 3, rule), Count(0, 3, rule))
    up = CountPair(Count(0, 3, rule), Count(3, 3, rule))
    assert suite_pvalue([down] * 9 + [up]) == pytest.approx(stats.binom.cdf(1, 10, 0.5))


def test_the_normal_curve_takes_over_without_a_step(monkeypatch):
    pairs = [CountPair(Count(18, 20), Count(k, 20)) for k in [16, 19, 19] * 150 + [14] * 20]
    approximate = suite_pvalue(pairs)
    monkeypatch.setattr(regression, "_MAX_EXACT_VARIANCE", 10**9)
    assert 0.01 < approximate < 0.05
    assert approximate != suite_pvalue(pairs) == pytest.approx(approximate, rel=0.01)


RULES = [
    Fixed(limit=10, needed=6),
    Early(limit=11, needed=8),
    Adaptive(limit=11),
    Sequential(limit=12, threshold=0.5, first=4, batch=4),
]


def endings(rule):
    """Returns each count that the rule can end on, with the number of ways to reach it."""
    paths = set()
    for votes in itertools.product([True, False], repeat=rule.limit):
        paths.add(votes[: drawn(rule, iter(votes).__next__).n])
    counts = [Count(sum(path), len(path), rule if rule.stops_early else None) for path in paths]
    return {count: counts.count(count) for count in set(counts)}


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_the_case_test_keeps_its_level_for_every_pair_of_rules_at_every_rate(alpha):
    ends = [endings(rule) for rule in RULES]
    pairs_that_can_alarm = 0
    for first, second in itertools.product(ends, repeat=2):
        alarms = [
            (a.k + b.k, a.n + b.n, first[a] * second[b])
            for a, b in itertools.product(first, second)
            if significant_drops([CountPair(a, b)], alpha)
        ]
        if alarms:
            pairs_that_can_alarm += 1
        for rate in np.linspace(0.01, 0.99, 50):
            assert sum(ways * rate**k * (1 - rate) ** (n - k) for k, n, ways in alarms) <= alpha
    assert pairs_that_can_alarm >= 10


def test_a_sequential_case_that_collapses_is_found():
    rule = Sequential(limit=200, threshold=0.8)
    steady = [CountPair(Count(24, 24, rule), Count(24, 24, rule))] * 49
    assert list(
        significant_drops([CountPair(Count(24, 24, rule), Count(2, 8, rule)), *steady], 0.025)
    ) == [0]
