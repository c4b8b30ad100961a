import pytest

from deepeval_multirun import ConfigError, MultiRunEvaluator
from tests.providers.simulated import COST, KINDS, NO_TOKENS, PRICES, REFUSE, judge, priced
from tests.providers.votes import newer_than, two_step, votes_of
from tests.support.judges import SimulatedJudge, case, geval
from tests.support.server import BAD_JSON, REQUEST_COST

pytestmark = pytest.mark.providers

PAID = [kind for kind in KINDS if kind != "ollama"]
REMEDIES = {"portkey": "Set the model's attributes", "local": "Reach it through OpenAIModel"}


@pytest.mark.parametrize("kind", PAID)
def test_an_unknown_price_is_refused_with_a_remedy_that_works(kind, provider):
    assert votes_of(geval(judge(kind, provider)))["cost"] is None
    with pytest.raises(ConfigError, match=REMEDIES.get(kind, "Give the model its cost_per_input")):
        votes_of(geval(judge(kind, provider)), max_cost=1)
    assert votes_of(geval(priced(kind, provider)), 3, max_cost=1)["cost"] == pytest.approx(3 * COST)


@pytest.mark.parametrize("kind", PAID)
def test_a_price_of_0_is_a_price(kind, provider):
    free = priced(kind, provider, dict.fromkeys(PRICES, 0))
    assert votes_of(geval(free), max_cost=1)["cost"] == 0


@pytest.mark.parametrize("kind", PAID)
@pytest.mark.parametrize("fault", [REFUSE, BAD_JSON])
def test_a_reply_that_cannot_be_used_is_paid_for(kind, fault, async_mode, provider):
    provider.fault = lambda number: fault
    metric = two_step(priced(kind, provider), async_mode)
    (lost,) = MultiRunEvaluator(1, max_retries=1).evaluate([case()], [metric])
    (vote,) = lost.record.series[0].trials
    each = 100 * 1e-6 if (kind, fault) == ("gemini", REFUSE) else COST
    assert (vote.cost, vote.unpriced_requests) == (pytest.approx(provider.requests * each), 0)


@pytest.mark.parametrize("kind", PAID)
def test_a_reply_with_no_tokens_has_no_known_cost_unless_the_model_is_free(kind, provider):
    provider.fault = lambda number: NO_TOKENS
    assert votes_of(geval(priced(kind, provider)))["cost"] is None
    with pytest.raises(ConfigError, match="reported no tokens"):
        votes_of(geval(priced(kind, provider)), max_cost=1)
    free = priced(kind, provider, dict.fromkeys(PRICES, 0))
    assert votes_of(geval(free), max_cost=1)["cost"] == 0


def test_one_price_of_0_is_refused_at_once_as_deepeval_then_reports_no_cost(provider):
    half_free = priced("openai", provider, PRICES | {"cost_per_input_token": 0})
    with pytest.raises(ConfigError, match="both 0 if it is free, else neither"):
        votes_of(geval(half_free), max_cost=1)
    assert provider.requests == 0


@pytest.mark.skipif(not newer_than("4.3.1"), reason="this DeepEval does not read LiteLLM's prices")
def test_litellms_listed_price_is_taken(provider):
    metric = geval(judge("litellm-openai", provider, "gpt-4.1"))
    assert votes_of(metric, max_cost=1)["cost"] == pytest.approx(REQUEST_COST)


def test_ollama_is_free(provider):
    assert votes_of(geval(judge("ollama", provider)), max_cost=1)["cost"] == 0


@pytest.mark.parametrize("cost", [0, 0.25])
def test_the_cost_that_openrouter_states_is_taken(cost, provider):
    provider.usage = {"cost": cost}
    assert votes_of(geval(judge("openrouter", provider)), max_cost=1)["cost"] == cost


def test_a_panel_with_a_model_of_ones_own_has_the_cost_of_each(kind, async_mode, provider):
    model, cost = (judge(kind, provider), 0) if kind == "ollama" else (priced(kind, provider), COST)
    evaluator = MultiRunEvaluator(4, judges=[model, SimulatedJudge(0.7)])
    result = evaluator.evaluate_test_case(case(), [geval(SimulatedJudge(), async_mode=async_mode)])
    votes = [(vote.score, vote.cost) for vote in result.record.series[0].trials]
    assert votes == [(0.9, pytest.approx(cost)), (0.7, None)] * 2
