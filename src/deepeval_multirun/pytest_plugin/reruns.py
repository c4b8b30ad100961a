"""Runs a marked test as often as its marker asks for, and logs one set of reports."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun.engine.tally import Tally, no_verdict
from deepeval_multirun.pytest_plugin.cases import TestRecords
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of, is_ours, set_ending
from deepeval_multirun.pytest_plugin.marker import RerunRule, keeps_its_own_rule
from deepeval_multirun.pytest_plugin.outcome import run_to_show
from deepeval_multirun.pytest_plugin.run import (
    IS_MARKED,
    Attempt,
    deepevals_cache_off,
    renew,
    set_up_and_call,
    tear_down,
    undo_failed_setups,
)
from deepeval_multirun.stats.rules import Outcome

if TYPE_CHECKING:
    from deepeval_multirun.pytest_plugin.confirming.first_round import FirstRound

_OUR_ERROR = pytest.StashKey[bool]()
_ERRORS_OF_RUN = pytest.StashKey[list[BaseException]]()


class Reruns:
    def __init__(
        self,
        rules: dict[pytest.Item, RerunRule],
        collector: Collector,
        confirming: FirstRound | None,
    ) -> None:
        self._rules, self._collector, self._confirming = rules, collector, confirming
        self._wide_fixtures: dict[object, pytest.FixtureRequest] = {}
        for item in rules:
            item.stash[IS_MARKED] = True

    # Not `tryfirst`: that would pre-empt DeepEval's hook, which names its test cases.
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not (rule := self._rules.get(item)) or item.config.getoption("setuponly", False):
            return None
        runs, hooks = Runs(item, self._collector), item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        confirming = None if keeps_its_own_rule(item, rule) else self._confirming
        with deepevals_cache_off():
            shown = runs.get(1)
            if not (confirming and confirming.takes_marked(item, shown)):
                shown = runs.by(rule, confirming)
        for report in shown.reports:
            hooks.pytest_runtest_logreport(report=report)
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns = [tear_down(item, keeping=None if stopping else nextitem), *runs.teardowns]
        hooks.pytest_runtest_logreport(
            report=next((t for t in teardowns if t.failed), teardowns[0])
        )
        hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and item in self._rules:
            error = call.excinfo.value
            if is_ours(error):
                item.stash[_OUR_ERROR] = True
            if report.failed and call.when != "teardown":
                item.stash.setdefault(_ERRORS_OF_RUN, []).extend(_with_causes(error))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: object, request: pytest.FixtureRequest) -> None:
        if request.scope != "function":
            self._wide_fixtures[fixturedef] = request

    # The innermost wrapper, so that what the fixtures print is captured.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            if errors := item.stash.get(_ERRORS_OF_RUN, None):
                del item.stash[_ERRORS_OF_RUN]
                undo_failed_setups(item, errors, self._wide_fixtures)


class Runs:
    """The runs of one test. The last is left standing, for a teardown that knows the next test."""

    def __init__(self, item: pytest.Item, collector: Collector) -> None:
        self._item, self._collector = item, collector
        self._records: TestRecords = collector.records_of(item)
        self._made: list[Attempt] = []
        self.teardowns: list[pytest.TestReport] = []
        self._user_properties = list(item.user_properties)

    def get(self, number: int) -> Attempt:
        """Makes that run, if it is the next."""
        if number > len(self._made):
            if self._made:
                self.teardowns.append(tear_down(self._item, keeping=self._item.parent))
                renew(self._item, self._user_properties)
            with self._collector.watching(self._item, run=number):
                self._made.append(run := set_up_and_call(self._item, number))
            # The test's verdict rests on all its runs.
            if ending_of(run.report) is Ending.VERDICTS:
                set_ending(run.report, Ending.ASSERTION)
        return self._made[number - 1]

    def by(self, rule: RerunRule, confirming: FirstRound | None) -> Attempt:
        """Records the test's verdict under its marker, and gives the run that stands for it."""
        tally = Tally(rule)
        for number in chain.from_iterable(tally.waves()):
            if (run := self.get(number)).report.skipped:  # So is an expected failure.
                return run
            if _OUR_ERROR in self._item.stash:
                series = replace(tally.series(), outcome=None)
                self._records.add(self._records.of_marked_test(series, run.message))
                return run
            tally.add([run.trial])
        series = tally.series()
        error = (
            no_verdict("the test", series, "runs") if series.errors and not series.outcome else None
        )
        record = self._records.of_marked_test(series, error)
        if series.outcome and confirming and confirming.is_new(self._records.tied(record)):
            record = replace(record, standing="NEW")
        failed = [each.report for each in self._made if each.trial.passed is False]
        only_assertions = all(ending_of(report) is Ending.ASSERTION for report in failed)
        shown = run_to_show(self._records.add(record), self._made)
        if series.outcome is Outcome.FAIL and only_assertions:
            set_ending(shown.report, Ending.VERDICTS)  # So a minimum pass rate may forgive it.
        return shown


def _with_causes(error: BaseException) -> list[BaseException]:
    """The error, and all that were being handled when it was raised."""
    found = [error]
    while (cause := found[-1].__context__) and cause not in found:
        found.append(cause)
    return found
