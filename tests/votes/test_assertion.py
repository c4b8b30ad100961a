import asyncio
import json
import os

import deepeval
import pytest
from deepeval import test_case as test_cases
from deepeval.errors import MissingTestCaseParamsError
from deepeval.evaluate import DisplayConfig
from deepeval.metrics import AnswerRelevancyMetric, ConversationalGEval, DAGMetric, GEval
from deepeval.metrics.dag import BinaryJudgementNode, DeepAcyclicGraph, VerdictNode
from deepeval.test_case import ConversationalTestCase, Turn

from deepeval_multirun import (
    ConfidenceLevel,
    ConfigError,
    EvaluationError,
    multirun,
    multirun_assert_test,
)
from tests.support.judges import Params, SimulatedJudge, SyncOnlyMetric, case, geval, in_turn, only
from tests.support.programs import needs_deepevals_tracing, script
from tests.support.server import REQUEST_COST

FOUR_OF_FIVE = 0.9, 0.9, 0.2, 0.9, 0.9
GOOD_MEAN_ONLY = 1, 1, 0.4, 0.4, 0.4
REAL_METRICS = {
    "GEval": (lambda: geval(criteria="Is it right?"), 2),
    "AnswerRelevancyMetric": (lambda: AnswerRelevancyMetric(model="gpt-4.1"), 3),
}
deepeval_4 = pytest.mark.skipif(deepeval.__version__ < "4", reason="new in DeepEval 4")


def deepeval_test_run(suite, *arguments):
    return suite.run(script("deepeval"), "test", "run", *arguments)


def last_test_run(suite):
    saved = (suite.path / ".deepeval/.latest_test_run.json").read_text(encoding="utf-8")
    return json.loads(saved)["testRunData"]


@pytest.mark.parametrize("run_async", [True, False])
@pytest.mark.parametrize("name", REAL_METRICS)
def test_four_of_five_pass_through_the_real_client(name, run_async, server):
    build, requests = REAL_METRICS[name]
    server.script(*FOUR_OF_FIVE)
    result = multirun_assert_test(case(), [build()], run_async=run_async)
    votes = result.metrics_breakdown[name]
    assert (result.final_pass, result.pass_count, result.total_runs) == (True, 1, 1)
    assert result.confidence_level is ConfidenceLevel.HIGH
    assert (votes["pass_count"], votes["total_runs"], votes["pass_rate"]) == (4, 5, 0.8)
    assert votes["average_raw_score"] == pytest.approx(0.76)
    assert server.requests == votes["requests"] == 5 * requests
    assert votes["cost"] == pytest.approx(server.requests * REQUEST_COST)


@pytest.mark.parametrize("name", REAL_METRICS)
def test_a_good_mean_does_not_pass(name, server):
    server.script(*GOOD_MEAN_ONLY)
    with pytest.raises(AssertionError, match="2 of 5 votes passed"):
        multirun_assert_test(case(), [REAL_METRICS[name][0]()])


def test_a_failure_explains_itself_from_the_users_line(suite):
    suite.makepyfile("""
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import SimulatedJudge, case, geval

        def test_it():
            multirun_assert_test(case(), [geval(SimulatedJudge(1, 1, 0.4, 0.4, 0.4))])
    """)
    result = suite.runpytest()
    result.stdout.fnmatch_lines(
        [
            ">*multirun_assert_test(case()*",
            "E*Correctness [[]GEval] failed: 2 of 5 votes passed, 3 of 5 needed (low confidence)",
            "E*scores: 1, 1, 0.4, 0.4, 0.4 (mean 0.64, threshold 0.5)",
            "E*failing votes said:",
            "E*- simulated reason for 0.4",
            "E*passing votes said:",
            "E*- simulated reason for 1",
        ]
    )
    result.stdout.no_re_match_line(r".*(deepeval_multirun|asyncio)[/\\]\w+.*\.py:\d+: ?\w*$")


