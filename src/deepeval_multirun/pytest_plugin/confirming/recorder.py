"""Records one run of a test as a `JudgedRun`, in the first round or in a further one.

Without confirming, a result goes to the collector as soon as it is made. Here the results that
confirming can use are kept back instead, since a case is recorded only once, with all its outputs
and its standing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

import pytest

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.gate.outputs import series_of_one_run
from deepeval_multirun.pytest_plugin.case_records import TestRecords
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.judged_run import JudgedRun, Judgement
from deepeval_multirun.pytest_plugin.confirming.run_plan import RunPlan
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.runner import RunReports, deepeval_cache_off, set_up_and_call
from deepeval_multirun.recording import RunningTest, as_running_test, is_shared_setup, shared_setup
from deepeval_multirun.records import Notice, Record, Trial, VotingMode
from deepeval_multirun.results import Result
from deepeval_multirun.stats.rules import Outcome


class RunRecorder:
    """Keeps what an unmarked test judges in one run, and defers its failed verdicts."""

    def __init__(
        self,
        item: pytest.Item,
        collector: Collector,
        plan: RunPlan | None = None,
        screen: Callable[[Record], Mapping[str, VotingMode]] = lambda _: {},
    ) -> None:
        """A further run has a `plan`. The first run has none, and `screen` limits its votes."""
        self._item = item
        self._collector = collector
        self._plan = plan
        self._screen = screen
        self._run_number = plan.run_number if plan else None
        self._usual_route = collector.running_test(item, self._run_number)
        """The collector's own callbacks, which get whatever confirming cannot use."""
        self._judgements: dict[int, Judgement] = {}
        """The judgements so far, by the `id` of the result that the test was given."""
        self.is_open = True
        """Whether the run is still going on. After it, results take the usual route."""

    @property
    def has_judgements(self) -> bool:
        return bool(self._judgements)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Receives the results that are made inside the block, in place of the collector."""
        usual = self._usual_route
        test = RunningTest(usual.node_id, self._receive, usual.needs_fresh_votes, self._defer)
        test.votes_needed = self._votes_needed
        if plan := self._plan:
            test.run_number = plan.run_number
            # The cache may answer a further run, as the run's number is part of the cache's key.
            test.needs_fresh_votes = lambda: bool(plan.identity.repeat)
            test.decided_votes = plan.decided_votes
        with as_running_test(test):
            yield

    def close(self, report: pytest.TestReport, ending: Ending) -> JudgedRun:
        """Ends the run and returns it. What a teardown then judges takes the usual route."""
        self.is_open = False
        judgements = tuple(self._judgements.values())
        has_deferred_failure = any(judgement.fails_test for judgement in judgements)
        if ending is Ending.FAILED_VERDICTS and not has_deferred_failure:
            # The verdict was a rate's, or ended the test at once. Confirming can excuse neither.
            ending = Ending.OTHER_ASSERTION
        return JudgedRun(ending, report, judgements)

    def record_unfinished_run(self) -> None:
        """Sends on the judgements of a run that never ended, since their votes were paid for."""
        for judgement in self._judgements.values():
            record_separately(judgement, self._collector.records_of(self._item), self._run_number)

    def _takes(self, record: Record) -> bool:
        return self.is_open and _is_confirmable(record)

    def _votes_needed(self, case: Record) -> Mapping[str, VotingMode]:
        if not self._takes(case):
            return {}
        if self._plan:
            return self._plan.votes_needed(case)
        with self._collector.lock:
            return self._screen(case)

    def _receive(self, result: Result | Notice) -> None:
        if isinstance(result, Notice) or not self._takes(result.to_record()):
            self._usual_route.receive(result)
            return
        record = result.to_record()
        judgement = Judgement(
            record,
            carried_over=self._carried_over_metrics(record),
            is_from_shared_fixture=is_shared_setup(),
        )
        with self._collector.lock:
            if self._collector.note_received(result):
                self._judgements[id(result)] = judgement

    def _carried_over_metrics(self, record: Record) -> tuple[str, ...]:
        plan = self._plan
        if plan is None:
            return ()
        return tuple(series.name for series in record.series if plan.decided_votes(record, series))

    def _defer(self, result: Result, failure: AssertionError) -> bool:
        judgement = self._judgements.get(id(result))
        if judgement is None or not self.is_open:
            return self._usual_route.defer(result, failure)
        deferred_failures = self._collector.deferred_failures()
        failed_in_this_run = any(
            series.outcome is Outcome.FAIL and not series.advisory
            for series in judgement.fresh_series
        )
        if not failed_in_this_run:
            # Only carried-over votes failed. That is no news, so the failure is dropped.
            return deferred_failures.can_defer
        is_deferred = deferred_failures.defer(failure, to_confirm=True)
        if is_deferred:
            self._judgements[id(result)] = replace(judgement, fails_test=True)
        return is_deferred


def _is_confirmable(record: Record) -> bool:
    """Returns whether the record is of one output, whose failure a further run could confirm.

    Rates and `evaluate_app` draw their own outputs, and an advisory case fails no test.
    """
    if record.counts_outputs or record.advisory or record.skipped:
        return False
    return bool(record.series) and record.is_gated


class SharedFixtureTracker:
    """The plugin that tells the recorder and the budget when a shared fixture is being set up."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        with shared_setup():
            return (yield)


