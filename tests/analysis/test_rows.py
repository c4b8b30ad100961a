import codecs
import csv
import io
import json
from dataclasses import replace

import pytest
from deepeval.test_case import ToolCall

from deepeval_multirun import (
    ConfidenceLevel,
    ConfigError,
    MultiRunEvaluator,
    MultiRunResult,
    calibrate,
    load_results,
    to_rows,
)
from deepeval_multirun.reports.csv_report import render_csv
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.results import to_records
from tests.analysis.simulated import sampled
from tests.support.judges import SimulatedJudge, case, geval
from tests.support.programs import ROOT
from tests.support.records import counted, voted

UNDECIDED = MultiRunResult("down", False, 0, 1, ConfidenceLevel.LOW, {}, "the judge was down")
RESULTS = [voted("split", [0.9, 0.8, 0.1]), counted("rate", 19, 20), UNDECIDED]


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_each_level():
    assert columns(to_rows(RESULTS), "id", "metric", "passed", "passes", "trials") == [
        ("split", "GEval", True, 2, 3),
        ("rate", None, False, 19, 20),
        ("down", None, None, None, None),
    ]
    assert columns(to_rows(RESULTS, "case"), "outcome", "error") == [
        ("PASS", None),
        ("INCONCLUSIVE", None),
        (None, "the judge was down"),
    ]
    assert columns(to_rows(RESULTS, " Vote"), "vote", "score") == [(1, 0.9), (2, 0.8), (3, 0.1)]


@pytest.mark.parametrize("level", ["case", "metric", "vote"])
def test_rows_are_flat_alike_and_add_up_to_the_run(level):
    results = load_results(ROOT / "tests/samples/results-v1.jsonl")
    rows = to_rows(results, level)
    assert len({tuple(row) for row in rows}) == 1
    assert {type(cell) for row in rows for cell in row.values()} <= {
        *(str, int, float, bool, type(None))
    }
    spent = sum(record.requests for record in to_records(results))
    assert sum(row["requests"] for row in rows) == spent


def test_the_votes_of_sampled_outputs():
    good, bad = to_records([voted("a", [1], text="good"), voted("a", [0], text="bad")])
    rows = to_rows(sampled("a", [good, bad, good]), "vote")
    assert columns(rows, "sample", "output", "passed", "repeat") == [
        (1, "good", True, False),
        (2, "bad", False, False),
        (3, "good", True, True),
    ]


def test_an_unknown_level():
    with pytest.raises(ConfigError, match=r"level='votes'.*case, metric, vote"):
        to_rows(RESULTS, "votes")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\n=1", "'=1"])
def test_no_cell_becomes_a_formula(text):
    result = voted(text, [-0.5], text=text, question=text, reason=text)
    table = render_csv(Summary(to_records(result)), "vote")
    (row,) = csv.DictReader(io.StringIO(table.removeprefix("\ufeff")))
    assert {row[name] for name in ("id", "input", "output", "reason")} == {f"'{text}"}
    assert row["score"] == "-0.5"
    assert to_rows(result)[0]["output"] == text


@pytest.mark.parametrize("level", ["case", "metric", "vote"])
def test_a_row_has_what_a_person_needs_in_order_to_label_it(level):
    judged_with = {"expected_output": "Café.", "context": ["A.", "B."]}
    tools = [ToolCall(name="search", input_parameters={"for": "shoes"})]
    asked = case(retrieval_context=["C."], tools_called=tools, **judged_with)
    metrics = [geval(SimulatedJudge(0.9), "Tone"), geval(SimulatedJudge(0.1))]
    (record,) = to_records(MultiRunEvaluator().evaluate([asked], metrics))
    table = render_csv(Summary([replace(record, standing="BROKEN")]), level).encode()
    assert table.startswith(codecs.BOM_UTF8)

    row = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))[-1]
    assert (row["standing"], row["expected_output"]) == ("BROKEN", "Café.")
    assert (row["context"], row["retrieval_context"]) == ("A.\n\nB.", "C.")
    assert json.loads(row["tools_called"])[0]["input_parameters"] == {"for": "shoes"}
    assert row["reason"] == record.series[1].trials[-1].reason != record.series[0].trials[0].reason


def test_an_empty_run_still_has_its_header():
    assert render_csv(Summary([]), "case").startswith("\ufeffid,kind,test,outcome,")


@pytest.mark.parametrize("level", ["case", "metric", "vote"])
def test_the_csv_with_a_label_column_is_a_labels_file(level, tmp_path):
    results = [voted("=a", [1, 1, 0], fingerprint="12e4567890123456"), voted("b", [0])]
    head, *rows = render_csv(Summary(to_records(results)), level).splitlines()
    assert "'12e4567890123456" in "".join(rows)
    labelled = [f"{head},label", *(f"{row},fail" for row in rows)]
    (tmp_path / "labels.csv").write_text("\n".join(labelled), encoding="utf-8")
    found = calibrate(results, tmp_path / "labels.csv")
    assert (found.labelled, found.disagreements) == (2, ["=a"])
