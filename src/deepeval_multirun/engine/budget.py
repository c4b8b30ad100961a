"""`max_requests` and `max_cost`. A budget buys whole cases, not the first votes of many."""

from __future__ import annotations

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from traceback import walk_stack
from typing import Any

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError, ConfigError
from deepeval_multirun.recording import is_shared_setup

__tracebackhide__ = True

# What a vote is taken to spend until a case has shown it. Too much only holds cases back.
_FIRST_GUESS = {"max_requests": 10, "max_cost": 0.1}
_RUN_AGAIN = "run again: the cache keeps what was paid for"
_SPEND_LESS = "spend less with strategy='early' or a cache"
# So many tries may fail at an unknown cost, as a garbled reply does, before max_cost is lost.
_FEW_TRIES, _SMALL_SHARE = 3, 0.1
_POLL_SECONDS = 0.02
# A killed worker never gives back what it had set aside.
_ABANDONED_SECONDS = 60


@dataclass(frozen=True)
class Budget:
    """Equal for all that read one variable."""

    name: str
    limit: float
    ledger: Ledger
    settings: Settings = field(compare=False)
    owner: str = ""
    """Tells apart the budgets of one size that are kept in one ledger."""

    @contextmanager
    def open(self) -> Iterator[dict[str, Any]]:
        parts = ("spent", "held", "holders", "per_vote", "tries", "unpriced", "lost_count")
        names = {part: f"{self.name}={self.limit} {self.owner} {part}" for part in parts}
        with self.ledger.open() as values:
            account = {part: values[name] for part, name in names.items()}
            yield account
            values.update({name: account[part] for part, name in names.items()})

    def count_try(self, *, is_priced: bool) -> bool:
        """Counts one run of a metric, and says whether those of unknown cost are still rare."""
        with self.open() as account:
            account["tries"] += 1
            account["unpriced"] += not is_priced
            return bool(account["unpriced"] <= _FEW_TRIES + _SMALL_SHARE * account["tries"])

    def lose_count(self, error: ConfigError) -> None:
        """Something of unknown cost was bought, so every further vote is refused with `error`."""
        with self.open() as account:
            account["lost_count"] = account["lost_count"] or str(error)


def budgets_of(settings: Settings, run: Run) -> list[Budget]:
    """From the environment, one covers the run; as an argument, its owner alone."""
    budgets = []
    for name in _FIRST_GUESS:
        if not (limit := getattr(settings, name)):
            continue
        if settings.source(name).source == "environment":
            budgets.append(Budget(name, limit, run.ledger, settings))
        elif is_shared_setup():
            # A round of confirming makes its owner again, and must carry on with the same account.
            budgets.append(Budget(name, limit, run.ledger, settings, _owner(name, run)))
        else:
            budgets.append(Budget(name, limit, Ledger(), settings))
    return budgets


def _owner(name: str, run: Run) -> str:
    """Names what is being made by the lines of code that make it, and by its xdist worker."""
    lines = []
    for frame, line in walk_stack(None):
        if str(frame.f_globals.get("__name__")).startswith(("_pytest.", "importlib.")):
            break  # What lies beyond differs from process to process.
        lines.append((frame.f_code.co_filename, line))
    place = fingerprint(repr(lines))
    nth = next(run.shared(("budgets made at", place, name), count))
    return f"{os.environ.get('PYTEST_XDIST_WORKER', 'gw0')} {place} {nth}"


class Ticket:
    """A case's place in every queue, and its part of every budget."""

    def __init__(self, run: Run, budgets: Iterable[Budget], most_votes: int, depth: int) -> None:
        """Votes that are `depth` votes deep must not wait for what the outer ones hold."""
        self.run, self.depth, self._most_votes = run, depth, most_votes
        self.paid_votes = self.in_flight = 0
        self.delayed = self.last_busy = 0.0
        """The seconds for which only the delay held it up, and when a vote of its last ran."""
        self._priority = next(run.case_numbers)
        self._wanted = [] if depth else list(dict.fromkeys(budgets))
        self._setting_aside = asyncio.Lock()
        self._held: dict[Budget, float] = {}
        self._spent: dict[Budget, float] = defaultdict(float)

    def queue(
        self, capacity: int, *name: str, busy_at: Callable[[], float] | None = None
    ) -> AbstractAsyncContextManager[None]:
        """For one of so many places under that name. The oldest case goes first."""
        return self.run.slots(*name, self.depth).hold(capacity, self._priority, busy_at)

    async def set_aside(self) -> None:
        """Wait until every budget can pay for the whole case."""
        async with self._setting_aside:
            if self._wanted:
                async with self.queue(1, "budget"):
                    for budget in self._wanted:
                        await self._hold(budget)
                self._wanted = []

    def spend(self, budget: Budget, amount: float, *, refusable: bool = True) -> None:
        with budget.open() as account:
            if refusable and account["lost_count"]:
                raise ConfigError(account["lost_count"])
            if refusable and account["spent"] >= budget.limit:
                raise BudgetExceededError(
                    f"The budget {budget.settings.source(budget.name)} is used up: "
                    f"{account['spent']:.6g} spent. Raise it, or "
                    f"{_RUN_AGAIN if budget.settings.cache else _SPEND_LESS}."
                )
            self._spent[budget] += amount
            account["spent"] += amount
            if used := min(self._held.get(budget, 0), amount):
                self._held[budget] -= used
                account["held"] -= used

    def give_back(self) -> None:
        while self._held:
            budget, held = self._held.popitem()
            with budget.open() as account:
                account["holders"] = max(account["holders"] - 1, 0)
                account["held"] = max(account["held"] - held, 0) if account["holders"] else 0
                if self.paid_votes:  # Never quite 0, which would read as not known yet.
                    per_vote = self._spent[budget] / self.paid_votes
                    account["per_vote"] = max(account["per_vote"], per_vote, 1e-12)

    async def _hold(self, budget: Budget) -> None:
        """Wait until what is left covers this case beside the open ones, or none is open."""
        seen, since = None, time.monotonic()
        while budget not in self._held:
            with budget.open() as account:
                if account != seen:
                    seen, since = dict(account), time.monotonic()
                elif time.monotonic() - since > _ABANDONED_SECONDS:
                    account.update(held=0, holders=0)
                need = self._most_votes * (account["per_vote"] or _FIRST_GUESS[budget.name])
                left = budget.limit - account["spent"]
                if account["held"] + need <= left or left <= 0 or not account["holders"]:
                    self._held[budget] = need
                    account.update(held=account["held"] + need, holders=account["holders"] + 1)
                    return
            await asyncio.sleep(_POLL_SECONDS)
