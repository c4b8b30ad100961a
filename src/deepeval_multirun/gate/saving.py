"""Computes the baseline that results from saving a run, and the list of changes to it.

It reads and writes no file. `drawing.py` has made sure that the run drew the outputs which new
entries need, and `change_report.py` words the changes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from deepeval_multirun.core.ids import without_parameter_numbers, without_parameters
from deepeval_multirun.gate.confirmed_run import went_through_confirming
from deepeval_multirun.gate.entries import has_count
from deepeval_multirun.gate.index import BaselineCheck, BaselineIndex, IsGone
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.baseline_lines import KeyAllocator, entry_to_line, entry_to_save
from deepeval_multirun.storage.entry import BaselineEntry

PASSES_TO_MEND = 10
"""An update *mends* the entry of an unwatched check that passes so many outputs in a row."""

_EDITED = "its case was edited"


class SaveMode(Enum):
    """How a run is saved in the baseline."""

    SAVE = "save"
    """The run's checks replace their entries, and the other entries stay."""
    UPDATE = "update"
    """Only what is new, changed or mended is written, and what has gone is removed."""
    REPLACE = "replace"
    """The run's checks become the whole baseline."""


@dataclass(frozen=True)
class EntryChange:
    """An entry that was added, removed, drawn again or moved."""

    key: str
    """The check's key in this run, or the entry's own key if the run does not have the check."""
    before: BaselineEntry | None
    after: BaselineEntry | None
    reason: str | None = None
    input: str | None = None
    """What its case asks, if the case has no name. The baseline does not hold this."""


@dataclass
class SaveResult:
    """The new baseline, and how it differs from the old one."""

    baseline: dict[str, BaselineEntry] = field(default_factory=dict)
    changes: list[EntryChange] = field(default_factory=list)
    run_keys: dict[str, str] = field(default_factory=dict)
    """For the key of each entry whose check is in this run, the key that the check has there."""
    too_few_outputs: list[str] = field(default_factory=list)
    """The checks that needed a new entry, but for which the run did not draw enough outputs."""

    def add(self, entry: BaselineEntry, run_key: str) -> None:
        """Adds the entry of a check that this run has."""
        self.baseline[entry.key] = entry
        self.run_keys[entry.key] = run_key


class _RunCheck(NamedTuple):
    """One check of the run, with what the old baseline knows of it."""

    case: Record
    series: Series
    known: BaselineCheck | None


def save_into(
    baseline: Mapping[str, BaselineEntry],
    records: Sequence[Record],
    mode: SaveMode,
    is_gone: IsGone,
) -> SaveResult:
    """Returns the baseline as it should be after saving these records, and what that changes."""
    run_checks, unclaimed = _claim_entries(baseline, records, is_gone)
    result = SaveResult()

    # Each check of the run keeps its entry, or has a change pending.
    pending: list[EntryChange] = []
    for case, series, known in run_checks:
        key = case.key(series)
        before = known.entry if known else None
        reason = known.change if known else None
        after = _next_entry(case, series, known, mode)
        if before and after is before:
            result.add(before, key)
        elif before or after:
            question = None if case.named else case.input
            pending.append(EntryChange(key, before, after, reason, question))
        needs_new_entry = before is None or bool(reason)
        if needs_new_entry and has_count(series) and not _is_fair_sample(case, series):
            result.too_few_outputs.append(key)

    # The entries that no check claimed are removed or stay.
    removed = {key: unclaimed[key] for key in _keys_to_remove(unclaimed, pending, mode, is_gone)}
    result.baseline |= {key: entry for key, entry in unclaimed.items() if key not in removed}

    # New keys are given last, so that no entry which stays loses its own.
    free_keys = KeyAllocator(result.baseline)
    for change in pending:
        if change.after:
            entry = free_keys.with_unused_key(change.after)
            result.add(entry, change.key)
            change = replace(change, after=entry)
            if change.before is None and entry.key in removed:
                # An addition and a removal under one key are reported as one edit.
                change = replace(change, before=removed.pop(entry.key), reason=_EDITED)
        result.changes.append(change)
    result.changes += [EntryChange(key, entry, after=None) for key, entry in removed.items()]
    return result


def _claim_entries(
    baseline: Mapping[str, BaselineEntry], records: Sequence[Record], is_gone: IsGone
) -> tuple[list[_RunCheck], dict[str, BaselineEntry]]:
    """Returns each check of the run with its entry, and the entries that no check claimed."""
    index = BaselineIndex(baseline)
    cases = sorted((case for case in records if case.is_gated), key=lambda case: case.id)
    cases = list(_first_repeats(cases, index))
    found = index.find_all(cases, is_gone)
    unclaimed = dict(baseline)
    for checks in found:
        for check in checks.values():
            del unclaimed[check.entry.key]

    run_checks = []
    for case, checks in zip(cases, found, strict=True):
        for series in case.series:
            known = checks.get(series.name)
            if known is None and _is_fair_sample(case, series):
                known = _claim_by_key(case, series, unclaimed)
            run_checks.append(_RunCheck(case, series, known))
    return run_checks, unclaimed


