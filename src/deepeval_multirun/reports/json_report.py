"""A run as JSON. Programs read its keys, so they stay as they were released."""

from __future__ import annotations

from typing import Any

from deepeval_multirun.core.text import plural
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage import codec


def as_json(summary: Summary) -> dict[str, Any]:
    account = Account.of(summary)
    advisory = sum(Status.of(case) is Status.ALLOWED for case in summary.cases)
    of_the_gate = {note.text for note in summary.check.remarks}
    remarks = [note.text for note in account.notes if note.text not in of_the_gate]
    return {
        "red": account.is_red,
        "headline": account.headline,
        "totals": summary.totals | {"advisory_failures": advisory},
        "standings": _standings(summary),
        "alerts": [phrases.alert(*each) for each in summary.faults.of_tests.items()],
        "remarks": [*remarks, *account.tips],
        "panel": codec.to_plain(summary.panel),
        "regressions": codec.to_plain(tuple(summary.regressions)),
        "notes": summary.check.notes,
        "cases": codec.to_plain(tuple(summary.records)),
    }


def _standings(summary: Summary) -> str | None:
    """Counts the cases that did not pass, in a run whose failures were confirmed."""
    check = summary.check
    if check.watched is None and not any(case.standing for case in summary.cases):
        return None
    counts = {Status.BROKEN: 0} | summary.counts
    said = ", ".join(
        f"{n:,} {s.value.lower()}" for s, n in counts.items() if s is not Status.PASSED
    )
    if check.watched is None:
        return said
    return f"{said}; watching {check.watched:,} of {plural(check.checks, 'check')}"
