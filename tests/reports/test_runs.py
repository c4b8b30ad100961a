"""`diff` and `history`: what the commands print, and their pages in a real browser."""

from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from deepeval_multirun.cli import app
from deepeval_multirun.records import Notice
from deepeval_multirun.results import from_record
from deepeval_multirun.storage.results_file import to_line
from tests.analysis.simulated import sampled, saved_runs, scored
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
    """Runs a command with `-o page.html`, and opens that page."""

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
    output = command("diff run0.jsonl run1.jsonl").output
    assert "moved both ways" in output
    assert "Clearly worse: B score.\nClearly better: A score." in output


def test_history_leads_with_what_broke_and_in_which_run():
    courses = {"always": "000000", "broke": "111000", "fine": "111111", "flaky": "101101"}
    courses |= {"mended": "001111", "seldom": "010100"}

    def case(id, score):
        return voted(id, [score], text=f"Take {score}." if id == "mended" else "An answer.")

    paths = saved_runs(
        *([case(id, int(each[n])) for id, each in courses.items()] for n in range(6))
    )
    for path in paths[1:]:
        with path.open("a", encoding="utf-8") as file:
            file.write(to_line(Notice("KeyError: 'x'", "test_crash", failed=True)))
    output = command(f"history {' '.join(map(str, paths[::-1]))}").output.replace(
        '  "A question?"', ""
    )
    lines = [" ".join(line.split()) for line in output.splitlines() if line]
    assert lines[:15] == [
        "6 runs: 1 broke, 2 flaky, 1 always failed, 1 mended",
        "Broke (1):",
        "broke: GEval",
        "Failed in run 4 (run3.jsonl, commit c0ffee3) on the same output, and 2 runs since.",
        "Flaky (2):",
        "flaky: GEval",
        "Passed 4 of 6 runs. Flipped 4 times on the same output.",
        "seldom: GEval",
        "Passed 2 of 6 runs. Flipped 4 times on the same output. Failing now: failed in run 5 "
        "(run4.jsonl, commit c0ffee4) on the same output, and 1 run since.",
        "Always failed (1):",
        "always: GEval",
        "Passed 0 of 6 runs.",
        "Mended (1):",
        "mended: GEval",
        "Failed in its first 2 runs. Passed in run 3 (run2.jsonl, commit c0ffee2) on a new output, "
        "and 3 runs since.",
    ]
    assert "1. run0.jsonl 2025-01-01 00:00 c0ffee0 3 of 6 50.0% $0.0060" in lines
    assert lines[-1] == (
        "Also in 5 runs (run1.jsonl, run2.jsonl and 3 more), pytest failed in test_crash: "
        "KeyError: 'x'"
    )


def test_history_takes_the_word_of_confirming():
    def run(*standings):
        scores = {"PASSED": 1, "FLAKY": 1, "BROKEN": 0, "KNOWN": 0}
        return [voted(id, [scores[s]], standing=s) for id, s in zip("abc", standings, strict=True)]

    saved_runs(run("PASSED", "FLAKY", "PASSED"), run("FLAKY", "BROKEN", "KNOWN"))
    output = command("history run0.jsonl run1.jsonl").output
    assert output.startswith("2 runs: 1 broke, 2 flaky\n\nBroke (1):\n  b: GEval")
    assert "Passed 2 of 2 runs. In 1 run it passed only when tried again." in output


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
    expect(page.locator("#flaky code")).to_have_count(8)


def test_the_history_page_marks_a_pass_that_was_tried_again(page_of):
    runs = [("PASSED", 1), ("FLAKY", 1), ("BROKEN", 0)]
    saved_runs(*([voted("a", [score], standing=word)] for word, score in runs))
    marks = page_of("history run0.jsonl run1.jsonl run2.jsonl").locator("#broke rect")
    expect(marks).to_have_text(["Run 1: passed", "Run 2: flaky", "Run 3: failed"])
    first, second, third = (mark.bounding_box()["y"] for mark in marks.all())
    assert first < second < third


def test_the_diff_page_names_its_runs_and_marks_an_unchanged_output(page_of):
    page = page_of("diff run1.jsonl run2.jsonl")
    expect(page.locator(".run")).to_contain_text(["run1.jsonl", "run2.jsonl"])
    expect(page.locator(".moved summary").first).to_contain_text("the output is unchanged")
    expect(page.locator(".moved").first.locator("pre")).to_have_text(["A question?", "No."])


@pytest.mark.parametrize("device", ["phone"])
@pytest.mark.parametrize("name", ["diff", "history"])
def test_on_a_phone_no_figure_is_cut_off(page_of, name):
    page = page_of(f"{name} run0.jsonl run1.jsonl")
    edges = page.evaluate(
        "[...document.querySelectorAll('td, svg')].map((e) => e.getBoundingClientRect().right)"
    )
    assert max(edges) <= page.viewport_size["width"] - 16


def test_pages_of_rates_and_of_an_empty_run(page_of):
    saved_runs([counted("a", 20, 20)], [counted("a", 2, 20)], [])
    expect(page_of("diff run0.jsonl run1.jsonl").locator("details")).to_contain_text("2 of 20")
    expect(page_of("history run2.jsonl").locator("#runs")).to_contain_text("0 of 0")


def test_an_inconclusive_rate_is_called_so_and_only_an_error_has_no_verdict(page_of):
    judged = [voted("b", [1]).record, voted("b", [0], text="No.").record]
    erred = voted("b", [1], text="Lost.", outcome=None, error="down").record
    saved_runs(
        [counted("a", 40, 40), sampled("b", judged[:1])],
        [
            counted("a", 17, 20),
            from_record(replace(sampled("b", judged).record, samples=(*judged, erred))),
        ],
    )
    output = command("diff run0.jsonl run1.jsonl -o diff.md").output
    for report in (output, Path("diff.md").read_text("utf-8")):
        assert "0 of 2 cases passed, 1 inconclusive" in report
        assert "passed -> inconclusive, passed 100% -> 85%" in report
    page = page_of("diff run0.jsonl run1.jsonl")
    words = page.locator(".output > .tone").all_inner_texts()
    assert words == ["✓ Passed", "✕ Failed", "No verdict", "✓ Passed", "✓ Passed", "Inconclusive"]


def test_the_diff_page_shows_a_new_output_that_fails_where_the_old_one_had_failed(page_of):
    saved_runs([voted("a", [0.9, 0.4, 0.4], text="Yes.")], [voted("a", [0.1] * 3, text="No.")])
    page = page_of("diff run0.jsonl run1.jsonl")
    expect(page.locator("h2.group")).to_have_text(
        ["Changed, though the pass rate counts a tie (1)", "Figures"]
    )
    expect(page.locator(".moved .tag")).to_have_text(["failed in both runs", "a new output failed"])
    expect(page.locator(".output pre")).to_have_text(["Yes.", "No."])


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


def test_the_diff_page_carries_the_labels_that_it_was_given(page_of):
    rows = [
        f"{each.test_case_id},{word},{each.record.fingerprint}"
        for word, text in (("pass", "Yes."), ("fail", "No."))
        for each in run(1, text=text)[:6]
    ]
    Path("l.csv").write_text("\n".join(["id,label,fingerprint", *rows]), encoding="utf-8")
    page = page_of("diff run0.jsonl run1.jsonl --labels l.csv")
    expect(page.locator("h1")).to_contain_text("in people's eyes")
    expect(page.locator("#kept")).to_have_text("12 labels")
