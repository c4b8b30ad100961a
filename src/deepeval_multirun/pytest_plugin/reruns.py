"""Runs a test as often as its marker, or confirming, asks for, and logs one set of reports."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pytest

from deepeval_multirun.engine.tally import Tally, no_verdict
from deepeval_multirun.pytest_plugin.collector import CHECK, VERDICT, Collector, stable_id
from deepeval_multirun.pytest_plugin.marker import RerunRule
from deepeval_multirun.pytest_plugin.outcome import run_to_show
from deepeval_multirun.pytest_plugin.raised import is_ours, with_causes
from deepeval_multirun.pytest_plugin.run import (
    Attempt,
    renew,
    set_up_and_call,
    tear_down,
    undo_failed_setups,
)
from deepeval_multirun.records import Record, Series, Standing
from deepeval_multirun.stats.rules import Outcome

if TYPE_CHECKING:
    from deepeval_multirun.pytest_plugin.confirming import Confirming

_OUR_ERROR = pytest.StashKey[bool]()
_ERRORS_OF_RUN = pytest.StashKey[list[BaseException]]()
_TIMEOUT = pytest.StashKey[Any]()


class Reruns:
    def __init__(
        self,
        rules: dict[pytest.Item, RerunRule],
        collector: Collector,
        confirming: Confirming | None,
    ) -> None:
        self._rules, self._collector, self._confirming = rules, collector, confirming
        self._wide_fixtures: dict[object, pytest.FixtureRequest] = {}

    # Not `tryfirst`: that would pre-empt DeepEval's hook, which names its test cases.
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        rule, runs = self._rules.get(item), Runs(item, self._collector)
        confirming = (
            self._confirming if self._confirming and self._confirming.takes(item, rule) else None
        )
        if not (rule or confirming) or item.config.getoption("setuponly", False):
            return None
        hooks = item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        with _deepeval_cache_off():
            if rule:
                shown = confirming.marked(runs, rule) if confirming else runs.by(rule)
            elif confirming:
                shown = confirming.unmarked(runs)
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
                item.stash.setdefault(_ERRORS_OF_RUN, []).extend(with_causes(error))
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

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        item.stash[_TIMEOUT] = settings


class Runs:
    """The runs of one test. The last is left standing, for a teardown that knows the next test."""

    def __init__(self, item: pytest.Item, collector: Collector) -> None:
        self.item, self._collector = item, collector
        self.made: list[Attempt] = []
        self.teardowns: list[pytest.TestReport] = []
        self._user_properties = list(item.user_properties)

    def get(self, number: int, watching: AbstractContextManager[None] | None = None) -> Attempt:
        """Makes that run, if it is the next."""
        if number > len(self.made):
            if self.made:
                self.teardowns.append(tear_down(self.item, keeping=self.item.parent))
                renew(self.item, self._user_properties)
                _restart_timeout(self.item)
            with watching or self._collector.watching(self.item, run=number):
                self.made.append(set_up_and_call(self.item))
        return self.made[number - 1]

    def by(self, rule: RerunRule, standing: Standing | None = None) -> Attempt:
        """Record the test's verdict under its marker, and give the run that stands for it."""
        tally = Tally(rule)
        for number in chain.from_iterable(tally.waves()):
            if (run := self.get(number)).report.skipped:  # So is an expected failure.
                return run
            if _OUR_ERROR in self.item.stash:
                return self.ended(tally)
            tally.add([run.trial])
        series = tally.series()
        record = replace(self.record(series), standing=standing if series.outcome else None)
        shown = run_to_show(self._collector.cases(self.item).add(record), self.made)
        failed = (each.report for each in self.made if each.trial.passed is False)
        if series.outcome is Outcome.FAIL and all(getattr(each, CHECK, False) for each in failed):
            # The only kind of failure that --multirun-min-pass-rate may excuse.
            vars(shown.report)[VERDICT] = True
        return shown

    def ended(self, tally: Tally) -> Attempt:
        """By its last run's error, with no verdict."""
        record = self.record(replace(tally.series(), outcome=None), self.made[-1].message)
        self._collector.cases(self.item).add(record)
        return self.made[-1]

    def record(self, series: Series, error: str | None = None) -> Record:
        if not (error or series.outcome) and series.errors:
            error = no_verdict("the test", series, "runs")
        record = Record.of_one(stable_id(self.item), "reruns", series, error=error)
        return self._collector.cases(self.item).identified(record)


def _restart_timeout(item: pytest.Item) -> None:
    """pytest-timeout sets one timer for the test, and drops it at the first failure."""
    if (settings := item.stash.get(_TIMEOUT, None)) and not settings.func_only:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)


def _deepeval_cache_off() -> AbstractContextManager[None]:
    if "deepeval" not in sys.modules:
        return nullcontext()
    from deepeval_multirun.adapter.runner_cache import cache_off

    return cache_off()
