from dataclasses import replace
from random import Random
from statistics import fmean

import pytest

from deepeval_multirun import (
    ConfidenceLevel,
    ConfigError,
    MultiRunResult,
    compare_results,
    load_results,
    save_results,
)
from deepeval_multirun.analysis.caveats import COMPARE_JUDGES_ADVICE
from deepeval_multirun.records import Notice
from deepeval_multirun.results import from_record, to_records
from deepeval_multirun.storage.results_writer import ResultsWriter
from tests.analysis.simulated import (
    application_rates,
    application_runs,
    judged_run,
    sampled,
    scored,
)
from tests.support.programs import ROOT
from tests.support.records import counted, voted


def run(cases=30, lower_is_better=False, **scores):
    return [scored(str(n), scores, lower_is_better=lower_is_better) for n in range(cases)]


def with_series(results, **fields):
    return [
        from_record(replace(record, series=tuple(replace(s, **fields) for s in record.series)))
        for record in to_records(results)
    ]


def test_counts_and_change_of_rates():
    before = [counted(name, k, 10) for name, k in zip("abcd", [5, 5, 5, 5], strict=True)]
    after = [counted(name, k, 10) for name, k in zip("cbae", [5, 4, 9, 0], strict=True)]
    found = compare_results(before, after)
    assert (found.cases, found.wins, found.losses, found.ties, found.unpaired) == (3, 1, 1, 1, 2)
    assert (found.verdict, found.change) == ("INCONCLUSIVE", pytest.approx(0.1))
    assert [case.after.id for case in found.moved] == ["a", "b"]
    assert found.by_metric["rate"].unpaired == 2


def test_votes_are_not_cases():
    before = [voted(str(n), [0.9] * 101) for n in range(3)]
    after = [voted(str(n), [0.9] * 40 + [0.1] * 61) for n in range(3)]
    found = compare_results(before, after)
    assert (found.verdict, found.change, found.p_value) == ("INCONCLUSIVE", -1, pytest.approx(0.25))


def test_copies_of_one_question_are_one_case():
    before, after = (
        [voted(f"test[{n}-20]", [score], named=False) for n in range(20)] for score in (1, 0)
    )
    found = compare_results(before, after)
    assert (found.verdict, found.cases, found.unpaired) == ("INCONCLUSIVE", 1, 0)


def test_sampled_outputs_count_as_a_share():
    good, bad = to_records([voted("a", [1, 1, 0], text="good"), voted("a", [0] * 3, text="bad")])
    found = compare_results([sampled("a", [good] * 4)], [sampled("a", [good, good, good, bad])])
    assert found.change == found.by_metric["GEval"].change == -0.25


@pytest.mark.parametrize("after", [0.62, 0.9])
def test_a_clear_fall_in_scores_alone_is_worse(after):
    found = compare_results(run(Tone=0.95), run(Tone=after))
    tone = found.by_metric["Tone"]
    assert (found.verdict, found.change, found.ties) == ("WORSE", 0, 30)
    assert (tone.score_change, tone.score_losses) == (pytest.approx(after - 0.95), 30)
    assert tone.score_interval[0] < tone.score_change < tone.score_interval[1] < 0


def test_where_lower_is_better_a_fall_is_better():
    found = compare_results(*(run(Bias=score, lower_is_better=True) for score in (0.4, 0.1)))
    assert (found.verdict, found.by_metric["Bias"].score_wins) == ("BETTER", 30)
    assert found.by_metric["Bias"].score_change == pytest.approx(-0.3)


def test_the_direction_is_read_from_votes_and_not_from_an_outputs_mean():
    def goldens(scores):
        return [sampled(str(n), to_records(voted("a", scores))) for n in range(10)]

    assert compare_results(goldens([0.9] * 3), goldens([0.6, 0.6, 0])).verdict == "WORSE"


def test_scores_that_changed_direction_are_not_compared():
    found = compare_results(run(Bias=0.1, lower_is_better=True), run(Bias=0.9))
    assert (found.verdict, found.by_metric["Bias"].score_change) == ("INCONCLUSIVE", None)
    assert "changed direction" in found.notes[0]


def test_a_score_that_is_no_number_is_no_score():
    found = compare_results(run(Tone=0.1), run(Tone=float("nan")))
    assert (found.ties, found.by_metric["Tone"].score_change) == (30, None)


def test_metrics_that_move_both_ways():
    found = compare_results(run(Tone=0.6, Truth=0.9), run(Tone=0.9, Truth=0.7))
    assert (found.verdict, found.mixed) == ("WORSE", True)
    assert [each.verdict for each in found.by_metric.values()] == ["BETTER", "WORSE"]


def test_a_flaky_metric_decides_nothing():
    found = compare_results(*(with_series(run(Tone=s), advisory=True) for s in (0.9, 0.6)))
    assert (found.verdict, found.by_metric["Tone"].verdict) == ("INCONCLUSIVE", "WORSE")


def test_a_new_metric_that_fails_is_no_change():
    found = compare_results(run(Tone=0.9), run(Tone=0.9, Truth=0.1))
    assert (found.verdict, found.change, list(found.by_metric)) == ("INCONCLUSIVE", 0, ["Tone"])
    assert found.notes == ["Left out where only the run after used them: Truth."]


