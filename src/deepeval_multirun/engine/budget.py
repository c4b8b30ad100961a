"""`max_requests` and `max_cost`."""

from __future__ import annotations

from deepeval_multirun.engine.ledger import Ledger, run_ledger
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError

__tracebackhide__ = True


class Budget:
    """One of the two. From the environment it covers the run; as an argument, its owner alone."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._limit: float = getattr(settings, name)
        self._source = settings.source(name)
        self._ledger = run_ledger() if self._source.source == "environment" else Ledger()
        self._account = f"{name}={self._limit}"
        self.blocks = self._ledger.blocks

    def take(self, amount: float) -> None:
        """Spend `amount`, unless the budget is already used up."""
        with self._ledger.open() as numbers:
            if (spent := numbers[self._account]) >= self._limit:
                raise BudgetExceededError(
                    f"The budget {self._source} is used up: {spent:.6g} spent. Raise it, or spend "
                    "less with strategy='early'."
                )
            numbers[self._account] += amount

    def charge(self, amount: float) -> None:
        """Count what has been spent already."""
        with self._ledger.open() as numbers:
            numbers[self._account] += amount
