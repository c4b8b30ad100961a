"""Makes one run of a test, isolated from its other runs, and handles the reports that result.

Both the llm marker and confirming run a test several times, but must show pytest a single outcome.
pytest has no public interface for that, so this module uses its private functions and attributes.
One further run is `tear_down`, `reset_for_next_run` and then `set_up_and_call`.
"""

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
from deepeval_multirun.pytest_plugin.collector import TIMEOUT_SETTINGS
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of, set_ending
from deepeval_multirun.pytest_plugin.run_numbers import numbered_run
from deepeval_multirun.records import Trial

IS_MARKED = pytest.StashKey[bool]()
"""Set on a test that has the llm marker and is not excluded from reruns."""


@dataclass(frozen=True)
class RunReports:
    """pytest's reports of one run, which have not been logged."""

    reports: list[pytest.TestReport]
    """The report of the setup and, if that passed, the report of the call."""

    @property
    def report(self) -> pytest.TestReport:
        """The report that says how the run ended."""
        return self.reports[-1]

    @property
    def message(self) -> str:
        """The message of the run's failure, made safe to print."""
        crash = getattr(self.report.longrepr, "reprcrash", None)
        return for_terminal(crash.message if crash else self.report.longreprtext, 4_000)

    @property
    def trial(self) -> Trial:
        """The run as a trial. A failed setup is an error, and so neither a pass nor a failure."""
        if self.report.when == "setup":
            return Trial(error=self.message)
        # A strict xfail turns a pass into a failure, but is about all the runs and not this one.
        passed_under_strict_xfail = str(self.report.longrepr).startswith("[XPASS(strict)]")
        if self.report.passed or passed_under_strict_xfail:
            return Trial(passed=True)
        return Trial(passed=False, reason=self.message)


# Running a test.


def set_up_and_call(item: pytest.Item, run_number: int) -> RunReports:
    """Sets the test up and calls it, without logging. A failed subtest fails the run."""
    with (
        numbered_run(item, run_number),
        _flaky_marker_hidden(item),
        _capturing_subtest_reports(item) as subtest_reports,
    ):
        reports = [call_and_report(item, "setup", log=False)]
        if reports[0].passed:
            reports.append(call_and_report(item, "call", log=False))
    run = RunReports(reports)
    failed_subtests = [report for report in subtest_reports if report.failed]
    if failed_subtests and ending_of(run.report) not in (Ending.OTHER_ASSERTION, Ending.CRASH):
        _fail_as_subtest(run.report, failed_subtests[0])
    return run


def _fail_as_subtest(report: pytest.TestReport, subtest_report: pytest.TestReport) -> None:
    report.outcome = "failed"
    report.longrepr = subtest_report.longrepr
    vars(report).pop("wasxfail", None)
    has_crashed = ending_of(subtest_report) is Ending.CRASH
    set_ending(report, Ending.CRASH if has_crashed else Ending.OTHER_ASSERTION)


def tear_down(item: Any, keeping: object) -> pytest.TestReport:
    """Tears down all that the node `keeping` does not need, and returns the unlogged report.

    That node is the test's parent before another run, and the next test after the last run.
    """
    report = call_and_report(item, "teardown", log=False, nextitem=keeping)
    if hasattr(item, "_request"):  # pytest's own protocol releases the fixtures' values so.
        item._request = False
        item.funcargs = None
    return report


def tear_down_last_run(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport:
    """Tears down what the next test does not need, or everything if the session is stopping."""
    is_stopping = item.session.shouldfail or item.session.shouldstop
    return tear_down(item, keeping=None if is_stopping else nextitem)


def reset_for_next_run(item: Any, initial_user_properties: list[tuple[str, object]]) -> None:
    """Clears what the last run left: its fixtures, captured output, class instance and timer."""
    if hasattr(item, "_request"):
        item._initrequest()
    item._report_sections.clear()
    item.user_properties[:] = initial_user_properties
    if getattr(item, "cls", None):
        vars(item).pop("_instance", None)
        item._obj = None
    # pytest-timeout sets one timer for the whole test, and drops it at the first failure.
    timeout = item.stash.get(TIMEOUT_SETTINGS, None)
    if timeout and not timeout.func_only:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=timeout)


@contextmanager
def keeping_shared_fixtures(item: Any) -> Iterator[None]:
    """Makes a teardown in the block end only the test's own fixtures, whatever test is next."""
    setup_state = item.session._setupstate
    tear_down_to = setup_state.teardown_exact
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(setup_state), "teardown_exact", lambda _: tear_down_to(item.parent))
        yield


