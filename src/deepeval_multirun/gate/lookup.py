"""Recognises a case, and each of its metrics, among the entries of a baseline.

Ids alone will not do, since tests are renamed, moved and reordered. So `BaselineIndex` files each
entry under several *clues*, and looks a case up by the clues that it has. Most clues hold the
fingerprints of the question and of its context, which `Record` calls `case` and `variant`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deepeval_multirun.core.ids import (
    CaseId,
    has_fingerprinted_parameter,
    without_parameter_numbers,
)
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import BaselineEntry

_ANY_CONTEXT = "any"

# Ways to compare two metrics, from the surest sign that they are the same to the weakest.
_METRIC_IDENTITIES: tuple[Callable[[BaselineEntry], Hashable], ...] = (
    lambda entry: (entry.metric, entry.setup, entry.threshold, entry.judge),
    lambda entry: (entry.metric, entry.setup, entry.threshold),
    lambda entry: (entry.metric, entry.setup),
    lambda entry: entry.metric,
)


@dataclass(frozen=True, slots=True)
class _SameId:
    """Finds a case that has no question."""

    id: CaseId


@dataclass(frozen=True, slots=True)
class _SameOwner:
    """Finds a question under its own name or test."""

    owner: CaseId
    """The name or the test. It is the case's whole id if the question varies between runs."""
    question: str | None
    """None if it varies between runs."""
    context: str | None


@dataclass(frozen=True, slots=True)
class _SameIdInFile:
    """Finds a case that has no question, after its test's file was moved."""

    id_in_file: CaseId | None


@dataclass(frozen=True, slots=True)
class _SameQuestion:
    """Finds a question in any test."""

    question: str | CaseId | None
    """It is the case's id within its file if the question varies between runs."""
    context: str | None


Clue = _SameId | _SameOwner | _SameIdInFile | _SameQuestion


class CaseClues(NamedTuple):
    """The clues to look a case up by, in the order in which to try them."""

    own: list[Clue]
    """These find the entries that were saved under the case's own name or test."""
    elsewhere: list[Clue]
    """These also find entries that were saved under another id."""


def clues_of_entry(entry: BaselineEntry) -> Iterator[Clue]:
    """Yields the clues to file an entry under. An entry of version 1 has no id, and so none."""
    if not entry.id:
        return
    id = replace(CaseId.parse(entry.id), again=0)
    context = _ANY_CONTEXT if entry.fits_any_context else entry.variant
    yield _SameId(id)
    yield _SameOwner(_owner_of(id) if entry.case else id, entry.case, context)
    if not entry.named:  # A name never passes to another case.
        yield _SameIdInFile(id.without_file)
        yield _SameQuestion(entry.case or id.without_file, context)


def clues_of_case(case: Record) -> CaseClues:
    ids = [replace(CaseId.parse(case.id), again=0)]
    if case.lasting_test and ids[0].base == case.test:
        ids.insert(0, replace(ids[0], base=case.lasting_test))
    clues = CaseClues(own=[], elsewhere=[])
    for id in ids:
        id_in_file = id.without_file
        if case.case is None:  # A rate asks nothing, and a marked test may fail before it asks.
            clues.own.append(_SameId(id))
            if id_in_file:
                clues.elsewhere.append(_SameIdInFile(id_in_file))
            continue
        for context in (case.variant, _ANY_CONTEXT):
            # The second clue of each kind finds an entry whose question varied between runs.
            clues.own.append(_SameOwner(_owner_of(id), case.case, context))
            clues.own.append(_SameOwner(id, None, context))
            if case.case:
                clues.elsewhere.append(_SameQuestion(case.case, context))
            if id_in_file:
                clues.elsewhere.append(_SameQuestion(id_in_file, context))
    return clues


def _owner_of(id: CaseId) -> CaseId:
    """Returns the name or the test that a case belongs to."""
    return CaseId(id.base, repeat=id.repeat)


def case_of(entry: BaselineEntry) -> Hashable:
    """Returns a value that all the entries of one case share, however many assertions judged it."""
    if not entry.id:
        return entry.key
    return CaseId.parse(entry.id).case, entry.case, entry.variant


def occurrence_of(case_id: str) -> Hashable:
    """Returns the numbers in an id that tell apart the cases which ask one question."""
    id = CaseId.parse(case_id)
    number_in_batch = id.number if id.question else 0
    return number_in_batch, id.again


def keys_that_can_shift(entries: Iterable[BaselineEntry]) -> set[str]:
    """Returns the keys of the entries whose tests are numbered by place in a list of questions.

    Inserting a parameter into such a list changes the ids of those after it. Where the tests of a
    list ask the same question, their numbers are settings, such as top_k, and do not shift.
    """
    tests_in_family = defaultdict(set)
    tests_asking = defaultdict(set)
    candidates = []
    for entry in entries:
        test = entry.judged_in
        if test and not has_fingerprinted_parameter(test):
            family = without_parameter_numbers(test)
            question = (family, entry.case, entry.variant)
            tests_in_family[family].add(test)
            tests_asking[question].add(test)
            candidates.append((entry.key, family, question))
    return {
        key
        for key, family, question in candidates
        if len(tests_in_family[family]) > 1 and len(tests_asking[question]) == 1
    }


def pair_metrics(
    metrics: Mapping[str, BaselineEntry], entries: Sequence[BaselineEntry]
) -> dict[str, BaselineEntry]:
    """Returns, for each of a case's metrics, the entry most like it. No entry is used twice."""
    free = {entry.key: entry for entry in entries}
    paired: dict[str, BaselineEntry] = {}
    for identity in _METRIC_IDENTITIES:
        for name, metric in metrics.items():
            if name in paired:
                continue
            for entry in free.values():
                if identity(entry) == identity(metric):
                    paired[name] = free.pop(entry.key)
                    break
    return paired


def describe_judging_change(saved: BaselineEntry, current: BaselineEntry) -> str | None:
    """Returns what has changed in how a check is judged since it was saved, or None if nothing."""

    def differs(before: str | None, after: str | None) -> bool:
        if not before or not after:
            return False  # What either side does not know has not changed.
        if current.metric:
            return before != after
        # A marked test lists all that it voted with, and a run that fails may not get to them all.
        return not set(after.split(", ")).issubset(before.split(", "))

    if differs(saved.judge, current.judge):
        return f"its judge changed from {saved.judge} to {current.judge}"
    if differs(saved.setup, current.setup):
        return "its criteria or options changed"
    if current.metric and saved.threshold is not None and saved.threshold != current.threshold:
        return f"its threshold changed from {saved.threshold} to {current.threshold}"
    if saved.advisory and not current.advisory:
        return "it was advisory"
    return None
