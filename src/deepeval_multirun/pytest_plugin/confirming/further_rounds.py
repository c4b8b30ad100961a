"""Runs the held tests again, round after round, until none of their checks is undecided.

`run_rounds` is that loop. The `FurtherRounds` plugin runs it with new processes once pytest has run
every test. By then every fixture has been torn down, so a new process can take the same port or
lock. Under xdist, the workers send their held tests to the controller, which runs the rounds.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.final_report import conclude, log_held_reports
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.confirming.round_launcher import RoundLauncher
from deepeval_multirun.pytest_plugin.confirming.state import ConfirmingState
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.runner import report_from_plain, report_to_plain
from deepeval_multirun.records import Record
from deepeval_multirun.storage import codec

HELD_TESTS_CHANNEL = "multirun_held_tests"
"""The key, in an xdist worker's input, of the channel that takes held tests to the controller."""
NEW_PROCESS_OBSTACLE = "multirun_new_process_obstacle"
"""The key, in an xdist worker's input, of the reason why the controller can start no round."""


def run_rounds(
    tests: Sequence[HeldTest],
    run_round: Callable[[int, Sequence[HeldTest]], None],
    max_broken_cases: int,
) -> None:
    """Runs rounds until no test needs another, or `max_broken_cases` cases are broken.

    `run_round` is given the round's number, from 2, and its tests. It adds one run to each.
    """
    round_number = 1
    while selected := select_for_round(tests, max_broken_cases):
        round_number += 1
        run_round(round_number, selected)


def select_for_round(tests: Sequence[HeldTest], max_broken_cases: int) -> list[HeldTest]:
    """Returns the tests that the next round is to run.

    If everything has broken, ten cases show that as well as a thousand, and cost far less. So a
    round has a limited number of places. Say that `max_broken_cases` is 10, and 3 cases have been
    found broken: 7 tests are confirmed at a time. Each test that has turned out not to be broken
    adds a place, so that many flaky tests do not take many rounds. A test that a baseline needs
    outputs from is always run, and takes no place.
    """
    places = max(max_broken_cases - sum(test.broken_case_count for test in tests), 0)
    if places:
        not_broken = [
            test for test in tests if not (test.broken_case_count or test.undecided_checks())
        ]
        places += len(not_broken)
    selected = []
    for test in tests:
        if test.needs_outputs_for_baseline():
            selected.append(test)
        elif places and test.undecided_checks():
            selected.append(test)
            places -= 1
    return selected


class FurtherRounds:
    """The plugin that runs the further rounds, in pytest's only process or xdist's controller."""

    def __init__(
        self,
        config: pytest.Config,
        collector: Collector,
        state: ConfirmingState,
        new_process_obstacle: str | None,
    ) -> None:
        self._config = config
        self._collector = collector
        self._state = state
        self._new_process_obstacle = new_process_obstacle
        self._held_tests: list[HeldTest] = []
        self._worker_messages: list[tuple[Any, str]] = []
        """The held tests that have arrived as JSON, each with the xdist node that sent it."""

    def queue(self, test: HeldTest) -> None:
        self._held_tests.append(test)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._launcher = RoundLauncher(self._config, self._collector.send)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Gives an xdist worker the channel for its held tests."""
        channel = node.gateway.newchannel()
        channel.setcallback(lambda message: self._worker_messages.append((node, message)))
        node.workerinput[HELD_TESTS_CHANNEL] = channel
        node.workerinput[NEW_PROCESS_OBSTACLE] = self._new_process_obstacle

    # The innermost wrapper, so that the terminal and coverage see the held tests' outcomes.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Runs the rounds after the last test.

        However the session ends, each held test is logged. A failure still undecided is red.
        """
        try:
            result = yield
            self._queue_tests_from_workers()
            max_broken_cases = self._state.broken_cases_left()
            if maxfail := self._config.getoption("maxfail"):
                max_broken_cases = min(max_broken_cases, maxfail - session.testsfailed)
            run_rounds(self._held_tests, self._launcher.run_round, max_broken_cases)
            return result
        finally:
            self._queue_tests_from_workers()
            self._conclude_and_log(session)

    def _conclude_and_log(self, session: pytest.Session) -> None:
        # --stepwise resumes at the last failure that it hears of, which must be the earliest test.
        is_stepwise = self._config.getoption("stepwise", False)
        tests = self._held_tests[::-1] if is_stepwise else self._held_tests
        for test in tests:
            conclude(test)
            self._collector.current_records = test.records
            is_from_worker = hasattr(test.report, "node")
            if is_from_worker:
                log_held_reports(test, self._config.hook)
            else:
                log_held_reports(test, session.gethookproxy(Path(test.identity.path)))
        self._collector.current_records = None

    def _queue_tests_from_workers(self) -> None:
        while self._worker_messages:
            node, message = self._worker_messages.pop(0)
            test = self._rebuild_test(json.loads(message))
            # xdist marks its reports so. JUnit needs that to join them to the setup's report.
            for report in (test.report, test.teardown_report):
                if report:
                    vars(report).update(node=node, worker_id=node.workerinput["workerid"])
            self._launcher.worker_inputs[test] = node.workerinput
            self.queue(test)

    def _rebuild_test(self, plain: dict[str, Any]) -> HeldTest:
        """Rebuilds a held test from what `send_to_controller` sent."""
        records = self._collector.new_records(codec.from_plain(TestIdentity, plain["identity"]))
        records.sent += codec.from_plain(list[Record], plain["sent_records"])
        test = HeldTest(records, self._state, is_marked=plain["is_marked"])
        test.add_run(JudgedRun.from_plain(plain["first_run"], self._config))
        if plain["teardown_report"]:
            test.teardown_report = report_from_plain(plain["teardown_report"], self._config)
        return test


def send_to_controller(config: pytest.Config, channel: Any, test: HeldTest) -> None:
    """Sends a held test from an xdist worker to the controller."""
    teardown_report = test.teardown_report
    plain = {
        "identity": codec.to_plain(test.identity),
        "is_marked": test.is_marked,
        "sent_records": codec.to_plain(tuple(test.records.sent)),
        "first_run": test.runs[0].to_plain(config),
        "teardown_report": report_to_plain(teardown_report, config) if teardown_report else None,
    }
    channel.send(json.dumps(plain, default=str))
