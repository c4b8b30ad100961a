"""A cost is known or it is not. `max_cost` must never be a limit that cannot fire."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from typing import Any

from deepeval import models

from deepeval_multirun.adapter import Metric, is_deepevals
from deepeval_multirun.adapter.internals import COST_OF_TOKENS, PRICES
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.adapter.providers.bodies import tokens_of
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True

_INPUT, _OUTPUT = "cost_per_input_token", "cost_per_output_token"


def of_reply(judge: Judge, reply: object) -> float | None:
    """Of what a judge's method returned."""
    if is_free(judge):
        return 0.0
    return _stated(judge, reply[1]) if isinstance(reply, tuple) and len(reply) == 2 else None


def of_sdks_reply(judge: Judge, reply: object) -> float | None:
    """Of one that DeepEval did not price, as it was cut off, refused or unreadable."""
    if is_free(judge):
        return 0.0
    calculate = getattr(judge.model, COST_OF_TOKENS, None) if judge.native else None
    if not calculate or not (tokens := tokens_of(reply)):
        return None
    is_gateway = "response" in inspect.signature(calculate).parameters
    return _stated(judge, calculate(*tokens, response=reply) if is_gateway else calculate(*tokens))


def is_free(judge: Judge) -> bool:
    """DeepEval reports no cost at all for most models whose price is 0."""
    at_a_gateway = vars(judge.model).get(_INPUT), vars(judge.model).get(_OUTPUT)
    return (_listed_prices(judge) or (judge.native and at_a_gateway)) == (0, 0)


def _stated(judge: Judge, cost: Any) -> float | None:
    """DeepEval also gives 0 for a price that it does not know, and for a reply with no tokens."""
    if not hasattr(cost, "value"):
        return _number(cost) if cost or not judge.native else None
    return _number(cost.value) if cost.value or cost.input_tokens else None


def of_metric(metric: Metric) -> float | None:
    """What a custom metric says that it spent."""
    return _number(metric.evaluation_cost)


def check_before(metric: UsersMetric, judges: Iterable[Judge], settings: Settings) -> None:
    """Refuse what is plain before any request: a custom judge, or one with no listed price."""
    for judge in judges if metric.built_in else ():
        listed = _listed_prices(judge)
        if not judge.native or (listed and listed != (0, 0) and not all(listed)):
            raise unknown_price(metric, judge, settings)


def unknown_price(metric: UsersMetric, judge: Judge | None, settings: Settings) -> ConfigError:
    if judge and judge.native:
        fix = _how_to_price(judge)
    elif metric.built_in:
        fix = "DeepEval knows no price for a model of your own, so use"
    else:
        fix = "Set evaluation_cost in the metric (0 if it is free), or use"
    judged = f" (judged by {judge.name})" if judge else ""
    return settings.source("max_cost").refused(
        f"the price of {metric.name}{judged} is unknown, so the limit could never fire. "
        f"{fix} max_requests"
    )


def unseen_cost(metric: UsersMetric, why: str, settings: Settings) -> ConfigError:
    return settings.source("max_cost").refused(
        f"the cost of a reply to {metric.name} is unknown, so the limit could never fire: {why}. "
        "Use max_requests"
    )


def _how_to_price(judge: Judge) -> str:
    cls = next(filter(is_deepevals, type(judge.model).__mro__))
    prices = f"{_INPUT} and {_OUTPUT} (both 0 if it is free, else neither)"
    if _INPUT in inspect.signature(cls).parameters:
        return f"Give the model its {prices}, or use"
    if hasattr(cls, _INPUT):
        return f"Set the model's attributes {prices}, or use"
    if issubclass(cls, models.LocalModel):
        openai = "OpenAIModel" if hasattr(models, "OpenAIModel") else "GPTModel"  # In DeepEval 3.
        return f"Reach it through {openai}, with its base_url, {prices}, or use"
    return f"{cls.__name__} takes no price in this release of DeepEval, so use"


def _listed_prices(judge: Judge) -> tuple[float | None, float | None] | None:
    """None for a gateway, whose replies may state their cost."""
    if isinstance(judge.model, models.OllamaModel):
        return 0, 0
    if isinstance(judge.model, models.LocalModel):  # Any OpenAI-compatible endpoint, paid ones too.
        return None, None
    listed = vars(judge.model).get(PRICES)
    return None if listed is None else (listed.input_price, listed.output_price)


def _number(cost: object) -> float | None:
    return float(cost) if isinstance(cost, int | float) and math.isfinite(cost) else None
