"""Stands between one vote and its judge: every request is admitted, counted and retried here."""

from __future__ import annotations

import asyncio
import copy
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from tenacity import retry_never

from deepeval_multirun.engine.concurrency import cancel_and_drain
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.retries import retried, retried_blocking
from deepeval_multirun.errors import BudgetExceededError, JudgeUnavailableError, MultiRunError
from deepeval_multirun.votes import is_deepevals

__tracebackhide__ = True

_SYNC_METHODS = ("generate", "generate_raw_response")
_ASYNC_METHODS = ("a_generate", "a_generate_raw_response")


class Meter:
    """One per try of a vote."""

    def __init__(self, limits: Limits, priority: int) -> None:
        self._limits, self._priority = limits, priority
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._prepaid = False
        self.requests = 0
        self.replies = 0
        self.waiting = 0
        self.failure: Exception | None = None
        """The last error of a request, raised after any retries of its own."""
        self.refusal: MultiRunError | None = None
        """Why the limits refused a request. Kept, as a metric may swallow the error."""

    async def open(self) -> None:
        """Admit the first request ahead, so a vote whose requests cannot be seen counts as one."""
        await self._limits.admit(self._priority, starts_vote=True)
        self.requests, self._prepaid = 1, True

    async def close(self) -> None:
        """Stop what is left: when one of a metric's parallel requests fails, the others run on."""
        self._closed.set()
        loop = asyncio.get_running_loop()
        tasks, self._tasks = list(self._tasks), set()
        await cancel_and_drain([task for task in tasks if task.get_loop() is loop])

    def stand_in(self, judge: DeepEvalBaseLLM) -> DeepEvalBaseLLM:
        """A copy whose requests come here and go on to `judge`, which keeps its own state."""
        stand_in = copy.copy(judge)
        for name in _SYNC_METHODS + _ASYNC_METHODS:
            if hasattr(judge, name):
                request = self._a_request if name in _ASYNC_METHODS else self._request
                vars(stand_in)[name] = partial(request, judge, name)
        return stand_in

    def _request(self, judge: DeepEvalBaseLLM, name: str, /, *args: Any, **kwargs: Any) -> Any:
        send = _single_try(judge, name, args, kwargs)

        def attempt() -> Any:
            if not self._use_prepaid():
                with self._admission():
                    self._limits.admit_blocking(self._closed)
            return send()

        with self._outcome():
            return retried_blocking(attempt, self._limits, self._closed)

    async def _a_request(
        self, judge: DeepEvalBaseLLM, name: str, /, *args: Any, **kwargs: Any
    ) -> Any:
        send = _single_try(judge, name, args, kwargs)

        async def attempt() -> Any:
            if not self._use_prepaid():
                with self._admission():
                    await self._limits.admit(self._priority)
            return await send()

        task = asyncio.current_task()
        self._tasks.update([task] if task else [])
        with self._outcome():
            return await retried(attempt, self._limits, lambda: not self._closed.is_set())

    def _use_prepaid(self) -> bool:
        self._stop_if_closed()
        with self._lock:
            prepaid, self._prepaid = self._prepaid, False
        return prepaid

    def _stop_if_closed(self) -> None:
        if self._closed.is_set():
            raise asyncio.CancelledError

    @contextmanager
    def _admission(self) -> Iterator[None]:
        with self._lock:
            self.waiting += 1
        try:
            yield
            self._stop_if_closed()
            with self._lock:
                self.requests += 1
        except (BudgetExceededError, JudgeUnavailableError) as error:
            self.refusal = error
            raise
        finally:
            with self._lock:
                self.waiting -= 1

    @contextmanager
    def _outcome(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = error
            raise
        self.replies += 1


def _single_try(
    judge: DeepEvalBaseLLM, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    """The request without DeepEval's own second try, which no limit of ours would see."""
    method = getattr(judge, name)
    # DeepEval probes for a `schema` parameter by calling; that TypeError is not a request.
    inspect.signature(method).bind(*args, **kwargs)
    if is_deepevals(method) and hasattr(method, "retry_with"):
        method = partial(method.retry_with(retry=retry_never), judge)
    elif is_deepevals(method) and (retrying := vars(judge).get("_retry")):
        # The gateway models (OpenRouter, Portkey, LiteLLM) keep their retries on the instance.
        judge = copy.copy(judge)
        vars(judge)["_retry"] = lambda send: retrying(send).retry_with(retry=retry_never)
        method = getattr(judge, name)
    return partial(method, *args, **kwargs)
