"""Cases that were not judged, or not wholly, through the real ways in."""

import deepeval
import pytest

from deepeval_multirun import (
    BudgetExceededError,
    EvaluationError,
    MultiRunEvaluator,
    load_results,
    multirun_assert_test,
)
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, in_turn
from tests.support.server import refusal
from tests.votes.test_assertion import deepeval_test_run

TWENTY_TESTS = """
import pytest
from deepeval_multirun import multirun_assert_test
from tests.support.judges import case, geval

@pytest.mark.parametrize("number", range(20))
def test_case(number):
    multirun_assert_test(case(number), [geval()])
"""


def test_a_metric_with_no_threshold_that_always_raises_gives_no_verdict():
    broken = SyncOnlyMetric(in_turn(RuntimeError("a bug")))
    del broken.threshold
    with pytest.raises(EvaluationError, match="a bug"):
        multirun_assert_test(case(), [geval(SimulatedJudge()), broken])
    (result,) = MultiRunEvaluator().evaluate([case()], [geval(SimulatedJudge()), broken])
    assert (result.final_pass, result.confidence_level.value) == (False, "low")


@pytest.mark.parametrize("ending", ["budget", "key"])
def test_tests_that_a_budget_or_a_key_ends_have_no_verdict_and_nothing_is_saved(
    ending, suite, server, monkeypatch
):
    if ending == "budget":
        monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "32")
    else:
        server.fault = lambda number: refusal(401) if number > 30 else None
    suite.makepyfile(TWENTY_TESTS)
    result = suite.runpytest("--multirun-results=r.jsonl", "--multirun-save-baseline=b.json")
    result.stdout.fnmatch_lines(["*6 of 20 cases passed, 14 had no verdict*"])
    result.stdout.fnmatch_lines([f"Spent: {server.requests} judge requests*"])
    assert not (suite.path / "b.json").exists()


def test_a_batchs_file_holds_the_cases_that_its_budget_left_out():
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator(max_requests=12).evaluate(
            cases(9), [geval(SimulatedJudge())], results_path="r.jsonl"
        )
    saved = [result.record for result in load_results("r.jsonl")]
    assert (len(ended.value.results), sum(record.stopped for record in saved)) == (2, 7)
    assert sum(record.requests for record in saved) == 12


@pytest.mark.skipif(deepeval.__version__ < "4", reason="new in DeepEval 4")
def test_a_flaky_case_is_advisory(recorded):
    with pytest.warns(UserWarning, match="Flaky"):
        multirun_assert_test(case(flaky=True), [geval(SimulatedJudge(0))])
    assert recorded[0].record.advisory


def test_under_deepevals_command_skips_are_skips_and_its_cache_is_never_stale(suite, server):
    suite.makepyfile(
        test_it="""
        import os
        from deepeval.metrics import FaithfulnessMetric
        from deepeval.metrics.g_eval import Rubric
        from deepeval.test_case import ToolCall
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import case, geval, openai_model

        def changed(before, after):
            return after if os.environ.get("CHANGED") else before

        def test_all_skipped():
            multirun_assert_test(case(), [FaithfulnessMetric()])

        def test_unchanged():
            multirun_assert_test(case(1), [geval()])

        def test_tools():
            tools = [ToolCall(name=changed("a", "b"))]
            multirun_assert_test(case(2, tools_called=tools), [geval()])

        def test_rubric():
            rubric = [Rubric(score_range=(0, 10), expected_outcome=changed("a", "b"))]
            multirun_assert_test(case(3), [geval(rubric=rubric)])

        def test_temperature():
            multirun_assert_test(case(4), [geval(openai_model(temperature=changed(0, 1)))])
        """
    )
    deepeval_test_run(suite, "test_it.py", "-s", "-c")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHANGED", "1")
        again = deepeval_test_run(suite, "test_it.py", "-s", "-c")
    assert server.requests == 20 + 15
    again.stdout.fnmatch_lines(["*4 of 5 cases passed, 1 skipped*", "*cache answered 5 requests*"])
