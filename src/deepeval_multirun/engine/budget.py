"""The budgets `max_requests` and `max_cost`.

A case reserves enough for all its votes before it casts the first. So when a budget runs out, it
has bought whole cases, and not the first votes of many.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import count
from traceback import walk_stack

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.engine.ledger import Ledger
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError, ConfigError
from deepeval_multirun.recording import is_shared_setup

__tracebackhide__ = True

_FIRST_ESTIMATE_FOR_A_VOTE = {"max_requests": 10, "max_cost": 0.1}
"""What is reserved until a case has shown what votes take. Too high a figure only delays cases."""
_SMALLEST_ESTIMATE = 1e-12
"""What a free vote is estimated to take, since 0 would mean that there is no estimate yet."""

# `max_cost` tolerates this many tries of unknown cost, plus this share of all tries.
_UNPRICED_TRIES_ALLOWED = 3
_UNPRICED_SHARE_ALLOWED = 0.1

_POLL_SECONDS = 0.02
_ABANDONED_SECONDS = 60
"""Reservations lapse if a balance stands still for this long: a killed worker releases nothing."""


@dataclass
class Balance:
    """The state of one budget, in its own unit: requests or dollars."""

    spent: float
    reserved: float
    """What open cases have reserved, and not yet spent."""
    open_cases: int
    estimate_for_a_vote: float
    """The most that a finished case took for each vote, or 0 until one has finished."""
    tries: int
    unpriced_tries: int
    refusal: str
    """The error for every further vote, once too much was spent at an unknown cost."""


_BALANCE_FIELDS = [each.name for each in fields(Balance)]


@dataclass(frozen=True)
class Budget:
    """A limit on requests or dollars. Equal budgets share one balance in their ledger."""

    name: str
    """The setting that it comes from: "max_requests" or "max_cost"."""
    limit: float
    ledger: Ledger
    settings: Settings = field(compare=False)
    owner: str = ""
    """Tells apart budgets of one name and size that are kept in the same ledger."""

    @contextmanager
    def balance(self) -> Iterator[Balance]:
        """Locks the balance for the block, and stores any change to it."""
        prefix = f"{self.name}={self.limit} {self.owner} "
        with self.ledger.open() as values:
            balance = Balance(**{name: values[prefix + name] for name in _BALANCE_FIELDS})
            yield balance
            values.update({prefix + name: value for name, value in vars(balance).items()})

    def count_try(self, *, is_priced: bool) -> bool:
        """Counts one run of a metric, and says whether runs of unknown cost are still rare."""
        with self.balance() as balance:
            balance.tries += 1
            if not is_priced:
                balance.unpriced_tries += 1
            allowed = _UNPRICED_TRIES_ALLOWED + _UNPRICED_SHARE_ALLOWED * balance.tries
            return balance.unpriced_tries <= allowed

    def refuse_further_votes(self, error: ConfigError) -> None:
        """Makes every later vote fail with `error`, as the amount spent is no longer known."""
        with self.balance() as balance:
            if not balance.refusal:
                balance.refusal = str(error)

    def exceeded(self, spent: float) -> BudgetExceededError:
        if self.settings.cache:
            advice = "run again: the cache keeps what was paid for"
        else:
            advice = "spend less with strategy='early' or a cache"
        return BudgetExceededError(
            f"The budget {self.settings.as_given(self.name)} is used up: "
            f"{spent:.6g} spent. Raise it, or {advice}."
        )


def budgets_of(settings: Settings, run: Run) -> list[Budget]:
    """Returns the budgets that `settings` asks for.

    A budget from the environment covers the whole run. One that was passed as an argument covers
    only the evaluator, wrapped metric or assertion that it was passed to.
    """
    budgets = []
    for name in ("max_requests", "max_cost"):
        limit = getattr(settings, name)
        if not limit:
            continue
        if settings.as_given(name).source == "environment":
            budgets.append(Budget(name, limit, run.ledger, settings))
        elif is_shared_setup():
            # Its owner is being made at import or in a wide fixture. Each round of confirming
            # makes that owner again in a new process, which must find the same balance.
            budgets.append(Budget(name, limit, run.ledger, settings, _owner_id(name, run)))
        else:
            budgets.append(Budget(name, limit, Ledger(), settings))
    return budgets


def _owner_id(budget_name: str, run: Run) -> str:
    """Identifies the object being made by its call stack, which is the same in every round."""
    call_stack = []
    for frame, line_number in walk_stack(None):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("_pytest.", "importlib.")):
            break  # The frames beyond this one differ from process to process.
        call_stack.append((frame.f_code.co_filename, line_number))
    place = fingerprint(repr(call_stack))
    made_here_before = next(run.get_or_create(("budgets made at", place, budget_name), count))
    worker = os.environ.get("PYTEST_XDIST_WORKER", "gw0")
    return f"{worker} {place} {made_here_before}"


class BudgetReservation:
    """What one case has reserved of each budget, and what it has spent."""

    def __init__(self, budgets: Iterable[Budget], most_votes: int) -> None:
        self._to_reserve = list(dict.fromkeys(budgets))
        self._most_votes = most_votes
        self._reserved: dict[Budget, float] = {}
        self._spent: dict[Budget, float] = defaultdict(float)
        self.paid_votes = 0
        """How many runs of a metric have sent requests, for the estimate of a vote's price."""

    @property
    def is_pending(self) -> bool:
        """Whether `reserve` still has to be called."""
        return bool(self._to_reserve)

    async def reserve(self) -> None:
        """Waits until every budget can pay for the whole case, and reserves that much."""
        for budget in self._to_reserve:
            await self._reserve_from(budget)
        self._to_reserve = []

    def spend(self, budget: Budget, amount: float) -> None:
        """Takes `amount` for something that is about to be sent. Raises if nothing is left."""
        with budget.balance() as balance:
            if balance.refusal:
                raise ConfigError(balance.refusal)
            if balance.spent >= budget.limit:
                raise budget.exceeded(balance.spent)
            self._book(budget, balance, amount)

    def raise_if_used_up(self, budget: Budget) -> None:
        self.spend(budget, 0)

    def charge(self, budget: Budget, amount: float) -> None:
        """Books `amount` for something that has been sent already, even beyond the limit."""
        with budget.balance() as balance:
            self._book(budget, balance, amount)

    def release(self) -> None:
        """Gives back what the case did not spend, and updates the estimate for a vote."""
        while self._reserved:
            budget, unspent = self._reserved.popitem()
            with budget.balance() as balance:
                balance.open_cases = max(balance.open_cases - 1, 0)
                balance.reserved = max(balance.reserved - unspent, 0) if balance.open_cases else 0
                if self.paid_votes:
                    for_a_vote = max(self._spent[budget] / self.paid_votes, _SMALLEST_ESTIMATE)
                    balance.estimate_for_a_vote = max(balance.estimate_for_a_vote, for_a_vote)

    def _book(self, budget: Budget, balance: Balance, amount: float) -> None:
        self._spent[budget] += amount
        balance.spent += amount
        if from_reservation := min(self._reserved.get(budget, 0), amount):
            self._reserved[budget] -= from_reservation
            balance.reserved -= from_reservation

    async def _reserve_from(self, budget: Budget) -> None:
        """Waits until what is left covers this case beside the open ones, or waiting is no use."""
        last_seen = None
        unchanged_since = time.monotonic()
        while budget not in self._reserved:
            with budget.balance() as balance:
                if balance != last_seen:
                    last_seen = replace(balance)
                    unchanged_since = time.monotonic()
                elif time.monotonic() - unchanged_since > _ABANDONED_SECONDS:
                    balance.reserved = balance.open_cases = 0

                estimate = balance.estimate_for_a_vote or _FIRST_ESTIMATE_FOR_A_VOTE[budget.name]
                needed = self._most_votes * estimate
                left = budget.limit - balance.spent
                nothing_to_wait_for = left <= 0 or not balance.open_cases
                if balance.reserved + needed <= left or nothing_to_wait_for:
                    self._reserved[budget] = needed
                    balance.reserved += needed
                    balance.open_cases += 1
                    return
            await asyncio.sleep(_POLL_SECONDS)
