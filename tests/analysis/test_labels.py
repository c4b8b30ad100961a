import pytest

from deepeval_multirun.analysis.labels import settling
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.labels import Label, Labels

TEST = "a.py::test_it[golden1]"
METRICS = {"GEval": "Tone [GEval]", "AnswerRelevancyMetric": "Answer Relevancy"}


def settle(*labels, id=TEST, named=False, metrics=METRICS):
    series = tuple(
        Series(name=key, metric=name, setup=key, k=0, n=0) for key, name in metrics.items()
    )
    draft = Record(id=id, kind="votes", named=named, case="q", fingerprint="aa", series=series)
    deciding, notes = settling(Labels(labels), draft)
    return [deciding[key].passed if key in deciding else None for key in metrics], notes


def label(id=TEST, passed=True, fingerprint="aa", **more):
    return Label(id, passed, fingerprint=fingerprint, **more)


@pytest.mark.parametrize(
    "id",
    [
        TEST,
        "a.py::test_it[golden7]",
        "moved/b.py::test_it[golden0]",
        f"{TEST} (run 2)",
        f"{TEST} (output 3) (run 2) (2)",
    ],
)
def test_a_label_follows_its_output_when_the_case_moves(id):
    assert settle(label(id)) == settle(label(), id=id) == ([True, True], [])


def test_it_does_not_reach_another_test_or_another_name():
    assert settle(label("a.py::test_other[golden1]")) == ([None, None], [])
    assert settle(label("refund#1"), id="refund#2", named=True) == ([None, None], [])


def test_it_does_not_reach_metrics_that_the_labelled_case_did_not_have():
    assert settle(label(judged_on=("Tone [GEval]",)))[0] == [True, None]
    assert settle(label(judged_on=("Facts [GEval]",)))[0] == [None, None]


@pytest.mark.parametrize("name", ["GEval", "tone", "Tone [GEval]"])
def test_a_metrics_own_label_wins(name):
    assert settle(label(), label(passed=False, metric=name)) == ([False, True], [])


def test_a_name_that_fits_two_metrics_or_none_decides_neither():
    twins = {"Tone [GEval]": "Tone [GEval]", "Tone [GEval] #2": "Tone [GEval]"}
    assert settle(label(metric="Tone [GEval] #2"), metrics=twins)[0] == [None, True]
    assert settle(label(metric="Tone [GEval] #2"))[0] == [None, None]
    verdicts, (note,) = settle(label(metric="Tone"), metrics=twins)
    assert (verdicts, "names 'Tone'" in note) == ([None, None], True)


def test_the_nearest_label_wins_and_equals_that_disagree_decide_nothing():
    assert settle(label("a.py::test_it[golden0]"), label(passed=False))[0] == [False, False]
    verdicts, (note,) = settle(label(), label(f"{TEST} (2)", passed=False))
    assert (verdicts, "disagree" in note) == ([None, None], True)


@pytest.mark.parametrize(("fingerprint", "why"), [("bb", "has lapsed"), (None, "no fingerprint")])
def test_a_label_of_another_output_decides_nothing_and_says_so(fingerprint, why):
    verdicts, (note,) = settle(label(fingerprint=fingerprint))
    assert (verdicts, why in note) == ([None, None], True)
    assert settle(label(fingerprint=fingerprint), label()) == ([True, True], [])


def test_a_label_lapses_for_a_metric_whose_criteria_have_changed():
    verdicts, notes = settle(label(setups=("GEval", "older")))
    assert verdicts == [True, None]
    assert "the criteria of AnswerRelevancyMetric have changed" in notes[0]
    assert settle(label(setups=("older",)), label(passed=False))[0] == [False, False]
