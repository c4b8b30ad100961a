"""Words what did not make a run red, but is worth knowing: listings of cases, notes and tips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from deepeval_multirun.analysis.noise import noise_advice
from deepeval_multirun.analysis.panel import JudgeFigures, identical_votes_advice
from deepeval_multirun.core.text import plural
from deepeval_multirun.gate.notes import PARTIAL_DROPS_NOTE, Note
from deepeval_multirun.records import Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.status import Status, needs_review
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

# The titles of the listings of cases that passed. Any other case is listed under its status.
_MENDED = "Known to fail, but passed this time"
_TO_REVIEW = "Low confidence, to review"
_FAILED_ADVISORY = "Passed, but failed an advisory metric"
_SETTLED = "Settled by a person"
_PASSED_RATES = "Rates that passed"
_TITLES_IN_ORDER = (
    *(status.value for status in Status),
    _MENDED,
    _TO_REVIEW,
    _FAILED_ADVISORY,
    _SETTLED,
    _PASSED_RATES,
)


@dataclass(frozen=True)
class ListedCase:
    """One line of a listing."""

    id: str
    input: str | None
    detail: str
    """The case's counts, or the error that left it without a verdict."""


@dataclass(frozen=True)
class Listing:
    """Cases that are not red but deserve a mention, under a title such as "Flaky"."""

    title: str
    cases: Sequence[ListedCase]


def find_listings(summary: Summary) -> list[Listing]:
    """Returns the listings that have any cases. No case is in two, and a red case is in none."""
    by_title: dict[str, list[ListedCase]] = {title: [] for title in _TITLES_IN_ORDER}
    for record in summary.records:
        if title := _listing_title(summary, record):
            by_title[title].append(_listed_case(summary, record))
    return [Listing(title, cases) for title, cases in by_title.items() if cases]


def _listing_title(summary: Summary, record: Record) -> str | None:
    """Returns the title of the listing in which the record belongs, or None if it is in none."""
    if summary.is_red(record):
        return None
    if record.is_inside_marked_test:  # One run of a marked test may fail without failing anything.
        return _TO_REVIEW if needs_review(record) else None
    status = summary.status(record)
    if status is not Status.PASSED:
        return str(status.value)
    if summary.is_mended(record):
        return _MENDED
    if needs_review(record):
        return _TO_REVIEW
    if any(series.advisory and series.outcome is Outcome.FAIL for series in record.series):
        return _FAILED_ADVISORY
    if record.settled:
        return _SETTLED
    if record.kind == "rate" and not summary.has_baseline:
        return _PASSED_RATES
    return None


def _listed_case(summary: Summary, record: Record) -> ListedCase:
    checks = summary.checks_to_report(record)
    if summary.status(record) is Status.ERROR:
        detail = summary.faults.cause_of(record)
    elif record.kind == "rate" and checks and checks[0].interval:
        detail = f"{phrases.check_count(record, checks[0])}, likely {phrases.interval(checks[0])}"
    else:
        detail = phrases.check_counts(record, checks)
    if not record.standing and any(summary.turned_to_fail(record, check) for check in checks):
        detail += ", though it passed in the baseline"
    return ListedCase(record.id, _input_of(summary, record), detail)


def _input_of(summary: Summary, case: Record) -> str | None:
    """Returns the case's input or, for a marked test, the first input judged inside it."""
    for record in (case, *summary.runs_of(case)):
        if record.input:
            return record.input
    return None


def find_notes(summary: Summary) -> list[Note]:
    """Returns the gate's notes, and then those of the run, its judges and its records."""
    texts = [
        notice.text
        for notice in summary.notices
        # Problems report the failed notices. The other two kinds are not meant to be read alone.
        if not notice.failed and notice.about not in ("excused", "accept")
    ]
    if summary.panel:
        texts += [_describe_missing_votes(judge) for judge in summary.panel.judges if judge.missing]
    for record in summary.records:
        texts += record.notes
    return _gate_notes(summary) + [Note(text) for text in dict.fromkeys(texts)]


def _gate_notes(summary: Summary) -> list[Note]:
    """Returns the comparison's notes, without what a problem or a listing says already."""
    comparison = summary.comparison
    notes = []
    if comparison.watched is not None and comparison.watched < comparison.checks:
        total = plural(comparison.checks, "check")
        notes.append(Note(f"Watching {comparison.watched:,} of {total}."))
    reported = _keys_with_reported_status(summary)
    for note in comparison.notes:
        # This note, on checks that fail only part of the time, is news only beside a flaky case.
        if note.text == PARTIAL_DROPS_NOTE and Status.FLAKY not in summary.status_counts:
            continue
        if remainder := note.without(reported):
            notes.append(remainder)
    return notes


def _keys_with_reported_status(summary: Summary) -> set[str]:
    """Returns the case ids and check keys whose status a problem or a listing gives."""
    silent_on_status = (None, _TO_REVIEW, _FAILED_ADVISORY)
    keys = set()
    for case in summary.cases:
        if summary.is_red(case) or _listing_title(summary, case) not in silent_on_status:
            keys.add(case.id)
            keys.update(case.key(check) for check in summary.checks_to_report(case))
    return keys


def _describe_missing_votes(judge: JudgeFigures) -> str:
    return (
        f"The judge {judge.name} missed {judge.missing:,} of "
        f"{plural(judge.missing + judge.votes, 'vote')}. Verdicts stand where the other votes "
        f"settled them. Its last error: {judge.last_error}"
    )


def find_tips(summary: Summary) -> list[str]:
    """Returns advice on whether more votes, more outputs or more cases would be worth the cost."""
    tips = [identical_votes_advice(summary.records), *noise_advice(summary.records)]
    return [tip for tip in tips if tip]
