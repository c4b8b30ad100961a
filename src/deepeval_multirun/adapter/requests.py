"""Answers the calls that one run of a metric makes to its judges.

Each call is looked up in the cache. If it is not there, it waits for the permit, is sent, and is
retried after a transient fault. The reply is checked and billed before the metric sees it.

Sometimes the metric must not go on, as when the budget is used up. We then cancel it, because an
ordinary error could be caught by the metric and turned into a score. `stopping_error` and
`needs_permit` tell the caller why it was cancelled.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.bill import Bill
from deepeval_multirun.adapter.judges import Judge, Request
from deepeval_multirun.adapter.providers import call_without_retries, was_not_sent
from deepeval_multirun.adapter.reply_validator import ReplyValidator
from deepeval_multirun.adapter.stand_in import ChangeableStandIn, StandIn
from deepeval_multirun.adapter.vote_cache import CachedReply, VoteCache
from deepeval_multirun.engine.concurrency import cancel_and_drain
from deepeval_multirun.engine.faults import UnusableReplyError, is_from_provider
from deepeval_multirun.engine.permit import Permit
from deepeval_multirun.engine.retries import with_retries
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True


class JudgeRequests:
    """The requests of one run of a metric, which may come from several tasks and threads.

    Synchronous calls share these coroutines. For them every wait blocks, and nothing is suspended.
    """

    def __init__(self, permit: Permit, cache: VoteCache | None, validator: ReplyValidator) -> None:
        self.permit = permit
        self.bill = Bill()
        self.sent = 0
        """How many requests have been counted against the limits."""
        self.waiting = 0
        """How many calls are waiting on our own limits at this moment."""
        self.has_spare_admission = False
        """Whether a request was counted but not seen to go out. The next one takes its place."""
        self.cached_costs: list[float | None] = []
        """What each reply that came from the cache had cost when it was stored."""
        self.last_failure: Exception | None = None
        """The latest error that a request passed to the metric, after any retries."""
        self.stopping_error: Exception | None = None
        """The error of ours, such as a used-up budget, for which the metric was cancelled."""
        self.needs_permit = False
        """Whether the metric was cancelled so that the vote can wait for its permit first."""
        self.metric_task: asyncio.Task[object] | None = None
        """The task that runs the metric, from when it is started until it is cancelled."""
        self._cache = cache
        self._validator = validator
        self._replies_from_judge = 0
        self._vote_loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._asking_tasks: set[asyncio.Task[Any]] = set()

    @property
    def replies(self) -> int:
        """How many replies have come, from the judge or from the cache."""
        return self._replies_from_judge + len(self.cached_costs)

    def stand_in(self, judge: Judge) -> DeepEvalBaseLLM:
        """Returns a model that looks like `judge` to the metric, and whose calls come here."""
        stand_in_class = ChangeableStandIn if self.permit.runs_users_code else StandIn
        return stand_in_class(judge, self._answer).model

    async def count_in_advance(self) -> None:
        """Counts one request before the metric runs, in case it sends one that we cannot see."""
        await self.permit.admit_request(is_first=True)
        self.sent = 1
        self.has_spare_admission = True

    async def close(self) -> None:
        """Cancels unfinished calls, which are left when one of a metric's parallel calls fails."""
        self._closed.set()
        tasks, self._asking_tasks = list(self._asking_tasks), set()
        await cancel_and_drain([task for task in tasks if task.get_loop() is self._vote_loop])

    @contextmanager
    def waiting_on_our_limits(self) -> Iterator[None]:
        """Marks time spent waiting on our own limits, which the deadline does not count."""
        with self._lock:
            self.waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self.waiting -= 1

    async def _answer(self, request: Request) -> Any:
        """Returns the reply to one call of a stand-in, from the cache or else from the judge."""
        self._validator.remember_schema(request)
        # DeepEval finds out whether a judge takes a `schema` by passing one and catching the
        # TypeError. Raise that here, before the call is counted as a request.
        request.judge.signature(request.method).bind(*request.args, **request.kwargs)
        if request.is_async and (task := asyncio.current_task()):
            self._asking_tasks.add(task)

        cache = self._cache
        key = cache.key_of(request) if cache else None
        if cache is None or key is None:
            reply, _ = await self._send_with_retries(request)
            return reply

        with self._cancelling_the_metric_on(MultiRunError):
            cached = await cache.look_up(key, request)
        if cached and not self._validator.fault_in(request, cached.reply):
            return self._replay(cached)
        try:
            reply, cost = await self._send_with_retries(request)
        except Exception as error:
            cache.add_failure(key, request, error)
            raise
        cache.add_reply(key, request, reply, cost)
        return reply

    def _replay(self, cached: CachedReply) -> object:
        if isinstance(cached.reply, Exception):
            raise cached.reply
        self.cached_costs.append(cached.cost)
        return cached.reply

    async def _send_with_retries(self, request: Request) -> tuple[Any, float | None]:
        """Returns the judge's reply and its cost."""
        send = partial(self._send_once, request)
        sleep = partial(self._sleep, request)
        try:
            with self.permit.request_in_progress():
                return await with_retries(send, self.permit, sleep)
        except Exception as error:
            self.last_failure = error
            if was_not_sent(error):
                self.has_spare_admission = True
            raise

    async def _send_once(self, request: Request) -> tuple[Any, float | None]:
        await self._admit(request)
        sdk_outcomes: list[object] = []
        try:
            reply = await call_without_retries(request, partial(self._admit, request), sdk_outcomes)
        except BaseException as error:
            if not sdk_outcomes and _may_have_been_sent(request, error):
                sdk_outcomes.append(error)
            self.bill.add_failures(request.judge, sdk_outcomes)
            raise
        self._replies_from_judge += 1
        fault = self._validator.fault_in(request, reply)
        cost = self.bill.add_reply(request.judge, reply, sdk_outcomes, usable=not fault)
        if fault:
            raise UnusableReplyError(fault)
        return reply, cost

    async def _admit(self, request: Request) -> None:
        """Waits until the limits allow one more request, and counts it."""
        with self.waiting_on_our_limits(), self._cancelling_the_metric_on(Exception):
            self._cancel_if_closed()
            if not self.permit.started:
                await self._start_permit(request)
            with self._lock:
                is_counted_already = self.has_spare_admission
                self.has_spare_admission = False
            if not is_counted_already:
                sleep = None if request.is_async else partial(self._sleep, request)
                await self.permit.admit_request(is_first=not self.sent, blocking_sleep=sleep)
            self._cancel_if_closed()
            if not is_counted_already:
                with self._lock:
                    self.sent += 1

    async def _start_permit(self, request: Request) -> None:
        """Starts the permit at the vote's first cache miss, or leaves that to the vote.

        Only DeepEval's async code can safely wait here. A synchronous call may be blocking the
        loop on which the slots are given back, and a user's metric may be timing its own request.
        Those are cancelled before they have sent anything, and run again once the permit is held.
        """
        is_on_the_votes_loop = request.is_async and asyncio.get_running_loop() is self._vote_loop
        if self.permit.runs_users_code or not is_on_the_votes_loop:
            self.needs_permit = True
            self._cancel_metric()
        await self.permit.start()

    async def _sleep(self, request: Request, seconds: float) -> None:
        with self.waiting_on_our_limits():
            if request.is_async:
                await asyncio.sleep(seconds)
            else:
                self._closed.wait(seconds)
        self._cancel_if_closed()

    @contextmanager
    def _cancelling_the_metric_on(self, error_class: type[Exception]) -> Iterator[None]:
        try:
            yield
        except error_class as error:
            self.stopping_error = self.stopping_error or error
            self._cancel_metric()

    def _cancel_metric(self) -> NoReturn:
        """Cancels this call and the whole metric, since a `TaskGroup` ignores a cancelled child.

        The metric is cancelled only once, because a second time would interrupt its clean-up. If
        this call is in the metric's own task, raising is that one time.
        """
        with self._lock:
            task, self.metric_task = self.metric_task, None
        if task and not task.done() and task is not _task_of_this_thread():
            self._vote_loop.call_soon_threadsafe(task.cancel)
        raise asyncio.CancelledError from None

    def _cancel_if_closed(self) -> None:
        if self._closed.is_set():
            raise asyncio.CancelledError


def _task_of_this_thread() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # This thread runs no event loop.
        return None


def _may_have_been_sent(request: Request, error: BaseException) -> bool:
    """Says whether a failed call may have reached the provider, though we saw no request go out."""
    is_users_method = not is_deepevals(getattr(request.judge.model, request.method))
    return is_users_method or is_from_provider(error) or isinstance(error, asyncio.CancelledError)
