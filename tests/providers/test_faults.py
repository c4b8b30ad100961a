"""Each provider's way of saying "wait", "not this input" and "never"."""

import traceback

import pytest

from deepeval_multirun import EvaluationError, JudgeUnavailableError, MultiRunEvaluator
from deepeval_multirun.engine.ledger import Ledger
from tests.providers.simulated import KEY, KINDS, REFUSE, Error, judge
from tests.providers.votes import two_step, votes_of
from tests.support.judges import cases, geval

pytestmark = pytest.mark.providers

WAIT = 20


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ollama"])
def test_the_wait_that_a_provider_asks_for_is_honoured(kind, async_mode, provider, monkeypatch):
    pauses = []
    monkeypatch.setattr(Ledger, "pause", lambda self, seconds, account: pauses.append(seconds))
    info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{WAIT}s"}
    busy = Error(429, headers={"Retry-After": str(WAIT)})
    if kind == "gemini":
        busy = Error(429, fields={"status": "RESOURCE_EXHAUSTED", "details": [info]})
    provider.fault = lambda number: busy if number == 1 else None
    votes_of(two_step(judge(kind, provider), async_mode))
    assert pauses == [WAIT]


def test_a_wrong_key_ends_the_batch_and_is_not_printed(kind, async_mode, provider):
    provider.fault = lambda number: Error(401, f"No such key: {KEY}")
    with pytest.raises(JudgeUnavailableError, match="No such key") as raised:
        MultiRunEvaluator(1, max_concurrency=1).evaluate(
            cases(5), [two_step(judge(kind, provider), async_mode)]
        )
    assert provider.requests == 1
    assert KEY not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("kind", ["openai", "azure", "litellm-openai"])
def test_a_used_up_quota_is_not_retried(kind, async_mode, provider):
    provider.fault = lambda number: Error(429, fields={"code": "insufficient_quota"})
    with pytest.raises(JudgeUnavailableError):
        votes_of(geval(judge(kind, provider), async_mode=async_mode))
    assert provider.requests == 1


@pytest.mark.parametrize("kind", ["anthropic", "litellm-anthropic"])
@pytest.mark.parametrize("limits", ["API usage limits", "workspace API usage limits"])
def test_anthropics_usage_limit_ends_the_batch(kind, limits, provider):
    message = f"You have reached your specified {limits}. You will regain access on 2027-01-01."
    provider.fault = lambda number: Error(400, message, {"type": "invalid_request_error"})
    with pytest.raises(JudgeUnavailableError, match="trying again would not help"):
        MultiRunEvaluator(max_concurrency=1).evaluate(cases(5), [geval(judge(kind, provider))])
    assert provider.requests == 1


def test_a_lasting_fault_that_we_do_not_know_trips_the_breaker(provider):
    provider.fault = lambda number: Error(429, "Too many tokens per day")
    with pytest.raises(JudgeUnavailableError, match="Too many tokens per day"):
        MultiRunEvaluator(max_retries=1).evaluate(cases(60), [geval(judge("bedrock", provider))])
    assert provider.requests <= 80


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ollama"])
def test_a_refusal_is_called_one_and_costs_its_case_alone(kind, async_mode, provider):
    provider.fault = lambda number: REFUSE if number == 1 else None
    metric = two_step(judge(kind, provider), async_mode)
    first, second = MultiRunEvaluator(1, max_concurrency=1).evaluate(cases(2), [metric])
    assert "RefusalError: the judge refused to answer" in first.error
    assert (second.final_pass, provider.requests) == (True, 1 + 2)


def test_refusals_do_not_trip_the_breaker(provider):
    provider.fault = lambda number: REFUSE if number <= 25 else None
    metric = geval(judge("openai", provider, "gpt-4.1"))
    assert MultiRunEvaluator(max_concurrency=1).evaluate(cases(6), [metric])[-1].final_pass


def test_openrouters_403_for_a_flagged_input_costs_one_case(async_mode, provider):
    metadata = {"reasons": ["harassment"], "flagged_input": "question-0?"}
    flagged = Error(403, "This model requires moderation", {"metadata": metadata})
    provider.fault = lambda number: flagged if number == 1 else None
    metric = two_step(judge("openrouter", provider), async_mode)
    first, second = MultiRunEvaluator(1, max_concurrency=1).evaluate(cases(2), [metric])
    assert "requires moderation" in first.error
    assert (second.final_pass, provider.requests) == (True, 1 + 2)


def test_any_other_403_ends_the_batch(provider):
    provider.fault = lambda number: Error(403, "Key limit exceeded")
    with pytest.raises(JudgeUnavailableError, match="Key limit exceeded"):
        votes_of(geval(judge("openrouter", provider)))


def test_openrouters_error_inside_a_200_is_retried_and_named(async_mode, provider):
    upstream = Error(502, "Provider returned error", sent_as=200)
    metric = two_step(judge("openrouter", provider), async_mode)
    provider.fault = lambda number: upstream if number in (1, 3) else None
    assert votes_of(metric)["requests"] == provider.requests == 4
    provider.fault = lambda number: upstream
    with pytest.raises(EvaluationError, match=r"502.*Provider returned error"):
        votes_of(metric, max_retries=1)
    assert provider.requests == 4 + 2
