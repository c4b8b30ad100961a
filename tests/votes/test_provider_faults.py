"""The real OpenAI and Anthropic clients against a simulated provider that misbehaves."""

import asyncio
import random
import re
import ssl
import traceback

import deepeval
import pytest
from deepeval import models
from deepeval.metrics import AnswerRelevancyMetric, FaithfulnessMetric

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    EvaluationError,
    JudgeUnavailableError,
    MultiRunEvaluator,
    multirun_assert_test,
)
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, in_turn
from tests.support.server import BAD_JSON, DROP, HANG, NAN, REQUEST_COST, refusal

KEY = "a-key-given-as-an-argument"


@pytest.fixture(params=["openai", "anthropic"])
def model(request, server):
    if request.param == "openai":
        return "gpt-4.1"
    return models.AnthropicModel(model="claude-sonnet-4-5", api_key=KEY)


@pytest.mark.parametrize("async_mode", [True, False])
@pytest.mark.parametrize(
    "fault", [refusal(429), refusal(500), refusal(529), DROP, BAD_JSON, NAN], ids=str
)
def test_a_passing_fault_is_retried(fault, async_mode, model, server):
    server.fault = lambda number: fault if number <= 3 else None
    metric = geval(model, async_mode=async_mode)
    votes = MultiRunEvaluator(1).evaluate_test_case(case(), [metric]).metrics_breakdown["GEval"]
    assert (votes["scores"], votes["errors"]) == ([0.9], [])
    assert votes["requests"] == server.requests == 4


def test_a_timeout_is_retried(server, monkeypatch):
    monkeypatch.setenv("DEEPEVAL_PER_ATTEMPT_TIMEOUT_SECONDS_OVERRIDE", "1")
    server.fault = lambda number: HANG if number == 1 else None
    assert MultiRunEvaluator(1).evaluate_test_case(case(), [geval()]).final_pass
    assert server.requests >= 2


def test_a_retry_repeats_the_request_and_not_the_whole_vote(server):
    server.fault = lambda number: refusal(500) if number == 3 else None
    MultiRunEvaluator(1).evaluate_test_case(case(), [AnswerRelevancyMetric(model="gpt-4.1")])
    assert server.requests == 4


@pytest.mark.parametrize("fault", [refusal(503), BAD_JSON], ids=str)
def test_an_outage_is_no_verdict_and_deepeval_adds_no_try_of_its_own(fault, model, server):
    server.fault = lambda number: fault
    with pytest.raises(EvaluationError, match=r"503|JSON") as raised:
        multirun_assert_test(case(), [geval(model)], num_runs=2, max_retries=2)
    assert "RetryError" not in str(raised.value)
    assert server.requests == 2 * 3


@pytest.mark.skipif(deepeval.__version__ < "4", reason="gateways share this code from DeepEval 4")
def test_a_gateway_model_adds_no_try_either(server):
    server.fault = lambda number: refusal(500)
    gateway = models.OpenRouterModel(model="any/model", api_key=KEY, base_url=f"{server.url}/v1")
    with pytest.raises(EvaluationError):
        multirun_assert_test(case(), [geval(gateway)], num_runs=1, max_retries=1)
    assert server.requests == 2


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (refusal(401), "AuthenticationError"),
        (refusal(429, "insufficient_quota"), "insufficient_quota"),
        (refusal(400, message="Your credit balance is too low"), "credit balance"),
        (refusal(404, "model_not_found"), "NotFoundError"),
    ],
)
def test_a_fault_that_every_case_would_meet_ends_the_batch(fault, named, model, server):
    server.fault = lambda number: fault if number > 4 else None
    with pytest.raises(JudgeUnavailableError, match=named) as ended:
        MultiRunEvaluator(2, max_concurrency=1).evaluate(cases(50), [geval(model)])
    assert [result.final_pass for result in ended.value.results] == [True, True]
    assert server.requests <= 6


def test_a_fault_of_one_case_is_not_retried_and_the_batch_goes_on(server):
    server.fault = lambda n: refusal(400, "context_length_exceeded") if n == 1 else None
    first, second = MultiRunEvaluator(1, max_concurrency=1).evaluate(cases(2), [geval()])
    assert re.search("context.(length|window)", first.error)
    assert (second.final_pass, server.requests) == (True, 2)


