"""One run of a test, as confirming sees it: how it ended, and the outputs that it judged."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pytest

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.gate.outputs import series_of_one_run
from deepeval_multirun.pytest_plugin.cases import TestRecords
from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.pytest_plugin.run import Attempt, report_from_plain, report_to_plain
from deepeval_multirun.recording import RunningTest, is_shared_setup, running
from deepeval_multirun.records import Notice, Record, Series, Trial, VotesNeeded
from deepeval_multirun.results import Result
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import codec

_MAY_VARY = (None, "context", "question")

Screen = Callable[[Record], Mapping[str, VotesNeeded]]


@dataclass(frozen=True)
class Judged:
    """What one assertion made of one output. For a marked test, the run itself is the output."""

    record: Record
    fails_test: bool = False
    """Its failure was raised, and not merely returned to the test or expected by it."""
    carried_over: tuple[str, ...] = ()
    """The metrics that were not asked, since their checks are decided. Their votes are old."""
    shared: bool = False
    """It was made for all the tests that share a fixture, and this test came first."""

    @property
    def fresh_votes(self) -> list[Series]:
        return [each for each in self.record.series if each.name not in self.carried_over]


@dataclass(frozen=True)
class Sample:
    ending: Ending
    report: pytest.TestReport
    """The report that tells how it ended."""
    judged: tuple[Judged, ...] = ()
    found_as: TestIdentity | None = None
    """Who the test was in its new process, where its parameters were made anew."""

    def to_plain(self, config: pytest.Config) -> list[Any]:
        """As JSON can carry it to another process."""
        report, judged = report_to_plain(self.report, config), codec.to_plain(self.judged)
        return [self.ending.value, report, judged, codec.to_plain(self.found_as)]

    @classmethod
    def from_plain(cls, plain: list[Any], config: pytest.Config) -> Sample:
        ending, report, judged, found_as = plain
        found_as = found_as and codec.from_plain(TestIdentity, found_as)
        judged = codec.from_plain(tuple[Judged, ...], judged)
        return cls(Ending(ending), report_from_plain(report, config), judged, found_as)

    @classmethod
    def lost(cls, test: TestIdentity, why: str) -> Sample:
        """Stands for a run that a round should have made, and did not."""
        location = (test.path, None, test.node_id)
        return cls(
            Ending.CRASH, pytest.TestReport(test.node_id, location, {}, "failed", why, "call")
        )


@dataclass(frozen=True)
class Order:
    """Asks for one more run of a test."""

    test: TestIdentity
    number: int
    """Which of the test's runs this is, from 1."""
    marked: bool
    undecided: Mapping[Hashable, VotesNeeded]
    """The votes that each check needs on this run's output, by the check's `signature`."""
    decided: Mapping[Hashable, Series]
    """The earlier votes of the other checks, by their `signature`."""

    def decided_votes(self, case: Record, metric: Series) -> Series | None:
        """The earlier votes that stand in for this metric's, so that no judge is paid again."""
        for varies in _MAY_VARY:
            # Of two checks that cannot be told apart in advance, both are judged if either must be.
            if (known := signature(case, metric, varies)) in self.undecided:
                return None
            if known in self.decided:
                return self.decided[known]
        return None

    def votes_needed(self, case: Record) -> dict[str, VotesNeeded]:
        """Leaves out the metrics that no earlier run has reached, which get all their votes."""
        return {
            metric.name: self.undecided[known]
            for metric in case.series
            for varies in _MAY_VARY
            if (known := signature(case, metric, varies)) in self.undecided
        }


def signature(case: Record, metric: Series, varies: str | None) -> Hashable:
    """Knows a check again in another run before it is judged, leaving out the part that varies."""
    asked = {None: (case.case, case.variant), "context": case.case, "question": case.id}[varies]
    return varies, asked, metric.metric, metric.setup, metric.threshold


