"""Carries records from running tests to the one process that writes files and the summary.

A result takes this route:

    recording.record -> Collector.running_test -> TestRecords.add -> Collector.send
        -> (from a worker: a channel to the controller) -> SessionResults.receive

A *worker* is an xdist worker or a round of confirming, and the *controller* is the process that
started it. Without workers, one process does both jobs.

The collector is registered in every pytest session. To keep pytest's start-up cheap, it imports
its parts inside functions, when a test first needs them.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Generator
from contextlib import AbstractContextManager
from copy import copy
from typing import TYPE_CHECKING, Any, cast

import pytest

from deepeval_multirun.errors import ConfigError
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.recording import RunningTest, as_running_test

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from deepeval_multirun.gate.must_pass import MustPass
    from deepeval_multirun.pytest_plugin.case_records import TestRecords
    from deepeval_multirun.pytest_plugin.deferred_failures import DeferredFailures
    from deepeval_multirun.pytest_plugin.ending import Report
    from deepeval_multirun.pytest_plugin.identity import TestIdentity
    from deepeval_multirun.pytest_plugin.inventory import Inventory
    from deepeval_multirun.pytest_plugin.session_results import SessionResults
    from deepeval_multirun.records import Notice, Record
    from deepeval_multirun.results import Result

COLLECTOR = pytest.StashKey["Collector"]()
COLLECTOR_PLUGIN = "multirun-collector"
"""The collector's name in pytest. `session_results.py` repeats it, as it cannot import this."""
RECORDS_CHANNEL = "multirun_channel"
"""The key, in a worker's input, of the channel that carries its records to the controller."""
TIMEOUT_SETTINGS = pytest.StashKey[Any]()
"""The settings of a test's pytest-timeout timer, kept so that each run can restart the timer."""

_BAD_SETTING = "multirun_bad_setting"
"""The attribute of a report that holds the message of the ConfigError that failed the test."""
_USAGE_ERROR = "multirun_usage_error"
"""The key, in a worker's output, of a usage error that the controller is to raise."""


