"""Reading the labels file, however it was saved, and which of its rows stand."""

import csv
import io
from datetime import datetime, timezone
from pathlib import Path

import pytest

from deepeval_multirun import ConfigError, load_labels
from deepeval_multirun.errors import MultiRunWarning
from deepeval_multirun.storage import labels as module
from deepeval_multirun.storage.labels import Label, as_labels
from tests.support.programs import ROOT

SAMPLE = ROOT / "tests/samples/labels-v1.csv"
BOTH = "Correctness [GEval]", "Answer Relevancy"
WAYS_TO_WRITE_A_TIME = [
    *("2026-03-01T09:30:00.000Z", "2026-03-01t09:30z", "20260301T093000Z", "2026-03-01T09:30:00,0"),
    *("2026-03-01T15:00+05:30", "2026-02-28T23:30:00-1000", "2026-03-01 10:30:00 +01"),
    *("2026-03-01T06:00:00-03:30", "2026-03-01T09:00-00:30", "2026-03-01T09:30:00.000000400Z"),
    *("2026-03-01 09:30:00", "2026-03-01 9:30", "2026/03/01 09:30", "2026-03-01 09:30:00 UTC"),
]
UNREADABLE_TIMES = ["3/1/2026 9:30", "46082.4", "2026-02-30", "2026-02-03T24:00", "head office"]
# Each follows "id,label,at,fingerprint,metric,by,setup" and "a,pass,3/1/2026,aa,Tone,Ann,s1".
ROWS_THAT_TIME_DECIDES = [
    *("a,fail,3/2/2026,aa,Tone,Ann", "a,,3/2/2026,aa,Tone,Ann", "a,fail,,aa,Tone,Ann"),
    *("a (run 2),fail,2026-03-02,aa,tone [GEval],ANN,s1", "a,fail,2026-03-02,,Tone,Ann"),
]
ROWS_THAT_TIME_DOES_NOT_DECIDE = [
    *("a,pass,3/2/2026,aa,Tone,Ann", "a,fail,3/2/2026,bb,Tone,Ann", "b,fail,,aa,Tone,Ann"),
    *("a,fail,,aa,Facts,Ann", "a,fail,,aa,Tone,Bo", "a,fail,,aa,Tone,Ann,s2"),
]


def after_an_unreadable_time(row):
    return f"id,label,at,fingerprint,metric,by,setup\na,pass,3/1/2026,aa,Tone,Ann,s1\n{row}"


def read(text, encoding="utf-8"):
    Path("labels.csv").write_bytes(text.encode(encoding))
    return list(load_labels("labels.csv"))


def test_the_first_version_of_the_file_opens_whole():
    moved = "tests/test_bot.py::test_it[golden1]"
    assert list(load_labels(SAMPLE)) == [
        Label("refund window", True, None, "0123456789abcdef", "Right, if terse.", BOTH),
        Label("=total", False, "Answer Relevancy", "fedcba9876543210", "- off topic"),
        Label(moved, False, None, "00ff00ff00ff00ff", "Café is wrong", BOTH[:1]),
    ]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("above", ["", 'Labels, "May"; draft\r\n\r\n'])
def test_however_a_spreadsheet_saves_it(delimiter, encoding, above):
    header, *rows = csv.reader(io.StringIO(SAMPLE.read_text(encoding="utf-8-sig")))
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [["Who, or what", *(f" {name.upper()} " for name in header)], []]
        + [["me", *row] for row in rows]
    )
    assert read(above + text.getvalue(), encoding) == list(load_labels(SAMPLE))