def record_separately(judgement: Judgement, records: TestRecords, run_number: int | None) -> None:
    """Records votes that were paid for, but that belong to no case that is being confirmed."""
    if judgement.fresh_series:
        records.add(replace(judgement.record, series=tuple(judgement.fresh_series)), run_number)


def judged_run_of_marked_test(
    item: pytest.Item, collector: Collector, run: RunReports
) -> JudgedRun:
    """Returns a marked test's run as one judgement. Any assertion that fails is its verdict."""
    ending = ending_of(run.report)
    if ending is Ending.SKIPPED:
        return JudgedRun(ending, run.report)
    trial = run.trial
    if trial.passed:
        ending = Ending.PASSED
    elif ending is Ending.CRASH:
        trial = Trial(error=run.message)
    else:
        ending = Ending.FAILED_VERDICTS

    # The test's judges and criteria are noted, so that a change in them is not taken for a break.
    records = collector.records_of(item)
    voted = [record for record in records.sent if record.kind == "votes"]
    all_series = [series for record in voted for series in record.series]
    setups = (fingerprint(f"{series.setup} {series.threshold}", 8) for series in all_series)
    series_of_run = replace(
        series_of_one_run(trial),
        judge=_join_distinct(series.judge for series in all_series),
        setup=_join_distinct(setups),
    )
    record = records.marked_test_record(series_of_run, trial.error)
    judgement = Judgement(record, fails_test=ending is Ending.FAILED_VERDICTS)
    return JudgedRun(ending, run.report, (judgement,))


def _join_distinct(names: Iterable[str | None]) -> str | None:
    return ", ".join(sorted({name for name in names if name})) or None


def run_again(item: pytest.Item, plan: RunPlan, collector: Collector) -> JudgedRun:
    """Makes and records one further run of the test, without logging. The caller tears it down."""
    with collector.collecting(item, plan.run_number), deepeval_cache_off():
        if plan.is_marked:
            run = set_up_and_call(item, plan.run_number)
            return judged_run_of_marked_test(item, collector, run)
        recorder = RunRecorder(item, collector, plan)
        try:
            with recorder.recording():
                report = set_up_and_call(item, plan.run_number).report
        except BaseException:
            recorder.record_unfinished_run()
            raise
        return recorder.close(report, ending_of(report))


def hidden_from_deepeval_table() -> AbstractContextManager[None]:
    """Keeps further runs out of DeepEval's own table, so that it shows each case once."""
    if "deepeval" not in sys.modules:
        return nullcontext()
    # Imported here, so that a suite that does not use DeepEval never loads it.
    from deepeval_multirun.adapter.internals import temporary_test_run

    return temporary_test_run()
