"""Runs a marked test as often as its marker asks for, and logs one set of reports.

`MarkerReruns` replaces pytest's own protocol for these tests. Under confirming, it makes only the
first run of a test that the baseline has, and leaves the rest to `confirming/`.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun.engine.tally import Tally, no_verdict_message

# The collector would import this on first use, inside the first marked test's timeout.
from deepeval_multirun.pytest_plugin.case_records import TestRecords
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of, is_multirun_error, set_ending
from deepeval_multirun.pytest_plugin.marker import RerunRule, is_exempt_from_confirming
from deepeval_multirun.pytest_plugin.rerun_report import merge_runs
from deepeval_multirun.pytest_plugin.runner import (
    IS_MARKED,
    RunReports,
    deepeval_cache_off,
    reset_for_next_run,
    set_up_and_call,
    tear_down,
    tear_down_last_run,
    undo_failed_setups,
)
from deepeval_multirun.records import Series
from deepeval_multirun.stats.rules import Outcome

if TYPE_CHECKING:  # A session that does not confirm need not import that package.
    from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound

_MET_MULTIRUN_ERROR = pytest.StashKey[bool]()
"""Set on a test that met an outage, a spent budget or a bad setting, which no rerun would cure."""
_ERRORS_OF_RUN = pytest.StashKey[list[BaseException]]()
"""The errors of the current run's setup and call, kept until its teardown."""


class MarkerReruns:
    """The plugin that runs the marked tests."""

    def __init__(
        self,
        rules: dict[pytest.Item, RerunRule],
        collector: Collector,
        first_round: FirstRound | None,
    ) -> None:
        """`first_round` is None unless the session confirms failures or draws a baseline."""
        self._rules = rules
        self._collector = collector
        self._first_round = first_round
        self._shared_fixtures: dict[object, pytest.FixtureRequest] = {}
        """The latest request for each fixture whose scope is wider than a function."""
        for item in rules:
            item.stash[IS_MARKED] = True

    # Not `tryfirst`: that would pre-empt DeepEval's hook, which names its test cases.
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Runs and logs a marked test. For any other, returns None, so that pytest runs it."""
        rule = self._rules.get(item)
        if rule is None or item.config.getoption("setuponly", False):
            return None
        runs = _MarkedTestRuns(item, self._collector)
        hooks = item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)

        first_round = None if is_exempt_from_confirming(item, rule) else self._first_round
        with deepeval_cache_off():
            first_run = runs.get_or_run(1)
            if first_round and first_round.take_over_marked_test(item, first_run):
                shown = first_run
            else:
                shown = runs.run_until_decided(rule, first_round)
        for report in shown.reports:
            hooks.pytest_runtest_logreport(report=report)

        last_teardown = tear_down_last_run(item, nextitem)
        failed_teardowns = [report for report in (last_teardown, *runs.teardowns) if report.failed]
        shown_teardown = failed_teardowns[0] if failed_teardowns else last_teardown
        hooks.pytest_runtest_logreport(report=shown_teardown)
        hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Notes what a marked test raised, since its report holds only the text."""
        report = yield
        if call.excinfo and item in self._rules:
            error = call.excinfo.value
            if is_multirun_error(error):
                item.stash[_MET_MULTIRUN_ERROR] = True
            if report.failed and call.when != "teardown":
                item.stash.setdefault(_ERRORS_OF_RUN, []).extend(_with_causes(error))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: object, request: pytest.FixtureRequest) -> None:
        if request.scope != "function":
            self._shared_fixtures[fixturedef] = request

    # The innermost wrapper, so that what the fixtures print is captured.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        """Also tears down any shared fixture that failed, so that the next run tries it again."""
        try:
            return (yield)
        finally:
            if errors := item.stash.get(_ERRORS_OF_RUN, None):
                del item.stash[_ERRORS_OF_RUN]
                undo_failed_setups(item, errors, self._shared_fixtures)


class _MarkedTestRuns:
    """Makes the runs of one marked test.

    The last run is not torn down here. The caller does that, as it knows which test comes next.
    """

    def __init__(self, item: pytest.Item, collector: Collector) -> None:
        self._item = item
        self._collector = collector
        self._records: TestRecords = collector.records_of(item)
        self._initial_user_properties = list(item.user_properties)
        self._runs: list[RunReports] = []
        self.teardowns: list[pytest.TestReport] = []
        """The teardown reports of all runs but the last."""

    def get_or_run(self, run_number: int) -> RunReports:
        """Returns the run with this number, from 1, and first makes it if it is the next one."""
        if run_number > len(self._runs):
            if self._runs:
                self.teardowns.append(tear_down(self._item, keeping=self._item.parent))
                reset_for_next_run(self._item, self._initial_user_properties)
            with self._collector.collecting(self._item, run_number):
                run = set_up_and_call(self._item, run_number)
            # The test's verdict rests on all its runs, so one run's failure is not a verdict.
            if ending_of(run.report) is Ending.FAILED_VERDICTS:
                set_ending(run.report, Ending.OTHER_ASSERTION)
            self._runs.append(run)
        return self._runs[run_number - 1]

    def run_until_decided(self, rule: RerunRule, first_round: FirstRound | None) -> RunReports:
        """Runs the test until the rule decides, records the verdict, and returns the run to log."""
        tally = Tally(rule)
        for run_number in chain.from_iterable(tally.waves()):
            run = self.get_or_run(run_number)
            if run.report.skipped:  # pytest reports an expected failure as skipped too.
                return run
            if _MET_MULTIRUN_ERROR in self._item.stash:
                undecided = replace(tally.series(), outcome=None)
                self._records.add(self._records.marked_test_record(undecided, run.message))
                return run
            tally.add([run.trial])
        return self._record_verdict(tally.series(), first_round)

    def _record_verdict(self, series: Series, first_round: FirstRound | None) -> RunReports:
        """Records the test as one case, and returns the run that stands for all its runs."""
        error = None
        if series.errors and not series.outcome:
            error = no_verdict_message("the test", series, "runs")
        record = self._records.marked_test_record(series, error)
        if series.outcome and first_round:
            as_recorded = self._records.with_test_fields(record)
            if first_round.is_missing_from_baseline(as_recorded):
                record = replace(record, standing="NEW")

        failed_reports = [run.report for run in self._runs if run.trial.passed is False]
        none_crashed = all(ending_of(report) is Ending.OTHER_ASSERTION for report in failed_reports)
        shown = merge_runs(self._records.add(record), self._runs)
        if series.outcome is Outcome.FAIL and none_crashed:
            set_ending(shown.report, Ending.FAILED_VERDICTS)  # A minimum pass rate may forgive it.
        return shown


def _with_causes(error: BaseException) -> list[BaseException]:
    """Returns the error, and all the errors that were being handled when it was raised."""
    errors = [error]
    cause = error.__context__
    while cause and cause not in errors:
        errors.append(cause)
        cause = cause.__context__
    return errors
