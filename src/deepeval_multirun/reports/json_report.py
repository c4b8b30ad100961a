"""Gives a run as JSON. Programs read it, so a released key keeps its name and its meaning."""

from __future__ import annotations

from typing import Any

from deepeval_multirun.core.text import plural
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage import codec


def as_json(summary: Summary) -> dict[str, Any]:
    """Returns the report as plain data, ready for `json.dumps`."""
    account = Account(summary)
    advisory_failures = sum(Status.of_record(case) is Status.ALLOWED for case in summary.cases)
    # The gate's notes have the key "notes", so "remarks" holds only the others.
    gate_notes = {note.text for note in summary.comparison.notes}
    other_notes = [note.text for note in account.notes if note.text not in gate_notes]
    return {
        "red": account.is_red,
        "headline": account.headline,
        "totals": summary.totals | {"advisory_failures": advisory_failures},
        "standings": _describe_standings(summary),
        "alerts": [
            phrases.pytest_failure(fault, tests)
            for fault, tests in summary.faults.tests_by_fault.items()
        ],
        "remarks": [*other_notes, *account.tips],
        "panel": codec.to_plain(summary.panel),
        "regressions": codec.to_plain(tuple(summary.regressions)),
        "notes": summary.comparison.note_texts,
        "cases": codec.to_plain(tuple(summary.records)),
    }


def _describe_standings(summary: Summary) -> str | None:
    """Counts the cases that did not pass, as in "0 broken, 1 flaky; watching 4 of 6 checks".

    Returns None for a run without confirming.
    """
    watched = summary.comparison.watched
    if watched is None and not any(case.standing for case in summary.cases):
        return None
    counts = {Status.BROKEN: 0} | summary.status_counts
    text = ", ".join(
        f"{count:,} {status.value.lower()}"
        for status, count in counts.items()
        if status is not Status.PASSED
    )
    if watched is None:
        return text
    return f"{text}; watching {watched:,} of {plural(summary.comparison.checks, 'check')}"
