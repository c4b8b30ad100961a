"""Finds what a judge's reply cost, and words the errors for a cost that cannot be found.

A cost is None if it is not known, and 0 only if the reply was really free. DeepEval often reports 0
for both. The difference matters, because `max_cost` must never be a limit that cannot fire.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from deepeval import models

from deepeval_multirun.adapter import Metric, is_deepevals
from deepeval_multirun.adapter.internals import PRICE_TABLE, TOKEN_COST_METHOD
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.adapter.providers.sdk_replies import tokens_of
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True

_INPUT_PRICE = "cost_per_input_token"
_OUTPUT_PRICE = "cost_per_output_token"


class _TokenPrices(NamedTuple):
    input: float | None
    output: float | None


_FREE = _TokenPrices(0, 0)
_UNKNOWN = _TokenPrices(None, None)


def cost_of_reply(judge: Judge, reply: object) -> float | None:
    """Returns the cost of what one of a judge's methods returned."""
    if is_free(judge):
        return 0.0
    if isinstance(reply, tuple) and len(reply) == 2:
        return _known_cost(judge, reply[1])
    return None


def cost_of_sdk_reply(judge: Judge, reply: object) -> float | None:
    """Returns the cost of an SDK's reply, from its tokens.

    This is for a reply that DeepEval did not price, as it was cut off, refused or unreadable.
    """
    if is_free(judge):
        return 0.0
    calculate_cost = getattr(judge.model, TOKEN_COST_METHOD, None) if judge.is_native else None
    if not calculate_cost:
        return None
    tokens = tokens_of(reply)
    if not tokens:
        return None
    is_gateway = "response" in inspect.signature(calculate_cost).parameters
    cost = calculate_cost(*tokens, response=reply) if is_gateway else calculate_cost(*tokens)
    return _known_cost(judge, cost)


def cost_stated_by(metric: Metric) -> float | None:
    """Returns what a custom metric says that it spent."""
    return _finite_number(metric.evaluation_cost)


def is_free(judge: Judge) -> bool:
    """Returns whether a judge's prices are 0. DeepEval reports no cost at all for most of these."""
    listed = _listed_prices(judge)
    if listed is not None:
        return listed == _FREE
    # A gateway's model keeps the prices that its user gave in attributes of its own.
    attributes = vars(judge.model)
    given = _TokenPrices(attributes.get(_INPUT_PRICE), attributes.get(_OUTPUT_PRICE))
    return judge.is_native and given == _FREE


def check_prices_are_known(
    metric: UsersMetric, judges: Iterable[Judge], settings: Settings
) -> None:
    """Raises ConfigError if it is clear, before any request, that `max_cost` could never fire.

    That is so for one of DeepEval's metrics whose judge is the user's own, or has no listed price.
    """
    if not metric.is_built_in:  # A custom metric may state its own cost.
        return
    for judge in judges:
        listed = _listed_prices(judge)
        lacks_a_price = listed is not None and listed != _FREE and not all(listed)
        if not judge.is_native or lacks_a_price:
            raise unknown_price_error(metric, judge, settings)


def unknown_price_error(
    metric: UsersMetric, judge: Judge | None, settings: Settings
) -> ConfigError:
    """Returns the error for `max_cost` with a metric or a judge whose price is not known."""
    if judge and judge.is_native:
        advice = _advice_for_native_judge(judge)
    elif metric.is_built_in:
        advice = "DeepEval knows no price for a model of your own, so use max_requests"
    else:
        advice = "Set evaluation_cost in the metric (0 if it is free), or use max_requests"
    judged_by = f" (judged by {judge.name})" if judge else ""
    return settings.as_given("max_cost").refused(
        f"the price of {metric.name}{judged_by} is unknown, so the limit could never fire. {advice}"
    )


def unknown_cost_error(metric: UsersMetric, reason: str, settings: Settings) -> ConfigError:
    """Returns the error for `max_cost` after a reply whose cost is unknown for another reason."""
    return settings.as_given("max_cost").refused(
        f"the cost of a reply to {metric.name} is unknown, so the limit could never fire: "
        f"{reason}. Use max_requests"
    )


def _advice_for_native_judge(judge: Judge) -> str:
    """Says how to give this judge a price, which differs among DeepEval's model classes."""
    cls = next(base for base in type(judge.model).__mro__ if is_deepevals(base))
    prices = f"{_INPUT_PRICE} and {_OUTPUT_PRICE} (both 0 if it is free, else neither)"
    if _INPUT_PRICE in inspect.signature(cls).parameters:
        return f"Give the model its {prices}, or use max_requests"
    if hasattr(cls, _INPUT_PRICE):
        return f"Set the model's attributes {prices}, or use max_requests"
    if issubclass(cls, models.LocalModel):
        openai = "OpenAIModel" if hasattr(models, "OpenAIModel") else "GPTModel"  # In DeepEval 3.
        return f"Reach it through {openai}, with its base_url, {prices}, or use max_requests"
    return f"{cls.__name__} takes no price in this release of DeepEval, so use max_requests"


def _listed_prices(judge: Judge) -> _TokenPrices | None:
    """Returns None for a model with no price table, such as a gateway, which may state a cost."""
    if isinstance(judge.model, models.OllamaModel):
        return _FREE
    if isinstance(judge.model, models.LocalModel):  # Any OpenAI-compatible endpoint, paid ones too.
        return _UNKNOWN
    table = vars(judge.model).get(PRICE_TABLE)
    if table is None:
        return None
    return _TokenPrices(table.input_price, table.output_price)


def _known_cost(judge: Judge, reported: Any) -> float | None:
    """Returns the cost that came with a reply, or None if that cost only means "not known".

    DeepEval reports 0 for a price that it does not know, and for a reply that counts no tokens.
    """
    if hasattr(reported, "value"):  # Newer releases report an object that has the tokens too.
        is_known = reported.value or reported.input_tokens
        return _finite_number(reported.value) if is_known else None
    if judge.is_native and not reported:
        return None
    return _finite_number(reported)


def _finite_number(cost: object) -> float | None:
    return float(cost) if isinstance(cost, int | float) and math.isfinite(cost) else None
