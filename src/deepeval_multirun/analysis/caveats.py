"""What else differs between two runs, and so could pass for a change in the application."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.analysis.levels import counts_outputs, design, judges
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.records import Record


def caveats(
    before: Sequence[Record], after: Sequence[Record], pairs: Sequence[PairedCase]
) -> Iterator[str]:
    yield from _judging(pairs)
    if unlike := [p.after.id for p in pairs if not (p.after.run or sampled_alike(p))]:
        yield (
            f"The runs took their outputs or votes by different rules in {_cases(unlike)}, "
            "which can itself move a pass rate."
        )
    if edited := [p.after.id for p in pairs if _differ(p.before.case, p.after.case)]:
        yield f"The input differs between the runs in {_cases(edited)}."
    if settled := [p.after.id for p in pairs if p.before.settled != p.after.settled]:
        yield f"A label decided one run and the judge the other in {_cases(settled)}."
    paired = {id(series) for pair in pairs for both in pair.series for series in both}
    for side, records in (("before", before), ("after", after)):
        yield from _left_out(side, records, paired)


def sampled_alike(pair: PairedCase) -> bool:
    voted = ((old, new) for old, new in pair.series if old.n and new.n)
    return all(design(pair.before, old) == design(pair.after, new) for old, new in voted)


def _judging(pairs: Sequence[PairedCase]) -> Iterator[str]:
    old_judges: set[str] = set()
    new_judges: set[str] = set()
    redefined: set[str] = set()
    for pair in pairs:
        for old, new in pair.series:
            was, now = judges(pair.before, old), judges(pair.after, new)
            if was and now and was != now:
                old_judges |= was
                new_judges |= now
            threshold_moved = _differ(old.threshold, new.threshold) and pair.after.kind == "votes"
            if threshold_moved or _differ(old.setup, new.setup):
                redefined.add(new.label)
    if old_judges:
        yield (
            f"The judge differs: {some_of(sorted(old_judges))} before, "
            f"{some_of(sorted(new_judges))} after. A change may be the judge's."
        )
    if redefined:
        yield f"The criteria or threshold of {some_of(sorted(redefined))} differ between the runs."


def _left_out(side: str, records: Sequence[Record], paired: set[int]) -> Iterator[str]:
    alone: list[str] = []
    metrics: set[str] = set()
    for record in records:
        own = [series.label for series in record.series if id(series) not in paired]
        if len(own) < len(record.series):
            metrics.update(own)
        elif record.outcome:
            alone.append(record.id)
    if alone:
        yield f"Left out, as only in the run {side}: {_cases(alone)}."
    if metrics:
        yield f"Left out where only the run {side} used them: {some_of(sorted(metrics))}."
    if missing := [record.id for record in records if _has_gaps(record)]:
        yield (
            f"Errors left outputs unjudged in the run {side}, in {_cases(missing)}. They count "
            "as neither a pass nor a failure, which flatters an application that crashes."
        )


def _has_gaps(record: Record) -> bool:
    if record.outcome is None:
        return not record.skipped
    return counts_outputs(record) and any(series.errors for series in record.series)


def _differ(old: object, new: object) -> bool:
    """Where either is unknown, as in an older file, nothing can be said."""
    return old is not None and new is not None and old != new


def _cases(ids: Sequence[str]) -> str:
    return f"{plural(len(ids), 'case')} ({some_of(ids, 3)})"
