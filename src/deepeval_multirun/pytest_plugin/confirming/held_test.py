"""A test whose report is held back: its runs so far, and what it needs next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial

import pytest

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.origin import new_run_id
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.outputs import summed_up, until_one_passes
from deepeval_multirun.gate.standing import Finding, classify
from deepeval_multirun.pytest_plugin.cases import TestRecords, only
from deepeval_multirun.pytest_plugin.confirming.case_history import (
    CaseHistory,
    cases_in,
    continued,
)
from deepeval_multirun.pytest_plugin.confirming.sample import Order, Sample, signature
from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.progress import Tests
from deepeval_multirun.records import Drawn, Record, Series
from deepeval_multirun.stats.rules import Early, Fixed
from deepeval_multirun.stats.streaks import passes_to_be_reliable
from deepeval_multirun.storage.baseline import Entry

_MOST_MISSES = 5
"""A case that so many runs in a row did not reach might never come again."""


@dataclass(frozen=True)
class Purpose:
    """What a run draws outputs for."""

    baseline: BaselineIndex
    samples: int
    """The outputs that a baseline has of each check."""
    saving: bool
    run_id: str = field(default_factory=new_run_id)

    @property
    def rule_for_new(self) -> Early:
        return Early(limit=self.samples, needed=passes_to_be_reliable(self.samples))

    def count_broken(self, more: int = 0) -> int:
        """The cases that were found broken so far, also by xdist's other workers."""
        with current_run().ledger.open() as values:
            values[f"broken in {self.run_id}"] += more
            return int(values[f"broken in {self.run_id}"])


class HeldTest:
    def __init__(
        self, records: TestRecords, purpose: Purpose, tests: Tests, *, marked: bool
    ) -> None:
        self.records, self.identity, self.marked = records, records.test, marked
        self.purpose, self._tests = purpose, tests
        self.drawn: Drawn = "new processes"
        self.samples: list[Sample] = []
        self.teardown: pytest.TestReport | None = None
        self.findings: dict[CaseHistory, Finding] = {}
        """Every case that the test has reached, and how it stands so far."""
        self._times_named: Counter[CaseId] = Counter()
        self._taken_lines: set[str] = set()

    @property
    def report(self) -> pytest.TestReport:
        """The first run's report, which in the end speaks for all the runs."""
        return self.samples[0].report

    @property
    def is_sampling(self) -> bool:
        """Whether it still owes outputs to a baseline that is being saved."""
        return self.purpose.saving and len(self.samples) < self.purpose.samples

    @property
    def broken_cases(self) -> int:
        return sum(finding.standing == "BROKEN" for finding in self.findings.values())

    def add(self, sample: Sample) -> None:
        """Gives each case the output that this run had for it."""
        self.samples.append(sample)
        cases = cases_in(sample.judged)
        histories = continued(list(self.findings), cases, self._question_may_vary)
        for assertions, known in zip(cases, histories, strict=True):
            case = known or self._new_case(assertions[0].record)
            metrics_before = len(case.metrics)
            case.add(assertions, run=len(self.samples))
            if len(case.metrics) > metrics_before:
                self._look_up(case)
            self.findings[case] = self._classify(case)

    def undecided(self) -> dict[CaseHistory, frozenset[str]]:
        """The checks that need another output, by their case."""
        if self.samples[-1].ending not in (Ending.PASSED, Ending.VERDICTS):
            return {}
        if self.is_sampling:
            return {case: frozenset(case.metrics) for case in self.findings}
        return {
            case: finding.undecided
            for case, finding in self.findings.items()
            if finding.undecided and len(self.samples) - case.last_reached < _MOST_MISSES
        }

    def next_order(self) -> Order:
        undecided = self.undecided()
        decided: dict[Hashable, Series | None] = {}
        wanted: list[Hashable] = []
        for case in self.findings:
            for name, votes in case.metrics.items():
                signatures = [signature(case.first, votes, each) for each in (None, _varies(case))]
                if name in undecided.get(case, ()) or not votes.outcome:
                    wanted += signatures
                else:
                    decided |= dict.fromkeys(signatures, _free_of_charge(votes))
        # Of two checks that cannot be told apart in advance, both are judged if either must be.
        known_checks = decided | dict.fromkeys(wanted)
        return Order(self.identity, len(self.samples) + 1, self.marked, known_checks)

    def lines(self) -> list[Entry]:
        """The baseline's lines that its failures are confirmed against."""
        checks = (check for case in self.findings for check in case.baseline.values())
        return [check.line for check in checks if check.line.confirmable]

    def record_of(self, case: CaseHistory) -> Record:
        """The case with all its outputs and its standing."""
        finding = self.findings[case]
        if self.samples[0].ending is Ending.SKIPPED and not finding.passed:
            finding = Finding()  # Its author expects the test to fail, so there is nothing to say.
        rules: dict[str, Fixed | Early]
        if self.purpose.saving:
            counts = Counter(votes.name for output in case.outputs for votes in output.series)
            rules = {name: Fixed(limit=n, needed=max(1, n - 1)) for name, n in counts.items()}
        else:
            rules = dict.fromkeys(finding.decided_as_new, self.purpose.rule_for_new)
        summed = _marked_record if self.marked else _voted_record
        return finding.applied_to(replace(summed(case.outputs, rules), drawn=self.drawn))

    def _new_case(self, first: Record) -> CaseHistory:
        id = self.records.id_of(first)
        self._times_named[id] += 1
        return CaseHistory(str(id.nth("again", self._times_named[id])), first)

    def _look_up(self, case: CaseHistory) -> None:
        """Finds the baseline's lines for the checks that have none yet."""
        unknown = (replace(s, name=n) for n, s in case.metrics.items() if n not in case.baseline)
        asked = replace(case.first, id=case.id, series=tuple(unknown), test=self.identity.node_id)
        may_take = partial(self._may_take, CaseId.parse(case.id))
        found = self.purpose.baseline.find(asked, may_take, self._taken_lines)
        case.baseline |= found
        self._taken_lines |= {check.line.key for check in found.values()}

    def _may_take(self, id: CaseId, line: Entry) -> bool:
        """A test that still exists keeps its lines, unless only its parameter's place has moved."""
        has_shifted = self.identity.numbered and CaseId.parse(str(line.id)).place == id.place
        return has_shifted or not self._tests.may_exist(str(line.id))

    def _classify(self, case: CaseHistory) -> Finding:
        if not self.purpose.baseline.can_confirm:
            return Finding()
        return classify(case.baseline, case.outputs, self.purpose.rule_for_new)

    def _question_may_vary(self, case: CaseHistory) -> bool:
        """Whether another question in this case's place is the same case, and not a new one."""
        if self.marked or self.purpose.saving:
            return True
        if not case.baseline:
            return bool(self.findings[case].undecided)
        return _varies(case) == "question"


