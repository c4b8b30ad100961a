"""What a case is called, in every report. Each case has exactly one status."""

from __future__ import annotations

from enum import Enum

from deepeval_multirun.records import Record, Standing
from deepeval_multirun.stats.rules import Outcome


class Status(Enum):
    """In the order in which reports list them. The value is the word that they all use."""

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
        """None where the standing leaves a case to be called by its outcome."""
        return cls[standing] if standing in ("BROKEN", "FLAKY", "KNOWN") else None

    @classmethod
    def of(cls, record: Record) -> Status:
        """As far as the record tells. `Summary.status` also knows the baseline and the tests."""
        if by_standing := cls.of_standing(record.standing):
            return by_standing
        if record.outcome is None and record.skipped:
            return cls.SKIPPED
        if record.advisory and record.outcome and not record.passed:
            return cls.ALLOWED
        return cls.of_outcome(record.outcome)


def needs_review(record: Record) -> bool:
    """Low confidence, unless only because a single vote was all that was asked for."""
    if record.kind != "votes" or record.outcome is None or not record.doubtful:
        return False
    voted = (s for each in (record, *record.samples) for s in each.series if not s.settled)
    return {series.rule.limit if series.rule else series.n for series in voted} != {1}