def test_a_metrics_parallel_request_does_not_outlive_its_vote(server):
    server.fault = lambda number: HANG if number == 1 else refusal(400)
    with pytest.raises(EvaluationError):
        MultiRunEvaluator(1).evaluate_test_case(
            case(retrieval_context=["A fact."]), [FaithfulnessMetric(model="gpt-4.1")]
        )
    assert not asyncio.all_tasks(asyncio.get_event_loop())


def test_a_key_that_the_provider_repeats_is_hidden(server):
    server.fault = lambda number: refusal(401, message=f"Incorrect API key provided: {KEY}")
    judge = models.AnthropicModel(model="claude-sonnet-4-5", api_key=KEY)
    with pytest.raises(EvaluationError) as raised:
        multirun_assert_test(case(), [geval(judge)])
    printed = "".join(traceback.format_exception(raised.value))
    assert "provided: [hidden]" in printed
    assert KEY not in printed


@pytest.mark.slow
def test_200_cases_through_a_storm_get_the_verdicts_of_a_clean_run(server, monkeypatch):
    # DeepEval builds a client for each request, and loading certificates is most of that time.
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **kwargs: None)
    server.score = lambda prompt: 0.2 if int(re.search(r"question-(\d+)", prompt)[1]) % 3 else 0.9
    evaluator = MultiRunEvaluator(strategy="early")
    clean = evaluator.evaluate(cases(200), [geval()])
    rng = random.Random(4)
    storm = [refusal(429, Retry_After="0.01"), refusal(500), refusal(408), DROP, BAD_JSON, NAN]
    server.fault = lambda number: rng.choice(storm) if rng.random() < 0.2 else None
    stormy = evaluator.evaluate(cases(200), [geval()])
    assert [(r.final_pass, r.error) for r in stormy] == [(r.final_pass, None) for r in clean]
    assert sum(result.final_pass for result in stormy) == 67
    assert server.requests > 600 + 700


def test_max_requests_counts_retries_and_keeps_the_finished_cases(server):
    server.fault = lambda number: refusal(500) if number == 1 else None
    evaluator = MultiRunEvaluator(max_requests=13, max_concurrency=1)
    with pytest.raises(BudgetExceededError, match=r"max_requests=13 \(argument\)") as ended:
        evaluator.evaluate(cases(9), [geval()])
    assert (server.requests, len(ended.value.results)) == (13, 2)


def test_cases_that_are_paid_for_still_finish_when_the_budget_ends():
    judge = SimulatedJudge(seconds=0.1)
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator(max_requests=10, max_concurrency=20).evaluate(cases(9), [geval(judge)])
    assert (judge.calls, len(ended.value.results)) == (10, 2)


def test_a_budget_from_the_environment_covers_the_run_and_an_argument_its_evaluator(monkeypatch):
    metrics = [geval(SimulatedJudge())]
    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "7")
    multirun_assert_test(case(), metrics)
    for _ in range(2):
        multirun_assert_test(case(), metrics, max_requests=5)
    with pytest.raises(BudgetExceededError, match="environment"):
        multirun_assert_test(case(), metrics)


@pytest.mark.parametrize("in_flight", [1, 4])
def test_max_cost_overshoots_by_no_more_than_the_votes_in_flight(in_flight, server):
    evaluator = MultiRunEvaluator(max_cost=6.5 * REQUEST_COST, max_concurrency=in_flight)
    with pytest.raises(BudgetExceededError):
        evaluator.evaluate(cases(9), [geval()])
    assert 7 <= server.requests <= 6 + in_flight


def test_max_cost_refuses_an_unknown_price(server):
    judge = SimulatedJudge()
    for metric in (geval(judge), geval("a-model-with-no-price"), SyncOnlyMetric(in_turn(1))):
        with pytest.raises(ConfigError, match="unknown, so the limit could never fire"):
            MultiRunEvaluator(max_cost=1).evaluate(cases(3), [metric])
    assert judge.calls == server.requests == 0
