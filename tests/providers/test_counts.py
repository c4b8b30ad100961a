"""What we count is what the provider sees."""

import json
from importlib import import_module
from unittest.mock import MagicMock

import pytest
from deepeval import models

from deepeval_multirun import BudgetExceededError, MultiRunEvaluator
from tests.providers.simulated import COST, KEY, PRICES, Error, judge
from tests.providers.votes import newer_than, two_step, votes_of
from tests.support.judges import case, geval
from tests.support.server import BAD_JSON, DROP, reply_with

pytestmark = pytest.mark.providers


def test_each_vote_is_its_own_request(kind, async_mode, provider):
    provider.script(0.9, 0.2, 0.7)
    votes = votes_of(geval(judge(kind, provider), async_mode=async_mode), 3)
    assert sorted(votes["scores"]) == [0.2, 0.7, 0.9]
    assert votes["requests"] == provider.requests == 3


@pytest.mark.parametrize("fault", [Error(429), Error(500), DROP, BAD_JSON], ids=str)
def test_a_passing_fault_is_retried_and_counted(fault, kind, async_mode, provider):
    provider.fault = lambda number: fault if number in (1, 2, 4) else None
    votes = votes_of(two_step(judge(kind, provider), async_mode), max_retries=3)
    assert (votes["scores"], votes["errors"]) == ([0.9], [])
    assert votes["requests"] == provider.requests


@pytest.mark.filterwarnings("error:Structured outputs not supported")
@pytest.mark.parametrize("sdk_retries", ["", "*"])
def test_max_requests_holds_through_an_outage(sdk_retries, kind, async_mode, provider, monkeypatch):
    monkeypatch.setenv("DEEPEVAL_SDK_RETRY_PROVIDERS", sdk_retries)
    provider.fault = lambda number: Error(503)
    with pytest.raises(BudgetExceededError):
        votes_of(two_step(judge(kind, provider), async_mode), max_requests=2)
    assert provider.requests == 2


@pytest.mark.parametrize("name", ["DeepSeekModel", "KimiModel"])
def test_models_with_a_fixed_endpoint(name, async_mode, provider):
    model = getattr(models, name)("simulated", api_key=KEY, **PRICES)
    model.base_url = provider.url
    provider.fault = lambda number: Error(500) if number <= 2 else None
    votes = votes_of(geval(model, async_mode=async_mode))
    assert (votes["requests"], provider.requests, votes["cost"]) == (3, 3, pytest.approx(COST))


def test_a_client_that_its_user_mocks_is_left_to_answer(provider, monkeypatch):
    client = MagicMock()
    client.chat.completions.create().choices[0].message.content = json.dumps(reply_with(0.7))
    monkeypatch.setattr(models.LocalModel, "load_model", lambda self, async_mode=False: client)
    assert votes_of(geval(judge("local", provider), async_mode=False))["scores"] == [0.7]


def no_schemas(provider):
    def fault(number):
        has_one = '"json_schema"' in provider.bodies[-1]
        return Error(400, "response_format json_schema is not supported") if has_one else None

    return fault


@pytest.fixture(params=["openrouter", "portkey", "anthropic", "litellm-openai"])
def falls_back(request, provider):
    if request.param == "litellm-openai" and not newer_than("4.3.1"):
        pytest.skip("this DeepEval has no such fallback for LiteLLM")
    provider.fault = no_schemas(provider)
    name = "claude-sonnet-4-5" if request.param == "anthropic" else "simulated"
    return judge(request.param, provider, name)


def test_the_fallback_to_no_schema_is_counted(falls_back, async_mode, provider):
    votes = votes_of(two_step(falls_back, async_mode))
    assert (votes["scores"], votes["requests"], provider.requests) == ([0.9], 3, 3)


def test_the_fallback_is_within_the_budget(falls_back, async_mode, provider):
    with pytest.raises(BudgetExceededError):
        votes_of(two_step(falls_back, async_mode), max_requests=1)
    assert provider.requests == 1


def test_a_model_remembers_that_it_takes_no_schema(provider):
    provider.fault = no_schemas(provider)
    metric = geval(judge("anthropic", provider, "claude-sonnet-4-5"))
    assert votes_of(metric, 3, max_concurrency=1)["requests"] == provider.requests == 1 + 3


@pytest.mark.skipif(not newer_than("4.3.1"), reason="this DeepEval has no such fallback")
@pytest.mark.parametrize("kind", ["openrouter", "litellm-openai"])
def test_a_model_remembers_that_it_gives_no_log_probabilities(kind, provider):
    provider.fault = lambda n: Error(400, "no logprobs") if "logp" in provider.bodies[-1] else None
    votes = votes_of(geval(judge(kind, provider)), 3, max_rpm=120)
    assert (votes["scores"], votes["requests"]) == ([0.9] * 3, provider.requests)
    assert provider.requests < 2 * 3


def test_retries_that_the_user_gave_an_sdk_are_off_inside_a_vote_only(async_mode, provider):
    config = import_module("botocore.config").Config(retries={"max_attempts": 3}, read_timeout=9)
    bedrock = judge("bedrock", provider, config=config)
    litellm = judge("litellm-openai", provider, num_retries=3)
    provider.fault = lambda number: Error(500)
    evaluator = MultiRunEvaluator(1, max_retries=0)
    evaluator.evaluate([case()], [geval(m, async_mode=async_mode) for m in (bedrock, litellm)])
    assert provider.requests == 2
    assert (bedrock.kwargs["config"].retries, litellm.generation_kwargs) == (
        {"max_attempts": 3},
        {},
    )


def test_litellms_own_cache_does_not_answer_a_vote(async_mode, provider, monkeypatch):
    litellm = import_module("litellm")
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    provider.script(0.9, 0.2, 0.7)
    metric = geval(judge("litellm-openai", provider), async_mode=async_mode)
    assert votes_of(metric, 3, max_concurrency=1)["scores"] == [0.9, 0.2, 0.7]
