"""One run of a test, isolated from the others and logged nowhere. All use of pytest's internals."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import call_and_report

from deepeval_multirun.core.text import for_terminal
from deepeval_multirun.pytest_plugin.collector import TIMEOUT
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of, set_ending
from deepeval_multirun.pytest_plugin.repeats import as_run
from deepeval_multirun.records import Trial

IS_MARKED = pytest.StashKey[bool]()
"""Set on a test that its llm marker reruns."""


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
        return for_terminal(crash.message if crash else self.report.longreprtext, 4_000)

    @property
    def trial(self) -> Trial:
        if self.report.when == "setup":
            return Trial(error=self.message)
        # The test did pass. A strict xfail judges the outcome of all the runs, not of this one.
        if self.report.passed or str(self.report.longrepr).startswith("[XPASS(strict)]"):
            return Trial(passed=True)
        return Trial(passed=False, reason=self.message)


def set_up_and_call(item: pytest.Item, number: int) -> Attempt:
    with as_run(item, number), _flaky_marker_hidden(item), _subtest_reports(item) as subtests:
        reports = [call_and_report(item, "setup", log=False)]
        if reports[0].passed:
            reports.append(call_and_report(item, "call", log=False))
    failed = next((report for report in subtests if report.failed), None)
    if failed and ending_of(reports[-1]) not in (Ending.ASSERTION, Ending.CRASH):
        reports[-1].outcome, reports[-1].longrepr = "failed", failed.longrepr
        vars(reports[-1]).pop("wasxfail", None)
        crashed = ending_of(failed) is Ending.CRASH
        set_ending(reports[-1], Ending.CRASH if crashed else Ending.ASSERTION)
    return Attempt(reports)


def tear_down(item: Any, keeping: object) -> pytest.TestReport:
    """Tear down all that the node `keeping` does not need: the next test, or the test's parent."""
    report = call_and_report(item, "teardown", log=False, nextitem=keeping)
    if hasattr(item, "_request"):
        item._request, item.funcargs = False, None
    return report


def renew(item: Any, user_properties: list[tuple[str, object]]) -> None:
    """Forget the last run: its fixtures, output, timer and instance of the test's class."""
    if hasattr(item, "_request"):
        item._initrequest()
    item._report_sections.clear()
    item.user_properties[:] = user_properties
    if getattr(item, "cls", None):
        vars(item).pop("_instance", None)
        item._obj = None
    # pytest-timeout sets one timer for the test, and drops it at the first failure.
    if (settings := item.stash.get(TIMEOUT, None)) and not settings.func_only:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)


@contextmanager
def keeping_wide_fixtures(item: Any) -> Iterator[None]:
    """A teardown inside ends only the test's own fixtures, whichever test comes next."""
    state = item.session._setupstate
    tear_down_to = state.teardown_exact
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(state), "teardown_exact", lambda _: tear_down_to(item.parent))
        yield


def deepevals_cache_off() -> AbstractContextManager[None]:
    """DeepEval's own cache would replay the first run's result to every other."""
    if "deepeval" not in sys.modules:
        return nullcontext()
    from deepeval_multirun.adapter.runner_cache import cache_off

    return cache_off()


def report_to_plain(report: pytest.TestReport, config: pytest.Config) -> Any:
    return config.hook.pytest_report_to_serializable(config=config, report=report)


def report_from_plain(plain: Any, config: pytest.Config) -> pytest.TestReport:
    """Takes a report that has been through JSON, where its tuples became lists."""
    plain["location"] = tuple(plain["location"])
    if isinstance(plain["longrepr"], list):
        plain["longrepr"] = tuple(plain["longrepr"])
    for name in ("sections", "user_properties"):
        plain[name] = list(map(tuple, plain[name]))
    report: pytest.TestReport = config.hook.pytest_report_from_serializable(
        config=config, data=plain
    )
    return report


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
    def __init__(self, hooks: Any, holds_back: Callable[[pytest.TestReport], bool]) -> None:
        self._hooks, self._holds_back = hooks, holds_back
        self._held_teardown = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        held = self._holds_back(report)
        self._held_teardown = held and report.when == "teardown"
        if not held:
            self._hooks.pytest_runtest_logreport(report=report)

    def pytest_runtest_logfinish(self, **arguments: object) -> None:
        if not self._held_teardown:
            self._hooks.pytest_runtest_logfinish(**arguments)


@contextmanager
def holding_back_reports(
    item: pytest.Item, holds_back: Callable[[pytest.TestReport], bool]
) -> Iterator[None]:
    """No plugin hears of the test's reports that `holds_back` takes, nor then of its end."""
    hooks_for, holding = item.session.gethookproxy, _HoldingHooks(item.ihook, holds_back)

    def hooks_at(path: Path) -> object:
        return holding if path == item.path else hooks_for(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item.session), "gethookproxy", hooks_at)
        yield


@contextmanager
def _subtest_reports(item: pytest.Item) -> Iterator[list[pytest.TestReport]]:
    """Subtests log their own reports whatever `log` says, so hold them back."""
    held: list[pytest.TestReport] = []

    def hold(report: pytest.TestReport) -> bool:
        held.append(report)
        return True

    with holding_back_reports(item, hold):
        yield held
    # pytest 9 would also fail a test for the failed subtests of any of its runs.
    subtests = item.config.pluginmanager.get_plugin("subtests")
    if key := getattr(subtests, "failed_subtests_key", None):
        item.config.stash[key].clear()
