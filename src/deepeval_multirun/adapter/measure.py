"""Runs one copy of a metric once, calling it as DeepEval would, and reads its result."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from deepeval_multirun.adapter import Case, Metric, MissingTestCaseParamsError, is_deepevals
from deepeval_multirun.adapter.internals import UNJUDGEABLE_EXPECTATIONS_PREFIX, quiet_keywords
from deepeval_multirun.adapter.reply_validator import score_off_the_scale
from deepeval_multirun.adapter.requests import JudgeRequests
from deepeval_multirun.engine.concurrency import cancel_and_drain, run_in_thread
from deepeval_multirun.engine.faults import RefusalError, UnusableReplyError, is_from_provider
from deepeval_multirun.engine.loops import borrowed_event_loop
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.records import Trial

__tracebackhide__ = True

_WRONG_SHAPE_ERRORS = (KeyError, IndexError, TypeError, ValueError, AttributeError)
"""What DeepEval's metrics raise when a reply is valid JSON of the wrong shape."""


class Calling(Enum):
    """Which of a metric's two methods DeepEval would call in the place where we call it."""

    ASYNC = auto()
    """`a_measure`, whatever the metric's `async_mode`, as with `run_async=True`."""
    SYNC = auto()
    """`measure`, with `async_mode` turned off, as with `run_async=False`."""
    MEASURE = auto()
    """`measure`, with `async_mode` left as it is, as on a trace or in the user's own call."""
    BY_MODE = auto()
    """The one that `async_mode` chooses. This is for places that only this library has."""

    def prefers_async(self, metric: Metric) -> bool:
        if self is Calling.MEASURE:
            # In async mode, the `measure` of DeepEval's own metrics only runs their `a_measure`.
            return metric.async_mode and is_deepevals(type(metric))
        if self is Calling.BY_MODE:
            return metric.async_mode
        return self is Calling.ASYNC


@dataclass(frozen=True)
class Measurement:
    """One run of a copy of a metric on a case. The copy's judges send through `requests`."""

    metric: Any
    case: Case
    requests: JudgeRequests
    calling: Calling

    async def take(self, deadline: float | None) -> Trial | None:
        """Runs the metric and returns its result, or None if it stopped to wait for the permit.

        It times out once the metric has made no progress for `deadline` seconds.
        """
        task = asyncio.ensure_future(self._call_metric())
        self.requests.metric_task = task
        try:
            ended_in_time = await self._wait_for(task, deadline)
        finally:
            await self.requests.close()
            await cancel_and_drain([task])
        # If we cancelled the metric, nothing that it returned or raised afterwards counts.
        if self.requests.stopping_error:
            raise self.requests.stopping_error
        if self.requests.needs_permit:
            return None
        if not ended_in_time:
            raise TimeoutError(f"the metric made no progress in {deadline:g} seconds")
        return self._read_result(self._return_value_of(task))

    async def _wait_for(self, task: asyncio.Task[object], deadline: float | None) -> bool:
        """Returns False if a whole `deadline` passes with no request, reply or wait of ours."""
        requests = self.requests
        while True:
            counts_before = (requests.sent, requests.replies)
            was_waiting = requests.waiting > 0
            await asyncio.wait([task], timeout=deadline)
            if task.done():
                return True
            has_progressed = (requests.sent, requests.replies) != counts_before
            if not (has_progressed or was_waiting or requests.waiting):
                return False

    def _return_value_of(self, task: asyncio.Task[object]) -> object:
        """Returns what the metric returned. An error that a reply caused is raised as such."""
        try:
            return task.result()
        except _WRONG_SHAPE_ERRORS as error:
            if str(error).startswith(UNJUDGEABLE_EXPECTATIONS_PREFIX):
                raise RefusalError(str(error)) from None
            came_from_reading = self.requests.replies and error is not self.requests.last_failure
            if came_from_reading and is_deepevals(type(self.metric)):
                problem = f"{type(error).__name__}: {error}"
                message = f"the judge's reply could not be read ({problem})"
                raise UnusableReplyError(message) from error
            raise

    async def _call_metric(self) -> object:
        """Calls the method that DeepEval would, or the other if the metric lacks that one."""
        if self.calling is Calling.SYNC:
            self.metric.async_mode = False
        prefers_async = self.calling.prefers_async(self.metric)
        try:
            return await (self._a_measure() if prefers_async else self._measure_in_thread())
        except Exception as error:
            if not self._means_method_is_missing(error):
                raise
            first_error = error

        self.metric.error = None
        if prefers_async and is_deepevals(type(self.metric)):
            self.metric.async_mode = False  # Otherwise its `measure` would run `a_measure` again.
        try:
            return await (self._measure_in_thread() if prefers_async else self._a_measure())
        except NotImplementedError:
            raise first_error from None

    def _means_method_is_missing(self, error: Exception) -> bool:
        if isinstance(error, MultiRunError | MissingTestCaseParamsError) or self.requests.replies:
            return False
        if isinstance(error, NotImplementedError):
            return True
        # A user who turned async off may have left `a_measure` as a stub that fails in any way.
        called_async_against_its_mode = self.calling is Calling.ASYNC and not self.metric.async_mode
        return called_async_against_its_mode and not is_from_provider(error)

    async def _a_measure(self) -> object:
        switches = quiet_keywords(self.metric.a_measure)
        try:
            return await self.metric.a_measure(self.case, **switches)
        except TypeError as error:
            if not _is_about_a_keyword(error, switches):
                raise
        return await self.metric.a_measure(self.case)

    def _measure(self) -> object:
        with borrowed_event_loop():
            switches = quiet_keywords(self.metric.measure)
            try:
                return self.metric.measure(self.case, **switches)
            except TypeError as error:
                if not _is_about_a_keyword(error, switches):
                    raise
            return self.metric.measure(self.case)

    async def _measure_in_thread(self) -> object:
        async with AsyncExitStack() as held:
            if not self.metric.async_mode:
                with self.requests.waiting_on_our_limits():
                    await held.enter_async_context(self.requests.permit.thread_slot())
            return await run_in_thread(self._measure)

    def _read_result(self, returned: Any) -> Trial:
        """Reads the result from the metric's attributes, and raises if it cannot be counted."""
        metric = self.metric
        if metric.error is not None:
            raise self.requests.last_failure or RuntimeError(metric.error)
        if metric.score is None:
            metric.score = returned
        score = metric.score
        if score is None or not math.isfinite(score):
            is_nan = score is not None and math.isnan(score)
            raise UnusableReplyError(f"the score is {'NaN' if is_nan else score}")
        if fault := score_off_the_scale(metric):
            raise UnusableReplyError(fault)
        passed = metric.is_successful()
        if passed is None and getattr(metric, "threshold", None) is not None:
            raise RuntimeError("is_successful() returned None; return True or False")
        return Trial(
            passed=None if passed is None else bool(passed),
            score=float(score),
            reason=None if metric.reason is None else str(metric.reason),
        )


def _is_about_a_keyword(error: TypeError, keywords: Iterable[str]) -> bool:
    """Says whether a method refused one of the keywords, which a decorator's signature can hide."""
    return any(f"'{name}'" in str(error) for name in keywords)
