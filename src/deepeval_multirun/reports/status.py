"""Defines the statuses that reports give to cases. Each case has exactly one."""

from __future__ import annotations

from enum import Enum

from deepeval_multirun.records import Record, Standing
from deepeval_multirun.stats.rules import Outcome


class Status(Enum):
    """What a report calls a case.

    Reports list the statuses in this order, and show the value. The page uses the name, in lower
    case, for its filters and CSS classes.
    """

    BROKEN = "Broken"
    FAILED = "Failed"
    INCONCLUSIVE = "Inconclusive"
    ERROR = "No verdict"
    FLAKY = "Flaky"
    KNOWN = "Known to fail"
    ALLOWED = "Allowed to fail"
    SKIPPED = "Skipped"
    PASSED = "Passed"

    @classmethod
    def of_outcome(cls, outcome: Outcome | None) -> Status:
        by_outcome = {
            Outcome.PASS: cls.PASSED,
            Outcome.FAIL: cls.FAILED,
            Outcome.INCONCLUSIVE: cls.INCONCLUSIVE,
            None: cls.ERROR,
        }
        return by_outcome[outcome]

    @classmethod
    def of_standing(cls, standing: Standing | None) -> Status | None:
        """Returns the status that a standing implies, or None if the outcome should decide."""
        if standing in ("BROKEN", "FLAKY", "KNOWN"):
            return cls[standing]
        return None

    @classmethod
    def of_record(cls, record: Record) -> Status:
        """Returns the status that the record alone implies.

        `Summary.status` is the final word, as it also knows the regressions and the excused tests.
        """
        if by_standing := cls.of_standing(record.standing):
            return by_standing
        if record.outcome is None and record.skipped:
            return cls.SKIPPED
        if record.advisory and record.outcome and not record.passed:
            return cls.ALLOWED
        return cls.of_outcome(record.outcome)


def needs_review(record: Record) -> bool:
    """Returns whether a person should review the verdict, because its confidence is low.

    A single vote always has low confidence, so a case that asked for only one needs no review.
    """
    if record.kind != "votes" or record.outcome is None or not record.doubtful:
        return False
    trials_asked_for = {
        series.rule.limit if series.rule else series.n
        for part in (record, *record.samples)
        for series in part.series
        if not series.settled
    }
    return trials_asked_for != {1}
