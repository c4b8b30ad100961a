"""Runs a marked test until its rule is satisfied, and logs one set of reports."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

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
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Outcome

_OUR_ERROR = pytest.StashKey[bool]()
_ERRORS_OF_RUN = pytest.StashKey[list[BaseException]]()
_TIMEOUT = pytest.StashKey[Any]()


class Reruns:
    def __init__(self, rules: dict[pytest.Item, RerunRule], collector: Collector) -> None:
        self._rules, self._collector = rules, collector
        self._wide_fixtures: dict[object, pytest.FixtureRequest] = {}

    # Not `tryfirst`: that would pre-empt DeepEval's hook, which names its test cases.
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if item not in self._rules or item.config.getoption("setuponly", False):
            return None
        hooks = item.ihook
        hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        tally = Tally(self._rules[item])
        with _deepeval_cache_off():
            runs, teardowns = self._run_all(item, tally)
        for report in self._conclude(item, tally, runs).reports:
            hooks.pytest_runtest_logreport(report=report)
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.insert(0, tear_down(item, keeping=None if stopping else nextitem))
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

    def _run_all(
        self, item: pytest.Item, tally: Tally
    ) -> tuple[list[Attempt], list[pytest.TestReport]]:
        """The last run is left standing, for a teardown that knows the next test."""
        runs: list[Attempt] = []
        teardowns = []
        user_properties = list(item.user_properties)
        for number in chain.from_iterable(tally.waves()):
            if runs:
                teardowns.append(tear_down(item, keeping=item.parent))
                renew(item, user_properties)
                _restart_timeout(item)
            with self._collector.watching(item, run=number):
                runs.append(run := set_up_and_call(item))
            if run.report.skipped or _OUR_ERROR in item.stash:
                break
            tally.add([run.trial])
        return runs, teardowns

    def _conclude(self, item: pytest.Item, tally: Tally, runs: list[Attempt]) -> Attempt:
        """Record the test, and give the run whose reports stand for it."""
        last, series = runs[-1], tally.series()
        if last.report.skipped:  # An expected failure is reported as skipped too.
            return last
        ended = _OUR_ERROR in item.stash
        error = None
        if ended:
            series, error = replace(series, outcome=None), last.message
        elif not series.outcome:
            error = no_verdict("the test", series, "runs")
        cases = self._collector.cases(item)
        record = Record.of_one(stable_id(item), "reruns", series, error=error)
        cases.add(replace(record, case=cases.question()))
        shown = last if ended else run_to_show(record, runs)
        crashed = any(r.trial.passed is False and not getattr(r.report, CHECK, False) for r in runs)
        if series.outcome is Outcome.FAIL and not crashed:
            # The only kind of failure that --multirun-min-pass-rate may excuse.
            vars(shown.report)[VERDICT] = True
        return shown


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
