"""Runs one copy of a metric once, as DeepEval would in the same place, and reads it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from deepeval_multirun.adapter import Case, Metric, MissingTestCaseParamsError, is_deepevals
from deepeval_multirun.adapter.internals import CANNOT_TELL, quiet_switches
from deepeval_multirun.adapter.requests import Requests
from deepeval_multirun.adapter.sense import off_scale
from deepeval_multirun.engine.concurrency import cancel_and_drain, in_thread
from deepeval_multirun.engine.faults import RefusalError, UnusableReplyError, is_from_provider
from deepeval_multirun.engine.loops import lent_loop
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.records import Trial

__tracebackhide__ = True

# What DeepEval's metrics raise when a reply is valid JSON of the wrong shape.
_WRONG_SHAPE = (KeyError, IndexError, TypeError, ValueError, AttributeError)


class Calling(Enum):
    """How DeepEval would call the metric here."""

    ASYNC = auto()
    """`a_measure`, whatever the metric's `async_mode`: `run_async=True`."""
    SYNC = auto()
    """`measure`, with `async_mode` turned off: `run_async=False`."""
    MEASURE = auto()
    """`measure`, with `async_mode` as it is: on a trace, or when the user calls it."""
    BY_MODE = auto()
    """DeepEval has no such place, so `async_mode` chooses."""

    def prefers_async(self, metric: Metric) -> bool:
        if self is Calling.MEASURE:  # There, DeepEval's own metrics only run their `a_measure`.
            return metric.async_mode and is_deepevals(type(metric))
        return self is Calling.ASYNC or (self is Calling.BY_MODE and metric.async_mode)


@dataclass(frozen=True)
class Measurement:
    metric: Any
    case: Case
    requests: Requests
    calling: Calling

    async def take(self, deadline: float | None) -> Trial:
        """`deadline` bounds a silence of the judge. Time spent waiting on our limits is free."""
        requests, task = self.requests, asyncio.ensure_future(self._run())
        try:
            while not task.done():
                progress = requests.sent, requests.replies, requests.waiting
                await asyncio.wait([task], timeout=deadline)
                still = progress == (requests.sent, requests.replies, 0) and not requests.waiting
                if still and not task.done():
                    raise TimeoutError(f"the metric made no progress in {deadline:g} seconds")
            returned = task.result()
        except _WRONG_SHAPE as error:
            if str(error).startswith(CANNOT_TELL):
                raise RefusalError(str(error)) from None
            misread = requests.replies and error is not requests.failure
            if misread and is_deepevals(type(self.metric)):
                problem = f"{type(error).__name__}: {error}"
                unusable = UnusableReplyError(f"the judge's reply could not be read ({problem})")
                raise unusable from error
            raise
        finally:
            await requests.close()
            await cancel_and_drain([task])
            if requests.refusal:
                raise requests.refusal
        return self._read(returned)

    async def _run(self) -> object:
        if self.calling is Calling.SYNC:
            self.metric.async_mode = False
        first, second = self._a_measure, self._measure_in_thread
        if not self.calling.prefers_async(self.metric):
            first, second = second, first
        try:
            return await first()
        except Exception as error:
            if not self._lacks_that_method(error):
                raise
            first_error = error
        self.metric.error = None
        if second == self._measure_in_thread and is_deepevals(type(self.metric)):
            self.metric.async_mode = False  # Or its `measure` would only run `a_measure` again.
        try:
            return await second()
        except NotImplementedError:
            raise first_error from None

    def _lacks_that_method(self, error: Exception) -> bool:
        """With async turned off, its user may never have written the async half."""
        if isinstance(error, MultiRunError | MissingTestCaseParamsError) or self.requests.replies:
            return False
        untried = self.calling is Calling.ASYNC and not self.metric.async_mode
        return isinstance(error, NotImplementedError) or (untried and not is_from_provider(error))

    async def _a_measure(self) -> object:
        switches = quiet_switches(self.metric.a_measure)
        try:
            return await self.metric.a_measure(self.case, **switches)
        except TypeError as error:
            if not _refuses(switches, error):
                raise
        return await self.metric.a_measure(self.case)

    def _measure(self) -> object:
        with lent_loop():
            switches = quiet_switches(self.metric.measure)
            try:
                return self.metric.measure(self.case, **switches)
            except TypeError as error:
                if not _refuses(switches, error):
                    raise
            return self.metric.measure(self.case)

    async def _measure_in_thread(self) -> object:
        async with AsyncExitStack() as held:
            if not self.metric.async_mode:
                with self.requests.held_up():
                    await held.enter_async_context(self.requests.permit.alone())
            return await in_thread(self._measure)

    def _read(self, returned: Any) -> Trial:
        metric = self.metric
        if metric.error is not None:
            raise self.requests.failure or RuntimeError(metric.error)
        if metric.score is None:
            metric.score = returned
        if (score := metric.score) is None or not math.isfinite(score):
            raise UnusableReplyError(f"the score is {'NaN' if score != score else score}")
        if fault := off_scale(metric):
            raise UnusableReplyError(fault)
        passed = metric.is_successful()
        if passed is None and getattr(metric, "threshold", None) is not None:
            raise RuntimeError("is_successful() returned None; return True or False")
        return Trial(
            passed=None if passed is None else bool(passed),
            score=float(score),
            reason=None if metric.reason is None else str(metric.reason),
        )


def _refuses(switches: Iterable[str], error: TypeError) -> bool:
    """A decorator's signature may hide that the method takes none."""
    return any(f"'{name}'" in str(error) for name in switches)
