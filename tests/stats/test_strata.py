"""Tests the stratified estimates of how a judge compares with people."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from deepeval_multirun.stats.strata import (
    ConfusionMatrix,
    Stratum,
    estimate_figure,
    estimate_pass_rate,
    strata_to_label_next,
)


@st.composite
def strata(draw):
    cases = draw(st.integers(1, 500))
    labelled = draw(st.integers(0, cases))
    return Stratum(draw(st.booleans()), cases, labelled, draw(st.integers(0, labelled)))


@given(st.lists(strata(), min_size=1, max_size=6))
def test_an_interval_holds_its_estimate_and_only_what_the_labels_allow(cells):
    rate, (low, high) = estimate_pass_rate(cells)
    cases = sum(cell.cases for cell in cells)
    fewest = sum(cell.passed for cell in cells)
    most = cases - sum(cell.labelled - cell.passed for cell in cells)
    assert fewest / cases - 1e-9 <= low <= rate <= high <= most / cases + 1e-9
    for figure in (
        ConfusionMatrix.agreement,
        ConfusionMatrix.false_pass_rate,
        ConfusionMatrix.false_fail_rate,
    ):
        value, interval = estimate_figure(cells, figure)
        assert value is None or 0 <= interval[0] <= value <= interval[1] <= 1


@pytest.mark.parametrize(("cases", "labelled"), [(60, 30), (1_000, 30), (1_000, 100)])
def test_exact_coverage_of_one_stratum(cases, labelled):
    intervals = [
        estimate_pass_rate([Stratum(True, cases, labelled, k)])[1] for k in range(labelled + 1)
    ]
    coverage = []
    for passes in range(0, cases + 1, cases // 20):
        chances = stats.hypergeom.pmf(range(labelled + 1), cases, passes, labelled)
        held = [low - 1e-9 <= passes / cases <= high + 1e-9 for low, high in intervals]
        coverage.append(chances[held].sum())
    assert min(coverage) >= 0.93
    assert sum(coverage) / len(coverage) >= 0.95


def test_a_stratum_with_no_label_may_go_either_way():
    assert estimate_pass_rate([Stratum(True, 80, 0, 0), Stratum(False, 20, 20, 5)])[1] == (
        0.05,
        0.85,
    )


def test_the_next_labels_go_where_there_are_none_and_then_where_there_are_most_cases():
    cells = [Stratum(True, 900, 5, 4), Stratum(False, 90, 0, 0), Stratum(False, 10, 10, 5)]
    assert strata_to_label_next(cells, 4) == [1, 0, 0, 0]
