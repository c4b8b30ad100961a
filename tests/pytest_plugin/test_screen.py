"""--multirun-screen. tests/test_screening.py has the rule itself."""

import json
from pathlib import Path

import pytest

from deepeval_multirun import load_results
from tests.support.programs import ROOT

SUITE = """
import json, os, uuid, pytest
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from tests.support.judges import SyncOnlyMetric

BAD = os.environ["BAD"].split()
CASES = [
    LLMTestCase(input=each, actual_output=f"{each in BAD} {uuid.uuid4()}", tags=[each])
    for each in os.environ["QUESTIONS"].split()
]

class Tone(SyncOnlyMetric): pass

RIGHT = SyncOnlyMetric(lambda case: float(case.actual_output.startswith("False")))

@pytest.mark.parametrize("case", CASES)
def test_it(case):
    assert_test(case, [RIGHT, Tone(lambda case: 1)])
"""
SCREEN, UPDATE = "--multirun-screen", "--multirun-update"


@pytest.fixture
def run(suite, monkeypatch):
    def run(*flags, questions="a b c", bad="", pytest=suite.runpytest):
        monkeypatch.setenv("QUESTIONS", questions)
        monkeypatch.setenv("BAD", bad)
        common = "--multirun", "--multirun-confirm", "--multirun-baseline=base.json"
        return pytest(*common, "--multirun-results=r.jsonl", "-o", f"pythonpath={ROOT}", *flags)

    suite.makepyfile(test_it=SUITE)
    return run


def votes():
    """For each question, the votes of each metric on each output."""
    return {
        (each.record.voted_outputs[0].input, each.record.id.endswith("(2)")): [
            [series.n for series in output.series] for output in each.record.voted_outputs
        ]
        for each in load_results("r.jsonl")
    }


def votes_on(question, again=False):
    return votes()[question, again]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_only_the_checks_of_the_baseline_are_screened(run, workers):
    run(UPDATE)
    result = run(SCREEN, workers, "--multirun-must-pass=c", questions="new a b c")
    result.assert_outcomes(passed=4)
    assert [votes_on(each) for each in ("new", "a", "c")] == [[[5, 5]], [[1, 1]], [[5, 5]]]
    result.stdout.fnmatch_lines(["Spent: *; screening passed 4 checks on a single vote."])
    result.stdout.no_fnmatch_line("*to review*")


@pytest.mark.slow
def test_a_failure_is_confirmed_in_new_processes_with_votes_that_stop_early(run, suite):
    run(UPDATE, "--multirun-samples=3", pytest=suite.runpytest_subprocess)
    result = run(SCREEN, bad="b", pytest=suite.runpytest_subprocess)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["Round 5: 1 test in a new process*", "RED: 1 broken*"])
    assert votes_on("b") == [[3, 1], [3], [3], [3], [3]]


def test_the_samples_for_a_baseline_get_all_their_votes(run):
    run(UPDATE, SCREEN, bad="b")
    assert votes_on("a") == [[5, 5]] * 5
    run(UPDATE, SCREEN)
    assert (votes_on("a"), votes_on("b")) == ([[1, 1]], [[5, 1], *[[5]] * 9])
    run("--multirun-accept", SCREEN)
    assert votes_on("a") == [[5, 5]] * 5
    lines = json.loads(Path("base.json").read_text("utf-8"))
    assert {line["n"] for key, line in lines.items() if key != "version"} == {5}


def test_a_check_with_a_new_threshold_and_a_question_that_is_judged_again_are_new(run, suite):
    run(UPDATE)
    edited = SUITE.replace("case: 1)", "case: 1, threshold=0.7)") + "    assert_test(case, [RIGHT])"
    suite.makepyfile(test_it=edited)
    run(SCREEN)
    assert (votes_on("a"), votes_on("a", again=True)) == ([[1, 5]], [[5]])


def test_a_tag_that_must_pass_on_a_later_assertion_covers_the_whole_case(run, suite):
    two = (
        "assert_test(case.model_copy(update={'tags': None}), [RIGHT])\n    assert_test(case, [Tone"
    )
    suite.makepyfile(test_it=SUITE.replace("assert_test(case, [RIGHT, Tone", two))
    run(UPDATE)
    run(SCREEN, "--multirun-must-pass=a")
    assert (votes_on("a"), votes_on("b")) == ([[5, 5]], [[1, 1]])


def test_evaluate_app_does_not_screen_what_pytest_says_must_pass(run, suite):
    test = """
from deepeval.dataset import Golden
from deepeval_multirun import MultiRunEvaluator

def test_it():
    MultiRunEvaluator().evaluate_app(
        lambda _: CASES[0], [Golden(input="a")], [RIGHT, Tone(lambda case: 1)],
        baseline="base.json", screen=True,
    )
"""
    suite.makepyfile(test_it=SUITE.partition("@pytest")[0] + test)
    run(UPDATE)
    run("--multirun-must-pass=Tone")
    assert votes_on("a") == [[1, 5]]


def test_the_votes_inside_a_marked_test_are_not_screened(run, suite):
    suite.makepyfile(test_it=SUITE.replace("def test_it", "@pytest.mark.llm\ndef test_it"))
    run(UPDATE, questions="a")
    run(SCREEN, questions="a").stdout.fnmatch_lines(["Spent: 10 judge requests, cost unknown."])


def test_it_is_refused_without_confirming(suite):
    result = suite.runpytest(SCREEN)
    result.stderr.fnmatch_lines(["*--multirun-screen does nothing without --multirun-confirm."])
