"""Stands between one vote and its judge. Each request goes: cache, limits, retries, the judge."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import prices
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.providers import a_single_try, single_try, was_not_sent
from deepeval_multirun.adapter.replay import Hit, Replay, Request
from deepeval_multirun.adapter.replies import PROBES
from deepeval_multirun.engine.concurrency import cancel_and_drain, off_loop
from deepeval_multirun.engine.limits import JudgeLimits
from deepeval_multirun.errors import MultiRunError

__tracebackhide__ = True


class NotCachedError(BaseException):
    """A vote that was tried with no judge needs one. No `except Exception` may swallow this."""


class Requests:
    """Those of one try of a vote."""

    def __init__(self, limits: JudgeLimits | None, replay: Replay | None) -> None:
        """With no `limits`, nothing may be sent."""
        self._limits, self._replay = limits, replay
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.prepaid = False
        """A request has been admitted and counted, and none has been seen to use it."""
        self.sent = self.waiting = 0
        self.costs: list[float | None] = []
        """One for each reply of the judge's."""
        self.savings: list[float | None] = []
        """One for each reply of the cache's."""
        self.failure: Exception | None = None
        """The last error of a request, raised after any retries of its own."""
        self.refusal: BaseException | None = None
        """Why a request was not sent. Kept, as a metric may swallow the error."""

    @property
    def replies(self) -> int:
        return len(self.costs) + len(self.savings)

    def stand_in(self, judge: Judge) -> DeepEvalBaseLLM:
        def method(name: str) -> object:
            ask = self._a_ask if name.startswith("a_") else self._ask
            return partial(ask, judge, name)

        return judge.stand_in({name: method(name) for name in judge.methods})

    async def prepay(self) -> None:
        """So that a vote whose requests cannot be seen counts as one."""
        await self._admit()
        self.prepaid = True

    async def close(self) -> None:
        """Stop what is left: when one of a metric's parallel requests fails, the others run on."""
        self._closed.set()
        loop = asyncio.get_running_loop()
        tasks, self._tasks = list(self._tasks), set()
        await cancel_and_drain([task for task in tasks if task.get_loop() is loop])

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

    def _ask(self, judge: Judge, method: str, /, *args: Any, **kwargs: Any) -> Any:
        request, key = self._request(judge, method, args, kwargs)
        if hit := self._look_up(key, request):
            return self._replayed(hit)
        retries = self._open_limits().retries()
        while True:
            self._admit_blocking()
            try:
                return self._received(key, request, single_try(request, self._admit_blocking))
            except Exception as error:
                if (wait := retries.wait_after(error)) is None:
                    self._failed(key, request, error)
                    raise
            with self.held_up():
                self._closed.wait(wait)

    async def _a_ask(self, judge: Judge, method: str, /, *args: Any, **kwargs: Any) -> Any:
        request, key = self._request(judge, method, args, kwargs)
        self._tasks.update(filter(None, [asyncio.current_task()]))
        blocks = self._replay is not None and self._replay.cache.blocks
        if hit := await off_loop(blocks, partial(self._look_up, key, request)):
            return self._replayed(hit)
        retries = self._open_limits().retries()
        while True:
            await self._admit()
            try:
                return self._received(key, request, await a_single_try(request, self._admit))
            except Exception as error:
                if (wait := retries.wait_after(error)) is None:
                    self._failed(key, request, error)
                    raise
            with self.held_up():
                await asyncio.sleep(wait)

    def _request(
        self, judge: Judge, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Request, str | None]:
        # DeepEval probes for a `schema` parameter by calling; that TypeError is not a request.
        inspect.signature(getattr(judge.model, method)).bind(*args, **kwargs)
        request = Request(judge, method, args, kwargs)
        return request, self._replay.key_of(request) if self._replay else None

    def _look_up(self, key: str | None, request: Request) -> Hit | None:
        with self._keeping_refusal():
            return self._replay.look_up(key, request) if self._replay and key else None

    def _replayed(self, hit: Hit) -> object:
        if isinstance(hit.reply, Exception):
            raise hit.reply
        self.savings.append(hit.saved)
        return hit.reply

    def _received(self, key: str | None, request: Request, reply: object) -> object:
        self.costs.append(cost := prices.of_reply(request.judge, reply))
        if self._replay and key:
            self._replay.note(key, request, reply, cost)
        return reply

    def _failed(self, key: str | None, request: Request, error: Exception) -> None:
        self.failure = error
        if was_not_sent(error):  # So the next goes free.
            self.prepaid = True
        if self._replay and key and isinstance(error, tuple(PROBES.values())):
            self._replay.note(key, request, error, None)

    def _open_limits(self) -> JudgeLimits:
        if self._limits is None:
            self.refusal = NotCachedError()
            raise self.refusal
        return self._limits

    async def _admit(self) -> None:
        with self._admission() as needed:
            if needed:
                await self._open_limits().admit(starts_vote=not self.sent)

    def _admit_blocking(self) -> None:
        with self._admission() as needed:
            if needed:
                self._open_limits().admit_blocking(self._closed, starts_vote=not self.sent)

    @contextmanager
    def _admission(self) -> Iterator[bool]:
        self._stop_if_closed()
        with self._lock:
            needed, self.prepaid = not self.prepaid, False
        with self.held_up(), self._keeping_refusal():
            yield needed
        self._stop_if_closed()
        with self._lock:
            self.sent += needed

    @contextmanager
    def _keeping_refusal(self) -> Iterator[None]:
        try:
            yield
        except MultiRunError as error:
            self.refusal = error
            raise

    def _stop_if_closed(self) -> None:
        if self._closed.is_set():
            raise asyncio.CancelledError
