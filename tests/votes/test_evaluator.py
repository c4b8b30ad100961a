import asyncio
import itertools
import logging
import time

import pytest
from deepeval.metrics import AnswerRelevancyMetric

from deepeval_multirun import ConfidenceLevel, EvaluationError, MultiRunEvaluator
from deepeval_multirun.recording import _running
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval, in_turn


def vote(metric, **settings):
    result = MultiRunEvaluator(**settings).evaluate_test_case(case(), [metric])
    (votes,) = result.metrics_breakdown.values()
    return votes


@pytest.mark.parametrize("passes", range(6))
def test_verdict_and_confidence_of_five_votes(passes):
    judge = SimulatedJudge(*[0.9] * passes, *[0.1] * (5 - passes), seconds=0.001)
    result = MultiRunEvaluator().evaluate_test_case(case(), [geval(judge)])
    assert result.final_pass == (passes >= 3)
    assert result.confidence_level.value == ("low" if passes in (2, 3) else "high")
    votes = result.metrics_breakdown["GEval"]
    assert votes["reasons"] == [f"simulated reason for {score}" for score in votes["scores"]]
    assert (votes["pass_count"], votes["errors"], votes["cost"]) == (passes, [], None)


def test_confidence_is_agreement_with_the_verdict():
    assert vote(geval(SimulatedJudge()), num_runs=1)["confidence_level"] == "low"
    four_of_five = geval(SimulatedJudge(1, 1, 1, 1, 0))
    assert vote(four_of_five, pass_threshold=5)["confidence_level"] == "low"


def test_metrics_never_overwrite_each_other():
    good, split = SimulatedJudge(), SimulatedJudge(1, 0)
    metrics = [
        geval(good, "A"),
        geval(good, "A"),
        geval(split, "B"),
        AnswerRelevancyMetric(model=good),
    ]
    metrics += [SyncOnlyMetric(in_turn(1)), SyncOnlyMetric(in_turn(0))]
    result = asyncio.run(MultiRunEvaluator().a_evaluate_test_case(case(), metrics))
    assert list(result.metrics_breakdown) == [
        *("A [GEval]", "A [GEval] #2", "B [GEval]"),
        *("AnswerRelevancyMetric", "SyncOnlyMetric", "SyncOnlyMetric #2"),
    ]
    assert (result.final_pass, result.pass_count, result.total_runs) == (False, 5, 6)
    assert result.confidence_level is ConfidenceLevel.LOW


def test_ids(request):
    def id_of(test_case, *given):
        metrics = [SyncOnlyMetric(in_turn(1))]
        return MultiRunEvaluator().evaluate_test_case(test_case, metrics, *given).test_case_id

    assert id_of(case(name="named"), "given") == "given"
    assert id_of(case(name="named")) == "named"
    assert [id_of(case(n)) for n in (1, 2, 1)] == [request.node.nodeid + s for s in ("", "#2", "")]
    outside_pytest = _running.pop()
    try:
        assert id_of(case(1)) == id_of(case(1, actual_output="Another.")) != id_of(case(2))
    finally:
        _running.append(outside_pytest)


def test_the_log_lines(caplog):
    caplog.set_level(logging.INFO, "deepeval_multirun")
    metrics = [geval(SimulatedJudge()), SyncOnlyMetric(in_turn(1))]
    MultiRunEvaluator(enable_logging=False).evaluate_test_case(case(), metrics)
    MultiRunEvaluator(num_runs=2).evaluate_test_case(case(), metrics, "test_001")
    assert caplog.messages == [
        "Starting multi-run evaluation for test_001",
        "Running evaluation 1/2 for test_001",
        "Running evaluation 2/2 for test_001",
        "Completed evaluation for test_001: Pass=True, Confidence=high",
    ]
    assert logging.getLogger("deepeval_multirun").handlers == []


def test_the_delay_spaces_starts_and_lets_runs_overlap():
    judge, began = SimulatedJudge(seconds=0.5), time.monotonic()
    vote(geval(judge), rate_limit_delay=0.05)
    assert all(start - began >= 0.05 * index for index, start in enumerate(judge.starts))
    assert judge.most_in_flight > 1


def test_one_run_never_waits_for_the_delay():
    assert vote(geval(SimulatedJudge()), num_runs=1, rate_limit_delay=10**6)["final_pass"]


@pytest.mark.parametrize(
    ("strategy", "scores", "calls"),
    [("early", [1], 3), ("early", [1, 0], 5), ("adaptive", [0], 3), ("adaptive", [1, 0], 21)],
)
def test_strategies_spend_votes_where_the_judge_is_split(strategy, scores, calls):
    judge = SimulatedJudge(*scores)
    assert vote(geval(judge), strategy=strategy)["total_runs"] == judge.calls == calls


@pytest.mark.parametrize("lost", [RuntimeError("down"), float("nan")])
def test_a_missing_vote_is_no_vote(lost):
    votes = vote(SyncOnlyMetric(in_turn(0.9, 0.9, lost, 0.9, 0.1)), max_retries=0)
    assert (votes["pass_count"], votes["total_runs"], len(votes["errors"])) == (3, 4, 1)
    assert votes["average_raw_score"] == pytest.approx(0.7)
    with pytest.raises(EvaluationError, match=r"1 of 5 votes.*(RuntimeError: down|score is NaN)"):
        vote(SyncOnlyMetric(in_turn(0.9, 0.9, lost, 0.1, 0.1)), max_retries=0)


def test_a_metric_that_hides_its_error_casts_no_vote():
    class Swallowing(SyncOnlyMetric):
        def measure(self, test_case):
            self.score, self.success, self.error = 0, False, "the judge was down"

    with pytest.raises(EvaluationError, match="the judge was down"):
        vote(Swallowing(None))


def test_a_judge_that_never_answers_times_out(monkeypatch):
    monkeypatch.setenv("DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE", "0.05")
    with pytest.raises(EvaluationError, match="no progress"):
        vote(geval(SimulatedJudge(seconds=1000)), max_retries=1)


def test_a_custom_judge_with_no_schema_counts_each_request_once():
    calls = itertools.count(1)

    class TextJudge(SimulatedJudge):
        def generate(self, prompt):
            next(calls)
            return '{"score": 9, "reason": "simulated"}'

        async def a_generate(self, prompt):
            return self.generate(prompt)

    assert vote(geval(TextJudge()), max_requests=5)["requests"] == next(calls) - 1 == 5


def test_calls_from_one_thread_share_one_open_loop():
    loops = set()

    class Judge(SimulatedJudge):
        async def a_generate(self, prompt, schema=None):
            loops.add(asyncio.get_running_loop())
            return await super().a_generate(prompt, schema)

    for _ in range(2):
        vote(geval(Judge()))
    (loop,) = loops
    assert not loop.is_closed()
