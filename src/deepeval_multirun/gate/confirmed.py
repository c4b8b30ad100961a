"""A run whose failures were confirmed, as a whole: what broke, and any drop that is spread thin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.gate.index import FOR_THE_SUITE, BaselineIndex, Check
from deepeval_multirun.gate.outputs import Verdict, outputs_of, until_one_passes, verdicts_by_check
from deepeval_multirun.gate.standing import classify
from deepeval_multirun.gate.trials import Regression, suite_regressions
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.confirming import drop_pvalue
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.storage.entry import Entry, Output


@dataclass(frozen=True)
class ConfirmedCase:
    record: Record
    checks: dict[str, Check]
    """Those that the baseline has, by their names in this run."""

    @property
    def deciding(self) -> list[Series]:
        return [each for each in self.record.series if not each.advisory]

    @property
    def mended(self) -> bool:
        """Whether it passed, though the baseline knows one of its checks to fail."""
        checks = (self.checks.get(series.name) for series in self.deciding)
        return self.record.standing == "PASSED" and any(c and c.is_known_to_fail for c in checks)

    @property
    def unconfirmed(self) -> bool:
        return bool(self.record.outcome and not self.record.standing)


def was_confirmed(record: Record) -> bool:
    """Whether confirming dealt with the case, whatever came of it."""
    return bool(record.standing or (record.why and not record.broke_must_pass))


def confirmed_regressions(cases: Sequence[ConfirmedCase], index: BaselineIndex) -> list[Regression]:
    """The broken checks or, if there are none, a drop in the suite's first outputs."""
    broken = (case for case in cases if case.record.standing == "BROKEN")
    if named := [regression for case in broken for regression in _broken_checks(case)]:
        return named
    compared = [case for case in cases if case.record.outcome and case.checks]
    # A shard may use a part of the error rate in proportion to its cases.
    alpha = FOR_THE_SUITE * min(len(compared) / max(index.case_count, 1), 1)
    # A screened pass has only its first vote, so then that vote stands for every output.
    by_first_vote = any(case.record.screened for case in compared)
    pairs = list(_first_outputs(compared, by_first_vote))
    return suite_regressions(pairs, alpha, "first votes" if by_first_vote else "outputs")


def _broken_checks(case: ConfirmedCase) -> Iterator[Regression]:
    record = case.record
    broken = classify(case.checks, outputs_of(record), until_one_passes(1)).broken
    if not broken:  # It broke against another baseline than this one, so there are no figures.
        yield Regression(record.id, 1.0, Count(0, 0), Count(0, 0))
    keys = {series.name: record.key(series) for series in record.series}
    for name, after in broken.items():
        line = case.checks[name].line
        before = Count(line.k, line.n)
        yield Regression(keys[name], float(drop_pvalue(before, after)), before, after, "outputs")


def _first_outputs(cases: Sequence[ConfirmedCase], by_first_vote: bool) -> Iterator[Pair]:
    """For each first output, whether it passed all its checks, beside how often the baseline's did.

    Later outputs are drawn only after a failure, so they are no fair sample. Tests that judge one
    output pass and fail together, so they make one trial between them.
    """
    by_output: defaultdict[Hashable, list[tuple[Entry, Verdict]]] = defaultdict(list)
    used: set[str] = set()
    for case in cases:
        lines = {check.line.key for check in case.checks.values()}
        if lines <= used:  # The repeats of a test share its lines, which can count only once.
            continue
        used |= lines
        outputs = outputs_of(case.record)
        same_output = (case.record.case, outputs[0].output) if outputs[0].output else case.record.id
        for name, verdicts in verdicts_by_check(outputs).items():
            # A mended line was chosen for its passes, so it is no fair sample either.
            if (check := case.checks.get(name)) and check.is_comparable and not check.line.mended:
                by_output[same_output].append((check.line, verdicts[0]))
    for checks in by_output.values():
        now = [Output.of(str(verdict.fingerprint), verdict.votes) for _, verdict in checks]
        before = _passed_all([line for line, _ in checks], by_first_vote)
        yield before, Entry(int(_all_passed(now, by_first_vote)), 1)


def _passed_all(lines: Sequence[Entry], by_first_vote: bool) -> Entry:
    """Counts the baseline's outputs that passed every one of these checks."""
    if not all(line.outputs for line in lines):  # A marked test is one check, with no outputs.
        return Entry(lines[0].k, lines[0].n)
    rounds = list(zip(*(line.outputs for line in lines), strict=False))
    return Entry(sum(_all_passed(each, by_first_vote) for each in rounds), len(rounds))


def _all_passed(outputs: Sequence[Output], by_first_vote: bool) -> bool:
    return all(each.first if by_first_vote else each.passed for each in outputs)
