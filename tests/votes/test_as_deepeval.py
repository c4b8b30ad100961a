"""What plain DeepEval also looks at, or leaves behind."""

import json

import deepeval
import pytest
from deepeval import dataset, metrics, test_case
from deepeval.metrics.dag import DeepAcyclicGraph, NonBinaryJudgementNode, VerdictNode

from deepeval_multirun import (
    EvaluationError,
    MultiRunEvaluator,
    metric_scorer,
    multirun,
    multirun_assert_test,
)
from deepeval_multirun.adapter.cases import blank_record
from tests.support.judges import Params, SimulatedJudge, SyncOnlyMetric, case, geval, only
from tests.votes.test_nonsense import Texting, case_for

TURN = getattr(test_case, "MultiTurnParams", None) or test_case.TurnParams
needs_4 = pytest.mark.skipif(deepeval.__version__ < "4", reason="new in DeepEval 4")


def expecting(*statuses, must="Apologises."):
    verdicts = ({"id": "must[0]", "status": s, "reason": "r", "evidence": ""} for s in statuses)
    judge = Texting(*({"verdicts": [each]} for each in verdicts))
    return dataset.Expectations(must=[must], model=judge)


@needs_4
@pytest.mark.parametrize("status", ["pass", "fail"])
def test_expectations_vote_in_every_way_in(status):
    evaluator, fine = MultiRunEvaluator(), [geval(SimulatedJudge())]
    expected = case(expectations=expecting(status))
    golden = dataset.Golden(input="?", expectations=expecting(status))
    results = [
        evaluator.evaluate_test_case(expected, fine),
        evaluator.evaluate([case(1), expected], fine)[1],
        *evaluator.evaluate_app(lambda _: "An answer.", [golden], fine),
        *evaluator.evaluate_app(lambda _: case(), [golden], fine),
    ]
    assert [result.final_pass for result in results] == [status == "pass"] * 4
    assert all(r.metrics_breakdown["Expectations"]["total_runs"] == 5 for r in results)
    assert metric_scorer(fine)(expected) is (status == "pass")


@needs_4
@pytest.mark.parametrize("beside", [[], [geval(SimulatedJudge())]])
def test_an_assertion_records_them_and_deepeval_does_not_judge_them_again(beside, recorded):
    expectations = expecting("fail")
    with pytest.raises(AssertionError, match="Expectations failed: 0 of 5"):
        multirun_assert_test(case(expectations=expectations), beside)
    assert (recorded[0].final_pass, expectations.model.calls) == (False, 10)
    assert recorded[0].record.series[-1].criteria == {"must": "Apologises."}
    assert multirun_assert_test(case(expectations=expecting("pass")), beside).final_pass


@needs_4
def test_each_case_is_judged_on_its_own_expectations_and_the_cache_knows_them():
    evaluator, fine = MultiRunEvaluator(1, cache="cache"), [geval(SimulatedJudge())]
    first = expecting("pass")
    batch = [case(expectations=e) for e in (first, first.model_copy(update={"must": ["Smiles."]}))]
    for requests in (2, 0):
        series = [result.record.series[-1] for result in evaluator.evaluate(batch, fine)]
        assert series[0].requests == requests
        assert series[0].setup != series[1].setup


@needs_4
def test_one_that_cannot_be_told_is_no_verdict_and_is_not_retried():
    expectations = expecting("unable_to_evaluate")
    with pytest.raises(EvaluationError, match="Unable to evaluate"):
        multirun_assert_test(case(expectations=expectations), [geval(SimulatedJudge())])
    assert expectations.model.calls == 5


class Deciding(SyncOnlyMetric):
    def __init__(self, before, after):
        super().__init__(lambda _: 0.2)
        self.flaky, self.after = before, after

    def measure(self, test_case):
        self.flaky = self.after
        super().measure(test_case)


@needs_4
def test_flaky_is_read_after_the_measurement():
    fine = geval(SimulatedJudge())
    assert multirun_assert_test(case(), [fine, Deciding(False, True)]).final_pass
    deepeval.assert_test(case(), [fine, multirun(Deciding(False, True))])
    with pytest.raises(AssertionError):
        multirun_assert_test(case(), [fine, Deciding(True, False)])


class Choosing(SimulatedJudge):
    def generate(self, prompt, schema=None):
        self.prompts.append(prompt + json.dumps(schema.model_json_schema()))
        return schema(verdict="good", reason="r")

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt, schema)


