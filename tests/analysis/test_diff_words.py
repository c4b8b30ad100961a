"""What `diff` says of topics, of its runs and of the cases that moved."""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from typer.testing import CliRunner

from deepeval_multirun import calibrate, compare_results, to_rows
from deepeval_multirun.cli import app
from deepeval_multirun.results import from_record, to_records
from deepeval_multirun.stats.rules import Early
from tests.analysis.simulated import sampled, saved_runs, scored
from tests.support.records import counted, voted


def diff(before, after, *options):
    saved_runs(before, after)
    line = ["diff", "run0.jsonl", "run1.jsonl", *options]
    return CliRunner().invoke(app, line, catch_exceptions=False)


def topic(tag, failing, cases=20):
    return [
        voted(f"{tag} {n}", [float(n >= failing)], text=str(n >= failing), tags=(tag, "all"))
        for n in range(cases)
    ]


def test_a_topic_that_fell_is_named_and_the_exit_code_is_the_suites():
    runs = topic("billing", 0) + topic("shipping", 12), topic("billing", 12) + topic("shipping", 0)
    by_tag = compare_results(*runs).by_tag
    assert [(tag, each.verdict, each.change) for tag, each in by_tag.items()] == [
        ("billing", "WORSE", -0.6),
        ("all", "INCONCLUSIVE", 0),
        ("shipping", "BETTER", 0.6),
    ]
    assert by_tag["billing"].interval[1] < 0 < by_tag["shipping"].interval[0]
    done = diff(*runs, "-o", "diff.md")
    assert done.exit_code == 0
    assert done.output.splitlines()[0].endswith("16 the same; the judge saw billing fall")
    assert "Tag: shipping" in done.output
    assert "saw `billing` fall" in Path("diff.md").read_text("utf-8")


@pytest.mark.slow
def test_twenty_unchanged_topics_share_one_chance_of_an_alarm():
    random = Random(0)
    both = [[voted(str(n), [s], tags=(str(n % 20),)) for s in (0, 1)] for n in range(300)]
    runs = ([[random.choice(each) for each in both] for _ in "ab"] for _ in range(40))
    found = (compare_results(*each).by_tag.values() for each in runs)
    assert fmean(any(tag.verdict != "INCONCLUSIVE" for tag in tags) for tags in found) <= 0.05


@pytest.mark.parametrize("level", ["case", "metric", "vote"])
def test_rows_carry_tags(level):
    rows = to_rows([*topic("billing", 0, 1), voted("plain", [1])], level)
    assert [row["tags"] for row in rows] == ["billing, all", None]


def test_the_runs_are_named_and_the_cases_with_no_verdict_counted():
    before = topic("billing", 0, 8)
    down = voted("billing 0", [1], outcome=None, error="down", tags=("billing",))
    headline, *lines = diff(before, [down, *before[1:]]).output.splitlines()
    assert headline.endswith("; 1 had no verdict")
    assert [line for line in lines if line.startswith(("Before:", "After:"))] == [
        "Before: run0.jsonl, 2025-01-01 00:00 UTC, commit c0ffee0; 8 of 8 cases passed",
        "After: run1.jsonl, 2025-01-02 00:00 UTC, commit c0ffee1; 7 of 8 cases passed, "
        "1 had no verdict",
    ]
    assert "Cases with no verdict, by tag: billing 1." in lines


def test_a_headline_that_differs_from_its_figure_says_why():
    random = Random(0)

    def run(failing):
        return [
            scored(str(n), {"A": float(n >= failing), **{m: random.uniform(0.6, 1) for m in "BC"}})
            for n in range(40)
        ]

    said = diff(run(0), run(6)).output
    assert said.startswith("INCONCLUSIVE")
    assert "Taken alone, Pass rate, A pass rate, A score moved. The verdict allows for" in said
    only_scores = diff(*([scored(str(n), {"A": a}) for n in range(9)] for a in (0.9, 0.6))).output
    assert "The verdict rests on that, and not on the pass rate" in only_scores


def test_scores_that_waver_are_no_move():
    random = Random(0)
    before, after = (
        [voted(str(n), [random.uniform(0.6, 1)], text=text) for n in range(30)] for text in "ab"
    )
    after[3] = voted("3", [0.1], text="a")
    assert [case.after.id for case in compare_results(before, after).moved] == ["3"]
    said = diff(before, after).output
    assert "-> 0.10 (the output is unchanged)" in said
    assert "This is the judge's view" in said


