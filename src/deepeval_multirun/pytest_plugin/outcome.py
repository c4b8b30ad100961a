"""Makes one outcome of a test's runs."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pytest

from deepeval_multirun.core.text import plural
from deepeval_multirun.pytest_plugin.run import Attempt
from deepeval_multirun.rates.explain import explain
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Early

_MOST_FAILURES_SHOWN = 10
_OF_ANOTHER_LOOP = re.compile(
    r"Event loop is closed|(?:bound|attached) to a different (?:event )?loop"
)
_LOOP_REMEDY = (
    "Each run has a new event loop, and something made on an earlier loop was used again, most "
    "likely a module-level async client. Create it inside the test or in a function fixture, or "
    'keep one loop with @pytest.mark.asyncio(loop_scope="session").'
)


def run_to_show(record: Record, runs: Sequence[Attempt]) -> Attempt:
    """The last run that agrees with the verdict. On a failure it is made to speak for them all."""
    agreeing = record.passed if record.outcome else None
    like_it = [(n, run) for n, run in enumerate(runs, start=1) if run.trial.passed is agreeing]
    shown = like_it[-1][1] if like_it else runs[-1]
    if agreeing is False:
        _explain_on(shown, _headline(record), like_it)
    if not agreeing and any(_OF_ANOTHER_LOOP.search(run.report.longreprtext) for run in runs):
        _add_section(shown.report, "llm: the event loop", _LOOP_REMEDY)
    shown.report.duration = sum(run.report.duration for run in runs)
    return shown


def _headline(record: Record) -> str:
    (runs,) = record.series
    if isinstance(runs.rule, Early):
        return (
            f"Passed {runs.k} of {plural(len(runs.trials), 'run')}, {runs.rule.describe()} needed"
        )
    return explain(record, "max_runs", reasons=0).removeprefix(f"{record.id}: ")


def _explain_on(shown: Attempt, headline: str, failures: Sequence[tuple[int, Attempt]]) -> None:
    report = shown.report
    alike: dict[tuple[object, str], list[int]] = {}
    texts = {}
    for number, run in failures:
        line = getattr(getattr(run.report.longrepr, "reprcrash", None), "lineno", None)
        alike.setdefault(key := (line, run.message), []).append(number)
        texts[key] = run.report.longreprtext
    own = key if failures else None
    others = [key for key in alike if key != own]
    sections = [(f"failure in {_runs(alike[k])}", texts[k]) for k in others[:_MOST_FAILURES_SHOWN]]
    if len(others) > _MOST_FAILURES_SHOWN:
        sections.append((f"and {len(others) - _MOST_FAILURES_SHOWN} more distinct failures", ""))
    which = f"\nThe first failure shown is from {_runs(alike[own])}." if own else ""
    report.outcome = "failed"
    for title, text in sections:
        _add_section(report, title, text)
    add_headline(report, headline + ("." if headline[-1] != "." else "") + which)


def add_headline(report: pytest.TestReport, text: str) -> None:
    """Its first line goes before the failure's own message, and all of it after the traceback."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = f"{text.splitlines()[0].rstrip('.')}: {crash.message}"
    _add_section(report, "llm", text)


def _add_section(report: pytest.TestReport, title: str, text: str) -> None:
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.longrepr = f"{report.longreprtext}\n\n{text}".strip()


def _runs(numbers: Sequence[int]) -> str:
    return f"run{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"
