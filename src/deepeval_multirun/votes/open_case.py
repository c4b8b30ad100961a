"""What the votes on one case share while they are cast."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence

from deepeval_multirun.adapter import Case
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.breaker import Breaker
from deepeval_multirun.engine.limits import CaseLimits
from deepeval_multirun.records import Record
from deepeval_multirun.votes.prepared import PreparedMetric, Seat
from deepeval_multirun.votes.voting import Voting

logger = logging.getLogger("deepeval_multirun")


class CaseBudget:
    """The limits of one case, or of all the outputs of one golden."""

    def __init__(self, metrics: Sequence[PreparedMetric], outputs: int = 1) -> None:
        votes: Counter[Voting] = Counter()
        for metric in metrics:  # A wrapped metric brings settings of its own.
            votes[metric.voting] += metric.settings.rule.limit * outputs
        self.limits = {
            metric.voting: CaseLimits(metric.voting.limits, metric.budgets, votes.total())
            for metric in metrics
        }

    async def set_aside(self) -> None:
        """Once: several settings may share one budget, and the second would wait for the first."""
        if budgeted := next((each for each in self.limits.values() if each.shares), None):
            await budgeted.set_aside()

    def give_back(self) -> None:
        for limits in self.limits.values():
            limits.give_back()


class OpenCase:
    def __init__(self, case: Case, blank: Record, budget: CaseBudget, *, logs: bool) -> None:
        self.case, self.blank, self.budget, self._logs = case, blank, budget, logs
        self.stop: Exception | None = None
        """Once set, no further vote asks a judge. Those in flight are paid for, and finish."""
        self.insists = False
        """It tries a judge that is thought to be down."""
        self.notes: dict[str, None] = {}
        self._breakers: dict[str, Breaker] = {}
        self._runs_logged = 0

    def breaker(self, metric: PreparedMetric, seat: Seat) -> Breaker:
        if seat.account not in self._breakers:
            run, depth = metric.voting.run, self.budget.limits[metric.voting].depth
            # Two objects of a user's class may differ in ways that we cannot see.
            new = [run.first_sight(each.model) for each in seat.judges.values() if not each.native]
            insist = self.insists or any(new) or not seat.judges
            name = seat.name or f"of {metric.name}"
            self._breakers[seat.account] = Breaker(run, seat.account, name, depth, insist=insist)
        return self._breakers[seat.account]

    def starting(self, number: int, limit: int) -> None:
        if number > self._runs_logged:  # Run 2 is the second vote of every metric.
            self._runs_logged = number
            self.log("Running evaluation %d/%d for %s", number, limit, one_line(self.blank.id))

    def log(self, message: str, *values: object) -> None:
        if self._logs:
            logger.info(message, *values)