def test_a_new_output_that_fails_is_listed_and_counted_as_a_tie():
    before = [voted(id, [0.4]) for id in ("same", "reworded", "worse", "erred")]
    before += [voted("passes", [0.9])]
    after = [
        voted("same", [0.2]),
        voted("reworded", [0.4], text="Another."),
        voted("worse", [0.1], text="Another."),
        voted("erred", [0.1], text="Another.", outcome=None, error="down"),
        voted("passes", [0.9], text="Another."),
    ]
    found = compare_results(before, after)
    assert [case.after.id for case in found.changed] == ["worse", "reworded"]
    assert (found.moved, found.losses, found.change, found.p_value) == ([], 0, 0, 1)
    done = diff(before, after, "-o", "diff.md")
    assert done.exit_code == 0
    for report in (done.output, Path("diff.md").read_text("utf-8")):
        assert "Changed, though the pass rate counts a tie (2)" in report
        assert "failed in both runs, GEval 0.40 -> 0.10 (a new output failed)" in report


def test_a_new_output_that_fails_is_listed_whichever_test_of_its_question_gave_it():
    def run(text):
        return [voted("t1", [1], named=False), voted("t2", [0], text=text, named=False)]

    assert [case.after.id for case in compare_results(run("A"), run("B")).changed] == ["t2"]


def test_a_new_output_that_fails_is_not_buried_under_scores_that_fell():
    before = [*(voted(str(n), [1]) for n in range(20)), voted("wavered", [0.4])]
    after = [*(voted(str(n), [0.6]) for n in range(20)), voted("wavered", [0.1], text="Wrong.")]
    said = diff(before, after).output
    assert "Got worse (20):" in said
    assert "  and 15 more; -o diff.html lists more" in said
    assert "counts a tie (1):\n  wavered" in said


@pytest.mark.parametrize("form", ["terminal", "md", "html"])
def test_the_cases_that_got_worse_come_straight_after_the_verdict(form):
    before = [voted("broke", [0.6]), voted("still fails", [0.4])]
    after = [voted("broke", [0.4], text="Wrong."), voted("still fails", [0.1], text="Wrong.")]
    # More cases than any form lists improved, and each moved further than the one that broke.
    before += [voted(f"mended {n}", [0]) for n in range(60)]
    after += [voted(f"mended {n}", [1], text="Right.", judge="another") for n in range(60)]
    if form == "terminal":
        report = diff(before, after).output
    else:
        diff(before, after, "-o", f"diff.{form}")
        report = Path(f"diff.{form}").read_text("utf-8").split("<body>")[-1]
    in_order = [
        "BETTER on 62 paired cases",
        "Got worse (1)",
        "broke",
        "Changed, though the pass rate counts a tie (1)",
        "still fails",
        "Got better (60)",
        "mended 0",
        "Won/lost",
        "run0.jsonl",
        "Clearly better",
        "The judge differs",
    ]
    assert sorted(in_order, key=report.index) == in_order


def test_a_case_got_worse_by_its_pass_rate_or_else_by_any_metric():
    def sections(before, after, **options):
        runs = ([scored("a", scores, **options)] for scores in (before, after))
        return [line for line in diff(*runs).output.splitlines() if line.startswith("Got ")]

    worse, better = ["Got worse (1):"], ["Got better (1):"]
    assert sections({"A": 0.9, "B": 0.1}, {"A": 0.1, "B": 0.9}) == worse
    assert sections({"A": 0.1, "B": 0.1}, {"A": 0.1, "B": 0.9}) == better
    assert sections({"A": 0.1, "B": 0.9}, {"A": 0.9, "B": 0.9}, lower_is_better=True) == worse
    assert sections({"A": 0.9}, {"A": 0.1}, lower_is_better=True) == better


@pytest.mark.parametrize(
    "metric", ["Faithfulness to the refund policy [GEval]", "x" * 150, "退款政策" * 10]
)
def test_a_long_name_of_a_metric_is_wrapped_and_not_cut(metric, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    runs = ([scored("a", {metric: score})] for score in (0.9, 0.2))
    printed = diff(*runs, "-o", "diff.md").output
    (table,) = (part for part in printed.split("\n\n") if part.startswith("Figure"))
    _, _, _, *score_rows = table.splitlines()
    assert "0.900 0.200 -0.700" in " ".join(score_rows[0].split())
    name = "".join(row.split("  ")[0] for row in score_rows)
    assert name.replace(" ", "") == f"{metric}score".replace(" ", "")
    assert f"`{metric} score`" in Path("diff.md").read_text("utf-8")


def test_rates_beside_votes_have_a_name():
    said = diff(*([counted("a", k, 10), voted("b", [1])] for k in (9, 2))).output
    assert "Scorers' pass rate" in said
    assert "rate pass rate" not in said


def test_outputs_that_only_confirmed_a_failure_are_no_sample():
    good, bad = to_records([voted("a", [1], text="good"), voted("a", [0], text="bad")])
    record = sampled("a", [bad, bad, good]).record
    series = replace(record.series[0], rule=Early(limit=6, needed=1))
    flaky = from_record(replace(record, standing="FLAKY", series=(series,)))
    found = compare_results([sampled("a", [good])], [flaky])
    assert (found.change, found.by_metric["GEval"].score_change) == (-1, -1)
    assert not any("Left out" in note for note in found.notes)
    assert "only to confirm a failure" in str(calibrate([flaky], {}).notes)
