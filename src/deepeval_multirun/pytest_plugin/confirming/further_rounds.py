"""Once pytest has run every test, runs the held ones again in new processes, and logs them.

By then every fixture has been torn down, so a new process can take the same port or lock.
"""

from __future__ import annotations

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from deepeval_multirun.gate.standing import MOST_NAMED
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.new_process import NewProcesses
from deepeval_multirun.pytest_plugin.confirming.outcome import conclude, log
from deepeval_multirun.pytest_plugin.confirming.purpose import Purpose
from deepeval_multirun.pytest_plugin.confirming.rounds import run_rounds
from deepeval_multirun.pytest_plugin.confirming.sample import Sample
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.run import report_from_plain, report_to_plain
from deepeval_multirun.records import Record
from deepeval_multirun.storage import codec

HELD_TESTS = "multirun_held_tests"
"""The key in an xdist worker's input of the channel that takes its held tests to the controller."""
WHY_NO_NEW_PROCESS = "multirun_why_no_new_process"


class FurtherRounds:
    """A plugin, in the one process that writes: pytest's own, or xdist's controller."""

    def __init__(
        self, config: pytest.Config, collector: Collector, purpose: Purpose, why_no_new: str | None
    ) -> None:
        self._config, self._collector, self._purpose = config, collector, purpose
        self._why_no_new = why_no_new
        self._held: list[HeldTest] = []
        self._from_workers: list[tuple[Any, str]] = []

    def wait_for_rounds(self, test: HeldTest) -> None:
        self._held.append(test)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        self._processes = NewProcesses(self._config, self._collector.send)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[HELD_TESTS] = node.gateway.newchannel()
        channel.setcallback(lambda message: self._from_workers.append((node, message)))
        node.workerinput[WHY_NO_NEW_PROCESS] = self._why_no_new

    # The innermost wrapper, so that the terminal and coverage see the held tests' outcomes.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """However the run ends, each held test is logged. One that is undecided by then is red."""
        try:
            result = yield
            self._take_over_from_workers()
            most_broken = MOST_NAMED - self._purpose.broken_so_far()
            if maxfail := self._config.getoption("maxfail"):
                most_broken = min(most_broken, maxfail - session.testsfailed)
            run_rounds(self._held, self._processes.run_round, most_broken)
            return result
        finally:
            self._take_over_from_workers()
            # --stepwise goes on from the last failure that it hears of, which must be the first.
            stepwise = self._config.getoption("stepwise", False)
            for test in reversed(self._held) if stepwise else self._held:
                conclude(test)
                self._collector.reporting = test.records
                from_worker = hasattr(test.report, "node")
                path = Path(test.identity.path)
                log(test, self._config.hook if from_worker else session.gethookproxy(path))
            self._collector.reporting = None

    def _take_over_from_workers(self) -> None:
        while self._from_workers:
            node, message = self._from_workers.pop(0)
            plain = json.loads(message)
            records = self._collector.new_records(codec.from_plain(TestIdentity, plain["test"]))
            records.records += codec.from_plain(list[Record], plain["sent"])
            test = HeldTest(records, self._purpose, marked=plain["marked"])
            test.add(Sample.from_plain(plain["sample"], self._config))
            test.teardown = plain["teardown"] and report_from_plain(plain["teardown"], self._config)
            # As xdist marks them. JUnit joins them by it to the setup's report, logged long ago.
            for report in filter(None, (test.report, test.teardown)):
                vars(report).update(node=node, worker_id=node.workerinput["workerid"])
            self._processes.workers[test] = node.workerinput
            self._held.append(test)


def hand_over(config: pytest.Config, channel: Any, test: HeldTest) -> None:
    """Sends a held test from an xdist worker to the controller."""
    plain = {
        "test": codec.to_plain(test.identity),
        "marked": test.marked,
        "sent": codec.to_plain(tuple(test.records.records)),
        "sample": test.samples[0].to_plain(config),
        "teardown": test.teardown and report_to_plain(test.teardown, config),
    }
    channel.send(json.dumps(plain, default=str))
