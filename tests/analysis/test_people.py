"""What people's labels say: of two runs, and when several people give them."""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from deepeval_multirun import ConfigError, calibrate, compare_results, load_labels, save_results
from deepeval_multirun.analysis.label_matching import settling_labels
from deepeval_multirun.cli import app
from deepeval_multirun.records import Trial
from deepeval_multirun.results import from_record, to_records
from deepeval_multirun.stats.paired import estimate_labelled_change
from deepeval_multirun.storage.labels import Label, Labels
from tests.analysis.simulated import sampled
from tests.support.mixed_run import two_metrics
from tests.support.programs import ROOT
from tests.support.records import counted, voted


def run(text, score, cases=40):
    return [voted(str(n), [score], text=f"{text} {n}") for n in range(cases)]


def said(results, passed, **more):
    records = to_records(results)
    return [Label(each.id, passed, fingerprint=each.fingerprint, **more) for each in records]


def diff(before, after, labels, *options):
    save_results(before, "before.jsonl")
    save_results(after, "after.jsonl")
    rows = "".join(f"{x.id},{x.passed},{x.fingerprint or ''}\n" for x in labels)
    Path("l.csv").write_text(f"id,label,fingerprint\n{rows}", encoding="utf-8")
    line = ["diff", "before.jsonl", "after.jsonl", "--labels", "l.csv", *options]
    return CliRunner().invoke(app, line, catch_exceptions=False)


BAD, GOOD = run("old", 0.2), run("new", 0.9)


def test_without_labels_it_is_the_judges_view():
    assert compare_results(BAD, GOOD).people is None


def test_people_overrule_the_judge_in_the_headline_and_the_exit_code():
    labels = said(BAD[:12], True) + said(GOOD[:12], False)
    found = compare_results(BAD, GOOD, labels=Labels(labels))
    assert (found.verdict, found.people.verdict, found.people.labelled) == ("BETTER", "WORSE", 12)
    assert found.people.change == pytest.approx(-1)
    worse, better = diff(BAD, GOOD, labels), diff(GOOD, BAD, labels)
    assert (worse.exit_code, better.exit_code) == (1, 0)
    assert worse.output.startswith("WORSE in people's eyes, from 12 cases labelled in both runs")
    assert "the judge's view, which is BETTER on 40 paired cases" in worse.output


def test_an_estimate_for_all_cases_is_not_given_as_a_count_of_labels():
    # People see the one fall that the judge saw, and most unlabelled cases rose in its eyes.
    before = run("old", 0.6)
    after = run("new", 0.1)[:1] + run("new", 0.6)[1:8] + run("new", 0.9)[8:]
    labels = said(before[:8], True) + said(after[:1], False) + said(after[1:8], True)
    people = compare_results(before, after, labels=Labels(labels)).people
    assert (people.wins, people.losses, people.cases, people.predicted) == (0, 1, 40, 32)
    assert people.change > 0
    printed = diff(before, after, labels, "-o", "diff.md").output
    for report in (printed, Path("diff.md").read_text("utf-8")):
        headline = report.splitlines()[0]
        assert f"an estimated {people.change:+.1%}" in headline
        assert headline.endswith("over all 40 cases")
        assert "Of the 8 labelled cases, people found 0 better, 1 worse and 7 the same." in report
        assert "an estimate for all 40 cases" in report
        (row,) = (line for line in report.splitlines() if "People's estimate" in line)
        assert "0/1" not in row


def test_with_every_changed_case_labelled_nothing_is_an_estimate():
    after = GOOD[:10] + BAD[10:]
    printed = diff(BAD, after, said(BAD[:10], True) + said(GOOD[:10], False)).output
    assert "labelled in both runs: -25.0% (" in printed
    assert "estimate" not in printed


def test_the_page_gets_the_labels_so_that_its_export_loses_none():
    diff(BAD, GOOD, [Label("of an older run", True, fingerprint="aa")], "-o", "diff.html")
    assert "of an older run" in Path("diff.html").read_text("utf-8")


