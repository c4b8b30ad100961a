"""Decides which check of one run is the same as which check of another.

The gate, `diff` and `history` all pair their runs here. An id alone is not enough, because ids
shift when a case is inserted, a file moves or a test is renamed. So pairing tries a list of clues,
from the surest to the weakest. It works on `BaselineEntry` objects, and reads only the fields that
identify a check, never its counts.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import product

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import BaselineEntry

EntryPair = tuple[BaselineEntry, BaselineEntry]
"""One check's entries, before and after."""

Clue = Callable[[BaselineEntry], Hashable]
"""Gives a value by which to recognise an entry. Entries with equal values are taken to be the same.

A clue to the case returns None for an entry that it cannot recognise.
"""


def _id(entry: BaselineEntry) -> str | None:
    return entry.id


def _chosen_name(entry: BaselineEntry) -> str | None:
    """Returns the id if the user chose it, and None if it only says where the case is."""
    return entry.id if entry.named else None


def _place(entry: BaselineEntry) -> CaseId:
    """Returns the id without the numbers that shift when another case is inserted."""
    return CaseId.parse(entry.id or "").without_shifting_numbers


def _place_in_file(entry: BaselineEntry) -> CaseId | None:
    """Returns the place without the path of the test's file, which may have moved."""
    return _place(entry).without_file


def _id_in_file_if_no_question(entry: BaselineEntry) -> CaseId | None:
    """Follows a check that has no input, such as a rerun test, when its file has moved."""
    return None if entry.case else CaseId.parse(entry.id or "").without_file


def _anything(entry: BaselineEntry) -> Hashable:
    """Returns the same value for every entry, so that it tells none apart."""
    return ()


def _with_same_question(clue: Clue) -> Clue:
    """Returns a clue that also needs the inputs to be equal."""
    return lambda entry: (entry.case, clue(entry)) if entry.case else None


def _with_same_variant(clue: Clue) -> Clue:
    """Returns a clue that also needs equal inputs and contexts.

    That tells apart the cases which ask one question about many documents.
    """
    return lambda entry: (entry.case, entry.variant, clue(entry)) if entry.variant else None


# Every list of clues goes from the surest to the weakest.
_SAME_TEST_CLUES: tuple[Clue, ...] = (
    lambda entry: (entry.id, entry.output),
    lambda entry: (_place(entry), entry.output),
    _id,
    _place,
    _place_in_file,
)
_RENAMED_TEST_CLUES: tuple[Clue, ...] = (lambda entry: entry.output, _anything)
_CASE_CLUES: tuple[Clue, ...] = (
    _chosen_name,
    *map(_with_same_variant, _SAME_TEST_CLUES),
    *map(_with_same_question, _SAME_TEST_CLUES),
    *map(_with_same_variant, _RENAMED_TEST_CLUES),
    *map(_with_same_question, _RENAMED_TEST_CLUES),
    _id,  # Its input was edited, or it has none.
    _id_in_file_if_no_question,
)
_METRIC_CLUES: tuple[Clue, ...] = (
    lambda entry: (entry.metric, entry.setup, entry.threshold),
    lambda entry: (entry.metric, entry.setup),
    lambda entry: entry.metric,
)


def pair_entries(before: Sequence[BaselineEntry], after: Sequence[BaselineEntry]) -> dict[int, int]:
    """Pairs the entries of two runs, each with at most one partner.

    Returns, for each index of `after` that has a partner, the partner's index in `before`.
    """
    with_id = {index: entry for index, entry in enumerate(before) if entry.id is not None}
    # A version 1 baseline has no ids, so its entries can be recognised only by their keys.
    without_id = {index: entry for index, entry in enumerate(before) if entry.id is None}
    unpaired = dict(enumerate(after))

    partners: dict[int, int] = {}
    for case_clue, metric_clue in product(_CASE_CLUES, _METRIC_CLUES):
        partners |= _take_pairs(with_id, unpaired, case_clue, metric_clue)
    partners |= _take_pairs(without_id, unpaired, lambda entry: entry.key, _anything)
    return dict(sorted(partners.items()))


def _take_pairs(
    before: dict[int, BaselineEntry],
    after: dict[int, BaselineEntry],
    case_clue: Clue,
    metric_clue: Clue,
) -> dict[int, int]:
    """Pairs the entries on which both clues agree, and removes them from `before` and `after`."""
    if not after:
        return {}
    candidates: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, entry in before.items():
        case = case_clue(entry)
        if case is not None:
            candidates[case, metric_clue(entry), _chosen_name(entry)].append(index)
    if not candidates:
        return {}

    partners = {}
    for index, entry in list(after.items()):
        clues = case_clue(entry), metric_clue(entry)
        # An earlier entry that the user named pairs only with that name. Others pair with any.
        matches = candidates.get((*clues, entry.id)) or candidates.get((*clues, None))
        if matches:
            partners[index] = matches.popleft()
            del after[index]
            del before[partners[index]]
    return partners


def distance_moved(old_id: str, case: BaselineEntry) -> int | None:
    """Returns how far a case has moved since it had `old_id`.

    That is 0 for the same id, 1 if only its numbers shifted, and 2 if its file moved. It is None if
    only the input could link the two, which two unrelated tests of one dataset also share. A case
    that the user named is known by that name alone.
    """
    old_case = BaselineEntry(key=old_id, id=old_id)
    clues: list[Clue] = [_id] if case.named else [_id, _place, _place_in_file]
    for distance, clue in enumerate(clues):
        old_value = clue(old_case)
        if old_value and old_value == clue(case):
            return distance
    return None


@dataclass(frozen=True, slots=True)
class PairedCase:
    """One case's records in two runs."""

    before: Record
    after: Record
    series: list[tuple[Series, Series]]
    """The series before and after, for each metric that both records have."""


def pair_records(before: Sequence[Record], after: Sequence[Record]) -> list[PairedCase]:
    """Returns the cases that have a metric in both runs, in the order of `after`."""
    old_checks = [(record, series) for record in before for series in record.series]
    new_checks = [(record, series) for record in after for series in record.series]
    partners = pair_entries(
        [BaselineEntry.from_record(record, series) for record, series in old_checks],
        [BaselineEntry.from_record(record, series) for record, series in new_checks],
    )
    cases: dict[tuple[int, int], PairedCase] = {}
    for new_index, old_index in partners.items():
        old_record, old_series = old_checks[old_index]
        new_record, new_series = new_checks[new_index]
        key = id(old_record), id(new_record)
        case = cases.setdefault(key, PairedCase(old_record, new_record, []))
        case.series.append((old_series, new_series))
    return list(cases.values())
