"""Stands between one vote and its judge. Each request goes: cache, retries, permit, the judge."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.bill import Bill
from deepeval_multirun.adapter.judges import Judge, Request
from deepeval_multirun.adapter.providers import single_try, was_not_sent
from deepeval_multirun.adapter.replay import Replay
from deepeval_multirun.adapter.sense import Sense
from deepeval_multirun.adapter.stand_in import ChangeableStandIn, StandIn
from deepeval_multirun.engine.concurrency import cancel_and_drain
from deepeval_multirun.engine.faults import UnusableReplyError, is_from_provider
from deepeval_multirun.engine.permit import Permit
from deepeval_multirun.engine.retries import retried
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True


class MustStartFirst(Exception):
    """The vote waits for its permit, and runs the metric again.

    Synchronous code cannot wait for a slot, and a user's metric may time its own requests.
    """


class _Refused(BaseException):
    """Leaves the metric, past any `except Exception` in it. `Requests.refusal` says why."""


class Requests:
    """Those of one run of a metric."""

    def __init__(self, permit: Permit, replay: Replay | None, sense: Sense) -> None:
        self.permit, self._replay, self._sense = permit, replay, sense
        if replay:
            replay.start()
        self._loop = asyncio.get_running_loop()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.sent = self.waiting = 0
        self.unused = False
        """One of those counted as sent has not been seen to go out. The next goes in its place."""
        self.bill, self._answers = Bill(), 0
        self.savings: list[float | None] = []
        """One for each reply of the cache's."""
        self.failure: Exception | None = None
        """The last error of a request, raised after any retries of its own."""
        self.refusal: Exception | None = None

    @property
    def replies(self) -> int:
        return self._answers + len(self.savings)

    def stand_in(self, judge: Judge) -> DeepEvalBaseLLM:
        kind = ChangeableStandIn if self.permit.runs_users_code else StandIn
        return kind(judge, self._ask).model

    async def count_one(self) -> None:
        """For a metric whose requests may pass no stand-in."""
        await self.permit.send(first=True)
        self.sent, self.unused = 1, True

    async def close(self) -> None:
        """Stop what is left: when one of a metric's parallel requests fails, the others run on."""
        self._closed.set()
        tasks, self._tasks = list(self._tasks), set()
        await cancel_and_drain([task for task in tasks if task.get_loop() is self._loop])

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """By us, and not by the judge."""
        with self._lock:
            self.waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self.waiting -= 1

    async def _ask(self, request: Request) -> Any:
        self._sense.note(request)
        # DeepEval probes for a `schema` parameter by calling; that TypeError is not a request.
        request.judge.signature(request.method).bind(*request.args, **request.kwargs)
        if request.is_async:
            self._tasks.update(filter(None, [asyncio.current_task()]))
        replay, key = self._replay, self._replay and self._replay.key_of(request)
        with self._refusing(MultiRunError):
            hit = await replay.look_up(key, request) if replay and key else None
        if hit and not self._sense.fault_in(request, hit.reply):
            if isinstance(hit.reply, Exception):
                raise hit.reply
            self.savings.append(hit.saved)
            return hit.reply
        try:
            with self.permit.asking():
                send, sleep = partial(self._send, request), partial(self._sleep, request)
                reply, cost = await retried(send, self.permit, sleep)
        except Exception as error:
            self.failure, self.unused = error, self.unused or was_not_sent(error)
            if replay and key:
                replay.note_failure(key, request, error)
            raise
        if replay and key:
            replay.note(key, request, reply, cost)
        return reply

    async def _send(self, request: Request) -> tuple[Any, float | None]:
        await self._admit(request)
        outcomes: list[object] = []
        try:
            reply = await single_try(request, partial(self._admit, request), outcomes)
        except BaseException as error:
            if not outcomes and _may_have_been_sent(request, error):
                outcomes.append(error)
            self.bill.add_failures(request.judge, outcomes)
            raise
        self._answers += 1
        fault = self._sense.fault_in(request, reply)
        cost = self.bill.add_reply(request.judge, reply, outcomes, usable=not fault)
        if fault:
            raise UnusableReplyError(fault)
        return reply, cost

    async def _admit(self, request: Request) -> None:
        with self.held_up(), self._refusing(Exception):
            self._stop_if_closed()
            if not self.permit.started:
                on_its_loop = request.is_async and asyncio.get_running_loop() is self._loop
                if self.permit.runs_users_code or not on_its_loop:
                    raise MustStartFirst
                await self.permit.start()
            with self._lock:
                counted, self.unused = self.unused, False
            if not counted:
                blocking = None if request.is_async else partial(self._sleep, request)
                await self.permit.send(first=not self.sent, blocking=blocking)
            self._stop_if_closed()
            with self._lock:
                self.sent += not counted

    async def _sleep(self, request: Request, seconds: float) -> None:
        with self.held_up():
            await asyncio.sleep(seconds) if request.is_async else self._closed.wait(seconds)
        self._stop_if_closed()

    @contextmanager
    def _refusing(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            self.refusal = self.refusal or error
            raise _Refused from None

    def _stop_if_closed(self) -> None:
        if self._closed.is_set():
            raise asyncio.CancelledError


def _may_have_been_sent(request: Request, error: BaseException) -> bool:
    """Of a call in which we saw no request. A user's own method may have sent one regardless."""
    is_users = not is_deepevals(getattr(request.judge.model, request.method))
    return is_users or is_from_provider(error) or isinstance(error, asyncio.CancelledError)
