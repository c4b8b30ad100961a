"""`max_requests` and `max_cost`. A budget buys whole cases, not the first votes of many."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError

__tracebackhide__ = True

# What a vote is taken to spend until a case has shown it. Too much only holds cases back.
_FIRST_GUESS = {"max_requests": 10, "max_cost": 0.1}
_RUN_AGAIN = "run again: the cache keeps what was paid for"
_SPEND_LESS = "spend less with strategy='early' or a cache"
_POLL_SECONDS = 0.02
# A killed worker never gives back what it had set aside.
_ABANDONED_SECONDS = 60


class Budget:
    """One of the two. From the environment it covers the run; as an argument, its owner alone."""

    def __init__(self, settings: Settings, name: str, run: Run) -> None:
        self.name, self.settings = name, settings
        self.limit: float = getattr(settings, name)
        self.first_guess, self.source = _FIRST_GUESS[name], settings.source(name)
        self._ledger = run.ledger if self.source.source == "environment" else Ledger()
        self._names = {
            part: f"{name}={self.limit} {part}" for part in ("spent", "held", "holders", "per_vote")
        }

    @property
    def account(self) -> Hashable:
        """The same for all that read one variable."""
        return self._ledger, self.name, self.limit

    @contextmanager
    def open(self) -> Iterator[dict[str, float]]:
        with self._ledger.open() as values:
            account = {part: values[name] for part, name in self._names.items()}
            yield account
            values.update({name: account[part] for part, name in self._names.items()})


class Share:
    """One case's part of a budget."""

    def __init__(self, budget: Budget, most_votes: int) -> None:
        self._budget, self._most_votes = budget, most_votes
        self._held: float | None = None
        self._spent = 0.0

    async def set_aside(self) -> None:
        """Wait until what is left covers this case beside the open ones, or none is open."""
        seen, since = None, time.monotonic()
        while self._held is None:
            with self._budget.open() as account:
                if account != seen:
                    seen, since = dict(account), time.monotonic()
                elif time.monotonic() - since > _ABANDONED_SECONDS:
                    account.update(held=0, holders=0)
                need = self._most_votes * (account["per_vote"] or self._budget.first_guess)
                left = self._budget.limit - account["spent"]
                if account["held"] + need <= left or left <= 0 or not account["holders"]:
                    self._held = need
                    account.update(held=account["held"] + need, holders=account["holders"] + 1)
                    return
            await asyncio.sleep(_POLL_SECONDS)

    def take(self, amount: float) -> None:
        """Spend `amount`, unless the budget is already used up."""
        with self._budget.open() as account:
            if account["spent"] >= self._budget.limit:
                raise BudgetExceededError(
                    f"The budget {self._budget.source} is used up: {account['spent']:.6g} spent. "
                    f"Raise it, or {_RUN_AGAIN if self._budget.settings.cache else _SPEND_LESS}."
                )
            self._spend(account, amount)

    def charge(self, amount: float) -> None:
        """Count what has been spent already."""
        with self._budget.open() as account:
            self._spend(account, amount)

    def give_back(self, paid_votes: int) -> None:
        if self._held is None:
            return
        with self._budget.open() as account:
            account["holders"] = max(account["holders"] - 1, 0)
            account["held"] = max(account["held"] - self._held, 0) if account["holders"] else 0
            if paid_votes:
                # Never quite 0, which would read as not known yet.
                account["per_vote"] = max(account["per_vote"], self._spent / paid_votes, 1e-12)
        self._held = None

    def _spend(self, account: dict[str, float], amount: float) -> None:
        self._spent += amount
        account["spent"] += amount
        if self._held:
            used = min(self._held, amount)
            self._held -= used
            account["held"] -= used