@needs_deepevals_tracing
def test_under_deepeval_test_run_a_case_is_one_row_and_the_cache_knows_the_settings(suite, server):
    suite.makepyfile(
        test_it="""
        import os
        from deepeval import assert_test
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import case, geval

        def test_it():
            if os.environ.get("PLAIN"):
                assert_test(case(), [geval()])
            else:
                votes = multirun_assert_test(case(), [geval()]).metrics_breakdown["GEval"]
                print("SCORES", sorted(votes["scores"]))
        """
    )

    def requests_with_cache(**environment):
        before = server.requests
        server.script(*FOUR_OF_FIVE)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            result = deepeval_test_run(suite, "test_it.py", "-c")
        assert result.ret == 0
        return server.requests - before, result.stdout.str()

    assert requests_with_cache(PLAIN="1")[0] == 1
    assert requests_with_cache()[0] == 5
    (row,) = last_test_run(suite)["testCases"]
    assert (row["name"], row["success"]) == ("test_it", True)
    assert row["evaluationCost"] == pytest.approx(5 * REQUEST_COST)
    assert row["metricsData"][0]["score"] == pytest.approx(0.76)
    requests, printed = requests_with_cache()
    assert (requests, "SCORES [0.2, 0.9, 0.9, 0.9, 0.9]" in printed) == (0, True)
    assert requests_with_cache(MULTIRUN_PASS_THRESHOLD="4")[0] == 5


@deepeval_4
@needs_deepevals_tracing
def test_deepeval_test_run_with_its_skip_option_a_golden_and_a_rerun(suite, server):
    suite.makepyfile(
        test_it="""
        import pytest
        from deepeval import assert_test
        from deepeval.dataset import Golden
        from deepeval.metrics import AnswerRelevancyMetric, FaithfulnessMetric
        from deepeval.tracing import observe
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import case, geval

        def test_skips_a_metric():
            result = multirun_assert_test(case(), [FaithfulnessMetric(), geval()])
            assert list(result.metrics_breakdown) == ["GEval"]

        def test_golden():
            observe(lambda question: "An answer.")("A question?")
            metric = AnswerRelevancyMetric(model="gpt-4.1")
            result = multirun_assert_test(golden=Golden(input="A question?"), metrics=[metric])
            assert result.metrics_breakdown["AnswerRelevancyMetric"]["total_runs"] == 5

        @pytest.mark.llm
        def test_rerun():
            assert_test(case(1), [geval()])
        """
    )
    assert deepeval_test_run(suite, "test_it.py", "-s", "-c").ret == 0
    assert server.requests == 5 + 15 + 4
    assert [row["name"] for row in last_test_run(suite)["testCases"]].count("test_rerun") == 4


def test_a_conversation():
    turns = [Turn(role="user", content="Hello"), Turn(role="assistant", content="Hi")]
    params = getattr(test_cases, "MultiTurnParams", None) or test_cases.TurnParams
    metric = ConversationalGEval(
        name="Polite",
        evaluation_steps=["Is it polite?"],
        evaluation_params=[params.CONTENT],
        model=SimulatedJudge(*FOUR_OF_FIVE),
    )
    result = multirun_assert_test(ConversationalTestCase(turns=turns), [metric])
    assert only(result)["pass_count"] == 4
    assert (result.record.input, result.record.output) == ("user: Hello", "Hi")


def test_a_dag_with_a_metric_as_a_leaf():
    judge = SimulatedJudge(1, 1, 0, 1, 1, 1, 1, 0.8, 0.8, seconds=0.01)
    leaves = [VerdictNode(verdict=True, child=geval(judge)), VerdictNode(verdict=False, score=0)]
    root = BinaryJudgementNode("Is it right?", leaves, evaluation_params=[Params.ACTUAL_OUTPUT])
    metric = DAGMetric("Tree", DeepAcyclicGraph([root]), model=judge, include_reason=False)
    votes = only(multirun_assert_test(case(), [metric]))
    assert sorted(votes["scores"]) == [0, 0.8, 0.8, 1, 1]
    assert votes["requests"] == judge.calls == 9


def test_strict_mode():
    metric = AnswerRelevancyMetric(model=SimulatedJudge(1, 1, 0.9, 1, 0.9), strict_mode=True)
    assert sorted(only(multirun_assert_test(case(), [metric]))["scores"]) == [0, 0, 1, 1, 1]


def test_a_lower_is_better_metric_that_has_only_measure():
    class Toxicity(SyncOnlyMetric):
        def is_successful(self):
            return self.score <= self.threshold

    assert only(multirun_assert_test(case(), [Toxicity(in_turn(0.1, 0.9))]))["pass_count"] == 3


def test_run_async_false_takes_one_vote_at_a_time_and_never_calls_the_async_judge():
    class SyncJudge(SimulatedJudge):
        async def a_generate(self, prompt, schema=None):
            raise RuntimeError("not async")

    judge = SyncJudge(seconds=0.01)
    multirun_assert_test(case(), [geval(judge)], run_async=False)
    assert (judge.calls, judge.most_in_flight) == (5, 1)


