"""Watches pytest's own run of each test, and holds its report back while a check is undecided.

For an unmarked test, pytest calls the hooks below in this order:

1. `pytest_runtest_protocol` puts a recorder and a filter for reports around the test.
2. `pytest_runtest_makereport` classifies what the test judged, and concludes it or holds it.
3. The filter, `_hold_back`, keeps a held test's reports from the other plugins.
4. `pytest_runtest_protocol` ends by queueing a held test for `further_rounds.py`, or by running it
   again at once if it stays in this process.

A marked test has no recorder. For step 2, `reruns.py` calls `take_over_marked_test`.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import pytest

from deepeval_multirun.gate.drawing import votes_when_screening
from deepeval_multirun.pytest_plugin.case_records import TestRecords
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.final_report import conclude, log_held_reports
from deepeval_multirun.pytest_plugin.confirming.further_rounds import run_rounds, select_for_round
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun
from deepeval_multirun.pytest_plugin.confirming.process_choice import ProcessChooser
from deepeval_multirun.pytest_plugin.confirming.recorder import (
    RunRecorder,
    hidden_from_deepeval_table,
    judged_run_of_marked_test,
    run_again,
)
from deepeval_multirun.pytest_plugin.confirming.state import ConfirmingState
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.run_numbers import stop_retries
from deepeval_multirun.pytest_plugin.runner import (
    IS_MARKED,
    RunReports,
    holding_back_reports,
    keeping_shared_fixtures,
    reset_for_next_run,
    tear_down,
    tear_down_last_run,
)
from deepeval_multirun.records import Record, VotingMode


@dataclass
class _CurrentTest:
    """What the hooks share about the test that pytest is running."""

    recorder: RunRecorder | None = None
    """None for a marked test, and for one whose `flaky` marker leaves it to another plugin."""
    subtest_failed: bool = False
    held: HeldTest | None = None
    """Set once the first run has ended, if the test needs further runs."""
    max_broken_cases: int = 0
    """How many more cases could be found broken when the first run ended."""


class FirstRound:
    """The plugin that watches the first run of each test, in the process that makes that run."""

    def __init__(
        self,
        collector: Collector,
        state: ConfirmingState,
        process_chooser: ProcessChooser,
        queue_for_rounds: Callable[[HeldTest], None],
    ) -> None:
        """`queue_for_rounds` takes a test whose further runs are to be made in new processes."""
        self._collector = collector
        self._state = state
        self._process_chooser = process_chooser
        self._queue_for_rounds = queue_for_rounds
        self._deferred_failures = collector.deferred_failures()
        self._current = _CurrentTest()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        initial_user_properties = list(item.user_properties)
        recorder = self._recorder_for(item)
        current = _CurrentTest(recorder)
        self._current = current
        if recorder:
            vars(item).setdefault("execution_count", 1)  # A test may read which run it is in.
        recording = recorder.recording() if recorder else nullcontext()
        try:
            with holding_back_reports(item, self._hold_back), recording:
                result = yield
            if current.held and current.held.stays_in_process:
                self._run_rounds_in_process(item, nextitem, current.held, initial_user_properties)
            return result
        finally:
            self._current = _CurrentTest()
            if recorder and recorder.is_open:  # The test was interrupted, or only its fixtures ran.
                recorder.record_unfinished_run()
            if current.held and current.held.stays_in_process:
                conclude(current.held)
                log_held_reports(current.held, item.ihook)
            elif current.held:
                self._queue_for_rounds(current.held)

    def _recorder_for(self, item: pytest.Item) -> RunRecorder | None:
        if item.stash.get(IS_MARKED, False) or item.get_closest_marker("flaky"):
            return None
        screener = _Screener(self._collector.records_of(item), self._state)
        return RunRecorder(item, self._collector, screen=screener.votes_needed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Reopens the recorder if pytest-rerunfailures retries a test that has judged nothing."""
        recorder = self._current.recorder
        if recorder and not recorder.has_judgements:
            recorder.is_open = True
            self._current.subtest_failed = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Closes the recorder when the run has ended, before the run's report is logged."""
        report = yield
        current = self._current
        is_of_a_subtest = self._deferred_failures.in_test_body
        if is_of_a_subtest:
            if report.failed:
                current.subtest_failed = True
            return report
        ends_the_run = report.when == "call" or (report.when == "setup" and not report.passed)
        if ends_the_run and current.recorder and current.recorder.is_open:
            ending = Ending.OTHER_ASSERTION if current.subtest_failed else ending_of(report)
            first_run = current.recorder.close(report, ending)
            if first_run.judgements:
                self._hold_or_conclude(item, self._classify(item, first_run, is_marked=False))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        """Keeps the shared fixtures of a test that is about to run again in this process."""
        held = self._current.held
        if held and held.stays_in_process and held.teardown_report is None:
            with keeping_shared_fixtures(item):
                return (yield)
        return (yield)

    def take_over_marked_test(self, item: pytest.Item, first_run: RunReports) -> bool:
        """Confirms a marked test if the baseline has it or is being saved.

        Returns False otherwise, and the test then follows its marker's rule.
        """
        judged_run = judged_run_of_marked_test(item, self._collector, first_run)
        test = self._classify(item, judged_run, is_marked=True)
        if test.findings and (test.confirmable_entries() or self._state.saving):
            self._hold_or_conclude(item, test)
            return True
        return False

    def is_missing_from_baseline(self, record: Record) -> bool:
        """Returns whether a marked test, which has followed its marker's rule, is new."""
        return self._state.baseline.can_confirm and not self._state.claim_checks(record, ())

    def _classify(self, item: pytest.Item, first_run: JudgedRun, *, is_marked: bool) -> HeldTest:
        """Returns the test with its cases classified by its first run alone."""
        test = HeldTest(self._collector.records_of(item), self._state, is_marked=is_marked)
        test.add_run(first_run)
        return test

    def _hold_or_conclude(self, item: pytest.Item, test: HeldTest) -> None:
        """Holds the test if it needs another run, and otherwise concludes it at once."""
        test.drawn = self._process_chooser.choose_for(test)
        self._current.max_broken_cases = self._state.broken_cases_left()
        needs_another_run = bool(select_for_round([test], self._current.max_broken_cases))
        if needs_another_run or test.runs[0].ending is Ending.FAILED_VERDICTS:
            stop_retries(item)
        if needs_another_run:
            self._current.held = test
        else:
            conclude(test)

    def _hold_back(self, report: pytest.TestReport) -> bool:
        """Returns whether to hold the report back. A passed setup's report is never held."""
        held = self._current.held
        if held is None:
            return False
        if report.when == "teardown":
            held.teardown_report = report
            return True
        return report is held.report

    def _run_rounds_in_process(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        test: HeldTest,
        initial_user_properties: list[tuple[str, object]],
    ) -> None:
        """Runs the test again until it is decided, while its shared fixtures are still set up."""
        teardown_reports = [test.teardown_report]

        def run_round(round_number: int, _tests: Sequence[HeldTest]) -> None:
            if round_number > 2:  # pytest itself has torn down the first run.
                teardown_reports.append(tear_down(item, keeping=item.parent))
            reset_for_next_run(item, initial_user_properties)
            test.add_run(run_again(item, test.plan_next_run(), self._collector))

        with hidden_from_deepeval_table():
            run_rounds([test], run_round, self._current.max_broken_cases)
        teardown_reports.append(tear_down_last_run(item, nextitem))
        failed_teardowns = [report for report in teardown_reports if report and report.failed]
        if failed_teardowns:
            test.teardown_report = failed_teardowns[0]


@dataclass(frozen=True)
class _Screener:
    """Carries out --multirun-screen in one test's first run, by looking cases up before voting."""

    records: TestRecords
    state: ConfirmingState
    used_entry_keys: set[str] = field(default_factory=set)
    """An entry serves one check. If the test judges the same question again, that check is new."""

    def votes_needed(self, case: Record) -> dict[str, VotingMode]:
        """Returns the metrics of the case that may be decided by their first vote."""
        if not self.state.is_screening:
            return {}
        case_id = self.records.id_with_repeat(case)
        case = self.records.with_test_fields(replace(case, id=str(case_id)))
        checks = self.state.claim_checks(case, self.used_entry_keys)
        self.used_entry_keys.update(check.entry.key for check in checks.values())
        return votes_when_screening(case, checks, self.state.saving, self.records.must_pass)
