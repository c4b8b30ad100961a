from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun.analysis.pairing import pair_entries, pair_records
from deepeval_multirun.storage.entry import BaselineEntry
from tests.support.records import voted


def placed(place, question, **more):
    return voted(place, [1] * 3, question=question, named=False, **more).record


def goldens(questions, test="a.py::test_it"):
    return [placed(f"{test}[golden{n}]", question) for n, question in enumerate(questions)]


def ids(before, after):
    return [(each.before.id, each.after.id) for each in pair_records(before, after)]


@given(st.permutations("abcdef"), st.sampled_from(["a.py::test_it", "b.py::test_it", "a.py::new"]))
def test_the_input_decides_before_the_position_the_test_and_the_file(order, test):
    paired = pair_records(goldens("abcde"), goldens(order, test))
    assert [(each.before.input, each.after.input) for each in paired] == [
        (question, question) for question in order if question != "f"
    ]


def test_two_tests_of_one_dataset_keep_apart_when_a_golden_is_inserted_and_the_file_moves():
    before = goldens("ab", "a.py::one") + goldens("ab", "a.py::two")
    after = goldens("xab", "b.py::two") + goldens("xab", "b.py::one")
    assert ids(before, after) == [
        (f"a.py::{test}[golden{n}]", f"b.py::{test}[golden{n + 1}]")
        for test in ("two", "one")
        for n in (0, 1)
    ]


def test_a_name_pairs_by_itself_and_never_with_another_name():
    before = [voted(name, [1], question=name).record for name in "ab"]
    after = [voted(name, [1], question="b").record for name in "ac"]
    assert ids(before, after) == [("a", "a")]
    assert ids([placed("a.py::test", "b")], after[1:]) == [("a.py::test", "c")]


def test_an_edited_input_pairs_by_its_place_and_a_test_with_no_input_by_its_name():
    assert ids(goldens("ab"), goldens("aB"))[1] == ("a.py::test_it[golden1]",) * 2
    old, new = (placed(place, "", case=None) for place in ("a.py::test", "sub/b.py::test"))
    assert ids([old], [new]) == [(old.id, new.id)]


def test_a_metric_keeps_its_identity_beside_another_of_its_class():
    def with_metrics(*metrics):
        record = placed("test", "a")
        series = (replace(record.series[0], name=n, metric=m, setup=s) for n, m, s in metrics)
        return [replace(record, series=tuple(series))]

    def keys(before, after):
        return [(a.name, b.name) for c in pair_records(before, after) for a, b in c.series]

    tone = with_metrics(("GEval", "Tone [GEval]", "1"))
    both = with_metrics(
        ("Fact [GEval]", "Fact [GEval]", "2"), ("Tone [GEval]", "Tone [GEval]", "1")
    )
    twins = with_metrics(("Tone", "Tone [GEval]", "2"), ("Tone #2", "Tone [GEval]", "1"))
    assert keys(tone, both) == [("GEval", "Tone [GEval]")]
    assert keys(tone, twins) == [("GEval", "Tone #2")]
    assert keys(tone, with_metrics(("GEval", "Fact [GEval]", "1"))) == []


def test_what_has_only_a_key_pairs_by_it():
    record = placed("test", "a")
    now = [BaselineEntry.from_record(record, record.series[0])]
    assert pair_entries([BaselineEntry(key="other"), BaselineEntry(key="test::GEval")], now) == {
        0: 1
    }
