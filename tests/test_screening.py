"""Tests screening through `evaluate_app`. The tests of pytest's option are with the plugin's."""

import uuid
from pathlib import Path

import pytest
from deepeval.dataset import Golden
from deepeval.test_case import LLMTestCase

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    MultiRunWarning,
    ResultsAnalyzer,
    calibrate,
    check_regression,
    compare_results,
    save_baseline,
    save_results,
)
from tests.support.confirming import command
from tests.support.judges import NamedJudge, SyncOnlyMetric, geval, only


def run(scripts, strategy="fixed", threshold=0.5, **options):
    """Evaluates scripted cases, each of which is tagged with its own name.

    Each word of a script is an output, spelt as the votes on it: + passes, - fails and ! is an
    error. The last word, and the last vote of a word, repeat.
    """
    words = {name: script.split() for name, script in scripts.items()}
    votes = {}

    def next_of(remaining):
        return remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def application(golden):
        output = str(uuid.uuid4())
        votes[output] = list(next_of(words[golden.name]))
        return LLMTestCase(input=golden.input, actual_output=output)

    def score(case):
        return {"+": 1, "-": 0}[next_of(votes[case.actual_output])]

    goldens = [Golden(input=name, name=name, additional_metadata={"tags": name}) for name in words]
    evaluator = MultiRunEvaluator(max_concurrency=1, max_retries=0, strategy=strategy)
    return evaluator.evaluate_app(
        application, goldens, [SyncOnlyMetric(score, threshold)], **options
    )


def save(scripts):
    save_baseline(run(scripts), "base.json")


def screened(scripts, **options):
    return run(scripts, baseline="base.json", screen=True, **options)


def votes_on_each_output(result):
    return [len(output.series[0].trials) for output in result.record.samples]


@pytest.mark.parametrize(
    ("before", "now", "standing", "votes"),
    [
        ("+", "+-", "PASSED", [1]),
        ("+", "-+", "PASSED", [4]),
        ("+", "!+", "PASSED", [4]),
        ("+", "!- +", "FLAKY", [4, 3, 3]),
        ("+", "- +-", "BROKEN", [3, 4, 4, 4, 4]),  # Only the first output is screened.
        ("-", "-+", "KNOWN", [1]),
        ("-", "!-", "KNOWN", [4]),
        ("-", "+", "PASSED", [1]),
    ],
)
def test_a_first_vote_that_passes_is_enough(before, now, standing, votes):
    save({"a": before})
    (result,) = screened({"a": now})
    assert (result.standing, votes_on_each_output(result)) == (standing, votes)


@pytest.mark.parametrize("strategy", ["early", "adaptive"])
def test_under_another_strategy(strategy):
    save({"a": "+", "b": "+"})
    results = screened({"a": "+-", "b": "-"}, strategy=strategy)
    assert [(r.standing, votes_on_each_output(r)[0]) for r in results] == [
        ("PASSED", 1),
        ("BROKEN", 3),
    ]


@pytest.mark.parametrize("strategy", ["fixed", "cascade"])
def test_a_panel_is_screened_by_its_first_judge(strategy):
    def evaluate(first_score, **options):
        judges = [NamedJudge("a", first_score), NamedJudge("b", 0.9), NamedJudge("c", 0.9)]
        (result,) = MultiRunEvaluator(judges=judges, strategy=strategy).evaluate_app(
            str, [Golden(input="?")], [geval(judges[0])], **options
        )
        return result, [judge.calls for judge in judges]

    save_baseline([evaluate(0.9)[0]], "base.json")
    for first_score, calls in [(0.6, [1, 0, 0]), (0.4, [1, 1, 1])]:
        result, made = evaluate(first_score, baseline="base.json", screen=True)
        assert (result.standing, made, result.confidence_level) == ("PASSED", calls, "low")


def test_without_screening_only_the_further_outputs_stop_early():
    save({"a": "+"})
    (result,) = run({"a": "- +"}, baseline="base.json")
    assert votes_on_each_output(result) == [5, 3, 3]


def test_new_checks_and_those_that_must_pass_get_all_their_votes():
    save({"money": "+"})
    results = screened({"money": "+-", "new": "+- +"}, must_pass=["money"])
    assert [(r.final_pass, votes_on_each_output(r)) for r in results] == [
        (False, [5]),
        (True, [5] * 5),
    ]


