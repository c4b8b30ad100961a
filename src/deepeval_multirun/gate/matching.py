"""Pairs each check of a finished run with its entry in the baseline, and lists what is left over.

A check has two keys. Its key in the run, such as "refund::GEval", is the one that users are given.
Its entry's key, such as "refund::correctness[geval]", is made to last when metrics are added or
tests reordered. Everything here is keyed by the first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from deepeval_multirun.analysis.pairing import EntryPair, pair_entries
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.gate.confirmed_run import ConfirmedCase, went_through_confirming
from deepeval_multirun.gate.entries import entries_of, gated_checks
from deepeval_multirun.gate.index import BaselineCheck, BaselineIndex, IsGone
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import BaselineEntry


class Matching:
    """The checks of one run, paired with the entries of a baseline."""

    def __init__(
        self, records: Sequence[Record], baseline: Mapping[str, BaselineEntry], is_gone: IsGone
    ) -> None:
        self.cases = sorted((case for case in records if case.is_gated), key=lambda case: case.id)
        self.run_entries = entries_of(self.cases)
        """The checks of this run that have a count."""
        self.index = BaselineIndex(baseline)
        self.baseline_entries: dict[str, BaselineEntry] = {}
        """Each check's entry. A check with no count claims its entry too, which is not missing."""
        self.confirmed_cases: list[ConfirmedCase] = []
        self._confirmed_checks: dict[str, BaselineCheck] = {}

        for case, checks in zip(self.cases, self.index.find_all(self.cases, is_gone), strict=True):
            self._add_case(case, checks)
        self._pair_leftovers(is_gone)

    def _add_case(self, case: Record, checks: dict[str, BaselineCheck]) -> None:
        is_confirmed = went_through_confirming(case)
        if is_confirmed:
            checks = self.index.find_for_repeat(case) or checks
            self.confirmed_cases.append(ConfirmedCase(case, checks))
        for series in case.series:
            if check := checks.get(series.name):
                self.baseline_entries[case.key(series)] = check.entry
                if is_confirmed:
                    self._confirmed_checks[case.key(series)] = check

    def _pair_leftovers(self, is_gone: IsGone) -> None:
        """Pairs, for the plain gate only, the checks that the index did not find by their question.

        Those are the checks whose case was edited, and those whose entry is of version 1, which
        has only a key.
        """
        claimed = {entry.key for entry in self.baseline_entries.values()}
        free_entries = [
            entry
            for entry in self.index.entries.values()
            if entry.key not in claimed and (entry.named or not entry.id or is_gone(entry))
        ]
        plain_cases = [case for case in self.cases if not went_through_confirming(case)]
        unpaired = [
            BaselineEntry.from_record(case, series)
            for case, series in gated_checks(plain_cases)
            if case.key(series) not in self.baseline_entries
        ]
        partners = pair_entries(
            [_without_question_in_id(entry) for entry in free_entries], unpaired
        )
        for run_position, baseline_position in partners.items():
            self.baseline_entries[unpaired[run_position].key] = free_entries[baseline_position]

    @cached_property
    def new_keys(self) -> list[str]:
        """The checks that have a count in this run, but none in the baseline."""
        counted = {key for key, entry in self.baseline_entries.items() if entry.n}
        return sorted(self.run_entries.keys() - counted)

    @cached_property
    def changed_keys(self) -> list[str]:
        """The checks of confirmed cases whose judge or criteria differ from the baseline's."""
        return [key for key, check in self._confirmed_checks.items() if check.change]

    @cached_property
    def compared_pairs(self) -> list[EntryPair]:
        """The baseline's entry and this run's, for each check that is neither new nor changed."""
        keys = self.run_entries.keys() - {*self.new_keys, *self.changed_keys}
        return [(self.baseline_entries[key], self.run_entries[key]) for key in sorted(keys)]

    @cached_property
    def plain_pairs(self) -> list[EntryPair]:
        """The compared pairs that were not confirmed, and so are left to the plain gate."""
        return [
            (before, after)
            for before, after in self.compared_pairs
            if after.key not in self._confirmed_checks
        ]

    @cached_property
    def unclaimed_entries(self) -> list[BaselineEntry]:
        claimed = {entry.key for entry in self.baseline_entries.values()}
        return [entry for key, entry in sorted(self.index.entries.items()) if key not in claimed]

    def keys_without_verdict(self) -> list[str]:
        """Returns the checks that have an entry, but no verdict of their own or for their case."""
        keys = []
        for case, series in gated_checks(self.cases):
            has_verdict = case.outcome is not None and series.outcome is not None
            if not has_verdict and not series.advisory and self._has_entry(case.key(series)):
                keys.append(case.key(series))
        return sorted(keys)

    def count_unjudged(self) -> int:
        """Counts the checks that have an entry and should have got a verdict, but did not."""
        unjudged = 0
        for case, series in gated_checks(self.cases):
            needs_verdict = not series.advisory and not case.skipped
            if needs_verdict and series.outcome is None and self._has_entry(case.key(series)):
                unjudged += 1
        return unjudged

    @cached_property
    def deciding(self) -> dict[str, Series]:
        """The checks that can decide a case, which are those that are not advisory."""
        return {
            case.key(series): series
            for case, series in gated_checks(self.cases)
            if not case.advisory and not series.advisory
        }

    def unwatched(self) -> dict[str, BaselineCheck | None]:
        """Returns the deciding checks that no drop could turn red. One with no entry has None."""
        watched = {key for key, check in self._confirmed_checks.items() if check.rule}
        watched |= {after.key for before, after in self.plain_pairs if before.has_a_pass_to_lose}
        unwatched: dict[str, BaselineCheck | None] = {}
        for key, series in self.deciding.items():
            if series.must_pass or key in watched:
                continue
            if key in self._confirmed_checks:
                unwatched[key] = self._confirmed_checks[key]
            elif self._has_entry(key):
                unwatched[key] = BaselineCheck(self.baseline_entries[key])
            else:
                unwatched[key] = None
        return unwatched

    def _has_entry(self, key: str) -> bool:
        return key in self.baseline_entries


def _without_question_in_id(entry: BaselineEntry) -> BaselineEntry:
    """Takes the question's fingerprint out of an entry's id, since an edit would change it."""
    if entry.named or entry.version or not entry.id:
        return entry
    return replace(entry, id=str(replace(CaseId.parse(entry.id), question=None)))