class Recorder:
    """Keeps what an unmarked test judges in one run, and lets it go on past failed verdicts."""

    def __init__(
        self,
        item: pytest.Item,
        collector: Collector,
        order: Order | None = None,
        screen: Screen = lambda _: {},
    ) -> None:
        """The first run, which is pytest's own, has no `order`, and may have a `screen`."""
        self._screen = screen
        self._item, self._collector, self._order = item, collector, order
        self._as_ever = collector.running_test(item, run=order.number if order else None)
        self._judged: dict[int, Judged] = {}
        """By the id of the result that the test was given."""
        self.is_open = True

    @property
    def has_judged(self) -> bool:
        return bool(self._judged)

    @contextmanager
    def listening(self) -> Iterator[None]:
        as_ever, order = self._as_ever, self._order
        test = RunningTest(as_ever.node_id, self._receive, as_ever.resampled, self._defer)
        test.votes_needed = self._votes_needed
        if order:
            # The cache may answer a further output, as the run's number is in its key.
            test.round, test.resampled = order.number, lambda: bool(order.test.repeat)
            test.decided_votes = order.decided_votes
        with running(test):
            yield

    def close(self, report: pytest.TestReport, ending: Ending) -> Sample:
        """Ends the run. Whatever is judged later, as in a teardown, is recorded as ever."""
        self.is_open = False
        judged = tuple(self._judged.values())
        if ending is Ending.VERDICTS and not any(each.fails_test for each in judged):
            ending = (
                Ending.ASSERTION
            )  # It was a rate's verdict, or one that ended the test at once.
        return Sample(ending, report, judged)

    def record_as_ever(self) -> None:
        """Keeps what was paid for in a run that came to no end."""
        number = self._order.number if self._order else None
        for each in self._judged.values():
            record_apart(each, self._collector.records_of(self._item), number)

    def _votes_needed(self, case: Record) -> Mapping[str, VotesNeeded]:
        if not (self.is_open and _is_an_output(case)):
            return {}
        if self._order:
            return self._order.votes_needed(case)
        with self._collector.lock:
            return self._screen(case)

    def _receive(self, result: Result | Notice) -> None:
        if isinstance(result, Notice) or not (self.is_open and _is_an_output(result.to_record())):
            self._as_ever.receive(result)
            return
        record = result.to_record()
        order = self._order
        carried_over = (s.name for s in record.series if order and order.decided_votes(record, s))
        judged = Judged(record, carried_over=tuple(carried_over), shared=is_shared_setup())
        with self._collector.lock:
            if self._collector.first_sight(result):
                self._judged[id(result)] = judged

    def _defer(self, result: Result, failure: AssertionError) -> bool:
        if not (self.is_open and (judged := self._judged.get(id(result)))):
            return self._as_ever.defer(result, failure)
        deferring = self._collector.deferring()
        if not any(s.outcome is Outcome.FAIL and not s.advisory for s in judged.fresh_votes):
            return deferring.can_defer  # Only votes that were carried over failed: no news.
        if deferred := deferring.defer(failure, to_confirm=True):
            self._judged[id(result)] = replace(judged, fails_test=True)
        return deferred


def record_apart(judged: Judged, records: TestRecords, run: int | None) -> None:
    """Keeps votes that were paid for, though they are no output of a case that is confirmed."""
    if judged.fresh_votes:
        records.add(replace(judged.record, series=tuple(judged.fresh_votes)), run)


def of_marked_test(item: pytest.Item, collector: Collector, attempt: Attempt) -> Sample:
    """For a marked test, any assertion that fails is the verdict on its output."""
    ending, trial = ending_of(attempt.report), attempt.trial
    if ending is Ending.SKIPPED:
        return Sample(ending, attempt.report)
    if trial.passed:
        ending = Ending.PASSED
    elif ending is Ending.CRASH:
        trial = Trial(error=attempt.message)
    else:
        ending = Ending.VERDICTS
    records = collector.records_of(item)
    # The judges and criteria that it voted with, so that a change in them is not blamed on it.
    metrics = [
        each for record in records.records if record.kind == "votes" for each in record.series
    ]
    run = replace(
        series_of_one_run(trial),
        judge=_listed(each.judge for each in metrics),
        setup=_listed(fingerprint(f"{each.setup} {each.threshold}", 8) for each in metrics),
    )
    record = records.of_marked_test(run, trial.error)
    return Sample(ending, attempt.report, (Judged(record, ending is Ending.VERDICTS),))


def _listed(names: Iterable[str | None]) -> str | None:
    return ", ".join(sorted({name for name in names if name})) or None


def _is_an_output(record: Record) -> bool:
    """Rates and `evaluate_app` draw their own outputs, and an advisory case fails no test."""
    is_left_alone = record.counts_outputs or record.advisory or record.skipped
    return bool(record.series) and record.is_gated and not is_left_alone
