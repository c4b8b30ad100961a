"""Runs one copy of a metric once, and reads it."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from deepeval_multirun.engine.concurrency import cancel_and_drain, in_thread
from deepeval_multirun.engine.faults import UnusableReplyError
from deepeval_multirun.records import Trial
from deepeval_multirun.votes import Case, Metric, is_deepevals
from deepeval_multirun.votes.meter import Meter

__tracebackhide__ = True

# What DeepEval's metrics raise when a reply is valid JSON of the wrong shape.
_WRONG_SHAPE = (KeyError, IndexError, TypeError, ValueError, AttributeError)


async def measure(metric: Metric, case: Case, meter: Meter, deadline: float | None) -> Trial:
    """`deadline` bounds a silence of the judge. Time spent waiting on our limits is free."""
    task = asyncio.ensure_future(_run(metric, case))
    try:
        while not task.done():
            progress = meter.requests, meter.replies
            await asyncio.wait([task], timeout=deadline)
            if (
                not task.done()
                and not meter.waiting
                and progress == (meter.requests, meter.replies)
            ):
                raise TimeoutError(f"the metric made no progress in {deadline:g} seconds")
        returned = task.result()
    except _WRONG_SHAPE as error:
        if meter.replies and error is not meter.failure and is_deepevals(type(metric)):
            problem = f"{type(error).__name__}: {error}"
            raise UnusableReplyError(f"the judge's reply could not be read ({problem})") from error
        raise
    finally:
        await meter.close()
        await cancel_and_drain([task])
        if meter.refusal:
            raise meter.refusal
    return _read(metric, returned, meter)


async def _run(metric: Any, case: Case) -> object:
    if metric.async_mode:
        with suppress(NotImplementedError):  # It has only `measure`.
            return await metric.a_measure(case, **_quietly(metric.a_measure))
    metric.async_mode = False
    return await in_thread(lambda: metric.measure(case, **_quietly(metric.measure)))


def _quietly(method: Callable[..., object]) -> dict[str, bool]:
    """DeepEval's private switches, where the method has them. They differ by version."""
    parameters = inspect.signature(method).parameters
    forwards = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    switches = {"_show_indicator": forwards, "_log_metric_to_confident": False}
    return {name: False for name, anyway in switches.items() if anyway or name in parameters}


def _read(metric: Metric, returned: Any, meter: Meter) -> Trial:
    if metric.error is not None:
        raise meter.failure or RuntimeError(metric.error)
    if metric.score is None:
        metric.score = returned
    if (score := metric.score) is None or not math.isfinite(score):
        raise UnusableReplyError(f"the score is {'NaN' if score != score else score}")
    passed = metric.is_successful()
    if passed is None and getattr(metric, "threshold", None) is not None:
        raise RuntimeError("is_successful() returned None; return True or False")
    return Trial(
        passed=None if passed is None else bool(passed),
        score=float(score),
        reason=None if metric.reason is None else str(metric.reason),
    )
