"""Tests the statistics of paired differences, against SciPy where it has the same method."""

import itertools
from random import Random

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from deepeval_multirun.stats.paired import hochberg_cutoff, pvalue_and_interval, sign_flip_pvalue

TENTHS = st.lists(st.integers(-10, 10).map(lambda tenths: tenths / 10), min_size=1, max_size=40)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (3, 9), (40, 60), (130, 100), (480, 560)])
def test_on_verdicts_it_is_mcnemars_exact_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    tolerance = 1e-9 if wins + losses <= 100 else 0.01
    found = sign_flip_pvalue([1] * wins + [-1] * losses + [0] * 50)
    assert found == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("seed", range(5))
def test_on_rates_it_is_scipys_permutation_test(seed):
    tenths = [10, *Random(seed).choices(range(-6, 10), k=11)]
    expected = stats.permutation_test([tenths], numpy.sum, permutation_type="samples").pvalue
    assert sign_flip_pvalue([each / 10 for each in tenths]) == pytest.approx(expected)


def test_over_every_choice_of_signs_it_keeps_its_level():
    sizes = [0.013, 0.2, 0.21, 0.37, 0.5, 0.51, 0.77, 0.9]
    all_signs = itertools.product(*([size, -size] for size in sizes))
    assert 0.03 < numpy.mean([sign_flip_pvalue(signed) <= 0.05 for signed in all_signs]) <= 0.05


def test_a_few_large_moves_among_many_small_ones_prove_nothing():
    assert sign_flip_pvalue([1] * 4 + [0.02, -0.02] * 500) > 0.05


@given(TENTHS, st.sampled_from([0.01, 0.05, 0.5]), st.booleans())
def test_the_interval_has_width_holds_the_mean_and_agrees_with_the_test(changes, alpha, symmetric):
    pvalue, (low, high) = pvalue_and_interval(changes, alpha, symmetric=symmetric)
    assert -1 <= low < high <= 1
    assert low - 1e-12 <= numpy.mean(changes) <= high + 1e-12
    assert (low <= 0 <= high) if pvalue > alpha else (low >= 0 or high <= 0)
    mirrored = pvalue_and_interval([-each for each in changes], alpha, symmetric=symmetric)
    assert (mirrored[0], *mirrored[1]) == pytest.approx((pvalue, -high, -low))


def test_with_many_cases_it_is_the_t_interval():
    random = Random(0)
    changes = [random.gauss(0.01, 0.3) for _ in range(5_000)]
    expected = stats.ttest_1samp(changes, 0).confidence_interval()
    assert pvalue_and_interval(changes, 0.05)[1] == pytest.approx(tuple(expected), abs=1e-4)


def test_hochbergs_steps():
    assert hochberg_cutoff([0.04, 0.05], 0.05) == 0.05
    assert hochberg_cutoff([0.02, 0.024, 0.5], 0.05) == 0.024
    assert hochberg_cutoff([0.03, 0.5], 0.05) < 0
