"""Takes records from running tests to the one process that writes. On in every pytest run."""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from deepeval_multirun.errors import is_failed_verdict
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.recording import RunningTest, running

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from deepeval_multirun.pytest_plugin.outputs import Outputs
    from deepeval_multirun.records import Notice, Record
    from deepeval_multirun.results import Result

REPEAT_STEP = "__pytest_repeat_step_number"
_CHANNEL = "multirun_channel"
_USAGE_ERROR = "multirun_usage_error"
_COLLECTED = "multirun_collected"
_IS_RERUN = pytest.StashKey[bool]()


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._to_controller = getattr(config, "workerinput", {}).pop(_CHANNEL, None)
        self.is_worker = hasattr(config, "workerinput")
        self._outputs: Outputs | None = None
        self._lock = threading.RLock()
        self._received: dict[int, Result] = {}
        self._noticed: set[Notice] = set()
        self._of_this_test: list[Record] = []
        self._keys_of_this_test: set[str] = set()
        self._ran: set[str] = set()
        self._children: dict[str, list[str]] = {}
        self._failures: list[pytest.TestReport | pytest.CollectReport] = []
        self._lost_worker = False
        self._min_pass_rate = None
        if options.given(config, options.MIN_PASS_RATE):
            from deepeval_multirun.pytest_plugin.pass_rate import minimum

            with options.as_usage_error():
                self._min_pass_rate = minimum(config)

    def outputs(self) -> Outputs:
        if self._outputs is None:
            from deepeval_multirun.pytest_plugin.outputs import Outputs

            self._outputs = Outputs(self._config, self._min_pass_rate)
        return self._outputs

    def watching(self, item: pytest.Item, run: int | None = None) -> AbstractContextManager[None]:
        """Results made inside belong to `item`, or to one run of it."""
        item.stash[_IS_RERUN] = bool(run)

        def receive(result: Result | Notice) -> None:
            from deepeval_multirun.records import Notice

            with self._lock:  # A test may vote from several threads.
                if isinstance(result, Notice):
                    if result not in self._noticed:
                        self._noticed.add(result)
                        self._send(result)
                elif id(result) not in self._received:
                    self._received[id(result)] = result
                    self.add(item, result.to_record(), run or _retry(item))

        def resampled() -> bool:
            return bool(run or _retry(item) or _repeat(item))

        return running(RunningTest(stable_id(item), receive, resampled))

    def add(self, item: pytest.Item, record: Record, run: int | None = None) -> None:
        from deepeval_multirun.engine.origin import origin
        from deepeval_multirun.engine.run import current_run
        from deepeval_multirun.pytest_plugin.identity import question_of, tied

        record = replace(record, origin=record.origin or origin(current_run().id))
        if record.kind == "reruns":
            record = replace(record, case=question_of(parameters(item), self._of_this_test))
        record = tied(record, stable_id(item), run, _repeat(item), self._keys_of_this_test)
        self._of_this_test.append(record)
        self._send(record)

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
        self._of_this_test, self._keys_of_this_test = [], set()
        with self.watching(item):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Says what kind of failure it is on the report, which reaches xdist's controller."""
        report = yield
        if call.excinfo and call.when == "call":
            from deepeval_multirun.pytest_plugin.raised import broke_a_loop, is_crash

            if is_crash(call.excinfo.value):
                vars(report)["multirun_crash"] = True
            # A rerun test's verdict rests on all its runs.
            elif is_failed_verdict(call.excinfo.value) and not item.stash.get(_IS_RERUN, False):
                vars(report)["multirun_verdict"] = True
                if self._min_pass_rate is not None:
                    vars(report)["multirun_in_loop"] = broke_a_loop(call.excinfo.value, item.path)
        return report

    # A wrapper, so as to come before the session counts the failure.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if report.failed and self._min_pass_rate is not None:
            from deepeval_multirun.pytest_plugin.pass_rate import forgive

            forgive(report, self._of_this_test)
        if report.when == "teardown" and self._of_this_test:
            from deepeval_multirun.pytest_plugin.junit import junit_properties

            report.user_properties.extend(junit_properties(self._of_this_test))
        if report.failed:
            self._failures.append(report)
        if report.when == "call":
            self._ran.add(report.nodeid)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)  # Before --last-failed thins them out.
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.result:
            self._children[report.nodeid] = [node.nodeid for node in report.result]
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures.append(report)

    @pytest.hookimpl(tryfirst=True)  # Before the JUnit file is written.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker and options.any_given(self._config, options.FILES):
            self._config.workeroutput[_COLLECTED] = self._children  # type: ignore[attr-defined]
        if self._outputs:
            from deepeval_multirun.pytest_plugin.progress import Progress

            seen = self._children, self._ran, self._failures, self._lost_worker
            self._outputs.finish(Progress(session, *seen))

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
        self._children |= output.get(_COLLECTED, {})
        if message := output.get(_USAGE_ERROR):
            raise pytest.UsageError(message)


def _retry(item: pytest.Item) -> int | None:
    """Which of pytest-rerunfailures' attempts this is, from the second on."""
    attempt: int = getattr(item, "execution_count", 1)
    return attempt if attempt > 1 else None


def _repeat(item: pytest.Item) -> int | None:
    """Which of pytest-repeat's repeats this is, from 1."""
    step = parameters(item).get(REPEAT_STEP)
    return None if step is None else int(step) + 1


def parameters(item: pytest.Item) -> dict[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def stable_id(item: pytest.Item) -> str:
    """The node id without the "@group" that xdist's loadgroup mode appends."""
    node_id = item.nodeid
    return (
        node_id if node_id.endswith(item.name) or "@" not in node_id else node_id.rpartition("@")[0]
    )
