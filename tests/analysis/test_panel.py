import krippendorff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun.analysis.panel import identical_votes_advice, panel_figures
from deepeval_multirun.stats.variance import krippendorff_alpha
from tests.support.records import voted


@given(st.lists(st.lists(st.sampled_from([0, 1, np.nan]), min_size=4, max_size=4), max_size=12))
def test_alpha_against_the_krippendorff_package(units):
    units = [[0, 1, 1, np.nan], *units]
    counts = [(unit.count(1), unit.count(1) + unit.count(0)) for unit in units]
    expected = krippendorff.alpha(np.array(units).T, level_of_measurement="nominal")
    assert krippendorff_alpha(counts) == pytest.approx(expected)


def test_alpha_is_undefined_where_nothing_varies():
    assert krippendorff_alpha([(3, 3), (2, 2), (0, 1)]) is None


def test_each_judges_passes_lone_stands_and_cost():
    patterns = [1, 1, 0], [1, 1, 0], [0, 1, 0], [1, 1, 1]
    panel = panel_figures(voted("id", scores, judges="abc").record for scores in patterns)
    assert [(each.name, each.passes, each.votes, each.alone) for each in panel.judges] == [
        ("a", 3, 4, 0),
        ("b", 4, 4, 1),
        ("c", 1, 4, 2),
    ]
    assert panel.judges[0].cost == pytest.approx(0.004)
    assert panel_figures([voted("id", [1, 0, 1]).record]) is None


def test_only_one_judge_that_repeats_its_score_bought_nothing():
    same, varied = voted("id", [0.9] * 3).record, voted("id", [0.9, 0.8, 0.9]).record
    assert "identical in 9 of 10 verdicts" in identical_votes_advice([same] * 9 + [varied])
    assert identical_votes_advice([same] * 7 + [varied] * 3) is None
    assert identical_votes_advice([same] * 4) is None
    assert identical_votes_advice([voted("id", [0.9] * 3, judges="abc").record] * 10) is None


def test_repeats_that_differed_once_bought_little():
    same, varied = voted("id", [0.9] * 3).record, voted("id", [0.9, 0.2, 0.9]).record
    assert "bought little" in identical_votes_advice([same] * 9 + [varied])
    assert "bought nothing" in identical_votes_advice([same] * 9)
