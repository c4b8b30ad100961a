"""What did not make a run red, but is worth knowing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from deepeval_multirun.analysis.noise import advice
from deepeval_multirun.analysis.panel import JudgeFigures, repeats_bought_nothing
from deepeval_multirun.core.text import plural
from deepeval_multirun.gate.notes import LIMIT, Note
from deepeval_multirun.records import Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account.evidence import input_of
from deepeval_multirun.reports.status import Status, needs_review
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

_MENDED = "Known to fail, but passed this time"
_TO_REVIEW = "Low confidence, to review"
_ADVISORY = "Passed, but failed an advisory metric"
_SETTLED = "Settled by a person"
_RATES = "Rates that passed"
_IN_ORDER = (*(each.value for each in Status), _MENDED, _TO_REVIEW, _ADVISORY, _SETTLED, _RATES)


@dataclass(frozen=True)
class Mention:
    id: str
    input: str | None
    detail: str
    """Its counts, or the error that left it without any."""


@dataclass(frozen=True)
class Listing:
    title: str
    cases: Sequence[Mention]


def listings(summary: Summary) -> list[Listing]:
    """No case is in two of them, and none that is red is in any."""
    found: dict[str, list[Mention]] = {title: [] for title in _IN_ORDER}
    for record in summary.records:
        if title := _title_for(summary, record):
            found[title].append(_mention(summary, record))
    return [Listing(title, cases) for title, cases in found.items() if cases]


def notes(summary: Summary) -> list[Note]:
    """The gate's notes leave out the checks of which a problem or a listing has told already."""
    told = set()
    for case in summary.cases:
        if summary.is_red(case) or _title_for(summary, case) not in (None, _TO_REVIEW, _ADVISORY):
            told |= {case.id, *map(case.key, summary.checks_to_tell(case))}
    check, judges = summary.check, summary.panel.judges if summary.panel else []
    has_flaky_case = Status.FLAKY in summary.counts
    found = []
    if check.watched is not None and check.watched < check.checks:
        found.append(Note(f"Watching {check.watched:,} of {plural(check.checks, 'check')}."))
    for note in check.remarks:
        if (untold := note.without(told)) and (note.text != LIMIT or has_flaky_case):
            found.append(untold)
    texts = (
        *(n.text for n in summary.notices if not (n.failed or n.about in ("excused", "accept"))),
        *(_missing_votes(judge) for judge in judges if judge.missing),
        *(note for record in summary.records for note in record.notes),
    )
    return found + [Note(text) for text in dict.fromkeys(texts)]


def tips(summary: Summary) -> list[str]:
    return list(filter(None, (repeats_bought_nothing(summary.records), *advice(summary.records))))


def _title_for(summary: Summary, record: Record) -> str | None:
    if summary.is_red(record):
        return None
    if record.run:  # One run of a rerun test may fail without failing anything.
        return _TO_REVIEW if needs_review(record) else None
    if (status := summary.status(record)) is not Status.PASSED:
        return str(status.value)
    if summary.is_mended(record):
        return _MENDED
    if needs_review(record):
        return _TO_REVIEW
    if any(each.advisory and each.outcome is Outcome.FAIL for each in record.series):
        return _ADVISORY
    if record.settled:
        return _SETTLED
    return _RATES if record.kind == "rate" and not summary.has_baseline else None


def _mention(summary: Summary, record: Record) -> Mention:
    checks = summary.checks_to_tell(record)
    if summary.status(record) is Status.ERROR:
        detail = summary.faults.cause_of(record)
    elif record.kind == "rate" and checks and checks[0].interval:
        detail = f"{phrases.count_of(record, checks[0])}, likely {phrases.interval(checks[0])}"
    else:
        detail = phrases.counts(record, checks)
    turned_to_fail = any(summary.check.turned.get(record.key(each)) is False for each in checks)
    if turned_to_fail and not record.standing:
        detail += ", though it passed in the baseline"
    return Mention(record.id, input_of(summary, record), detail)


def _missing_votes(judge: JudgeFigures) -> str:
    return (
        f"The judge {judge.name} missed {judge.missing:,} of "
        f"{plural(judge.missing + judge.votes, 'vote')}. Verdicts stand where the other votes "
        f"settled them. Its last error: {judge.last_error}"
    )