class Collector:
    """The plugin that receives every test's results, and owns the parts that the others share."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._start_time = time.monotonic()
        self.is_worker = hasattr(config, "workerinput")
        self._to_controller = getattr(config, "workerinput", {}).pop(RECORDS_CHANNEL, None)
        self.lock = threading.RLock()
        """Guards the records. Tests may vote in threads, and workers' messages arrive in others."""
        self.current_records: TestRecords | None = None
        """The records of the test that is running, or whose reports are being logged."""
        self._session_results: SessionResults | None = None
        self._received_by_id: dict[int, Result] = {}
        self._failed_reports: list[Report] = []
        self._first_test_by_bad_setting: dict[str, str] = {}
        self._was_interrupted = False

        self._min_pass_rate: float | None = None
        if option := options.lookup(config, options.MIN_PASS_RATE):
            from deepeval_multirun.core.checks import UserValue

            self._min_pass_rate = UserValue(*option, from_text=True).fraction(inclusive=True)
            self.deferred_failures()  # Its hooks must be registered before the first test.

        self.inventory: Inventory | None = None
        """Which tests exist, and which of them ran. It is None without a baseline."""
        if options.any_given(config, options.BASELINES):
            from deepeval_multirun.pytest_plugin.inventory import Inventory

            self.inventory = Inventory(config, failures_are_deferred=options.is_confirming(config))
            config.pluginmanager.register(self.inventory, "multirun-inventory")

    # The parts that are made on demand. None is a property, since pytest 8.0 reads every property
    # of a plugin when it is registered.

    def session_results(self) -> SessionResults:
        """Returns the object that all records end up in, and creates it on first use."""
        if self._session_results is None:
            from deepeval_multirun.pytest_plugin.session_results import SessionResults

            self._session_results = SessionResults(
                self._config, self._min_pass_rate, self.must_pass(), self.inventory
            )
        return self._session_results

    def deferred_failures(self) -> DeferredFailures:
        """Returns the plugin that defers failed verdicts, and registers it on first use."""
        from deepeval_multirun.pytest_plugin.deferred_failures import DeferredFailures

        plugins = self._config.pluginmanager
        name = "multirun-deferred-failures"
        if not plugins.has_plugin(name):
            plugins.register(DeferredFailures(), name)
        return cast(DeferredFailures, plugins.get_plugin(name))

    def must_pass(self) -> MustPass:
        """Returns the metrics and tags that --multirun-must-pass names."""
        from deepeval_multirun.core.checks import UserValue
        from deepeval_multirun.gate.must_pass import MustPass, names_in

        lists = options.must_pass_lists(self._config)
        return MustPass([name for option in lists for name in names_in(UserValue(*option))])

    def new_records(self, identity: TestIdentity) -> TestRecords:
        from deepeval_multirun.pytest_plugin.case_records import TestRecords

        return TestRecords(identity, self.send, self.must_pass())

    def records_of(self, item: pytest.Item) -> TestRecords:
        """Returns the records of the running test, `item`, and creates them on first use."""
        if self.current_records is None:
            from deepeval_multirun.pytest_plugin.identity import TestIdentity

            self.current_records = self.new_records(TestIdentity.of(item, _node_id(item)))
        return self.current_records

    # From a test to the controller.

    def running_test(self, item: pytest.Item, run_number: int | None = None) -> RunningTest:
        """Returns the callbacks through which the library hands over this test's results.

        With a `run_number`, the results are recorded as those of one run among several.
        """

        def receive(result: Result | Notice) -> None:
            from deepeval_multirun.pytest_plugin.run_numbers import retry_number
            from deepeval_multirun.records import Notice

            with self.lock:
                if isinstance(result, Notice):
                    self.send(result)
                elif self.note_received(result):
                    self.records_of(item).add(result.to_record(), run_number or retry_number(item))

        def is_one_of_several_runs() -> bool:
            from deepeval_multirun.pytest_plugin.run_numbers import repeat_number, retry_number

            return bool(run_number or retry_number(item) or repeat_number(item))

        def defer_for_min_pass_rate(result: Result, failure: AssertionError) -> bool:
            if self._min_pass_rate is None or run_number or id(result) not in self._received_by_id:
                return False
            return self.deferred_failures().defer(failure, to_confirm=False)

        node_id = self.current_records.identity.node_id if self.current_records else _node_id(item)
        return RunningTest(node_id, receive, is_one_of_several_runs, defer_for_min_pass_rate)

    def collecting(
        self, item: pytest.Item, run_number: int | None = None
    ) -> AbstractContextManager[None]:
        """Returns a context manager inside which every result is recorded as this test's."""
        return as_running_test(self.running_test(item, run_number))

    def note_received(self, result: Result) -> bool:
        """Remembers the result, and returns whether it is new, so that it is recorded only once."""
        is_new = id(result) not in self._received_by_id
        self._received_by_id[id(result)] = result  # Keeping it stops Python from reusing its id.
        return is_new

    def send(self, record_or_notice: Record | Notice) -> None:
        """Sends a record or a notice to the session's results, in whichever process they are.

        It is serialized even within one process. That hides API keys, and gives the same records
        with and without xdist.
        """
        from deepeval_multirun.storage.results_file import to_line

        line = to_line(record_or_notice)
        if self._to_controller:
            self._to_controller.send(line)
        else:
            self._deliver(line)

    def _deliver(self, line: str) -> None:
        with self.lock:
            self.session_results().receive(line)

    def report_usage_error(self, error: pytest.UsageError) -> None:
        """Raises the error. A worker leaves that to the controller, or it would look crashed."""
        if not self.is_worker:
            raise error
        self._config.workeroutput[_USAGE_ERROR] = str(error)  # type: ignore[attr-defined]

    # pytest's hooks, in the order of a session.

    def pytest_sessionstart(self) -> None:
        if self._session_results:
            with options.as_usage_error():
                self._session_results.start()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_reports.append(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self.inventory:
            self.records_of(item)  # Takes the test's identity before it can change its parameters.
        try:
            with self.collecting(item):
                return (yield)
        finally:
            self.current_records = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Notes on the report what kind of error it was. Only the report reaches the controller."""
        report = yield
        if call.excinfo and call.when == "call":
            from deepeval_multirun.pytest_plugin.ending import ending_for_error, set_ending

            set_ending(report, ending_for_error(call.excinfo.value))
        if call.excinfo and isinstance(call.excinfo.value, ConfigError):
            vars(report)[_BAD_SETTING] = str(call.excinfo.value)
        return report

    # A wrapper, so that it can change the report before the session counts a failure.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        records = self.current_records
        if records and report.when == "teardown":
            report.user_properties.extend(records.junit_properties())
        if records and report.failed and self._min_pass_rate is not None:
            records.leave_failure_to_min_pass_rate(report)
        if report.failed:
            self._failed_reports.append(copy(report))
        if report.failed and hasattr(report, _BAD_SETTING) and not self.is_worker:
            self._shorten_repeated_bad_setting(report)
        return (yield)

    def _shorten_repeated_bad_setting(self, report: pytest.TestReport) -> None:
        """Shows a bad setting in full only for the first test that met it."""
        message = getattr(report, _BAD_SETTING)
        first_test = self._first_test_by_bad_setting.setdefault(message, report.nodeid)
        if first_test != report.nodeid:
            report.longrepr = f"The same error as in {first_test}."
            self.session_results()  # So that there is a summary, which counts these tests.

    def pytest_keyboard_interrupt(self) -> None:
        """Notes Ctrl-C, and also `pytest.exit`, for which pytest calls the same hook."""
        self._was_interrupted = True

    @pytest.hookimpl(tryfirst=True)  # Before the JUnit file is written.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._session_results:
            from deepeval_multirun.pytest_plugin.session_end import SessionEnd

            seconds = time.monotonic() - self._start_time
            end = SessionEnd(session, self._failed_reports, self._was_interrupted, seconds)
            self._session_results.finish(end)

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._session_results:
            self._session_results.print_summary(terminalreporter)

    # The hooks of pytest-timeout and xdist.

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        item.stash[TIMEOUT_SETTINGS] = settings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Gives a worker a channel for records. On a report, they would wait for the test's end."""
        channel = node.gateway.newchannel()
        channel.setcallback(self._deliver)
        node.workerinput[RECORDS_CHANNEL] = channel

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """Notes a worker that crashed, and raises the usage error of one that met any."""
        from deepeval_multirun.engine.ledger import remove_ledger

        if error:
            self._was_interrupted = True
        self._config.add_cleanup(lambda: remove_ledger(node.workerinput["testrunuid"]))
        worker_output = getattr(node, "workeroutput", {})
        if message := worker_output.get(_USAGE_ERROR):
            raise pytest.UsageError(message)


def _node_id(item: pytest.Item) -> str:
    """Returns the node id without the "@group" that xdist's loadgroup mode appends."""
    node_id = item.nodeid
    if node_id.endswith(item.name) or "@" not in node_id:
        return node_id
    return node_id.rpartition("@")[0]