def test_with_every_label_one_case_that_turns_is_no_verdict():
    labels = said(BAD, True) + said(GOOD[1:], True) + said(GOOD[:1], False)
    people = compare_results(BAD, GOOD, labels=Labels(labels)).people
    assert (people.verdict, people.change, people.labelled) == ("INCONCLUSIVE", -1 / 40, 40)


def test_an_unchanged_output_is_a_tie_and_needs_no_label():
    after = GOOD[:10] + BAD[10:]
    found = compare_results(BAD, after, labels=Labels(said(BAD[:10], True) + said(GOOD, False)))
    assert (found.people.verdict, found.people.change) == ("WORSE", -0.25)
    assert [(a.output, b.output) for a, b in found.to_label] == [
        (f"old {n}", f"new {n}") for n in range(10)
    ]


@pytest.mark.parametrize("is_labelled", [True, False])
def test_a_new_output_that_the_judge_gave_no_verdict_on_still_counts_for_people(is_labelled):
    lost = voted("0", [0.9], text="Unjudged.").record
    votes = replace(lost.series[0], outcome=None, k=0, n=0, trials=(Trial(error="down"),))
    after = [from_record(replace(lost, outcome=None, error="down", series=(votes,))), *GOOD[1:]]
    labelled = slice(0 if is_labelled else 1, None)
    labels = said(BAD[labelled], False) + said(after[labelled], True)
    people = compare_results(BAD, after, labels=Labels(labels)).people
    assert (people.cases, people.labelled) == (40, 40 if is_labelled else 39)
    assert diff(BAD, after, labels).exit_code == 0


def test_labels_that_compare_nothing_are_no_green():
    stale = [*said(GOOD, True), Label("0", False)]
    done = diff(GOOD, BAD[:30] + GOOD[30:], stale)
    assert done.exit_code == 2
    for words in (
        "no case whose output changed",
        "1 label with no fingerprint",
        "30 cases with no",
    ):
        assert words in done.output
    assert diff([counted("a", 9, 9)], [counted("a", 0, 9)], stale).exit_code == 2
    assert diff(GOOD, GOOD, []).exit_code == 0


def test_labelling_only_what_the_judge_saw_fall_proves_nothing_of_the_rest():
    after = BAD[:10] + run("newer", 0.9)[10:]
    labels = Labels(said(GOOD[:10], True) + said(BAD[:10], False))
    low, high = compare_results(GOOD, after, labels=labels).people.interval
    assert low < -0.25 < high


def test_of_several_outputs_all_count_or_else_the_first():
    old, new = (to_records([voted("a", [1], text=t) for t in texts]) for texts in ("ab", "cd"))

    def change(*labelled):
        labels = Labels(Label("a", passed, None, each.fingerprint) for each, passed in labelled)
        return compare_results(
            [sampled("a", old)], [sampled("a", new)], labels=labels
        ).people.change

    assert change((old[0], True), (new[0], False)) == -1
    assert change((old[0], True), (new[0], False), (new[1], True)) == -0.5


def drawn(random, cases, labelled, noise, rise=0.2, fall=0.2):
    truth = random.choices([1, -1, 0], [rise, fall, 1 - rise - fall], k=cases)
    guesses = [each + random.gauss(0.3, noise) for each in truth]
    known = truth[:labelled] + [None] * (cases - labelled)
    return fmean(truth), *estimate_labelled_change(guesses, known, cases, 0.05)


@pytest.mark.parametrize(("labelled", "noise"), [(10, 1), (30, 0.2), (30, 3), (90, 1)])
def test_a_biased_judge_neither_loses_the_truth_nor_raises_false_alarms(labelled, noise):
    random = Random(0)
    draws = [drawn(random, 96, labelled, noise) for _ in range(1_000)]
    assert fmean(low <= truth <= high for truth, _, _, (low, high) in draws) >= 0.93
    assert fmean(pvalue <= 0.05 for _, _, pvalue, _ in draws) <= 0.06


