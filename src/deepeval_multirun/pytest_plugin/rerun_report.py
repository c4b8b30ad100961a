"""Merges the runs of a marked test into the one report that pytest is given.

One run's report stands for them all. If the test failed, that report also says how many runs
passed, and shows the distinct failures of the other runs.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deepeval_multirun.core.text import plural
from deepeval_multirun.pytest_plugin.runner import RunReports, add_headline, add_section
from deepeval_multirun.rates.explain import explain_rate
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Early

_MAX_FAILURES_SHOWN = 10
_STALE_LOOP_ERROR = re.compile(
    r"Event loop is closed|(?:bound|attached) to a different (?:event )?loop"
)
_STALE_LOOP_ADVICE = (
    "Each run has a new event loop, and something made on an earlier loop was used again, most "
    "likely a module-level async client. Create it inside the test or in a function fixture, or "
    'keep one loop with @pytest.mark.asyncio(loop_scope="session").'
)


class _Failure(NamedTuple):
    """Runs that fail on the same line with the same message are shown as one failure."""

    line_number: int | None
    message: str


def merge_runs(record: Record, runs: Sequence[RunReports]) -> RunReports:
    """Returns the last run that agrees with the test's verdict, edited to describe all the runs.

    If the test has no verdict, that is the last run whose setup failed.
    """
    test_passed = record.passed if record.outcome else None
    agreeing_by_number = {
        number: run for number, run in enumerate(runs, start=1) if run.trial.passed is test_passed
    }
    shown = agreeing_by_number[max(agreeing_by_number)] if agreeing_by_number else runs[-1]
    if test_passed is False:
        _describe_failures(shown, _headline(record), agreeing_by_number)
    if not test_passed and any(_STALE_LOOP_ERROR.search(run.report.longreprtext) for run in runs):
        add_section(shown.report, "llm: the event loop", _STALE_LOOP_ADVICE)
    shown.report.duration = sum(run.report.duration for run in runs)
    return shown


def _headline(record: Record) -> str:
    """Returns a sentence that sets the test's passes against what its rule asks for."""
    (runs,) = record.series
    if isinstance(runs.rule, Early):
        total = plural(len(runs.trials), "run")
        headline = f"Passed {runs.k} of {total}, {runs.rule.describe()} needed"
    else:
        headline = explain_rate(record, "max_runs", max_reasons=0).removeprefix(f"{record.id}: ")
    return headline if headline.endswith(".") else f"{headline}."


def _describe_failures(
    shown: RunReports, headline: str, failed_by_number: Mapping[int, RunReports]
) -> None:
    """Fails the shown report, and adds the headline and a section for each different failure."""
    run_numbers: dict[_Failure, list[int]] = {}
    for number, run in failed_by_number.items():
        run_numbers.setdefault(_failure_of(run), []).append(number)
    # A test can fail with no failed run, if its pass rate is inconclusive.
    shown_numbers = run_numbers.pop(_failure_of(shown)) if failed_by_number else []
    other_failures = list(run_numbers.values())

    shown.report.outcome = "failed"
    for numbers in other_failures[:_MAX_FAILURES_SHOWN]:
        last_report = failed_by_number[numbers[-1]].report
        add_section(shown.report, f"failure in {_name_runs(numbers)}", last_report.longreprtext)
    not_shown = len(other_failures) - _MAX_FAILURES_SHOWN
    if not_shown > 0:
        add_section(shown.report, f"and {not_shown} more distinct failures", "")
    if shown_numbers:
        headline += f"\nThe first failure shown is from {_name_runs(shown_numbers)}."
    add_headline(shown.report, headline)


def _failure_of(run: RunReports) -> _Failure:
    crash = getattr(run.report.longrepr, "reprcrash", None)
    return _Failure(getattr(crash, "lineno", None), run.message)


def _name_runs(numbers: Sequence[int]) -> str:
    noun = "runs" if len(numbers) > 1 else "run"
    return f"{noun} {', '.join(map(str, numbers))}"
