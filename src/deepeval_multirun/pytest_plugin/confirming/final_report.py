"""Ends the confirming of one test, by recording its cases and rewriting its first run's report.

That one report is all that pytest hears of the test's runs. The first row that applies decides:

| The test | pytest is told |
|---|---|
| was skipped, crashed or failed some other assertion in its first run | just that |
| crashed or failed some other assertion in its last run | that failure |
| failed on a case that is broken, unconfirmed, new and unreliable, or must pass | failed |
| failed on a case that is known to fail, or is being saved as failing | xfailed |
| failed only on cases that went on to pass, or did not fail | passed |
"""

from __future__ import annotations

from collections.abc import Sequence

import pluggy
import pytest

from deepeval_multirun.core.text import one_line
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.ending import Ending, set_ending
from deepeval_multirun.pytest_plugin.runner import add_headline
from deepeval_multirun.records import Record


def conclude(test: HeldTest) -> None:
    """Records the test's cases, and makes its first run's report stand for all the runs."""
    test.records.identity = test.identity_for_baseline()
    if len(test.runs) > 1 and test.runs[-1].ending is Ending.SKIPPED:
        test.records.notify(
            f"{test.identity.node_id} was skipped in a further run, so it has no more outputs."
        )
    failing_cases = []
    for case in test.findings:
        record = test.records.add_case(test.final_record(case))
        if case.fails_test and not record.passed:
            failing_cases.append(record)
    _rewrite_first_report(test.runs, failing_cases, is_saving=test.state.saving is not None)
    test.state.add_broken_cases(test.broken_case_count)


def log_held_reports(test: HeldTest, hooks: pluggy.HookRelay) -> None:
    """Logs the reports that were held back, and tells the plugins that the test has finished."""
    hooks.pytest_runtest_logreport(report=test.report)
    if test.teardown_report:
        hooks.pytest_runtest_logreport(report=test.teardown_report)
    hooks.pytest_runtest_logfinish(nodeid=test.report.nodeid, location=test.report.location)


def _rewrite_first_report(
    runs: Sequence[JudgedRun], failing_cases: Sequence[Record], *, is_saving: bool
) -> None:
    """Applies the table above. `failing_cases` failed the test, and have not passed since."""
    first_run = runs[0]
    last_run = runs[-1]
    if first_run.ending not in (Ending.PASSED, Ending.FAILED_VERDICTS):
        return
    report = first_run.report
    report.duration = sum(run.report.duration for run in runs)
    red_cases = [case for case in failing_cases if not _is_excused(case, is_saving=is_saving)]

    if last_run.ending in (Ending.OTHER_ASSERTION, Ending.CRASH):
        _copy_failure(last_run, report)
        problem = f"Run {len(runs)} of this test did not end as the first did."
        add_headline(report, "\n".join([problem, *map(_describe_standing, red_cases)]))
    elif red_cases:
        failed_runs = [run for run in runs if run.ending is Ending.FAILED_VERDICTS]
        _copy_failure(failed_runs[-1], report)
        add_headline(report, "\n".join(map(_describe_standing, red_cases)))
    elif failing_cases:
        report.outcome = "skipped"  # With `wasxfail`, pytest shows this as an expected failure.
        report.wasxfail = _describe_standing(failing_cases[0])
        set_ending(report, Ending.FAILED_VERDICTS)
    elif first_run.ending is Ending.FAILED_VERDICTS:
        report.outcome = "passed"
        report.longrepr = None


def _is_excused(case: Record, *, is_saving: bool) -> bool:
    """Returns whether a failing case is known to fail, or is new and about to be saved as such."""
    if case.standing == "KNOWN":
        return True
    was_not_classified = not case.standing and not case.why
    return is_saving and (case.standing == "NEW" or was_not_classified)


def _copy_failure(failed_run: JudgedRun, report: pytest.TestReport) -> None:
    """Makes the report fail with that run's traceback and captured output."""
    report.outcome = "failed"
    report.longrepr = failed_run.report.longrepr
    report.sections = failed_run.report.sections
    vars(report).pop("wasxfail", None)
    set_ending(report, failed_run.ending)


def _describe_standing(case: Record) -> str:
    """Returns one line on how the case stands. It names the case unless the test's id does."""
    prefix = "" if case.id == case.test else f"{one_line(case.id)}: "
    if not case.why:
        return f"{prefix}{case.series[0].k} of its {case.series[0].n} outputs passed"
    standing: str = case.standing or "UNCONFIRMED"
    if case.broke_must_pass:
        standing = "FAILED"
    return f"{prefix}{standing}. {one_line(case.why, 1_000)}"
