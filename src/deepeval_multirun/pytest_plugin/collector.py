"""Takes records from running tests to the one process that writes.

It is on in every pytest run, so it imports its parts only when a test first needs them.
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
from deepeval_multirun.recording import RunningTest, running

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from deepeval_multirun.gate.must_pass import MustPass
    from deepeval_multirun.pytest_plugin.cases import TestRecords
    from deepeval_multirun.pytest_plugin.deferring import Deferring
    from deepeval_multirun.pytest_plugin.ending import Report
    from deepeval_multirun.pytest_plugin.identity import TestIdentity
    from deepeval_multirun.pytest_plugin.inventory import Inventory
    from deepeval_multirun.pytest_plugin.outputs import Outputs
    from deepeval_multirun.records import Notice, Record
    from deepeval_multirun.results import Result

CHANNEL = "multirun_channel"
"""The key in a worker's input of what takes its records to the controller."""
IS_ROUND = "multirun_is_round"
"""The key in a worker's input that says it is a further round of confirming, and not xdist's."""
COLLECTOR = pytest.StashKey["Collector"]()
TIMEOUT = pytest.StashKey[Any]()
"""The settings with which pytest-timeout started a test's timer, which each run starts anew."""
_BAD_SETTING = "multirun_bad_setting"
_USAGE_ERROR = "multirun_usage_error"


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._to_controller = getattr(config, "workerinput", {}).pop(CHANNEL, None)
        self.is_worker = hasattr(config, "workerinput")
        self._outputs: Outputs | None = None
        self.lock = threading.RLock()
        """A test may vote from several threads, and each worker's messages come in their own."""
        self.reporting: TestRecords | None = None
        """The records of the test that is running, or whose reports are being logged."""
        self._received: dict[int, Result] = {}
        self._failures: list[Report] = []
        self._bad_settings: dict[str, str] = {}
        """The first test to meet each, which alone shows it."""
        self._was_interrupted, self._start = False, time.monotonic()
        self._min_pass_rate = None
        if found := options.given(config, options.MIN_PASS_RATE):
            from deepeval_multirun.core.checks import Given

            self._min_pass_rate = Given(*found, typed=True).fraction(ends=True)
            self.deferring()
        self.inventory: Inventory | None = None
        """Which tests there are, and which ran. Only a baseline needs to know."""
        if options.any_given(config, options.BASELINES):
            from deepeval_multirun.pytest_plugin.inventory import Inventory

            self.inventory = Inventory(config, tests_go_on=options.is_confirming(config))
            config.pluginmanager.register(self.inventory, "multirun-inventory")

    def outputs(self) -> Outputs:
        if self._outputs is None:
            from deepeval_multirun.pytest_plugin.outputs import Outputs

            self._outputs = Outputs(
                self._config, self._min_pass_rate, self.must_pass(), self.inventory
            )
        return self._outputs

    def deferring(self) -> Deferring:
        """The plugin that lets tests go on past a failed verdict, registered on first use."""
        from deepeval_multirun.pytest_plugin.deferring import Deferring

        plugins, name = self._config.pluginmanager, "multirun-deferring"
        if not plugins.has_plugin(name):
            plugins.register(Deferring(), name)
        return cast(Deferring, plugins.get_plugin(name))

    def must_pass(self) -> MustPass:
        """Not a property, since pytest 8.0 reads every property of a plugin."""
        from deepeval_multirun.core.checks import Given
        from deepeval_multirun.gate.must_pass import MustPass, names_in

        lists = (Given(*each) for each in options.must_pass_names(self._config))
        return MustPass([name for each in lists for name in names_in(each)])

    def new_records(self, test: TestIdentity) -> TestRecords:
        from deepeval_multirun.pytest_plugin.cases import TestRecords

        return TestRecords(test, self.send, self.must_pass())

    def records_of(self, item: pytest.Item) -> TestRecords:
        """The records of the test that is running."""
        if self.reporting is None:
            from deepeval_multirun.pytest_plugin.identity import TestIdentity

            self.reporting = self.new_records(TestIdentity.of(item, _node_id(item)))
        return self.reporting

    def first_sight(self, result: Result) -> bool:
        """A result that is handed in twice is recorded once."""
        known = id(result) in self._received
        self._received[id(result)] = result  # Kept, so that its id is not used again.
        return not known

    def running_test(self, item: pytest.Item, run: int | None = None) -> RunningTest:
        """Records the results that are made under it as the test's, or as those of one run."""

        def receive(result: Result | Notice) -> None:
            from deepeval_multirun.pytest_plugin.repeats import retry_of
            from deepeval_multirun.records import Notice

            with self.lock:
                if isinstance(result, Notice):
                    self.send(result)
                elif self.first_sight(result):
                    self.records_of(item).add(result.to_record(), run or retry_of(item))

        def resampled() -> bool:
            from deepeval_multirun.pytest_plugin.repeats import repeat_of, retry_of

            return bool(run or retry_of(item) or repeat_of(item))

        def defer(result: Result, failure: AssertionError) -> bool:
            if self._min_pass_rate is None or run or id(result) not in self._received:
                return False
            return self.deferring().defer(failure, to_confirm=False)

        node_id = self.reporting.test.node_id if self.reporting else _node_id(item)
        return RunningTest(node_id, receive, resampled, defer)

    def watching(self, item: pytest.Item, run: int | None = None) -> AbstractContextManager[None]:
        return running(self.running_test(item, run))

    def send(self, entry: Record | Notice) -> None:
        """One route with or without xdist, so both give the same records, with keys hidden."""
        from deepeval_multirun.storage.results_file import to_line

        message = to_line(entry)
        if self._to_controller:
            self._to_controller.send(message)
        else:
            self._deliver(message)

    def _deliver(self, message: str) -> None:
        with self.lock:
            self.outputs().receive(message)

    def refuse(self, error: pytest.UsageError) -> None:
        """Raised in an xdist worker, a usage error would look like a crash."""
        if not self.is_worker:
            raise error
        self._config.workeroutput[_USAGE_ERROR] = str(error)  # type: ignore[attr-defined]

    def pytest_sessionstart(self) -> None:
        if self._outputs:
            with options.as_usage_error():
                self._outputs.start()

    def pytest_keyboard_interrupt(self) -> None:
        """pytest calls this for `pytest.exit` too."""
        self._was_interrupted = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self.inventory:
            self.records_of(item)  # Its identity is taken before it can change its parameters.
        try:
            with self.watching(item):
                return (yield)
        finally:
            self.reporting = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """What is put on the report reaches xdist's controller."""
        report = yield
        if call.excinfo and call.when == "call":
            from deepeval_multirun.pytest_plugin.ending import ending_from, set_ending

            set_ending(report, ending_from(call.excinfo.value))
        if call.excinfo and isinstance(call.excinfo.value, ConfigError):
            vars(report)[_BAD_SETTING] = str(call.excinfo.value)
        return report

    # A wrapper, so as to come before the session counts the failure.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if self.reporting and report.when == "teardown":
            report.user_properties.extend(self.reporting.junit_properties())
        if self.reporting and report.failed and self._min_pass_rate is not None:
            self.reporting.forgive(report)
        if report.failed:
            self._failures.append(copy(report))
        if report.failed and hasattr(report, _BAD_SETTING) and not self.is_worker:
            first = self._bad_settings.setdefault(getattr(report, _BAD_SETTING), report.nodeid)
            if first != report.nodeid:
                report.longrepr = f"The same error as in {first}."
                self.outputs()  # Its summary gives the count.
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failures.append(report)

    @pytest.hookimpl(tryfirst=True)  # Before the JUnit file is written.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._outputs:
            from deepeval_multirun.pytest_plugin.progress import Progress

            seconds = time.monotonic() - self._start
            self._outputs.finish(Progress(session, self._failures, self._was_interrupted, seconds))

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._outputs:
            self._outputs.summarise(terminalreporter)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        item.stash[TIMEOUT] = settings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """A channel of our own: on a test's report, a record would wait for the test to end."""
        channel = node.workerinput[CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._deliver)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        from deepeval_multirun.engine.ledger import remove_ledger

        self._was_interrupted |= bool(error)
        self._config.add_cleanup(lambda: remove_ledger(node.workerinput["testrunuid"]))
        output = getattr(node, "workeroutput", {})
        if message := output.get(_USAGE_ERROR):
            raise pytest.UsageError(message)


def _node_id(item: pytest.Item) -> str:
    """The node id without the "@group" that xdist's loadgroup mode appends."""
    node_id = item.nodeid
    if node_id.endswith(item.name) or "@" not in node_id:
        return node_id
    return node_id.rpartition("@")[0]