def undo_failed_setups(
    item: Any, errors: Collection[BaseException], fixtures: Mapping[Any, pytest.FixtureRequest]
) -> None:
    """Tears down each fixture or node whose setup raised one of the errors.

    pytest caches such an error, and would otherwise raise it again in every run.
    """

    def is_among_errors(cached_failure: object) -> bool:
        # pytest 8.0 caches the bare error, and later releases a tuple with its traceback.
        cached_error = cached_failure[0] if isinstance(cached_failure, tuple) else cached_failure
        return any(cached_error is error for error in errors)

    setup_state = item.session._setupstate
    with ExitStack() as teardowns:
        # A package's setup_module is not a fixture, so its failure is cached on the node.
        for node, (_, cached_failure) in setup_state.stack.items():
            if is_among_errors(cached_failure):
                teardowns.callback(setup_state.teardown_exact, node.parent)
        for fixture, request in fixtures.items():
            # `cached_result` is (value, cache key, failure).
            if fixture.cached_result and is_among_errors(fixture.cached_result[2]):
                teardowns.callback(fixture.finish, request)


def deepeval_cache_off() -> AbstractContextManager[None]:
    """Switches off DeepEval's own cache, which would replay the first run's result to the rest."""
    if "deepeval" not in sys.modules:
        return nullcontext()
    # Imported here, so that a suite that does not use DeepEval never loads it.
    from deepeval_multirun.adapter.runner_cache import cache_off

    return cache_off()


@contextmanager
def _flaky_marker_hidden(item: pytest.Item) -> Iterator[None]:
    """Hides the `flaky` marker from pytest-retry, which would retry while the report is made."""
    get_closest_marker = item.get_closest_marker

    def get_marker_unless_flaky(name: str, default: Any = None) -> Any:
        return default if name == "flaky" else get_closest_marker(name, default)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item), "get_closest_marker", get_marker_unless_flaky)
        yield


# Holding reports back.


@contextmanager
def holding_back_reports(
    item: pytest.Item, hold_back: Callable[[pytest.TestReport], bool]
) -> Iterator[None]:
    """Keeps from every plugin those of the test's reports for which `hold_back` returns True.

    If the teardown's report is held back, no plugin hears that the test has finished either.
    """
    original_hooks_for = item.session.gethookproxy
    filtering_hooks = _ReportFilteringHooks(item.ihook, hold_back)

    def hooks_for(path: Path) -> object:
        return filtering_hooks if path == item.path else original_hooks_for(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(item.session), "gethookproxy", hooks_for)
        yield


class _ReportFilteringHooks:
    """Stands in for a test's `ihook`, and passes on every hook call but the held-back reports."""

    def __init__(self, hooks: Any, hold_back: Callable[[pytest.TestReport], bool]) -> None:
        self._hooks = hooks
        self._hold_back = hold_back
        self._teardown_is_held = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_held = self._hold_back(report)
        self._teardown_is_held = is_held and report.when == "teardown"
        if not is_held:
            self._hooks.pytest_runtest_logreport(report=report)

    def pytest_runtest_logfinish(self, **arguments: object) -> None:
        if not self._teardown_is_held:
            self._hooks.pytest_runtest_logfinish(**arguments)


@contextmanager
def _capturing_subtest_reports(item: pytest.Item) -> Iterator[list[pytest.TestReport]]:
    """Collects the reports of subtests, which log themselves even in a run that is not logged."""
    captured: list[pytest.TestReport] = []

    def capture(report: pytest.TestReport) -> bool:
        captured.append(report)
        return True

    with holding_back_reports(item, capture):
        yield captured
    # pytest 9 also counts failed subtests, and would fail the test for those of any of its runs.
    subtests_plugin = item.config.pluginmanager.get_plugin("subtests")
    if failed_subtests_key := getattr(subtests_plugin, "failed_subtests_key", None):
        item.config.stash[failed_subtests_key].clear()


# Editing reports, and sending them to another process.


def add_headline(report: pytest.TestReport, text: str) -> None:
    """Puts the text's first line before the failure's message, and all of it in a section."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        crash.message = f"{text.splitlines()[0].rstrip('.')}: {crash.message}"
    add_section(report, "llm", text)


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    """Adds the text after the report's traceback. A report that has none gets no title."""
    if add_to_traceback := getattr(report.longrepr, "addsection", None):
        add_to_traceback(title, text)
    else:
        report.longrepr = f"{report.longreprtext}\n\n{text}".strip()


def report_to_plain(report: pytest.TestReport, config: pytest.Config) -> Any:
    """Returns the report as values that JSON can carry."""
    return config.hook.pytest_report_to_serializable(config=config, report=report)


def report_from_plain(plain: Any, config: pytest.Config) -> pytest.TestReport:
    """Rebuilds a report that has been through JSON, where its tuples became lists."""
    plain["location"] = tuple(plain["location"])
    if isinstance(plain["longrepr"], list):
        plain["longrepr"] = tuple(plain["longrepr"])
    for name in ("sections", "user_properties"):
        plain[name] = [tuple(pair) for pair in plain[name]]
    report: pytest.TestReport = config.hook.pytest_report_from_serializable(
        config=config, data=plain
    )
    return report