def test_gate_says_if_a_check_that_must_pass_was_screened():
    save({"money": "+"})
    screened({"money": "+"}, results_path="r.jsonl")
    assert (
        "though they must pass: money."
        in command("gate base.json r.jsonl --must-pass money").output
    )


def test_a_screened_pass_is_neither_confident_nor_to_be_reviewed():
    save({"a": "+", "b": "+"})
    results = screened({"a": "+", "b": "--+"}, results_path="r.jsonl")
    assert [each.confidence_level.value for each in results] == ["low", "low"]
    assert ResultsAnalyzer.get_low_confidence_cases(results) == results[1:]
    shown = command("report r.jsonl").output
    assert 'Low confidence, to review (1):\n  b ("b"): SyncOnlyMetric 1 of 1 outputs' in shown
    assert [only(each)["screened"] for each in results] == [True, False]
    assert any("was screened" in note for note in calibrate(results, {"a": True}).notes)
    assert "screening passed 1 check on a single vote" in shown


def test_the_suite_compares_first_votes_with_first_votes():
    def found(before, now):
        save({str(n): before for n in range(12)})
        results = screened({str(n): now for n in range(12)})
        assert {each.standing for each in results} == {"PASSED"}
        return [id for id, _ in check_regression(results, "base.json")]

    # The verdicts are the same on both sides. Only the first votes can tell.
    assert found("-+", "-+") == []
    assert found("+", "-+") == ["<suite>"]


@pytest.mark.filterwarnings("ignore:Not watched")
def test_a_lenient_first_vote_does_not_hide_a_drop_across_the_suite():
    """Half the baseline's verdicts failed although their first votes passed."""
    save({str(n): "+-" if n < 12 else "+" for n in range(24)})
    results = screened({str(n): "+-" if n < 19 else "- +" for n in range(24)})
    assert [id for id, _ in check_regression(results, "base.json")] == ["<suite>"]


def test_a_screened_run_is_no_sample_for_a_baseline():
    save({"a": "+"})
    for number in range(3):
        save_results(run({"a": "+"}, baseline="base.json"), f"whole{number}.jsonl")
        save_results(screened({"a": "+-"}), f"screened{number}.jsonl")
    refused = command("save-baseline new.json screened0.jsonl screened1.jsonl")
    assert (refused.exit_code, "that were not screened" in refused.output) == (2, True)
    files = " ".join(
        f"{kind}{number}.jsonl" for kind in ("whole", "screened") for number in range(3)
    )
    saved = command(f"save-baseline new.json {files}").output
    assert "Added: a::SyncOnlyMetric, 3 of 3" in saved
    assert "left out of: screened0.jsonl, screened1.jsonl" in saved


def test_screened_runs_do_not_bring_back_an_earlier_threshold():
    for number in range(2):
        save_results(run({"a": "+"}, threshold=0.3), f"old{number}.jsonl")
    save({"a": "+"})
    save_results(screened({"a": "+"}), "new.jsonl")
    before = Path("base.json").read_text("utf-8")
    command("save-baseline base.json old0.jsonl old1.jsonl new.jsonl")
    assert Path("base.json").read_text("utf-8") == before


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize(
    ("strategy", "for_the_baseline", "for_a_run"), [("fixed", "50", 11), ("early", "30", 7)]
)
def test_plan_gives_the_same_prices_whether_or_not_the_run_was_screened(
    screen, strategy, for_the_baseline, for_a_run
):
    save({"a": "+", "b": "+"})
    scripts = {"a": "+", "b": "- +"}
    run(scripts, strategy, baseline="base.json", screen=screen, results_path="r.jsonl")
    shown = command("plan --baseline base.json --results r.jsonl").output
    (row,) = (line.split() for line in shown.splitlines() if "Now 5" in line)
    assert row[-3:-1] == ["10", for_the_baseline]
    assert f"That is {for_a_run} judge requests" in shown
    assert "Screened, it is about 3 requests" in shown


def test_diff_says_that_screening_can_move_a_pass_rate():
    save({"a": "+"})
    whole = run({"a": "+"}, "early", baseline="base.json")
    notes = compare_results(whole, screened({"a": "+"}, strategy="early")).notes
    assert any("by different rules" in note for note in notes)


def test_screening_needs_a_baseline():
    with pytest.raises(ConfigError, match=r"screen=True \(argument\).*give baseline="):
        run({"a": "!"}, screen=True)
    with pytest.warns(MultiRunWarning, match="no baseline base.json yet"):
        (result,) = screened({"a": "+"})
    assert votes_on_each_output(result) == [5] * 5
