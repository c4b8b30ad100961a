"""Takes records from running tests to the one process that writes. On in every pytest run."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from traceback import walk_stack
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from deepeval_multirun.errors import ConfigError, is_failed_verdict
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.recording import RunningTest, running

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from deepeval_multirun.pytest_plugin.cases import Cases
    from deepeval_multirun.pytest_plugin.outputs import Outputs
    from deepeval_multirun.records import Notice, Record
    from deepeval_multirun.results import Result

CHECK, VERDICT = "multirun_check", "multirun_verdict"
"""Set on the report of a failure that is no crash; and of one that is a case's verdict."""
EXCUSABLE = "multirun_excusable"
"""Set on a verdict, and its report, where confirming is to decide what becomes of the test."""
_BAD_SETTING = "multirun_bad_setting"
_CHANNEL = "multirun_channel"
_USAGE_ERROR = "multirun_usage_error"
_COLLECTED = "multirun_collected"
_IS_RERUN = pytest.StashKey[bool]()
_CASES = pytest.StashKey["Cases"]()
_IN_LOOP = (
    "This failure ended a loop, or a row of cases, so any further ones were never judged. "
    "Give each case a test of its own, with pytest.mark.parametrize."
)


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._to_controller = getattr(config, "workerinput", {}).pop(_CHANNEL, None)
        self.is_worker = hasattr(config, "workerinput")
        self._outputs: Outputs | None = None
        self._lock = threading.RLock()
        self._item: pytest.Item | None = None
        self._received: dict[int, tuple[Result, Record]] = {}
        self._held: list[AssertionError] | None = None
        """The failed verdicts that a test has been let past. None outside its own body."""
        self._expecting: list[object] = []
        """The `pytest.raises` blocks that the test is in. There a failure is raised at once."""
        self._ran: set[str] = set()
        self.collected: dict[str, list[str]] = {}
        """The node ids in each file and class, selected or not. Only a baseline needs them."""
        self._has_baseline = options.any_given(config, options.BASELINES)
        self._failures: list[pytest.TestReport | pytest.CollectReport] = []
        self._bad_settings: dict[str, str] = {}
        """The first test to meet each, which alone shows it."""
        self._lost_worker, self._start = False, time.monotonic()
        self._min_pass_rate = None
        if found := options.given(config, options.MIN_PASS_RATE):
            from deepeval_multirun.core.checks import Given

            with options.as_usage_error():
                self._min_pass_rate = Given(*found, typed=True).fraction(ends=True)
        with options.as_usage_error():
            self._may_hold = bool(found) or options.is_on(config, "multirun_confirm")

    def outputs(self) -> Outputs:
        if self._outputs is None:
            from deepeval_multirun.pytest_plugin.outputs import Outputs

            self._outputs = Outputs(self._config, self._min_pass_rate)
        return self._outputs

    def cases(self, item: pytest.Item) -> Cases:
        from deepeval_multirun.pytest_plugin.cases import Cases

        return item.stash.setdefault(_CASES, Cases(item, self._send))

    def watching(
        self,
        item: pytest.Item,
        run: int | None = None,
        into: Cases | None = None,
        excusable: Callable[[Record], bool] = lambda _: False,
    ) -> AbstractContextManager[None]:
        """Results made inside belong to `item`, or to one run of it."""
        item.stash[_IS_RERUN] = bool(run)

        def receive(result: Result | Notice) -> None:
            from deepeval_multirun.records import Notice

            with self._lock:  # A test may vote from several threads.
                if isinstance(result, Notice):
                    self._send(result)
                elif id(result) not in self._received:
                    record = (into or self.cases(item)).add(result.to_record(), run or _retry(item))
                    self._received[id(result)] = result, record

        def resampled() -> bool:
            return bool(run or _retry(item) or repeat_of(item))

        def hold(result: Result, error: AssertionError) -> bool:
            """A failure can be excused only if we see that it left no case unjudged."""
            if self._held is None or run or self._expecting or id(result) not in self._received:
                return False
            if excusable(self._received[id(result)][1]):
                vars(error)[EXCUSABLE] = True
                self._held.append(_as_if_raised_here(error))
            elif self._min_pass_rate is not None and all(EXCUSABLE in vars(e) for e in self._held):
                self._held.insert(0, _as_if_raised_here(error))
            return error in self._held

        return running(RunningTest(stable_id(item), receive, resampled, hold))

    def _noting_raises(self) -> AbstractContextManager[None]:
        if not self._may_hold:
            return nullcontext()
        from deepeval_multirun.pytest_plugin.raised import noting_raises

        return noting_raises(self._expecting)

    def _send(self, entry: Record | Notice) -> None:
        """One route with or without xdist, so both give the same records, with keys hidden."""
        from deepeval_multirun.storage.results_file import to_line

        message = to_line(entry)
        if self._to_controller:
            self._to_controller.send(message)
        else:
            self._deliver(message)

    def _deliver(self, message: str) -> None:
        with self._lock:  # Each worker's messages arrive in a thread of their own.
            self.outputs().receive(message)

    def refuse(self, error: pytest.UsageError) -> None:
        """Raised in an xdist worker, a usage error would look like a crash."""
        if not self.is_worker:
            raise error
        self._config.workeroutput[_USAGE_ERROR] = str(error)  # type: ignore[attr-defined]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._item = item
        with self.watching(item):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        held = self._held = []
        try:
            with self._noting_raises():
                yield
        except (AssertionError, pytest.fail.Exception, pytest.skip.Exception) as error:
            from deepeval_multirun.pytest_plugin.raised import is_crash

            # Without us the test would have ended at the held failure, and a minimum pass rate
            # forgives it as it would then. Where confirming may excuse it, any later one counts.
            timed_out = isinstance(error, pytest.fail.Exception) and is_crash(error)
            gave_up = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
            if not held or timed_out or (EXCUSABLE in vars(held[0]) and not gave_up):
                raise
            if is_failed_verdict(error):  # A second one.
                item.add_report_section("call", "by the minimum pass rate", _IN_LOOP)
                raise AssertionError(str(error)).with_traceback(error.__traceback__) from held[0]
        finally:
            self._held = None
        if held:
            raise held[0]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """What is put on the report reaches xdist's controller."""
        report = yield
        if call.excinfo and call.when == "call":
            from deepeval_multirun.pytest_plugin.raised import is_crash

            vars(report)[CHECK] = not is_crash(call.excinfo.value)
            # A rerun test's verdict rests on all its runs.
            if is_failed_verdict(call.excinfo.value) and not item.stash.get(_IS_RERUN, False):
                vars(report)[VERDICT] = True
            if EXCUSABLE in vars(call.excinfo.value):
                vars(report)[EXCUSABLE] = True
        if call.excinfo and isinstance(call.excinfo.value, ConfigError):
            vars(report)[_BAD_SETTING] = str(call.excinfo.value)
        return report

    # A wrapper, so as to come before the session counts the failure.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        cases = self._item and self._item.stash.get(_CASES, None)
        if cases and report.when == "teardown":
            report.user_properties.extend(cases.junit_properties())
        if cases and report.failed and self._min_pass_rate is not None:
            cases.forgive(report)
        if report.failed:
            self._failures.append(copy(report))
        if report.failed and hasattr(report, _BAD_SETTING) and not self.is_worker:
            first = self._bad_settings.setdefault(getattr(report, _BAD_SETTING), report.nodeid)
            if first != report.nodeid:
                report.longrepr = f"The same error as in {first}."
                self.outputs()  # Its summary gives the count.
        if report.when == "call" and self._has_baseline:
            self._ran.add(report.nodeid)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)  # Before --last-failed thins them out.
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.result and self._has_baseline:
            self.collected[report.nodeid] = [node.nodeid for node in report.result]
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures.append(report)

    @pytest.hookimpl(tryfirst=True)  # Before the JUnit file is written.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker:
            self._config.workeroutput[_COLLECTED] = self.collected  # type: ignore[attr-defined]
        if self._outputs:
            from deepeval_multirun.pytest_plugin.progress import Progress, Tests

            tests = Tests(self._config.rootpath, self.collected)
            seen = self._ran, self._failures, self._lost_worker, time.monotonic() - self._start
            self._outputs.finish(Progress(session, tests, *seen))

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._outputs:
            self._outputs.summarise(terminalreporter)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """A channel of our own: on a test's report, a record would wait for the test to end."""
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._deliver)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        from deepeval_multirun.engine.ledger import remove_ledger

        self._lost_worker |= bool(error)
        self._config.add_cleanup(lambda: remove_ledger(node.workerinput["testrunuid"]))
        output = getattr(node, "workeroutput", {})
        self.collected |= output.get(_COLLECTED, {})
        if message := output.get(_USAGE_ERROR):
            raise pytest.UsageError(message)


def _as_if_raised_here(error: AssertionError) -> AssertionError:
    """So that pytest shows the line of the test."""
    traceback = None
    for frame, line in walk_stack(None):
        traceback = TracebackType(traceback, frame, frame.f_lasti, line)
    return error.with_traceback(traceback)


def _retry(item: pytest.Item) -> int | None:
    """Which of pytest-rerunfailures' attempts this is, from the second on."""
    attempt: int = getattr(item, "execution_count", 1)
    return attempt if attempt > 1 else None


def repeat_of(item: pytest.Item) -> int | None:
    """Which of pytest-repeat's repeats this is, from 1."""
    step = parameters(item).get("__pytest_repeat_step_number")
    return None if step is None else int(step) + 1


def parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def stable_id(item: pytest.Item) -> str:
    """The node id without the "@group" that xdist's loadgroup mode appends."""
    node_id = item.nodeid
    return (
        node_id if node_id.endswith(item.name) or "@" not in node_id else node_id.rpartition("@")[0]
    )
