"""Tests the Wilson interval and the z-test against SciPy."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from deepeval_multirun import ConfigError, decide, two_proportion_pvalue, wilson_interval

counts = st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts)
def test_wilson_agrees_with_scipy(count):
    expected = stats.binomtest(*count).proportion_ci(0.95, method="wilson")
    assert wilson_interval(*count, z=stats.norm.ppf(0.975)) == pytest.approx(tuple(expected))


@given(counts, counts)
def test_the_z_test_agrees_with_scipy(first, second):
    (k1, n1), (k2, n2) = first, second
    if k1 + k2 in (0, n1 + n2):
        assert two_proportion_pvalue(k1, n1, k2, n2) == 1.0
        return
    chi2 = stats.chi2_contingency([[k1, n1 - k1], [k2, n2 - k2]], correction=False).statistic
    z = math.copysign(math.sqrt(chi2), k1 / n1 - k2 / n2)
    assert two_proportion_pvalue(k1, n1, k2, n2) == pytest.approx(stats.norm.sf(z))


@pytest.mark.parametrize(
    ("k", "n", "name"),
    [(16, 16, "PASS"), (15, 15, "INCONCLUSIVE"), (12, 20, "FAIL"), (0, 0, "INCONCLUSIVE")],
)
def test_only_a_pass_is_truthy(k, n, name):
    verdict = decide(k, n, 0.8)
    assert (verdict.name, bool(verdict)) == (name, name == "PASS")


@pytest.mark.parametrize("count", [(21, 20), (-1, 5), (1.5, 3), ("1", 2), (True, 2)])
def test_impossible_counts_are_refused(count):
    with pytest.raises(ConfigError, match="k="):
        wilson_interval(*count)
