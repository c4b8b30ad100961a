"""A cost is known or it is not. `max_cost` must never be a limit that cannot fire."""

from __future__ import annotations

import math
from collections.abc import Iterable

from deepeval_multirun.adapter import Metric
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True


def of_reply(judge: Judge, reply: object) -> float | None:
    """DeepEval reports 0 for some models whose price it does not know."""
    if not (isinstance(reply, tuple) and len(reply) == 2):
        return None
    cost = _number(getattr(reply[1], "value", reply[1]))
    return None if cost == 0 and _listed_prices(judge) != (0, 0) else cost


def of_metric(metric: Metric) -> float | None:
    """What a custom metric says that it spent."""
    return _number(metric.evaluation_cost)


def check_before(metric: UsersMetric, judges: Iterable[Judge], settings: Settings) -> None:
    """Refuse what is plain before any request: a custom judge, or one with no listed price."""
    for judge in judges if metric.built_in else ():
        if not judge.native or None in (_listed_prices(judge) or ()):
            raise unknown_price(metric, judge, settings)


def unknown_price(metric: UsersMetric, judge: Judge | None, settings: Settings) -> ConfigError:
    if judge and judge.native:
        fix = "Give the model its cost_per_input_token and cost_per_output_token, or use"
    elif metric.built_in:
        fix = "DeepEval knows no price for a model of your own, so use"
    else:
        fix = "Set evaluation_cost in the metric (0 if it is free), or use"
    judged = f" (judged by {judge.name})" if judge else ""
    return settings.source("max_cost").refused(
        f"the price of {metric.name}{judged} is unknown, so the limit could never fire. "
        f"{fix} max_requests"
    )


def _listed_prices(judge: Judge) -> tuple[float | None, float | None] | None:
    listed = vars(judge.model).get("model_data")
    return None if listed is None else (listed.input_price, listed.output_price)


def _number(cost: object) -> float | None:
    return float(cost) if isinstance(cost, int | float) and math.isfinite(cost) else None
