"""Watches pytest's own run of each test, and holds its report back while a check is undecided."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from deepeval_multirun.gate.saving import Saving
from deepeval_multirun.gate.standing import MOST_NAMED
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.further_run import (
    deepevals_table_set_aside,
    run_again,
)
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.outcome import conclude, log
from deepeval_multirun.pytest_plugin.confirming.purpose import Purpose
from deepeval_multirun.pytest_plugin.confirming.rounds import due, run_rounds
from deepeval_multirun.pytest_plugin.confirming.sample import Recorder, Sample, of_marked_test
from deepeval_multirun.pytest_plugin.confirming.screening import Screening
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.repeats import stop_retries
from deepeval_multirun.pytest_plugin.run import (
    IS_MARKED,
    Attempt,
    holding_back_reports,
    keeping_wide_fixtures,
    renew,
    tear_down,
)
from deepeval_multirun.records import Drawn, Notice, Record

_NO_NEW_PROCESS = (
    "Tests are run again in this process, as {}. An output that is made at import or in a shared "
    "fixture is then drawn only once, so bad luck can look like a break."
)
_DRAWN_IN_ONE = (
    "Failures are confirmed in one process, as the baseline was drawn in one. To make every output "
    "a fresh run, draw it again with: {}"
)
_DRAWN_IN_NEW = (
    "The baseline was drawn in new processes, but --multirun-same-process confirms in one, so an "
    "unchanged suite may be red more than 5% of the time. Draw it again with: {}"
)


@dataclass(frozen=True)
class Processes:
    """What this run says about where further outputs may come from."""

    same_asked_for: bool
    why_no_new: str | None
    command_to_redraw: str


@dataclass
class _Running:
    """The test that pytest is running."""

    recorder: Recorder | None
    """None for a marked test, and for one that its author has left to another plugin's reruns."""
    subtest_failed: bool = False
    held: HeldTest | None = None
    most_broken: int = 0
    """How many more cases could be found broken when its first run ended."""


class FirstRound:
    """A plugin, in each process that runs tests for the first time."""

    def __init__(
        self,
        collector: Collector,
        purpose: Purpose,
        processes: Processes,
        wait_for_rounds: Callable[[HeldTest], None],
    ) -> None:
        """`wait_for_rounds` takes a test whose further runs are to be made in new processes."""
        self._collector, self._purpose, self._processes = collector, purpose, processes
        self._wait_for_rounds = wait_for_rounds
        self._deferring = collector.deferring()
        self._running = _Running(None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        user_properties = list(item.user_properties)
        has_own_reruns = item.stash.get(IS_MARKED, False) or item.get_closest_marker("flaky")
        screen = Screening(self._collector.records_of(item), self._purpose).votes_needed
        recorder = None if has_own_reruns else Recorder(item, self._collector, screen=screen)
        running = self._running = _Running(recorder)
        try:
            with ExitStack() as during:
                during.enter_context(holding_back_reports(item, self._holds_back))
                if recorder:
                    vars(item).setdefault("execution_count", 1)
                    during.enter_context(recorder.listening())
                result = yield
            if running.held and running.held.drawn == "one process":
                self._run_rounds_here(item, nextitem, running.held, user_properties)
            return result
        finally:
            self._running = _Running(None)
            if recorder and recorder.is_open:  # It was interrupted, or only its fixtures ran.
                recorder.record_as_ever()
            if running.held and running.held.drawn == "one process":
                conclude(running.held)
                log(running.held, item.ihook)
            elif running.held:
                self._wait_for_rounds(running.held)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """If pytest-rerunfailures tries again after a crash, the first run to judge counts."""
        if (recorder := self._running.recorder) and not recorder.has_judged:
            recorder.is_open, self._running.subtest_failed = True, False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        running = self._running
        if self._deferring.in_test_body:  # So it is a subtest's report.
            running.subtest_failed |= report.failed
            return report
        ends_run = report.when == "call" or (report.when == "setup" and not report.passed)
        if ends_run and running.recorder and running.recorder.is_open:
            ending = Ending.ASSERTION if running.subtest_failed else ending_of(report)
            sample = running.recorder.close(report, ending)
            if sample.judged:
                self._take(item, self._start(item, sample, marked=False))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        held = self._running.held
        if not (held and held.drawn == "one process" and held.teardown is None):
            return (yield)
        with keeping_wide_fixtures(item):
            return (yield)

    def takes_marked(self, item: pytest.Item, first_run: Attempt) -> bool:
        """A marked test that the baseline has is confirmed in place of its marker's rule."""
        test = self._start(item, of_marked_test(item, self._collector, first_run), marked=True)
        if not (test.findings and (test.lines() or self._purpose.saving)):
            return False
        self._take(item, test)
        return True

    def is_new(self, record: Record) -> bool:
        """Whether a marked test that kept its own rule is missing from the baseline."""
        return self._purpose.baseline.can_confirm and not self._purpose.find(record, ())

    def _start(self, item: pytest.Item, sample: Sample, *, marked: bool) -> HeldTest:
        test = HeldTest(self._collector.records_of(item), self._purpose, marked=marked)
        test.add(sample)
        return test

    def _take(self, item: pytest.Item, test: HeldTest) -> None:
        """Settles the test at once if its first run was enough, and holds it otherwise."""
        test.drawn = self._where_to_draw(test)
        self._running.most_broken = MOST_NAMED - self._purpose.broken_so_far()
        needs_more = due([test], self._running.most_broken)
        if needs_more or test.samples[0].ending is Ending.VERDICTS:
            stop_retries(item)
        if needs_more:
            self._running.held = test
        else:
            conclude(test)

    def _holds_back(self, report: pytest.TestReport) -> bool:
        if not (held := self._running.held):
            return False
        if report.when == "teardown":
            held.teardown = report
        return report is held.report or report is held.teardown

    def _where_to_draw(self, test: HeldTest) -> Drawn:
        """A failure is confirmed in the way that its baseline was drawn."""
        lines = test.lines() or self._purpose.baseline.some_lines()
        if self._purpose.saving is Saving.SAVE or (self._purpose.saving and not test.lines()):
            lines = []  # All its lines are about to be drawn anew.
        drawn_in_new = [line.drawn == "new processes" for line in lines]
        if self._processes.same_asked_for:
            note = (
                _DRAWN_IN_NEW.format(self._processes.command_to_redraw)
                if any(drawn_in_new)
                else None
            )
        elif self._processes.why_no_new:
            note = _NO_NEW_PROCESS.format(self._processes.why_no_new)
        elif not all(drawn_in_new):
            note = _DRAWN_IN_ONE.format(self._processes.command_to_redraw)
        else:
            return "new processes"
        if note:
            self._collector.send(Notice(note))
        return "one process"

    def _run_rounds_here(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        test: HeldTest,
        user_properties: list[tuple[str, object]],
    ) -> None:
        """Runs the test again at once, while its wider fixtures are still set up."""
        teardowns = [test.teardown]

        def run_round(number: int, _: object) -> None:
            if number > 2:  # pytest has torn the first run down.
                teardowns.append(tear_down(item, keeping=item.parent))
            renew(item, user_properties)
            test.add(run_again(item, test.next_order(), self._collector))

        with deepevals_table_set_aside():
            run_rounds([test], run_round, self._running.most_broken)
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.append(tear_down(item, keeping=None if stopping else nextitem))
        test.teardown = next((each for each in teardowns if each and each.failed), test.teardown)