def test_identical_runs_do_not_rule_out_everything():
    found = compare_results(run(20, Tone=0.9), run(20, Tone=0.9))
    assert found.interval == pytest.approx((-0.129, 0.129), abs=0.001)
    assert (found.p_value, found.notes, found.moved) == (1, [], [])
    assert found.cases_needed > 20


def test_what_else_differs_is_said():
    before = [voted("a", [1], judge="judge A"), voted("b", [1]), voted("c", [1], question="Old?")]
    after = [
        *with_series([voted("a", [1], judge="judge B")], threshold=0.7),
        *with_series([voted("b", [1], outcome=None, error="down")], outcome=None, trials=()),
        voted("c", [1, 1, 1], question="New?"),
    ]
    found = compare_results(before, after)
    assert (found.cases, found.unpaired) == (2, 1)
    assert [note.split(". ")[0].split(", which")[0] for note in found.notes] == [
        "The judge differs: judge A before, judge B after",
        "The criteria or threshold of GEval differ between the runs.",
        COMPARE_JUDGES_ADVICE.split(". ")[0],
        "The runs took their outputs or votes by different rules in 1 case (c), as when only one "
        "of them confirmed a failure",
        "The input differs between the runs in 1 case (c).",
        "Errors left outputs unjudged in the run after, in 1 case (b)",
    ]


def test_files_of_any_version_and_a_crash_in_one(tmp_path):
    old = ROOT / "tests/samples/results-v1.jsonl"
    with ResultsWriter("new.jsonl", "test") as writer:
        for line in (*to_records(load_results(old)), Notice("KeyError", "test_crash", True)):
            writer.append(line)
        writer.finish()
    found = compare_results(str(old), tmp_path / "new.jsonl")
    assert (found.cases, found.ties, found.unpaired) == (5, 5, 1)
    assert "test_crash" in found.notes[0]


def test_scores_inside_rerun_tests_count(suite, monkeypatch):
    suite.makepyfile("""
        import os, pytest
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import SimulatedJudge, case, geval

        @pytest.mark.parametrize("number", range(7))
        @pytest.mark.llm(max_runs=3, min_passes=2)
        def test_answer(number):
            judge = SimulatedJudge(float(os.environ["SCORE"]))
            multirun_assert_test(case(number), [geval(judge)], num_runs=1)
    """)
    for score in ("0.9", "0.6"):
        monkeypatch.setenv("SCORE", score)
        suite.runpytest(f"--multirun-results={score}.jsonl").assert_outcomes(passed=7)
    found = compare_results("0.9.jsonl", "0.6.jsonl")
    assert (found.verdict, found.cases, found.ties, found.notes) == ("WORSE", 7, 7, [])
    assert found.by_metric["GEval"].score_losses == 7


def test_results_built_by_hand():
    before, after = (
        [MultiRunResult(str(n), passed, 0, 1, ConfidenceLevel.HIGH) for n in range(8)]
        for passed in (False, True)
    )
    assert compare_results(iter(before), after).verdict == "BETTER"
    assert compare_results(before, after, alpha=0.001).verdict == "INCONCLUSIVE"


def test_bad_input():
    save_results([], "empty.jsonl")
    with pytest.raises(ConfigError, match=r"no case in common.*1 judged case \(a\).*\(b\)"):
        compare_results([counted("a", 1, 1)], [counted("b", 1, 1)])
    with pytest.raises(ConfigError, match="Before: 0 judged cases"):
        compare_results("empty.jsonl", run(Tone=1))
    with pytest.raises(ConfigError, match="no case in common"):
        compare_results(run(Tone=1), run(Truth=1))
    with pytest.raises(ConfigError, match="alpha=5"):
        compare_results(run(Tone=1), run(Tone=1), 5)
    with pytest.raises(ConfigError, match="give MultiRunResults"):
        compare_results([0.5], run(Tone=1))


@pytest.mark.slow
def test_the_interval_covers_a_real_applications_change():
    before, after = map(application_rates, ["gpt-4-0613", "gpt-4-0613+cot"])
    random, truth = Random(0), fmean(after) - fmean(before)
    runs = (application_runs(before, after, 20, random) for _ in range(200))
    intervals = [compare_results(*both).interval for both in runs]
    assert fmean(low <= truth <= high for low, high in intervals) >= 0.94


@pytest.mark.slow
def test_nothing_changed_across_several_metrics():
    random, rates = Random(0), application_rates("codellama-34b+cot")[:20]
    runs = ([judged_run(rates, 3, random) for _ in "ab"] for _ in range(100))
    assert fmean(compare_results(*both).verdict != "INCONCLUSIVE" for both in runs) <= 0.05


def test_taking_more_outputs_is_no_change():
    # One output usually passes, while one of ten often fails: the signs are lopsided.
    random, rates = Random(0), [0.95] * 20
    runs = (application_runs(rates, rates, 20, random, (1, 10)) for _ in range(100))
    assert fmean(compare_results(*both).verdict != "INCONCLUSIVE" for both in runs) <= 0.05
