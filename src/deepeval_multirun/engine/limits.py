"""What a case, a vote and a request each wait for."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from deepeval_multirun.engine.budget import Budget, Share
from deepeval_multirun.engine.concurrency import off_loop
from deepeval_multirun.engine.evidence import around
from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.redis_pace import RedisPace
from deepeval_multirun.engine.retries import Retries
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings

__tracebackhide__ = True

# Requests take uneven times to arrive; this keeps a minute at the provider within the limit.
_MARGIN = 1.01


class Limits:
    """Of one evaluator, wrapped metric or assertion."""

    def __init__(self, settings: Settings, run: Run) -> None:
        self.settings, self.run = settings, run
        self.pace: Ledger | RedisPace = run.ledger
        if url := settings.redis_url:
            self.pace = run.shared(("pace", url), partial(RedisPace, url))
        self.interval = 60 * _MARGIN / settings.max_rpm if settings.max_rpm else 0.0
        names = ("max_requests", "max_cost")
        self.budgets = [Budget(settings, name, run) for name in names if getattr(settings, name)]


class CaseLimits:
    """Of one case."""

    def __init__(self, limits: Limits, budgets: Iterable[Budget], most_votes: int) -> None:
        self.shared, self._run, outer = limits, limits.run, around()
        distinct = {each.account: each for each in (*outer.budgets, *budgets)}
        self.shares = {each: Share(each, most_votes) for each in distinct.values()}
        self.depth = len(outer.votes)
        """Votes cast inside a vote must not wait for anything that the outer ones hold."""
        self._priority = next(limits.run.case_numbers)
        self._setting_aside = asyncio.Lock()
        self._needs_budget = bool(self.shares) and not self.depth
        self._paid_votes = 0

    async def set_aside(self) -> None:
        """Wait until the budget can pay for the whole case."""
        async with self._setting_aside:
            if self._needs_budget:
                async with self.queue(1, "budget"):
                    for share in self.shares.values():
                        await share.set_aside()
                self._needs_budget = False

    def give_back(self) -> None:
        for share in self.shares.values():
            share.give_back(self._paid_votes)

    def charge_vote(self, dollars: float | None) -> None:
        self._paid_votes += 1
        for budget in self.budgets("max_cost") if dollars else ():
            self.shares[budget].charge(dollars or 0)

    def budgets(self, name: str) -> list[Budget]:
        return [each for each in self.shares if each.name == name]

    def queue(self, capacity: int, *name: str) -> AbstractAsyncContextManager[None]:
        """For one of so many places under that name. The oldest case goes first."""
        return self._run.slots(*name, self.depth).hold(capacity, self._priority)


class JudgeLimits:
    """Of one case's requests to one judge."""

    def __init__(self, case: CaseLimits, account: str, most_retries: int) -> None:
        """`account` names the judge whose pause applies; "" is the pause of all."""
        self._case, self._account, self._most_retries = case, account, most_retries
        self._pace, self._interval = case.shared.pace, case.shared.interval

    def retries(self) -> Retries:
        return Retries(self._most_retries, partial(self._pace.pause, account=self._account))

    async def admit(self, *, starts_vote: bool) -> None:
        """Wait until one request may be sent. They queue, so that only one polls the ledger."""
        self._take("max_requests", 1)
        queue = self._case.queue(1, "turn", self._account) if self._interval else nullcontext()
        async with queue:
            while wait := await off_loop(self._pace.blocks, self._take_turn):
                await asyncio.sleep(wait)
        if starts_vote:  # One that has started is let finish.
            self._take("max_cost", 0)

    def admit_blocking(self, stop: threading.Event, *, starts_vote: bool) -> None:
        """`admit` for synchronous code. It cannot queue, as it may be blocking the queue's loop."""
        self._take("max_requests", 1)
        while (wait := self._take_turn()) and not stop.wait(wait):
            pass
        if starts_vote:
            self._take("max_cost", 0)

    def _take_turn(self) -> float:
        return self._pace.take_turn(self._interval, self._account)

    def _take(self, name: str, amount: float) -> None:
        for budget in self._case.budgets(name):
            self._case.shares[budget].take(amount)