def _first_repeats(cases: Sequence[Record], index: BaselineIndex) -> Iterator[Record]:
    """Yields the cases, with the first of pytest-repeat's repeats in place of them all.

    This holds only under confirming, where all the repeats of a test share one set of entries.
    """
    seen = set()
    for case in cases:
        unrepeated = index.without_repeat(case) if case.drawn else None
        if unrepeated is None:
            yield case
        elif unrepeated.id not in seen:
            seen.add(unrepeated.id)
            yield unrepeated


def _claim_by_key(
    case: Record, series: Series, unclaimed: dict[str, BaselineEntry]
) -> BaselineCheck | None:
    """Takes out of `unclaimed` the entry with this check's key, which the index could not find.

    That is the entry of a named case that was edited, or one of version 1, which has only a key.
    """
    for key in (entry_to_save(case, series).key, case.key(series)):
        entry = unclaimed.get(key)
        if entry and (entry.named or not entry.id):
            del unclaimed[key]
            return BaselineCheck(entry, change=_EDITED if entry.id else None)
    return None


def _is_fair_sample(case: Record, series: Series) -> bool:
    """Returns whether the check has a count that is fit for an entry.

    Outputs that were drawn only to confirm a failure are not, as their number depends on verdicts.
    """
    if case.drawn and went_through_confirming(case):
        return BaselineEntry.from_record(case, series).confirmable and has_count(series)
    return has_count(series)


def _next_entry(
    case: Record, series: Series, known: BaselineCheck | None, mode: SaveMode
) -> BaselineEntry | None:
    """Returns the entry that a check is to have, which is the old object if nothing changes."""
    new = entry_to_save(case, series)
    is_fair_sample = _is_fair_sample(case, series)
    if known is None:
        return new if is_fair_sample else None
    old = known.entry
    if not is_fair_sample:
        return None if mode is SaveMode.REPLACE else _follow_case(old, new)
    if mode is not SaveMode.UPDATE:
        return old if _stores_the_same(old, new) else new

    is_of_version_1 = not old.id
    if known.change or is_of_version_1 or _improves_on_plain_entry(old, new):
        return new
    passed_enough_in_a_row = new.confirmable and new.k == new.n and new.n >= PASSES_TO_MEND
    if passed_enough_in_a_row and known.rule is None and not old.advisory:
        return replace(new, mended=True)
    return _follow_case(old, new)


def _improves_on_plain_entry(old: BaselineEntry, new: BaselineEntry) -> bool:
    """Returns whether `old` cannot be confirmed, and `new` can be or is the first with a pass."""
    if old.confirmable:
        return False
    return new.confirmable or (new.has_a_pass_to_lose and not old.has_a_pass_to_lose)


def _follow_case(old: BaselineEntry, new: BaselineEntry) -> BaselineEntry:
    """Returns the old entry under its case's present name, test and tags.

    It is the same object if those are unchanged, or if the case only moved within a list.
    """

    def identity(entry: BaselineEntry) -> Hashable:
        name = entry.id if entry.named else None
        return name, without_parameter_numbers(entry.judged_in or ""), entry.tags

    if not old.id or identity(old) == identity(new):
        return old
    return replace(old, id=new.id, named=new.named, test=new.test, tags=new.tags)


def _stores_the_same(old: BaselineEntry, new: BaselineEntry) -> bool:
    """Returns whether the file would say the same of both entries, apart from a place in a list."""

    def stored_fields(entry: BaselineEntry) -> object:
        return entry_to_line(replace(entry, key=new.key, id=new.id, test=None))

    return _follow_case(old, new) is old and stored_fields(old) == stored_fields(new)


def _keys_to_remove(
    unclaimed: Mapping[str, BaselineEntry],
    changes: Sequence[EntryChange],
    mode: SaveMode,
    is_gone: IsGone,
) -> list[str]:
    if mode is SaveMode.REPLACE:
        return list(unclaimed)
    gone = [key for key, entry in unclaimed.items() if is_gone(entry)]
    if mode is SaveMode.UPDATE:
        return gone

    # SAVE removes an entry only to make way for its edited case. That looks like a new case, so
    # each added entry displaces one gone entry of the same test function and metric.
    additions = Counter(
        _function_and_metric(change.after)
        for change in changes
        if change.after and change.before is None
    )
    displaced = []
    for key in gone:
        place = _function_and_metric(unclaimed[key])
        if additions[place]:
            additions[place] -= 1
            displaced.append(key)
    return displaced


def _function_and_metric(entry: BaselineEntry) -> Hashable:
    return without_parameters(entry.judged_in or ""), entry.metric
