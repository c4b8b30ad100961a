"""Cases that were not judged, or not wholly, through the real ways in."""

import traceback

import deepeval
import pytest
from deepeval.config.settings import get_settings
from deepeval.evaluate import DisplayConfig, ErrorConfig
from deepeval.metrics import BaseMetric, FaithfulnessMetric
from deepeval.metrics.g_eval.schema import ReasonScore

from deepeval_multirun import (
    BudgetExceededError,
    EvaluationError,
    MultiRunEvaluator,
    load_results,
    multirun,
    multirun_assert_test,
)
from deepeval_multirun.errors import UnfinishedRunWarning
from tests.support.judges import (
    NamedJudge,
    SimulatedJudge,
    SyncOnlyMetric,
    case,
    cases,
    geval,
    in_turn,
    only,
    openai_model,
)
from tests.support.programs import needs_deepevals_tracing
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


@pytest.mark.skipif(deepeval.__version__ < "4", reason="DeepEval 3 demands a threshold")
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
    result.stdout.fnmatch_lines(["*14 no verdict*6 passed*"])
    result.stdout.fnmatch_lines([f"Spent: {server.requests} judge requests*"])
    assert not (suite.path / "b.json").exists()


def test_a_batchs_file_holds_the_cases_that_its_budget_left_out():
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator(max_requests=12).evaluate(
            cases(9), [geval(SimulatedJudge())], results_path="r.jsonl"
        )
    with pytest.warns(UnfinishedRunWarning):
        saved = [result.record for result in load_results("r.jsonl")]
    assert (len(ended.value.results), sum(record.stopped for record in saved)) == (2, 7)
    assert sum(record.requests for record in saved) == 12


@pytest.mark.skipif(deepeval.__version__ < "4", reason="new in DeepEval 4")
def test_a_flaky_case_is_advisory(recorded):
    with pytest.warns(UserWarning, match="Flaky"):
        multirun_assert_test(case(flaky=True), [geval(SimulatedJudge(0))])
    assert recorded[0].record.advisory


@needs_deepevals_tracing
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
    again.stdout.fnmatch_lines(["*GREEN: 4 passed, 1 skipped.*", "*cache answered 5 requests*"])


class ReturnsItsScore(BaseMetric):
    threshold = 0.5

    def __init__(self, scorer, model=None):
        self.scorer, self.model = scorer, model

    def measure(self, test_case):
        return self.scorer(test_case)

    def is_successful(self):
        return self.score >= self.threshold


class Grader:
    def __init__(self, model):
        self.model = model

    def __call__(self, test_case):
        return self.model.generate(test_case.input, schema=ReasonScore).score / 10


def test_a_result_that_was_left_on_a_metric_does_not_reach_the_next_case(server):
    class Asking(ReturnsItsScore):
        def measure(self, test_case):
            self.model.generate(test_case.input)
            return super().measure(test_case)

    metric = Asking(lambda each: float(each.actual_output == "Good."), openai_model())
    results = [
        multirun_assert_test(case(actual_output="Good."), [metric], run_async=False)
        for _ in range(2)
    ]
    assert only(results[1])["cost"] == only(results[0])["cost"] > 0
    with pytest.raises(AssertionError, match="0 of 5 votes"):
        multirun_assert_test(case(actual_output="Bad."), [metric], run_async=False)


def test_a_panel_reaches_a_judge_inside_a_callable_helper():
    own, panel = SimulatedJudge(), [NamedJudge(name, 0) for name in "abc"]
    evaluator = MultiRunEvaluator(judges=panel)
    result = evaluator.evaluate_test_case(case(), [ReturnsItsScore(Grader(own), own)])
    assert (result.final_pass, own.calls) == (False, 0)


def test_requests_that_cannot_be_seen_are_counted_with_a_cache_too():
    judge = SimulatedJudge()
    grade = Grader(judge)
    metric = ReturnsItsScore(lambda each: grade(each), judge)
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(max_requests=5, cache="cache.sqlite").evaluate(cases(4), [metric])
    assert judge.calls == 5


def test_a_metric_that_swallows_its_judges_failure_is_noted():
    class Forgiving(Grader):
        def __call__(self, test_case):
            try:
                return super().__call__(test_case)
            except ConnectionError:
                return 1.0

    metric = ReturnsItsScore(Forgiving(SimulatedJudge(ConnectionError())))
    result = MultiRunEvaluator(max_retries=0).evaluate_test_case(case(), [metric])
    assert "though its judge had failed" in result.record.notes[0]


@pytest.mark.skipif(deepeval.__version__ < "4", reason="flaky is new in DeepEval 4")
def test_a_case_whose_only_deciding_metric_was_skipped_is_skipped(monkeypatch):
    monkeypatch.setattr(get_settings(), "SKIP_DEEPEVAL_MISSING_PARAMS", True)
    advisory = geval(SimulatedJudge(0))
    advisory.flaky = True
    result = multirun_assert_test(case(), [FaithfulnessMetric(model=SimulatedJudge()), advisory])
    assert (result.record.skipped, result.final_pass) == (True, False)


def test_where_errors_are_ignored_one_metrics_missing_field_leaves_the_others_their_votes():
    metrics = FaithfulnessMetric(model=SimulatedJudge()), geval(SimulatedJudge())
    evaluated = deepeval.evaluate(
        [case()],
        [multirun(each, rate_limit_delay=0.02) for each in metrics],
        error_config=ErrorConfig(ignore_errors=True),
        display_config=DisplayConfig(show_indicator=False, print_results=False),
    )
    assert [each.score for each in evaluated.test_results[0].metrics_data] == [None, 0.9]


def test_a_key_deep_inside_an_error_is_not_chained(monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", key := "0f3c9a7e5b1d4c2fa8e6b0d9c7a51234")
    judge = SimulatedJudge(ConnectionError(OSError(f"cannot reach /v1?key={key}")))
    with pytest.raises(EvaluationError) as raised:
        multirun_assert_test(case(), [geval(judge)], max_retries=0)
    assert key not in "".join(traceback.format_exception(raised.value))