def test_a_good_judges_scores_narrow_the_interval():
    def width(noise):
        random = Random(0)
        return fmean(
            i[1] - i[0] for *_, i in (drawn(random, 500, 30, noise, 0.5) for _ in range(30))
        )

    assert width(0.2) < 0.6 * width(5)


@given(
    st.lists(st.tuples(st.floats(-1, 1), st.sampled_from([None, -1, 0, 1])), min_size=1),
    st.integers(0, 20),
)
def test_the_interval_holds_the_change_and_agrees_with_the_test(cases, ties):
    change, pvalue, (low, high) = estimate_labelled_change(
        *zip(*cases, strict=True), len(cases) + ties, 0.05
    )
    assert -1 <= low <= change <= high <= 1
    assert (low <= 0 <= high) if pvalue > 0.05 else (low >= 0 or high <= 0)


def by(results, **verdicts):
    return [x for name, passed in verdicts.items() for x in said(results, passed, by=name)]


def test_the_majority_decides_and_a_tie_is_unlabelled():
    labels = Labels(by(GOOD[:1], ann=True, bo=False, cy=False) + by(GOOD[1:2], ann=True, bo=False))
    found = calibrate(GOOD, labels)
    assert (found.labelled, found.disagreements) == (1, ["0"])
    assert "2 labels on which people are tied, which leaves the output unlabelled: 1" in str(found)
    assert settling_labels(labels, GOOD[0].record)[0]["GEval"].passed is False
    decided, (note,) = settling_labels(labels, GOOD[1].record)
    assert (decided, "disagree" in note) == ({}, True)


def test_how_often_people_agree_stands_beside_the_judge():
    labels = by(GOOD[:30], ann=True, bo=True) + by(GOOD[30:], ann=True, bo=False, cy=False)
    among = calibrate(GOOD, Labels(labels)).among_people
    assert among.outputs == 40
    assert (among.agreement, among.judge_agreement) == pytest.approx((5 / 6, 5 / 6))
    assert calibrate(GOOD, Labels(said(GOOD, True))).among_people is None


def test_one_person_cannot_say_both_however_the_name_is_typed():
    Path("l.csv").write_text("id,label,By\na,pass,Ann  Lee\na,fail, ann lee\n", encoding="utf-8")
    with pytest.raises(ConfigError, match="line 2 and line 3"):
        load_labels("l.csv")


def test_the_second_version_of_the_file_opens_whole():
    labels = load_labels(ROOT / "tests/samples/labels-v2.csv")
    assert [(each.id, each.passed, each.by, each.note) for each in labels.rows] == [
        ("refund window", True, "A", None),
        ("refund window", False, "B", "It is 30 days."),
        ("refund window", False, "C", None),
        ("delivery", None, "A", "Check the carrier's page."),
    ]
    assert list(labels) == list(labels.rows[:3])
    assert calibrate([voted("delivery", [1])], labels).labelled == 0


def test_one_failed_metric_fails_its_case():
    results = [two_metrics(id, [1], [1]) for id in "abcd"]
    labels = Labels(Label(id, id == "d", "Tone") for id in "abcd")
    found = calibrate(results, labels)
    assert (found.labelled, found.disagreements) == (3, ["a", "b", "c"])
    assert "Finish labelling the 1 case with only some passed" in str(found.notes)


@pytest.mark.parametrize("passed", [True, False])
def test_a_row_with_no_fingerprint_that_contradicts_an_exported_one_is_named(passed):
    labels = Labels([*said(GOOD[:1], True), Label("0", passed)])
    for notes in (calibrate(GOOD, labels).notes, settling_labels(labels, GOOD[0].record)[1]):
        assert any("'0' that has no fingerprint contradicts" in x for x in notes) is not passed
