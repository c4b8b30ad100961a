"""`diff` and `history`: what the commands print, and their pages in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from deepeval_multirun.cli import app
from tests.analysis.simulated import saved_runs, scored
from tests.support.records import counted, voted

HOSTILE = "</pre><img src=x onerror=\"document.title='hacked'\">{{ 7*7 }}|@team\x1b[31m"


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def run(score, **fields):
    return [voted(f"case {n}", [score] * 3, **fields) for n in range(8)]


@pytest.fixture(autouse=True)
def _files():
    saved_runs(run(0.9, text="Yes."), run(0.2, text="No."), run(0.8, text="No."))


@pytest.fixture
def page_of(visit):
    def page_of(line):
        command(f"{line} -o page.html")
        return visit("page.html")

    return page_of


def test_diff_exits_with_1_only_if_worse():
    worse, better = command("diff run0.jsonl run1.jsonl"), command("diff run1.jsonl run0.jsonl")
    assert (worse.exit_code, better.exit_code) == (1, 0)
    assert worse.output.startswith("WORSE on 8 paired cases: 0 passed more, 8 less, 0 the same")
    assert "passed 100% -> 0%, GEval 0.90 -> 0.20" in worse.output
    assert "Clearly better: Pass rate, GEval score." in better.output


def test_an_inconclusive_diff_says_what_is_ruled_out_and_what_would_settle_it():
    same = command("diff run0.jsonl run0.jsonl")
    assert same.exit_code == 0
    assert "a fall in the pass rate of more than 29.2 points" in same.output
    assert "About 66 cases would settle whether the pass rate moved by 14.6 points" in same.output


def test_diff_says_when_metrics_move_both_ways():
    saved_runs(*([scored(str(n), {"A": a, "B": 1.5 - a}) for n in range(9)] for a in (0.6, 0.9)))
    said = command("diff run0.jsonl run1.jsonl").output
    assert "moved both ways" in said
    assert "Clearly worse: B score.\nClearly better: A score." in said


def test_history_in_the_terminal():
    lines = [
        line.split()
        for line in command("history run2.jsonl run0.jsonl run1.jsonl").output.splitlines()
    ]
    assert lines[4] == [
        "run0.jsonl",
        "2025-01-01",
        "00:00",
        "c0ffee0",
        "8",
        "of",
        "8",
        "100.0%",
        "$0.0240",
    ]
    assert ["Case", "Passed", "Flips", "Judge", "New", "output"] in lines
    assert ["case", "0:", "GEval", "2", "of", "3", "2", "1", "1"] in lines


def test_an_unnamed_case_is_shown_with_its_question():
    saved_runs(*([voted("case-3f2a", [s], question="Refunds?", named=False)] for s in (1, 0)))
    assert "case-3f2a  Refunds?" in command("diff run0.jsonl run1.jsonl").output
    assert '"Refunds?"' in command("history run0.jsonl run1.jsonl").output


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("diff run0.jsonl missing.jsonl", "Cannot read the results file missing.jsonl"),
        ("diff run0.jsonl run1.jsonl --alpha 5", "--alpha=5.0 (command line)"),
        ("diff run0.jsonl run1.jsonl -o out.pdf", "end it in .html or .md"),
        ("history run0.jsonl missing.jsonl", "Cannot read the results file missing.jsonl"),
        ("history run0.jsonl -o run0.jsonl", "end it in .html"),
    ],
)
def test_bad_input_exits_with_2(line, complaint):
    done = command(line)
    assert done.exit_code == 2
    assert complaint in done.output


def test_the_diff_page_has_both_outputs_side_by_side(page_of):
    page = page_of("diff run0.jsonl run1.jsonl")
    expect(page.locator("h1")).to_contain_text("WORSE on 8 paired cases")
    outputs = page.locator("details").first.locator(".output pre")
    expect(outputs).to_have_text(["Yes.", "No."])
    left, right = (output.bounding_box() for output in outputs.all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


def test_the_history_page_plots_each_run(page_of):
    page = page_of("history run0.jsonl run1.jsonl run2.jsonl")
    first, second, third = (dot.bounding_box() for dot in page.locator("#rates circle").all())
    assert first["x"] < second["x"] < third["x"]
    assert first["y"] == third["y"] < second["y"]
    expect(page.locator("#costs rect")).to_have_count(3)
    expect(page.locator("#flips code")).to_have_count(8)


def test_pages_of_rates_and_of_an_empty_run(page_of):
    saved_runs([counted("a", 20, 20)], [counted("a", 2, 20)], [])
    expect(page_of("diff run0.jsonl run1.jsonl").locator("details")).to_contain_text("2 of 20")
    expect(page_of("history run2.jsonl").locator("#runs")).to_contain_text("0 of 0")


def test_text_stays_text(page_of):
    fields = dict.fromkeys(["text", "question", "reason", "metric"], HOSTILE)
    saved_runs(
        *(
            [voted(f"{HOSTILE}{n}", [s], judge=f"{HOSTILE}{s}", **fields) for n in range(8)]
            for s in (1, 0)
        )
    )
    for name in ("diff", "history"):
        line = f"{name} run0.jsonl run1.jsonl"
        page = page_of(line)
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator("code").first).to_contain_text("{{ 7*7 }}|@team\\x1b[31m")
        assert "@team\\x1b[31m" in command(line).output
    command("diff run0.jsonl run1.jsonl -o diff.MD")
    outside_code = Path("diff.MD").read_text("utf-8").split("`")[::2]
    assert outside_code[0].startswith("## WORSE")
    assert not any("@team" in part for part in outside_code)
