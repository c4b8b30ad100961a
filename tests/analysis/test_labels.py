from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from deepeval_multirun import calibrate, compare_judges, compare_results, save_results
from deepeval_multirun.analysis.label_matching import settling_labels
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.labels import Label, Labels
from tests.support.confirming import command
from tests.support.records import voted

EARLIER, LATER = (datetime(2026, 3, day, tzinfo=timezone.utc) for day in (1, 2))
TEST = "a.py::test_it[golden1]"
METRICS = {"GEval": "Tone [GEval]", "AnswerRelevancyMetric": "Answer Relevancy"}


def settle(*labels, id=TEST, named=False, metrics=METRICS):
    series = tuple(
        Series(name=key, metric=name, setup=key, k=0, n=0) for key, name in metrics.items()
    )
    draft = Record(id=id, kind="votes", named=named, case="q", fingerprint="aa", series=series)
    deciding, notes = settling_labels(Labels(labels), draft)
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


@pytest.mark.parametrize("passed", [False, None])
def test_the_latest_row_stands_among_equally_near_ids_and_a_metrics_spellings(passed):
    moved = label("a.py::test_it[golden7]", passed, at=LATER)
    assert settle(label("a.py::test_it[golden6]", at=EARLIER), moved) == ([passed, passed], [])
    respelt = label(passed=passed, metric="tone", at=LATER)
    assert settle(label(metric="GEval", at=EARLIER), respelt) == ([passed, None], [])


@pytest.mark.parametrize("passed", [False, None])
def test_a_later_pass_under_a_neighbouring_id_never_replaces_the_cases_own_row(passed):
    neighbour = label("a.py::test_it[golden2]", at=LATER)
    assert settle(label(passed=passed, at=EARLIER), neighbour) == ([passed, passed], [])


def test_a_note_with_no_time_does_not_hide_a_label_that_has_moved():
    note = label(passed=None, note="Ask Jo.")
    assert settle(note, label("a.py::test_it[golden2]")) == ([True, True], [])


@pytest.mark.parametrize("passed", [False, None])
@pytest.mark.parametrize("id", [TEST, f"{TEST} (output 1)"])
def test_a_later_row_with_no_fingerprint_settles_nothing_but_replaces_its_authors(id, passed):
    given, bare = label(id, at=EARLIER), label(id, passed, None, at=LATER)
    assert settle(given, bare)[0] == [None, None]
    for other in ({"by": "Bo"}, {"at": None}, {"id": f"{TEST} (output 2)"}):
        assert settle(given, replace(bare, **other))[0] == [True, True]


def test_a_later_label_under_the_next_tests_criteria_replaces_none():
    next_test = label("a.py::test_it[golden2]", False, setups=("other",), at=LATER)
    assert settle(label(setups=tuple(METRICS), at=EARLIER), next_test) == ([True, True], [])


def test_a_cleared_metric_falls_back_on_the_whole_cases_label():
    cleared = label(passed=None, metric="Tone", at=LATER)
    assert settle(label(), label(passed=False, metric="Tone"), cleared) == ([True, True], [])


def test_the_way_an_accent_is_composed_makes_no_difference():
    assert settle(label("cafe\u0301"), id="caf\u00e9", named=True) == ([True, True], [])
    assert calibrate([voted("caf\u00e9", [1])], {"cafe\u0301": True}).labelled == 1


def of(result, passed, id=None, **more):
    return Label(id or result.record.id, passed, fingerprint=result.record.fingerprint, **more)


@pytest.mark.parametrize("id", ["cafe\u0301 {}", "another name {}"])
def test_a_fingerprint_finds_its_output_under_an_unknown_id(id):
    before, after = (
        [voted(f"caf\u00e9 {n}", [score], text=f"{score} {n}") for n in range(8)]
        for score in (0.9, 0.1)
    )
    labels = Labels(
        of(result, run is after, id.format(n))
        for run in (before, after)
        for n, result in enumerate(run)
    )
    comparison = compare_results(before, after, labels=labels)
    assert (comparison.people.labelled, comparison.people.verdict) == (8, "BETTER")
    assert "Not used" not in str(comparison.notes)
    assert calibrate(before, labels).labelled == 8


def test_a_label_counts_once_where_several_cases_gave_its_output():
    twins = [voted(f"a.py::test_it[golden{n}]", [1], named=False) for n in (1, 2)]
    assert calibrate(twins, Labels([of(twins[0], True)])).labelled == 1
    found = calibrate(twins, Labels([of(twins[0], True, "unknown")]))
    assert (found.labelled, found.unknown_ids) == (0, ["unknown"])


def test_of_a_row_with_a_fingerprint_and_one_without_the_latest_stands():
    result = voted("a", [1])
    exact, bare = of(result, True, at=EARLIER), Label("a", False, at=LATER)
    assert calibrate([result], Labels([exact, bare])).disagreements == ["a"]
    found = calibrate([result], Labels([exact, replace(bare, at=None)]))
    assert (found.labelled, found.disagreements, "contradicts" in str(found.notes)) == (
        1,
        [],
        False,
    )


def test_comparisons_name_the_labels_that_match_nothing():
    before, after = [voted("a", [1], text="Yes.")], [voted("a", [0], text="No.")]
    labels = Labels([of(before[0], True), label("gone")])
    note = "Not used, 1 label of no output that was compared: gone."
    assert note in compare_results(before, after, labels=labels).notes
    assert note in compare_judges(before, [voted("a", [0], text="Yes.")], labels).notes


@pytest.mark.parametrize("row", ["b,pass,", "a,pass,0123456789abcdef"])
def test_calibrate_refuses_the_labels_of_another_run(row):
    save_results([voted("a", [1])], "r.jsonl")
    Path("l.csv").write_text(f"id,label,fingerprint\n{row}\n", encoding="utf-8")
    done = command("calibrate r.jsonl l.csv")
    assert done.exit_code == 2
    assert "No label in l.csv is of an output of this run" in done.output