def test_inside_a_running_loop():
    async def notebook_cell():
        return multirun_assert_test(case(), [geval(SimulatedJudge())])

    assert asyncio.run(notebook_cell()).final_pass


@pytest.mark.asyncio
async def test_in_an_async_test(server):
    assert multirun_assert_test(case(), [geval()]).final_pass


def test_in_deepevals_own_runner():
    judge = SimulatedJudge(*GOOD_MEAN_ONLY)
    metric = geval(judge, threshold=0.6)
    voting = multirun(metric)
    assert (voting.threshold, voting.__name__) == (0.6, metric.__name__)
    assert voting.evaluation_model == "simulated judge"
    run = deepeval.evaluate([case()], [voting], display_config=DisplayConfig(show_indicator=False))
    (data,) = run.test_results[0].metrics_data
    assert (data.success, data.error, judge.calls) == (False, None, 5)
    assert data.score == pytest.approx(0.64)
    assert data.reason.startswith("2 of 5 votes passed")


def test_a_wrapped_metric_votes_once_under_its_own_settings():
    judge = SimulatedJudge()
    multirun_assert_test(case(), [multirun(multirun(geval(judge)), num_runs=3)])
    assert judge.calls == 3


@pytest.mark.parametrize("entry", ["assertion", "runner"])
def test_waiting_on_the_limit_does_not_trip_deepevals_deadline(entry):
    os.environ["DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE"] = "0.4"
    judge = SimulatedJudge()
    metric = geval(judge, criteria="Is it right?")
    if entry == "assertion":
        multirun_assert_test(case(), [metric], num_runs=2, max_rpm=150)
    else:
        deepeval.assert_test(case(), [multirun(metric, num_runs=2, max_rpm=150)])
    assert judge.calls == 4


@deepeval_4
def test_flaky_and_score_only_metrics_never_decide():
    flaky = geval(SimulatedJudge(0.1), "Flaky", flaky=True)
    score_only = geval(SimulatedJudge(0.2), "Score", threshold=None)
    result = multirun_assert_test(case(), [geval(SimulatedJudge()), flaky, score_only])
    assert result.final_pass
    assert [each["final_pass"] for each in result.metrics_breakdown.values()] == [True, False, None]
    with pytest.raises(ConfigError, match="No metric could decide"):
        multirun_assert_test(case(), [flaky, score_only])


@deepeval_4
def test_a_flaky_case_warns():
    with pytest.warns(UserWarning, match="Flaky test case failed"):
        result = multirun_assert_test(case(flaky=True), [geval(SimulatedJudge(0.1))])
    assert not result.final_pass


def test_a_missing_field_comes_through_unchanged():
    judge = SimulatedJudge()
    with pytest.raises(MissingTestCaseParamsError) as raised:
        multirun_assert_test(case(), [geval(judge, evaluation_params=[Params.EXPECTED_OUTPUT])])
    assert judge.calls == 0
    assert len(raised.traceback.filter(raised)) == 1


def test_an_error_is_no_assertion_error_and_a_type_error_is_not_billed_twice():
    calls = []

    def broken(test_case):
        calls.append(test_case)
        raise TypeError("a bug")

    with pytest.raises(EvaluationError, match="TypeError: a bug") as raised:
        multirun_assert_test(case(), [SyncOnlyMetric(broken)])
    assert not isinstance(raised.value, AssertionError)
    assert isinstance(raised.value.__cause__, TypeError)
    assert len(calls) == 5


def test_a_failed_metric_fails_the_case_though_another_has_no_verdict():
    with pytest.raises(AssertionError, match="0 of 5 votes"):
        multirun_assert_test(case(), [geval(SimulatedJudge(0)), SyncOnlyMetric(in_turn(OSError()))])


@pytest.mark.parametrize(
    ("metrics", "complaint"),
    [([], "one or more"), (None, "one or more"), ([GEval], "not the class"), (["x"], "BaseMetric")],
)
def test_bad_metrics(metrics, complaint):
    with pytest.raises(ConfigError, match=complaint):
        multirun_assert_test(case(), metrics)


def test_a_case_of_the_wrong_kind_is_refused_before_any_call():
    judge = SimulatedJudge()
    with pytest.raises(ConfigError, match="needs an LLMTestCase"):
        multirun_assert_test(
            ConversationalTestCase(turns=[Turn(role="user", content="Hi")]), [geval(judge)]
        )
    assert judge.calls == 0
