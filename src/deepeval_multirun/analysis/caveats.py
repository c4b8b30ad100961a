"""Finds what else differs between two runs, and could be mistaken for a change in the application.

Examples are another judge, edited criteria, and cases that only one run has. `diff` prints these
as its notes, and the gate asks the same of a run and its baseline.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from deepeval_multirun.analysis.evidence import votes_per_output
from deepeval_multirun.analysis.pairing import EntryPair, PairedCase
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import BaselineEntry

_FIELDS_TO_COMPARE = ("case", "variant", "setup", "judge", "threshold")
COMPARE_JUDGES_ADVICE = (
    "To learn whether the judging is as good as it was, judge the stored outputs again with "
    "load_cases, and run compare-judges. The manual's page is docs/how-to/changing-the-judge.md."
)


def caveats(
    before: Sequence[Record], after: Sequence[Record], pairs: Sequence[PairedCase]
) -> Iterator[str]:
    """Yields a note for each thing that a reader should know before trusting the comparison."""
    entry_pairs = [
        (BaselineEntry.from_record(case.before, old), BaselineEntry.from_record(case.after, new))
        for case in pairs
        for old, new in case.series
    ]
    changed = pairs_by_changed_field(entry_pairs)
    yield from _notes_on_judging(changed, pairs)

    sampled_differently = [
        case.after.id
        for case in pairs
        if not case.after.is_inside_marked_test and not sampled_alike(case)
    ]
    if sampled_differently:
        yield (
            "The runs took their outputs or votes by different rules in "
            f"{_list_cases(sampled_differently)}, as when only one of them confirmed a failure. "
            "That can itself move a pass rate."
        )
    edited = list(dict.fromkeys(str(new.id) for _, new in changed["case"]))
    if edited:
        yield f"The input differs between the runs in {_list_cases(edited)}."
    settled_once = [case.after.id for case in pairs if case.before.settled != case.after.settled]
    if settled_once:
        yield f"A label decided one run and the judge the other in {_list_cases(settled_once)}."

    paired_series_ids = {id(series) for case in pairs for both in case.series for series in both}
    yield from _notes_on_left_out("before", before, paired_series_ids)
    yield from _notes_on_left_out("after", after, paired_series_ids)


def pairs_by_changed_field(pairs: Sequence[EntryPair]) -> dict[str, list[EntryPair]]:
    """Returns the pairs that differ in "case", "variant", "setup", "judge" and "threshold".

    A field that one side does not know, as in an older file, is not counted as different.
    """

    def differs(field: str, old: BaselineEntry, new: BaselineEntry) -> bool:
        old_value, new_value = getattr(old, field), getattr(new, field)
        return old_value is not None and new_value is not None and old_value != new_value

    return {
        field: [(old, new) for old, new in pairs if differs(field, old, new)]
        for field in _FIELDS_TO_COMPARE
    }


def sampled_alike(case: PairedCase) -> bool:
    """Returns whether both runs drew the case's outputs and votes by the same rules.

    Different rules alone can move a verdict.
    """
    return all(
        _sampling_rules(case.before, old) == _sampling_rules(case.after, new)
        for old, new in case.series
        if old.n and new.n
    )


def _sampling_rules(record: Record, series: Series) -> Hashable:
    """Returns a value that is equal for checks which were to take as many outputs and votes."""
    voting_rule = None
    if record.samples:
        rules = (votes.rule for votes in votes_per_output(record, series) if votes.rule)
        voting_rule = next(rules, None)
    return series.rule or series.n, voting_rule, record.screened


def _notes_on_judging(
    changed: dict[str, list[EntryPair]], pairs: Sequence[PairedCase]
) -> Iterator[str]:
    """Yields notes on a change of judge, criteria or threshold."""
    if changed["judge"]:
        old_judges = list_first_few(sorted({str(old.judge) for old, _ in changed["judge"]}))
        new_judges = list_first_few(sorted({str(new.judge) for _, new in changed["judge"]}))
        yield (
            f"The judge differs: {old_judges} before, {new_judges} after. "
            "A change may be the judge's."
        )
    label_of = {case.after.key(new): new.label for case in pairs for _, new in case.series}
    # A rate has no metric. Its threshold moves no count, so it needs no note.
    redefined = {
        label_of[new.key] for _, new in changed["setup"] + changed["threshold"] if new.metric
    }
    if redefined:
        names = list_first_few(sorted(redefined))
        yield f"The criteria or threshold of {names} differ between the runs."
    if changed["judge"] or redefined:
        yield COMPARE_JUDGES_ADVICE


def _notes_on_left_out(
    side: str, records: Sequence[Record], paired_series_ids: set[int]
) -> Iterator[str]:
    """Yields notes on the cases, metrics and outputs of one run that could not be compared."""
    unpaired_cases: list[str] = []
    unpaired_metrics: set[str] = set()
    for record in records:
        unpaired = [series.label for series in record.series if id(series) not in paired_series_ids]
        is_paired = len(unpaired) < len(record.series)
        if is_paired:
            unpaired_metrics.update(unpaired)
        elif record.outcome:
            unpaired_cases.append(record.id)
    if unpaired_cases:
        yield f"Left out, as only in the run {side}: {_list_cases(unpaired_cases)}."
    if unpaired_metrics:
        names = list_first_few(sorted(unpaired_metrics))
        yield f"Left out where only the run {side} used them: {names}."
    with_errors = [record.id for record in records if _has_unjudged_outputs(record)]
    if with_errors:
        yield (
            f"Errors left outputs unjudged in the run {side}, in {_list_cases(with_errors)}. They "
            "count as neither a pass nor a failure, which flatters an application that crashes."
        )


def _has_unjudged_outputs(record: Record) -> bool:
    if record.outcome is None:
        return not record.skipped
    return record.counts_outputs and any(series.errors for series in record.series)


def _list_cases(ids: Sequence[str]) -> str:
    return f"{plural(len(ids), 'case')} ({list_first_few(ids, 3)})"
