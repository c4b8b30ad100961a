import csv
import io
from pathlib import Path

import pytest

from deepeval_multirun import ConfigError, load_labels
from deepeval_multirun.storage import labels as module
from deepeval_multirun.storage.labels import Label, as_labels
from tests.support.programs import ROOT

SAMPLE = ROOT / "tests/samples/labels-v1.csv"
BOTH = "Correctness [GEval]", "Answer Relevancy"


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
