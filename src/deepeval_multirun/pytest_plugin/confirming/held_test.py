"""A test whose report is held back: its runs so far, and what it needs next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import pytest

from deepeval_multirun.core.ids import CaseId, function_of
from deepeval_multirun.gate.outputs import case_record
from deepeval_multirun.gate.saving import Saving, checks_to_draw, rules_for_lines
from deepeval_multirun.gate.standing import Finding, classify
from deepeval_multirun.gate.votes_needed import only_needs_a_verdict
from deepeval_multirun.pytest_plugin.cases import TestRecords
from deepeval_multirun.pytest_plugin.confirming.case_history import (
    Assertions,
    CaseHistory,
    cases_in,
    continued,
)
from deepeval_multirun.pytest_plugin.confirming.purpose import Purpose
from deepeval_multirun.pytest_plugin.confirming.sample import Order, Sample, record_apart, signature
from deepeval_multirun.pytest_plugin.ending import Ending
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.records import Drawn, Record, Series, VotesNeeded
from deepeval_multirun.storage.entry import Entry

_MOST_MISSES = 5
"""A check that so many runs in a row did not reach might never come again."""
_SHUFFLED = (
    "The new process gave this test another one's question, as its parameters come in another "
    "order in each run. Give them ids with ids=, or sort them."
)


class HeldTest:
    def __init__(self, records: TestRecords, purpose: Purpose, *, marked: bool) -> None:
        self.records, self.purpose, self.marked = records, purpose, marked
        self.drawn: Drawn = "new processes"
        self.samples: list[Sample] = []
        self.teardown: pytest.TestReport | None = None
        self.findings: dict[CaseHistory, Finding] = {}
        """Every case that the test has reached, and how it stands so far."""
        self._to_draw: dict[CaseHistory, frozenset[str]] = {}
        """The checks that owe outputs to the baseline that is being saved."""
        self._times_named: Counter[CaseId] = Counter()
        self._own_lines: set[str] = set()

    @property
    def identity(self) -> TestIdentity:
        return self.records.test

    @property
    def report(self) -> pytest.TestReport:
        """The first run's report, which in the end speaks for all the runs."""
        return self.samples[0].report

    @property
    def is_sampling(self) -> bool:
        """Whether it still owes outputs to a baseline that is being saved."""
        return any(checks & self._to_draw[case] for case, checks in self.undecided().items())

    @property
    def broken_cases(self) -> int:
        return sum(finding.standing == "BROKEN" for finding in self.findings.values())

    def add(self, sample: Sample) -> None:
        """Gives each case the output that this run had for it."""
        if self._is_of_another_test(sample):
            sample = Sample.lost(self.identity, _SHUFFLED)
        self.samples.append(sample)
        enforce, purpose = self.records.must_pass.enforce, self.purpose
        cases = cases_in(replace(each, record=enforce(each.record)) for each in sample.judged)
        histories = continued(list(self.findings), cases, self._question_may_vary)
        for assertions, known in zip(cases, histories, strict=True):
            if not (known or self._may_be_a_new_case(assertions)):
                for each in assertions:
                    record_apart(each, self.records, run=len(self.samples))
                continue
            case = known or self._new_case(assertions[0].record)
            metrics_before = len(case.metrics)
            case.add(assertions, run=len(self.samples))
            if len(case.metrics) > metrics_before:
                self._look_up(case)
            self.findings[case] = self._classify(case)
            self._to_draw[case] = checks_to_draw(
                case.outputs, case.baseline, purpose.samples, purpose.saving
            )

    def undecided(self) -> dict[CaseHistory, frozenset[str]]:
        """The checks that need another output and may yet get one, by their case."""
        if self.samples[-1].ending not in (Ending.PASSED, Ending.VERDICTS):
            return {}
        undecided = {}
        for case, finding in self.findings.items():
            wanted = finding.undecided | self._to_draw[case]
            if checks := frozenset(name for name in wanted if self._may_come_again(case, name)):
                undecided[case] = checks
        return undecided

    def next_order(self) -> Order:
        undecided = self.undecided()
        until_settled: dict[Hashable, VotesNeeded] = {}
        in_full: dict[Hashable, VotesNeeded] = {}
        decided: dict[Hashable, Series] = {}
        for case in self.findings:
            for name, votes in case.metrics.items():
                signatures = [signature(case.first, votes, each) for each in (None, _varies(case))]
                if votes.outcome and name not in undecided.get(case, ()):
                    decided |= dict.fromkeys(signatures, _free_of_charge(votes))
                elif only_needs_a_verdict(case.baseline.get(name), self.purpose.saving):
                    until_settled |= dict.fromkeys(signatures, "until settled")
                else:
                    in_full |= dict.fromkeys(signatures, "all")
        # Two checks may share a signature, and then both get all their votes if either needs them.
        wanted = until_settled | in_full
        return Order(self.identity, len(self.samples) + 1, self.marked, wanted, decided)

    def identity_for_the_baseline(self) -> TestIdentity:
        """A parameter that holds an output has no lasting fingerprint, so its place must do.

        If its place changes from run to run as well, it is left with an id that no run will share.
        """
        test = self.identity
        found = (sample.found_as for sample in self.samples)
        unlike = [each for each in found if each and each.lasting_id != test.lasting_id]
        keeps_its_place = unlike and all(each.node_id == test.node_id for each in unlike)
        return replace(test, lasting_id=test.node_id) if keeps_its_place else test

    def lines(self) -> list[Entry]:
        """The baseline's lines that its failures are confirmed against."""
        checks = (check for case in self.findings for check in case.baseline.values())
        return [check.line for check in checks if check.line.confirmable]

    def record_of(self, case: CaseHistory) -> Record:
        """The case with all its outputs and its standing."""
        finding = self.findings[case]
        if self.samples[0].ending is Ending.SKIPPED and not finding.passed:
            finding = Finding()  # Its author expects the test to fail, so there is nothing to say.
        purpose = self.purpose
        for_lines = rules_for_lines(case.outputs, case.baseline, purpose.samples, purpose.saving)
        rules = {**finding.rules, **for_lines}
        record = replace(case_record(case.outputs, rules), drawn=self.drawn)
        if case.baseline and not _varies(case):
            # It found its lines by its first context, and must find them again at the end.
            record = replace(record, variant=case.first.variant)
        return finding.applied_to(record)

    def _is_of_another_test(self, sample: Sample) -> bool:
        """Whether a test that is known only by its place was given another test's question."""
        if not (self.identity.numbered and sample.judged and sample.judged[0].record.case):
            return False
        asked = (function_of(self.identity.node_id), sample.judged[0].record.case)
        if not self.samples:
            self.purpose.first_questions.add(asked)
            return False
        is_its_own = any(case.first.case == asked[1] for case in self.findings)
        return asked in self.purpose.first_questions and not is_its_own

    def _may_be_a_new_case(self, assertions: Assertions) -> bool:
        """What a shared fixture judges belongs to the test that used it in the first round."""
        is_anothers = assertions[0].shared and len(self.samples) > 1
        return not is_anothers and any(each.fresh_votes for each in assertions)

    def _may_come_again(self, case: CaseHistory, check: str) -> bool:
        """A test that judges something else in every run must not be run for ever."""
        runs = case.judged_in_runs[check]
        came_in_time = check in case.baseline or runs[0] <= self.purpose.samples
        return came_in_time and len(self.samples) - runs[-1] < _MOST_MISSES

    def _new_case(self, first: Record) -> CaseHistory:
        id = self.records.id_of(first)
        self._times_named[id] += 1
        return CaseHistory(str(id.nth("again", self._times_named[id])), first)

    def _look_up(self, case: CaseHistory) -> None:
        """Finds the baseline's lines for the checks that have none yet."""
        unknown = (replace(s, name=n) for n, s in case.metrics.items() if n not in case.baseline)
        asked = self.records.tied(replace(case.first, id=case.id, series=tuple(unknown)))
        found = self.purpose.find(asked, self._own_lines)
        case.baseline |= found
        self._own_lines |= {check.line.key for check in found.values()}

    def _classify(self, case: CaseHistory) -> Finding:
        if not self.purpose.baseline.can_confirm:
            return Finding()
        return classify(case.baseline, case.outputs, self.purpose.rule_for_new)

    def _question_may_vary(self, case: CaseHistory) -> bool:
        """Whether another question in this case's place is the same case, and not a new one."""
        if self.marked or self.purpose.saving is Saving.SAVE:
            return True
        if not case.baseline:
            return bool(self.findings[case].undecided or self._to_draw[case])
        return _varies(case) == "question"


def _varies(case: CaseHistory) -> str | None:
    """The part of the case that its baseline saw change from run to run, if any did."""
    lines = [check.line for check in case.baseline.values()]
    if any(line.case is None for line in lines):
        return "question"
    # An older line fits any context if its case has none, which is no sign that it varies.
    is_loose = (x.context_varies or (x.fits_any_context and case.first.variant) for x in lines)
    return "context" if any(is_loose) else None


def _free_of_charge(votes: Series) -> Series:
    free = (replace(vote, cost=0.0, requests=0, cached=0, saved=None) for vote in votes.trials)
    return replace(votes, trials=tuple(free))