def test_a_dags_options_keep_their_order_whatever_that_of_a_set():
    options = ["poor", "fair", "good", "fine", "great", "superb"]
    leaves = [VerdictNode(verdict=each, score=10) for each in options]
    root = NonBinaryJudgementNode("How is it?", leaves, evaluation_params=[Params.ACTUAL_OUTPUT])
    judge = Choosing()
    dag = metrics.DAGMetric("Tree", DeepAcyclicGraph([root]), model=judge, include_reason=False)
    assert MultiRunEvaluator(1).evaluate([case()], [dag])[0].final_pass
    assert str(options) in judge.prompts[0]
    assert json.dumps(options) in judge.prompts[0]


@pytest.mark.skipif(not hasattr(test_case, "Audio"), reason="new in DeepEval 4")
def test_audio_counts_by_its_content():
    def fingerprint(sound):
        turn = test_case.Turn(
            role="user", content="Hi", audio=test_case.Audio.from_bytes(sound, "audio/wav")
        )
        return blank_record("id", test_case.ConversationalTestCase(turns=[turn]), str).fingerprint

    assert fingerprint(b"one") == fingerprint(b"one") != fingerprint(b"two")


def in_a_dag(judge):
    leaves = [
        VerdictNode(verdict="yes", child=geval(judge, criteria="Kind?")),
        VerdictNode(verdict="no", score=0),
    ]
    root = NonBinaryJudgementNode("Is it?", leaves, evaluation_params=[Params.ACTUAL_OUTPUT])
    return metrics.DAGMetric("Tree", DeepAcyclicGraph([root]), model=judge)


@pytest.mark.parametrize("async_mode", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda judge: geval(judge, criteria="Right?"),
        lambda judge: geval(judge, criteria="Right?", evaluation_steps=["Look."]),
        lambda judge: metrics.ConversationalGEval(
            name="Kind", criteria="Kind?", evaluation_params=[TURN.CONTENT], model=judge
        ),
        lambda judge: metrics.SummarizationMetric(model=judge),
        lambda judge: metrics.TaskCompletionMetric(model=judge),
        in_a_dag,
    ],
)
def test_a_plain_measurement_changes_neither_the_setup_nor_what_is_paid_for(make, async_mode):
    def fresh():
        judge = Texting()
        judge.cache_key = "one judge"
        metric = make(judge)
        if isinstance(metric, metrics.TaskCompletionMetric):
            judge.changes = Texting({"verdict": 1}).changes
        metric.async_mode = async_mode
        return metric

    evaluator, used = MultiRunEvaluator(2, cache="cache"), fresh()
    used.measure(case_for(used), _show_indicator=False)
    first, second = (evaluator.evaluate_test_case(case_for(used), [m]) for m in (fresh(), used))
    assert first.record.series[0].setup == second.record.series[0].setup
    assert (only(second)["requests"], only(second)["cached"]) == (0, only(first)["requests"])


def test_a_record_has_the_criteria_what_the_judge_was_given_and_the_tags():
    evaluator, metric = MultiRunEvaluator(), geval(SimulatedJudge(), criteria="Right?")
    record = evaluator.evaluate_test_case(
        case(tags=[" billing", "billing", "new"]), [metric]
    ).record
    assert record.tags == ("billing", "new")
    assert record.series[0].given == ("input", "actual_output")
    assert list(record.series[0].criteria.values()) == ["Right?", "Check the output."]


def test_a_golden_and_its_case_have_one_variant():
    golden = dataset.Golden(
        input="?", context=["A ticket."], additional_metadata={"tags": "billing"}
    )
    (result,) = MultiRunEvaluator().evaluate_app(
        str, [golden], [geval(SimulatedJudge())], samples=1
    )
    assert result.record.variant == result.record.samples[0].variant is not None
    assert result.record.tags == ("billing",)
    assert blank_record("id", case(retrieval_context=["A fact."]), str).variant is None


def test_a_record_knows_how_long_only_the_delay_held_it_up():
    def delayed(seconds):
        metrics = [geval(SimulatedJudge(seconds=seconds), name) for name in "AB"]
        return (
            MultiRunEvaluator(3, rate_limit_delay=0.1).evaluate([case()], metrics)[0].record.delayed
        )

    assert 0 < delayed(0) <= 0.4
    assert delayed(1) is None
