"""The options of the `report` command."""

import csv
import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from deepeval_multirun import save_baseline, save_results
from deepeval_multirun.cli import app
from tests.support.records import voted

ID = "<b>**a**</b>"


def report(line):
    return CliRunner().invoke(app, f"report r.jsonl {line}", catch_exceptions=False)


@pytest.fixture(autouse=True)
def _files():
    save_baseline([voted(ID, [1] * 9)], "base.json")
    save_results([voted(ID, [0] * 9, text="A new answer.")], "r.jsonl")
    Path("l.csv").write_text(f"id,label\n{ID},pass\n", encoding="utf-8")


def test_labels_in_every_form():
    assert f"Disagreements: {ID}" in report("--labels l.csv").output
    assert json.loads(report("--labels l.csv -f json").output)["calibration"]["agreement"] == 0
    html = MarkdownIt().render(report("--labels l.csv --metric geval -f markdown").output)
    assert ("of geval against people" in html, "<b>" in html) == (True, False)


def test_a_new_output_is_a_regression_only_if_the_application_is_deterministic():
    assert report("--baseline base.json").exit_code == 0
    assert report("--baseline base.json --deterministic").exit_code == 1


def test_shards_make_one_report():
    save_results([voted("b", [1] * 3)], "second.jsonl")
    assert "RED: 1 failed. Also 1 passed." in report("second.jsonl ./r.jsonl").output
    assert report("second.jsonl -f html -o second.jsonl").exit_code == 2


def test_the_help_says_when_to_use_gate_and_when_diff():
    shown = CliRunner().invoke(app, "--help").output
    assert ("Use gate in CI" in shown, "Use diff at your desk" in shown) == (True, True)


@pytest.mark.parametrize(("option", "rows"), [("", 1), ("--level Vote", 9)])
def test_csv(option, rows):
    assert report(f"-o rows.csv {option}").exit_code == 0
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == rows


@pytest.mark.parametrize(
    "line",
    [
        "--deterministic",
        "--metric GEval",
        "--level vote",
        "-f csv --level judge",
        "-f csv --labels l.csv",
        "--labels l.csv -f html -o l.csv",
        "--labels missing.csv",
    ],
)
def test_bad_input_exits_with_2_and_one_line(line):
    refused = report(line)
    assert (refused.exit_code, refused.output.count("\n")) == (2, 1)
