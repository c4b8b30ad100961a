"""Finds the regressions among the cases of a finished run that went through confirming.

Each such case has its standing already, from `standing.py`. The BROKEN ones are regressions. If
there are none, all the first outputs are tested together for a drop that is spread over many cases.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepeval_multirun.analysis.pairing import EntryPair
from deepeval_multirun.gate.index import SUITE_ALPHA, BaselineCheck, BaselineIndex
from deepeval_multirun.gate.outputs import outputs_of, until_one_passes, verdicts_by_check
from deepeval_multirun.gate.regressions import Regression, suite_regressions
from deepeval_multirun.gate.standing import classify
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import drop_pvalue
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.storage.entry import BaselineEntry, SavedOutput


@dataclass(frozen=True)
class ConfirmedCase:
    """A case that went through confirming, whatever came of it."""

    record: Record
    checks: dict[str, BaselineCheck]
    """Its checks that the baseline has, by their names in this run."""

    @property
    def is_mended(self) -> bool:
        """Whether the case passed, though the baseline knows one of its checks to fail."""
        if self.record.standing != "PASSED":
            return False
        deciding = (series.name for series in self.record.series if not series.advisory)
        return any(self.checks[name].is_known_to_fail for name in deciding if name in self.checks)

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the case has a verdict, but confirming ended before it had a standing."""
        return self.record.outcome is not None and not self.record.standing


def went_through_confirming(record: Record) -> bool:
    """Returns whether confirming gave the case a standing, or a reason for having none."""
    if record.standing:
        return True
    # `MustPass.enforce` gives a reason too, with or without confirming.
    return bool(record.why) and not record.broke_must_pass


def confirmed_regressions(cases: Sequence[ConfirmedCase], index: BaselineIndex) -> list[Regression]:
    """Returns the broken checks or, if there are none, any drop in the suite's first outputs."""
    broken_checks: list[Regression] = []
    for case in cases:
        if case.record.standing == "BROKEN":
            broken_checks += _broken_checks(case)
    if broken_checks:
        return broken_checks

    compared = [case for case in cases if case.record.outcome and case.checks]
    # A shard may use a part of the false-alarm rate in proportion to its cases.
    alpha = SUITE_ALPHA * index.share_of_cases(len(compared))
    # A screened pass has only its first vote, so then first votes stand in for all the verdicts.
    by_first_vote = any(case.record.screened for case in compared)
    pairs = [_as_one_trial(checks, by_first_vote) for checks in _checks_by_first_output(compared)]
    return suite_regressions(pairs, alpha, "first votes" if by_first_vote else "outputs")


def _broken_checks(case: ConfirmedCase) -> Iterator[Regression]:
    """Yields the broken checks of a BROKEN case, by classifying its recorded outputs again."""
    record = case.record
    broken = classify(case.checks, outputs_of(record), until_one_passes(1)).broken
    if not broken:  # It broke against another baseline than this one, so there are no figures.
        yield Regression(record.id, 1.0, Count(0, 0), Count(0, 0))
    keys = {series.name: record.key(series) for series in record.series}
    for name, after in broken.items():
        entry = case.checks[name].entry
        before = Count(entry.k, entry.n)
        yield Regression(keys[name], float(drop_pvalue(before, after)), before, after, "outputs")


class _FirstResult(NamedTuple):
    """A check's entry in the baseline, and its result on this run's first output."""

    entry: BaselineEntry
    output: SavedOutput


def _checks_by_first_output(cases: Sequence[ConfirmedCase]) -> list[list[_FirstResult]]:
    """Groups the checks by the first output that they judged.

    Later outputs are drawn only after a failure, so they are no fair sample. Checks that judge one
    output pass and fail together, even in different tests, so each group is one trial.
    """
    by_output: defaultdict[Hashable, list[_FirstResult]] = defaultdict(list)
    counted_keys: set[str] = set()
    for case in cases:
        entry_keys = {check.entry.key for check in case.checks.values()}
        if entry_keys <= counted_keys:  # The repeats of a test share entries, which count once.
            continue
        counted_keys |= entry_keys
        outputs = outputs_of(case.record)
        text = outputs[0].output
        output_id = (case.record.case, text) if text else case.record.id
        for name, verdicts in verdicts_by_check(outputs).items():
            check = case.checks.get(name)
            # A mended entry was chosen for its passes, so it is no fair sample either.
            if check and check.is_comparable and not check.entry.mended:
                first = SavedOutput.from_votes(str(verdicts[0].fingerprint), verdicts[0].votes)
                by_output[output_id].append(_FirstResult(check.entry, first))
    return list(by_output.values())


def _as_one_trial(checks: Sequence[_FirstResult], by_first_vote: bool) -> EntryPair:
    """Returns how often an output passed all these checks, in the baseline and in this run."""
    before = _baseline_count([check.entry for check in checks], by_first_vote)
    passed = _all_passed([check.output for check in checks], by_first_vote)
    return before, BaselineEntry(k=1 if passed else 0, n=1)


def _baseline_count(entries: Sequence[BaselineEntry], by_first_vote: bool) -> BaselineEntry:
    """Counts the baseline's outputs that passed the checks of all these entries."""
    if not all(entry.outputs for entry in entries):  # A marked test is one check, with no outputs.
        return BaselineEntry(entries[0].k, entries[0].n)
    by_output = list(zip(*(entry.outputs for entry in entries), strict=False))
    passes = sum(_all_passed(results, by_first_vote) for results in by_output)
    return BaselineEntry(passes, len(by_output))


def _all_passed(results: Sequence[SavedOutput], by_first_vote: bool) -> bool:
    return all(result.first if by_first_vote else result.passed for result in results)
