"""What all the votes on one output share while they are being cast."""

from __future__ import annotations

import logging
from collections import defaultdict
from typing import NamedTuple

from deepeval_multirun.adapter import Case
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.breaker import CircuitBreaker
from deepeval_multirun.engine.case_limits import CaseLimits
from deepeval_multirun.engine.current_trial import current_trial
from deepeval_multirun.engine.permit import Permit, Spacing
from deepeval_multirun.records import Record
from deepeval_multirun.votes.prepared import PanelMember, PreparedMetric

logger = logging.getLogger("deepeval_multirun")


class Draw(NamedTuple):
    """Says which of a case's outputs is being judged. Both numbers start at 1."""

    round: int
    """The round of confirming that ran the test."""
    output: int
    """The number of the output, where `evaluate_app` draws several."""

    @property
    def is_first(self) -> bool:
        return self.round == 1 and self.output == 1


class CaseState:
    """The case under judgement, its limits, and the state that its votes share."""

    def __init__(
        self, case: Case, blank: Record, limits: CaseLimits, draw: Draw, *, logs: bool
    ) -> None:
        self.case = case
        self.blank_record = blank
        """The case's record before any vote, which holds its id and its fingerprints."""
        self.limits = limits
        self.draw = draw
        self.stopping_error: Exception | None = None
        """The error that has ended the case. Votes in flight finish, but no other asks a judge."""
        self.always_probes = False
        """Whether the case asks its judges even if their circuit breakers are open."""
        self.notes: dict[str, None] = {}
        """Remarks for the report. The keys are an ordered set."""
        self._logs = logs
        self._breakers: dict[str, CircuitBreaker] = {}
        self._spacings: dict[tuple[PreparedMetric, str], Spacing] = defaultdict(Spacing)
        self._last_vote_logged = 0

    def new_permit(self, metric: PreparedMetric, member: PanelMember) -> Permit:
        """Returns the permit for one vote that `member` casts for `metric`."""
        has_a_judge = bool(member.judges) or metric.may_bypass_stand_ins
        return Permit(
            limits=self.limits,
            settings=metric.settings,
            budgets=list(dict.fromkeys([*current_trial().budgets, *metric.budgets])),
            spacing=self._spacings[metric, member.provider_account],
            breaker=self._breaker(metric, member) if has_a_judge else None,
            case_error=lambda: self.stopping_error,
            panel_account=member.provider_account if metric.has_panel else "",
            other_panel_members=len(metric.members) - 1,
            runs_users_code=not metric.is_built_in,
        )

    def add_note(self, note: str) -> None:
        self.notes[note] = None

    def log_vote(self, number: int, limit: int) -> None:
        """Logs that vote `number` has begun, once for all the case's metrics."""
        if number > self._last_vote_logged:
            self._last_vote_logged = number
            self.log(
                "Running evaluation %d/%d for %s", number, limit, one_line(self.blank_record.id)
            )

    def log(self, message: str, *values: object) -> None:
        if self._logs:
            logger.info(message, *values)

    def _breaker(self, metric: PreparedMetric, member: PanelMember) -> CircuitBreaker:
        if member.provider_account in self._breakers:
            return self._breakers[member.provider_account]
        run = self.limits.run
        # A judge that looks like one that is down may still be another: two objects of a user's
        # class can differ in ways that we cannot see. So each new object is tried once.
        users_judges = [judge for judge in member.judges.values() if not judge.is_native]
        new_judges = [judge for judge in users_judges if run.is_first_use(judge.model)]
        must_probe = self.always_probes or bool(new_judges) or not member.judges
        name = member.name or f"of {metric.name}"
        breaker = CircuitBreaker(
            run, member.provider_account, name, self.limits.depth, always_probe=must_probe
        )
        self._breakers[member.provider_account] = breaker
        return breaker
