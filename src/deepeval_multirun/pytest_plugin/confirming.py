"""--multirun-confirm: runs a test again for as long as one of its cases needs another output."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.origin import new_run_id
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.gate.confirm import MOST_NAMED, Finding, Partners, Watch, confirmable
from deepeval_multirun.gate.confirm import outputs_of as runs_of
from deepeval_multirun.pytest_plugin.cases import Cases
from deepeval_multirun.pytest_plugin.collector import (
    CHECK,
    EXCUSABLE,
    VERDICT,
    Collector,
)
from deepeval_multirun.pytest_plugin.marker import RerunRule
from deepeval_multirun.pytest_plugin.outcome import add_headline
from deepeval_multirun.pytest_plugin.progress import Tests
from deepeval_multirun.pytest_plugin.reruns import Runs
from deepeval_multirun.pytest_plugin.run import Attempt
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Early, Fixed, Sequential

_CUT_OFF = Finding(why="Not confirmed, as its test ended in another way.")


class Confirming:
    def __init__(self, collector: Collector, tests: Tests, watch: Watch, samples: int) -> None:
        """`samples` is 0 unless a baseline is being saved."""
        self._collector, self._tests, self._watch, self._samples = collector, tests, watch, samples
        self._named = f"broken in {new_run_id()}"
        """Its key in the ledger, which xdist's workers share."""

    def takes(self, item: pytest.Item, rule: RerunRule | None) -> bool:
        """Not a rate, nor a test that its author has left to another plugin's reruns."""
        return not isinstance(rule, Sequential) if rule else not item.get_closest_marker("flaky")

    def marked(self, runs: Runs, rule: RerunRule) -> Attempt:
        """The test is the case, and each run an output of it."""
        for number in count(1):
            attempt = runs.get(number)
            tally = Tally(self._rule(number))
            tally.add(each.trial for each in runs.made)
            record = runs.record(tally.series())
            if number == 1 and not (
                confirmable(case := self._partners(runs.item, record)) or self._samples
            ):
                return runs.by(rule, "NEW" if self._watch.cases and not case else None)
            if attempt.report.skipped:
                return _first_failure(runs) or attempt
            if not (attempt.trial.passed or getattr(attempt.report, CHECK, False)):
                return runs.ended(tally)
            finding = self._stand(case, runs_of(record))
            if not self._wants_more([finding], number):
                break
        record = self._keep(runs.item, finding.given_to(record))
        return self._shown([record], runs.made)

    def unmarked(self, runs: Runs) -> Attempt:
        """Its cases are what it has judged, each with an output from every run."""
        item = runs.item
        outputs: list[list[Record]] = []
        cases: list[Partners] = []
        reached: list[int] = []

        def receive(number: int, record: Record) -> None:
            if record.counts_outputs or record.advisory or record.skipped:
                again = replace(record, id=str(CaseId(record.id, run=number)), run=number)
                self._keep(item, again if number > 1 else record)
                return
            if (index := _which_case(record, outputs, reached)) == len(outputs):
                outputs.append([])
                cases.append(self._partners(item, record))
            outputs[index].append(replace(record, id=(outputs[index] or [record])[0].id))
            reached.append(index)

        def excusable(number: int, record: Record) -> bool:
            sent = (i for i in reached if outputs[i][-1].series is record.series)
            if (index := next(sent, None)) is None or self._samples or number > 1:
                return index is not None
            finding = self._stand(cases[index], [record])
            return bool(finding.open or finding.standing in ("KNOWN", "FLAKY", "BROKEN"))

        for number in count(1):
            reached.clear()
            into = Cases(item, partial(receive, number))
            watching = self._collector.watching(item, None, into, partial(excusable, number))
            attempt = runs.get(number, watching)
            findings = list(map(self._stand, cases, outputs))
            report = attempt.report
            cut_off = report.skipped or not (report.passed or hasattr(report, VERDICT))
            # A case that this run did not reach might never come again.
            if cut_off or not self._wants_more([findings[index] for index in reached], number):
                break
        records = []
        for finding, taken in zip(findings, outputs, strict=True):
            if cut_off and finding.standing in ("KNOWN", "FLAKY"):
                finding = _CUT_OFF
            records.append(self._keep(item, finding.given_to(self._of_outputs(taken))))
        if attempt.report.skipped:
            return _first_failure(runs) or attempt
        if cut_off:
            return attempt
        unexcused = (a for a in runs.made if a.report.failed and not hasattr(a.report, EXCUSABLE))
        return next(unexcused, None) or self._shown(records, runs.made)

    def _partners(self, item: pytest.Item, record: Record) -> Partners:
        # A parameter may be named by its place, as pytest does in "golden3".
        indices = getattr(getattr(item, "callspec", None), "indices", {})
        names = (rf"[\[-]{name}\d+|\D({n}|{n + 1})" for name, n in indices.items())
        numbered = any(re.search(rf"({name})[\]-]", item.name) for name in names)
        return self._watch.partners(record, self._tests.may_exist, numbered=numbered)

    def _stand(self, case: Partners, outputs: Sequence[Record]) -> Finding:
        return self._watch.stand(case, outputs) if self._watch.cases else Finding()

    def _wants_more(self, findings: Sequence[Finding], runs: int) -> bool:
        if not any(finding.open for finding in findings):
            return bool(findings) and runs < self._samples
        with current_run().ledger.open() as values:
            return runs < self._samples or bool(values[self._named] < MOST_NAMED)

    def _rule(self, outputs: int) -> Fixed | Early:
        if self._samples:
            return Fixed(limit=outputs, needed=max(1, outputs - 1))
        return Early(limit=outputs, needed=1)

    def _of_outputs(self, outputs: Sequence[Record]) -> Record:
        from deepeval_multirun.votes.sampled import as_one_case

        if len(outputs) == 1:
            return outputs[0]
        record = as_one_case(outputs, self._rule(len(outputs)))
        # Unless a standing says otherwise, outputs that were taken for other cases do not count.
        counts = self._samples or not record.outcome
        return record if counts else replace(record, outcome=outputs[0].outcome)

    def _keep(self, item: pytest.Item, record: Record) -> Record:
        if record.standing == "BROKEN":
            with current_run().ledger.open() as values:
                values[self._named] += 1
        return self._collector.cases(item).keep(record)

    def _shown(self, records: Sequence[Record], attempts: Sequence[Attempt]) -> Attempt:
        """One outcome for a test whose failures, if it had any, are all ours to judge."""
        failing = [record for record in records if not record.passed]
        red = [record for record in failing if record.why and record.standing != "KNOWN"]
        failed = [each for each in attempts if each.trial.passed is False]
        passed = [each for each in attempts if each.trial.passed]
        shown = (failed if failing and failed else passed or failed)[-1]
        report, said = shown.report, "\n".join(map(_standing, red or failing))
        report.duration = sum(each.report.duration for each in attempts)
        if shown.trial.passed:
            return shown
        if red:
            vars(report)[VERDICT] = True
            add_headline(report, said)
        elif failing:
            report.outcome, report.wasxfail = "skipped", said.partition("\n")[0]
        else:
            report.outcome, report.longrepr = "passed", None
        return shown


def _which_case(record: Record, outputs: Sequence[Sequence[Record]], taken: Sequence[int]) -> int:
    """By what was asked, since a run's cases may end in any order; failing that, by its id."""
    metrics = [each.name for each in record.series]
    matches = [
        (
            (first.case, first.variant) == (record.case, record.variant),
            first.id == record.id,
            -index,
        )
        for index, (first, *_) in enumerate(outputs)
        if index not in taken
        and [each.name for each in first.series] == metrics
        and (first.id == record.id or not (first.named or record.named))
    ]
    same_question, same_id, index = max(matches, default=(False, False, 0))
    return -index if same_question or same_id else len(outputs)


def _first_failure(runs: Runs) -> Attempt | None:
    return next((each for each in runs.made if each.report.failed), None)


def _standing(record: Record) -> str:
    name = "" if record.id == record.test else f"{one_line(record.id)}: "
    if not record.why:
        return f"{name}it passes too few of its outputs, and is saved as such"
    return f"{name}{record.standing or 'UNCONFIRMED'}. {one_line(record.why, 1_000)}"