def _varies(case: CaseHistory) -> str | None:
    """The part of the case that its baseline saw change from run to run, if any did."""
    lines = [check.line for check in case.baseline.values()]
    if any(line.case is None for line in lines):
        return "question"
    return "context" if case.first.variant and any(x.variant is None for x in lines) else None


def _free_of_charge(votes: Series) -> Series:
    free = (replace(vote, cost=0.0, requests=0, cached=0, saved=None) for vote in votes.trials)
    return replace(votes, trials=tuple(free))


def _voted_record(outputs: list[Record], rules: dict[str, Fixed | Early]) -> Record:
    if len(outputs) == 1:
        return outputs[0]
    blank = replace(_common_to(outputs), fingerprint=None, output=None, shown={}, delayed=None)
    numbered = [replace(o, id=str(CaseId(o.id, output=n))) for n, o in enumerate(outputs, start=1)]
    record = summed_up(blank, numbered, rules)
    if lost := next((each for each in outputs if each.outcome is None), None):
        return replace(record, outcome=None, error=lost.error, stopped=lost.stopped)
    return record


def _marked_record(runs: list[Record], rules: dict[str, Fixed | Early]) -> Record:
    tally = Tally(rules.get("") or until_one_passes(len(runs)))
    tally.add(run.series[0].trials[0] for run in runs)
    series, crash = tally.series(), runs[-1].error
    if crash:
        series = replace(series, outcome=None)
    counted = Record.of_one(runs[0].id, "reruns", series, error=crash)
    common = _common_to(runs)
    return replace(counted, case=common.case, variant=common.variant, tags=common.tags)


def _common_to(outputs: list[Record]) -> Record:
    """What differs between the runs that asked anything is no part of the case."""
    asked = [each for each in outputs if each.case]
    return replace(
        outputs[0],
        case=only({each.case for each in asked}),
        variant=only({each.variant for each in asked}),
        outcome=None,
        error=None,
    )
