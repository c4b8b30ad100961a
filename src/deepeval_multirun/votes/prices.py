"""A cost is known or it is not. `max_cost` must never be a limit that cannot fire."""

from __future__ import annotations

import math
from collections.abc import Sequence

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.votes import Metric, is_deepevals

__tracebackhide__ = True


def cost_of(metric: Metric) -> float | None:
    """DeepEval reports 0 for some models whose price it does not know."""
    cost = metric.evaluation_cost
    return float(cost) if cost and math.isfinite(cost) else None


def check_before(metric: Metric, judges: Sequence[DeepEvalBaseLLM], settings: Settings) -> None:
    """Refuse what is plain before any request: a custom judge, or one with no listed price."""
    if not is_deepevals(type(metric)):
        return
    for judge in judges:
        listed = getattr(judge, "model_data", None)
        unlisted = listed is not None and not (listed.input_price and listed.output_price)
        if unlisted or getattr(metric, "using_native_model", None) is False:
            raise _unknown_price(metric, settings)


def check_after(metric: Metric, replies: int, settings: Settings) -> None:
    """Custom metrics and gateways show only with their first vote whether they report a cost."""
    says_free = not replies and (is_deepevals(type(metric)) or metric.evaluation_cost == 0)
    if cost_of(metric) is None and not says_free:
        raise _unknown_price(metric, settings)


def _unknown_price(metric: Metric, settings: Settings) -> ConfigError:
    judge = f" (judged by {metric.evaluation_model})" if metric.evaluation_model else ""
    return settings.source("max_cost").refused(
        f"the price of {metric.__name__}{judge} is unknown, so the limit could never fire. Give "
        "the model its cost_per_input_token and cost_per_output_token, set evaluation_cost in a "
        "custom metric (0 if it is free), or use max_requests"
    )
