"""Which case and metric of one run is which of another. All that compares two runs asks here."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import product

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import Entry

Identity = Entry
"""Pairing reads nothing of an entry but who it is."""

Pair = tuple[Entry, Entry]
"""One metric on one case, before and after."""

Clue = Callable[[Entry], Hashable]
"""Two entries with equal clues are the same. None is no clue."""


def _question_and(more: Clue) -> Clue:
    return lambda each: each.case and (each.case, more(each))


def _variant_and(more: Clue) -> Clue:
    """For one question about many documents."""
    return lambda each: each.variant and (each.case, each.variant, more(each))


def _place(each: Entry) -> CaseId:
    return CaseId.parse(each.id or "").place


def _place_in_file(each: Entry) -> CaseId | None:
    return _place(each).in_file


# From the surest to the weakest. What one pairs is out of the running for the next.
_NEAR: tuple[Clue, ...] = (
    lambda each: (each.id, each.output),
    lambda each: (_place(each), each.output),
    lambda each: each.id,
    _place,
    _place_in_file,  # Its file moved.
)
_FAR: tuple[Clue, ...] = (lambda each: each.output, lambda each: None)  # Its test was renamed.
_CASE_CLUES: tuple[Clue, ...] = (
    lambda each: each.id if each.named else None,
    *(
        given(where)
        for at in (_NEAR, _FAR)
        for given in (_variant_and, _question_and)
        for where in at
    ),
    lambda each: each.id,  # Its input was edited, or it has none.
    lambda each: None if each.case else CaseId.parse(each.id or "").in_file,
)
_METRIC_CLUES: tuple[Clue, ...] = (
    lambda each: (each.metric, each.setup, each.threshold),
    lambda each: (each.metric, each.setup),
    lambda each: each.metric,
)


def pair(before: Sequence[Entry], after: Sequence[Entry]) -> dict[int, int]:
    """For each index of `after` that has a partner, the partner's index in `before`."""
    pairs: dict[int, int] = {}
    old, new = dict(enumerate(before)), dict(enumerate(after))

    def match(case_clue: Clue, metric_clue: Clue, wanted: Callable[[Entry], bool]) -> None:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, each in old.items():
            if wanted(each) and (clue := case_clue(each)) is not None:
                waiting[clue, metric_clue(each), each.id if each.named else None].append(index)
        for index, each in list(new.items()) if waiting else ():
            clues = case_clue(each), metric_clue(each)
            # A name pairs with itself or with a place, but never with another name.
            if queue := waiting.get((*clues, each.id)) or waiting.get((*clues, None)):
                pairs[index] = queue.popleft()
                del new[index], old[pairs[index]]

    for case_clue, metric_clue in product(_CASE_CLUES, _METRIC_CLUES):
        if old and new:
            match(case_clue, metric_clue, lambda each: each.id is not None)
    match(lambda each: each.key, lambda each: None, lambda each: each.id is None)
    return dict(sorted(pairs.items()))


def distance(id: str, case: Entry) -> int | None:
    """How far the `case` is from where it once had this `id`: 0 if it has not moved.

    None if only the question could link them, as it does two unrelated tests of one dataset.
    """
    was = Entry(key=id, id=id)
    clues: tuple[Clue, ...] = (lambda each: each.id, _place, _place_in_file)
    for steps, clue in enumerate(clues[:1] if case.named else clues):
        if clue(was) and clue(was) == clue(case):
            return steps
    return None


@dataclass(frozen=True, slots=True)
class PairedCase:
    before: Record
    after: Record
    series: list[tuple[Series, Series]]
    """The metrics that both have."""


def pair_records(before: Sequence[Record], after: Sequence[Record]) -> list[PairedCase]:
    """The cases that share a metric, in the order of `after`."""
    old, new = ([(r, s) for r in records for s in r.series] for records in (before, after))
    cases: dict[tuple[int, int], PairedCase] = {}
    partners = pair([Entry.of(*each) for each in old], [Entry.of(*each) for each in new])
    for index, partner in partners.items():
        (was, old_series), (now, new_series) = old[partner], new[index]
        paired = cases.setdefault((id(was), id(now)), PairedCase(was, now, []))
        paired.series.append((old_series, new_series))
    return list(cases.values())
