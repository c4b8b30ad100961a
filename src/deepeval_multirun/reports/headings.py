"""What a case is called, and which heading it goes under, in every report."""

from __future__ import annotations

from enum import Enum

from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Outcome

WORDS = {
    Outcome.PASS: "PASSED",
    Outcome.FAIL: "FAILED",
    Outcome.INCONCLUSIVE: "INCONCLUSIVE",
    None: "ERROR",
}


class Heading(Enum):
    """In the order in which reports list them."""

    BROKEN = "Broken"
    MUST_PASS = "Failed, and must pass"
    UNCONFIRMED = "Failed, but not confirmed"
    FLAKY = "Flaky"
    KNOWN = "Known to fail"
    MENDED = "Known to fail, but passed this time"
    FAILED = "Failed clearly"
    INCONCLUSIVE = "Inconclusive"
    ERROR = "No verdict"
    DOUBTFUL = "Low confidence, to review"
    SETTLED = "Settled by a person"
    ADVISORY = "Advisory, so no test fails"
    SKIPPED = "Skipped"


STANDINGS = (Heading.BROKEN, Heading.UNCONFIRMED, Heading.FLAKY, Heading.KNOWN, Heading.MENDED)


def heading(record: Record) -> Heading | None:
    """None if there is nothing to look at."""
    if status(record) == record.standing != "PASSED":
        return Heading[status(record)]
    if record.broke_must_pass and not record.advisory:
        return Heading.MUST_PASS
    if needs_review(record):
        return Heading.DOUBTFUL
    if record.run:  # One run of a rerun test may fail without failing anything.
        return None
    if record.passed and any(s.advisory and s.outcome is Outcome.FAIL for s in record.series):
        return Heading.ADVISORY
    if record.settled and status(record) in ("PASSED", "FAILED"):
        return Heading.SETTLED
    return None if record.passed else Heading[status(record)]


def status(record: Record) -> str:
    if record.standing in ("BROKEN", "FLAKY", "KNOWN"):
        return record.standing
    if record.outcome is None and record.skipped:
        return "SKIPPED"
    excused = record.advisory and record.outcome and not record.passed
    return "ADVISORY" if excused else WORDS[record.outcome]


def needs_review(record: Record) -> bool:
    """Low confidence, unless only because a single vote was all that was asked for."""
    if record.kind != "votes" or record.outcome is None or not record.doubtful:
        return False
    voted = (s for each in (record, *record.samples) for s in each.series if not s.settled)
    return {series.rule.limit if series.rule else series.n for series in voted} != {1}
