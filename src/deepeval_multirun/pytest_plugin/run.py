"""One run of a test, isolated from the others and logged nowhere. All use of pytest's internals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pytest
from _pytest.runner import call_and_report

from deepeval_multirun.core.text import printable
from deepeval_multirun.pytest_plugin.collector import CHECK, EXCUSABLE, VERDICT
from deepeval_multirun.records import Trial


@dataclass(frozen=True)
class Attempt:
    reports: list[pytest.TestReport]
    """Of the setup and, if that passed, of the call."""

    @property
    def report(self) -> pytest.TestReport:
        return self.reports[-1]

    @property
    def message(self) -> str:
        crash = getattr(self.report.longrepr, "reprcrash", None)
        return printable(crash.message if crash else self.report.longreprtext, 4_000)

    @property
    def trial(self) -> Trial:
        if self.report.when == "setup":
            return Trial(error=self.message)
        # The test did pass. A strict xfail judges the outcome of all the runs, not of this one.
        if self.report.passed or str(self.report.longrepr).startswith("[XPASS(strict)]"):
            return Trial(passed=True)
        return Trial(passed=False, reason=self.message)


def set_up_and_call(item: pytest.Item) -> Attempt:
    with _flaky_marker_hidden(item), _subtest_reports(item) as subtests:
        reports = [call_and_report(item, "setup", log=False)]
        if reports[0].passed:
            reports.append(call_and_report(item, "call", log=False))
    failed = next((report for report in subtests if report.failed), None)
    if failed and (reports[-1].passed or vars(reports[-1]).pop(EXCUSABLE, False)):
        vars(reports[-1]).pop(VERDICT, None)
        reports[-1].outcome, reports[-1].longrepr = "failed", failed.longrepr
        vars(reports[-1])[CHECK] = getattr(failed, CHECK, False)
    return Attempt(reports)


def tear_down(item: Any, keeping: object) -> pytest.TestReport:
    """Tear down all that the node `keeping` does not need: the next test, or the test's parent."""
    report = call_and_report(item, "teardown", log=False, nextitem=keeping)
    if hasattr(item, "_request"):
        item._request, item.funcargs = False, None
    return report


def renew(item: Any, user_properties: list[tuple[str, object]]) -> None:
    """Forget the last run: its fixtures, its output and its instance of the test's class."""
    if hasattr(item, "_request"):
        item._initrequest()
    item._report_sections.clear()
    item.user_properties[:] = user_properties
    if getattr(item, "cls", None):
        vars(item).pop("_instance", None)
        item._obj = None


def undo_failed_setups(
    item: Any, errors: Collection[BaseException], fixtures: Mapping[Any, pytest.FixtureRequest]
) -> None:
    """Tear down whatever raised `errors` in its setup, or pytest would replay them to each run."""

    def raised(failure: object) -> bool:
        error = failure[0] if isinstance(failure, tuple) else failure  # Bare in pytest 8.0.
        return any(error is each for each in errors)

    state = item.session._setupstate
    with ExitStack() as teardowns:
        # A package's setup_module is not a fixture.
        for node, (_, failure) in state.stack.items():
            if raised(failure):
                teardowns.callback(state.teardown_exact, node.parent)
        for fixture, request in fixtures.items():
            if fixture.cached_result and raised(fixture.cached_result[2]):
                teardowns.callback(fixture.finish, request)


@contextmanager
def _flaky_marker_hidden(item: pytest.Item) -> Iterator[None]:
    """pytest-retry retries while the report is being made, if it finds this marker."""
    closest = item.get_closest_marker

    def unless_flaky(name: str, default: Any = None) -> Any:
        return default if name == "flaky" else closest(name, default)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item), "get_closest_marker", unless_flaky)
        yield


class _HoldingHooks:
    def __init__(self, hooks: object, held: list[pytest.TestReport]) -> None:
        self._hooks, self._held = hooks, held

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._held.append(report)


@contextmanager
def _subtest_reports(item: pytest.Item) -> Iterator[list[pytest.TestReport]]:
    """Subtests log their own reports whatever `log` says, so hold them back."""
    held: list[pytest.TestReport] = []
    hooks_for = item.session.gethookproxy
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            vars(item.session), "gethookproxy", lambda at: _HoldingHooks(hooks_for(at), held)
        )
        yield held
    # pytest 9 would also fail a test for the failed subtests of any of its runs.
    subtests = item.config.pluginmanager.get_plugin("subtests")
    if key := getattr(subtests, "failed_subtests_key", None):
        item.config.stash[key].clear()
