"""What pytest is told of a test whose cases were confirmed.

| The last run ended in | And of the cases that failed the test | pytest is told |
|---|---|---|
| another assertion, or a crash | | that failure |
| a skip, if it was the first run | | that skip |
| anything else | one is broken, unconfirmed, unreliable and new, or must pass | failed |
| | the rest are known to fail, or are being saved as failing | xfailed |
| | all went on to pass, or there are none | passed |
"""

from __future__ import annotations

from collections.abc import Sequence

import pluggy
import pytest

from deepeval_multirun.core.text import one_line
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.sample import Sample
from deepeval_multirun.pytest_plugin.ending import Ending, set_ending
from deepeval_multirun.pytest_plugin.outcome import add_headline
from deepeval_multirun.records import Record


def conclude(test: HeldTest) -> None:
    """Records the test's cases, and makes its first run's report speak for all the runs."""
    test.records.test = test.identity_for_the_baseline()
    if len(test.samples) > 1 and test.samples[-1].ending is Ending.SKIPPED:
        test.records.notify(
            f"{test.identity.node_id} was skipped in a further run, so it has no more outputs."
        )
    records = {case: test.records.add_case(test.record_of(case)) for case in test.findings}
    failed_cases = [record for case, record in records.items() if case.fails_test]
    _settle(test.samples, failed_cases, saving=bool(test.purpose.saving))
    test.purpose.add_broken(test.broken_cases)


def log(test: HeldTest, hooks: pluggy.HookRelay) -> None:
    """Logs the reports that were held back."""
    for report in filter(None, (test.report, test.teardown)):
        hooks.pytest_runtest_logreport(report=report)
    hooks.pytest_runtest_logfinish(nodeid=test.report.nodeid, location=test.report.location)


def _settle(samples: Sequence[Sample], failed_cases: Sequence[Record], *, saving: bool) -> None:
    first, last = samples[0], samples[-1]
    report = first.report
    if first.ending not in (Ending.PASSED, Ending.VERDICTS):
        return
    report.duration = sum(sample.report.duration for sample in samples)
    failing = [case for case in failed_cases if not case.passed]
    red = [case for case in failing if not _is_excused(case, saving)]

    if last.ending in (Ending.ASSERTION, Ending.CRASH):
        _fail_as(report, last)
        problem = f"Run {len(samples)} of this test did not end as the first did."
        add_headline(report, "\n".join([problem, *map(_standing, red)]))
    elif red:
        _fail_as(report, next(s for s in reversed(samples) if s.ending is Ending.VERDICTS))
        add_headline(report, "\n".join(map(_standing, red)))
    elif failing:
        report.outcome, report.wasxfail = "skipped", _standing(failing[0])
        set_ending(report, Ending.VERDICTS)
    elif first.ending is Ending.VERDICTS:
        report.outcome, report.longrepr = "passed", None


def _is_excused(case: Record, saving: bool) -> bool:
    had_nothing_to_compare_with = case.standing == "NEW" or not (case.standing or case.why)
    return case.standing == "KNOWN" or (saving and had_nothing_to_compare_with)


def _fail_as(report: pytest.TestReport, sample: Sample) -> None:
    report.outcome = "failed"
    report.longrepr, report.sections = sample.report.longrepr, sample.report.sections
    vars(report).pop("wasxfail", None)
    set_ending(report, sample.ending)


def _standing(case: Record) -> str:
    name = "" if case.id == case.test else f"{one_line(case.id)}: "
    if not case.why:
        return f"{name}{case.series[0].k} of its {case.series[0].n} outputs passed"
    word = "FAILED" if case.broke_must_pass else case.standing or "UNCONFIRMED"
    return f"{name}{word}. {one_line(case.why, 1_000)}"