@pytest.mark.parametrize("words", ["PASS Fail", "Yes no", "TRUE false", "1 0"])
def test_every_way_to_say_it_and_a_blank_is_unlabelled(words):
    yes, no = words.split()
    assert read(f"id,label\na, {yes} \nb,{no}\nc,\nd\n,\na,pass") == [
        Label("a", True),
        Label("b", False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Title\nid,label,note\na,pass,"two\nlines"\nb,maybe', "'maybe' .line 5 of"),
        ("id,label\na,pass\n\na,fail", "'a', at line 2 and line 4"),
        ("id,label\n,pass", "id='' .line 2 of"),
        ('id,label,note\na,pass,"open\nb,fail,', "damaged at line 2"),
        ("id,label,Label\n", "two columns named label"),
        ("case,verdict\na,pass", "no header with the columns id and label"),
        ("", "no header"),
    ],
)
def test_what_cannot_be_read_names_its_line(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_columns_name_may_be_typed_as_words():
    assert read("Id,Label,Judged On\na,pass,Tone") == [Label("a", True, judged_on=("Tone",))]


def test_two_outputs_or_metrics_of_one_case_are_no_conflict():
    assert len(read("id,label,metric,fingerprint\na,1,,aa\na,0,,bb\na,0,Tone,aa")) == 3


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(module, "SIZE_LIMIT", 10)
    with pytest.raises(ConfigError, match="over the limit"):
        load_labels(SAMPLE)


def test_labels_may_be_a_path_or_a_dict():
    labels = as_labels(str(SAMPLE))
    assert as_labels(labels) is labels
    assert labels == as_labels(SAMPLE)
    assert list(as_labels({"a": True, "b": "fail", "c": None})) == [
        Label("a", True),
        Label("b", False),
    ]
    for wrong in ({"a": 0.7}, ["a"], "missing.csv"):
        with pytest.raises(ConfigError):
            as_labels(wrong)


def test_the_third_version_of_the_file_opens_whole():
    labels = load_labels(ROOT / "tests/samples/labels-v3.csv")
    assert [(x.id, x.by, x.passed, x.note, x.at and x.at.isoformat()) for x in labels.rows] == [
        ("refund window", "A", False, "It is 30 days.", "2026-03-01T14:32:05.250000+00:00"),
        ("refund window", "B", True, None, None),
        ("delivery", "A", None, None, "2026-03-02T09:00:00+00:00"),
        ("delivery", "B", False, "Café is wrong", "2026-03-02T10:00:00+00:00"),
    ]
    assert len(labels) == 3


@pytest.mark.parametrize("time", WAYS_TO_WRITE_A_TIME)
def test_every_way_to_write_a_time(time):
    (label,) = read(f'id,label,At\na,pass,"{time}"')
    assert label.at == datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc)


@pytest.mark.parametrize("time", UNREADABLE_TIMES)
def test_a_time_that_could_be_misread_counts_as_none_with_a_warning(time):
    with pytest.warns(MultiRunWarning, match=rf"2 rows.*at='{time}' .line 2 of.*column as text"):
        assert read(f"id,label,at\na,pass,{time}\nb,,{time}") == [Label("a", True)]


@pytest.mark.parametrize("row", ROWS_THAT_TIME_DECIDES)
def test_it_is_refused_where_it_would_decide(row):
    with pytest.raises(ConfigError, match=r"at='3/1/2026' .line 2 of.*line 3.*column as text"):
        read(after_an_unreadable_time(row))


@pytest.mark.parametrize("row", ROWS_THAT_TIME_DOES_NOT_DECIDE)
def test_it_is_not_refused_beside_a_row_that_agrees_or_is_of_something_else(row):
    with pytest.warns(MultiRunWarning, match="no time"):
        assert read(after_an_unreadable_time(row))[0].passed


@pytest.mark.parametrize(
    ("rows", "standing"),
    [
        (["pass,2026-03-01", "fail,2026-03-02"], [False]),
        (["pass,2026-03-01T12:00+05:00", "fail,2026-03-01T08:00Z"], [False]),
        (["pass,", "fail,1970-01-01"], [False]),
        (["pass,2026-03-01", ",2026-03-02"], []),
        (["pass,", ",2026-03-02"], []),
        (["pass,2026-03-01", ","], [True]),
        (["pass,2026-03-01", ",2026-03-01"], [True]),
        (["pass,2026-03-01", "fail,2026-03-02", "pass,2026-03-03"], [True]),
        (["pass,2026-03-01", "fail,2026-03-01", "fail,2026-03-02"], [False]),
        (["pass,2026-03-01,Zoë", "fail,2026-03-02, ZOE\u0308"], [False]),
    ],
)
def test_the_latest_row_stands_in_any_order(rows, standing):
    for ordered in (rows, rows[::-1]):
        text = "id,label,at,by\n" + "".join(f"a,{row}\n" for row in ordered)
        assert [label.passed for label in read(text)] == standing


@pytest.mark.parametrize(
    "rows", ["a,pass,2026-03-01\na,fail,2026-03-01", "a,pass,\na,fail,\na,pass,2026-03-01"]
)
def test_opposite_rows_of_one_time_or_of_none_are_an_error(rows):
    with pytest.raises(ConfigError, match=r"line 2 and line 3.*a later time"):
        read(f"id,label,at\n{rows}")


def test_a_later_row_replaces_only_that_persons_on_that_output_and_metric():
    labels = read(
        "id,label,metric,fingerprint,by,judged_on,at\n"
        "a (run 1),pass,,aa,A,Tone,2026-03-01\n"
        "a,pass,,aa,B,Tone,2026-03-01\n"
        "a,pass,,bb,A,Tone,2026-03-01\n"
        "a,pass,Tone,aa,A,,2026-03-01\n"
        "a (2),pass,,aa,A,Facts,2026-03-01\n"
        "a (run 2),,,aa,A,Tone | Length,2026-03-02\n"
    )
    assert [label.id for label in labels] == ["a", "a", "a", "a (2)"]
