"""What the votes on one case share while they are cast."""

from __future__ import annotations

import logging
from collections import defaultdict

from deepeval_multirun.adapter import Case
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.breaker import Breaker
from deepeval_multirun.engine.budget import Ticket
from deepeval_multirun.engine.evidence import around
from deepeval_multirun.engine.permit import Permit, Spacing
from deepeval_multirun.records import Record
from deepeval_multirun.votes.prepared import PreparedMetric, Seat

logger = logging.getLogger("deepeval_multirun")


class OpenCase:
    def __init__(
        self, case: Case, blank: Record, ticket: Ticket, draw: tuple[int, int], *, logs: bool
    ) -> None:
        self.case, self.blank, self.ticket, self._logs = case, blank, ticket, logs
        self.draw = draw
        """Which run of its test this output is from, and which output of its golden it is."""
        self.stop: Exception | None = None
        """Once set, no further vote asks a judge. Those in flight are paid for, and finish."""
        self.insists = False
        """It tries a judge that is thought to be down."""
        self.notes: dict[str, None] = {}
        self._breakers: dict[str, Breaker] = {}
        self._spacings: dict[tuple[PreparedMetric, str], Spacing] = defaultdict(Spacing)
        self._runs_logged = 0

    @property
    def is_first_draw(self) -> bool:
        return self.draw == (1, 1)

    def permit(self, metric: PreparedMetric, seat: Seat) -> Permit:
        return Permit(
            ticket=self.ticket,
            settings=metric.settings,
            budgets=list(dict.fromkeys((*around().budgets, *metric.budgets))),
            spacing=self._spacings[metric, seat.account],
            breaker=self._breaker(metric, seat) if seat.judges or metric.may_ask_unseen else None,
            stop=lambda: self.stop,
            seat=seat.account if metric.has_panel else "",
            other_seats=len(metric.in_turn) - 1,
            runs_users_code=not metric.built_in,
        )

    def starting(self, number: int, limit: int) -> None:
        if number > self._runs_logged:  # Run 2 is the second vote of every metric.
            self._runs_logged = number
            self.log("Running evaluation %d/%d for %s", number, limit, one_line(self.blank.id))

    def log(self, message: str, *values: object) -> None:
        if self._logs:
            logger.info(message, *values)

    def _breaker(self, metric: PreparedMetric, seat: Seat) -> Breaker:
        if seat.account not in self._breakers:
            run, depth = self.ticket.run, self.ticket.depth
            # Two objects of a user's class may differ in ways that we cannot see.
            new = [run.first_sight(each.model) for each in seat.judges.values() if not each.native]
            insist = self.insists or any(new) or not seat.judges
            name = seat.name or f"of {metric.name}"
            self._breakers[seat.account] = Breaker(run, seat.account, name, depth, insist=insist)
        return self._breakers[seat.account]
