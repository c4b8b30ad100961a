"""What else differs between two runs, and so could pass for a change in the application."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.analysis.levels import design
from deepeval_multirun.analysis.pairing import Pair, PairedCase
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import Entry

_CONDITIONS = ("case", "variant", "setup", "judge", "threshold")
TO_COMPARE_JUDGES = (
    "To learn whether the judging is as good as it was, judge the stored outputs again with "
    "load_cases, and run compare-judges. The manual's page is docs/changing-the-judge.md."
)


def caveats(
    before: Sequence[Record], after: Sequence[Record], pairs: Sequence[PairedCase]
) -> Iterator[str]:
    labels = {p.after.key(new): new.label for p in pairs for _, new in p.series}
    changed = what_else_changed(
        [(Entry.of(p.before, old), Entry.of(p.after, new)) for p in pairs for old, new in p.series]
    )
    if changed["judge"]:
        sides = zip(*changed["judge"], strict=True)
        was, now = (some_of(sorted({str(each.judge) for each in side})) for side in sides)
        yield f"The judge differs: {was} before, {now} after. A change may be the judge's."
    # A rate's threshold moves no count.
    if redefined := {labels[e.key] for _, e in changed["setup"] + changed["threshold"] if e.metric}:
        yield f"The criteria or threshold of {some_of(sorted(redefined))} differ between the runs."
    if changed["judge"] or redefined:
        yield TO_COMPARE_JUDGES
    if unlike := [p.after.id for p in pairs if not (p.after.run or sampled_alike(p))]:
        yield (
            f"The runs took their outputs or votes by different rules in {_cases(unlike)}, "
            "as when only one of them confirmed a failure. That can itself move a pass rate."
        )
    if edited := list(dict.fromkeys(str(new.id) for _, new in changed["case"])):
        yield f"The input differs between the runs in {_cases(edited)}."
    if settled := [p.after.id for p in pairs if p.before.settled != p.after.settled]:
        yield f"A label decided one run and the judge the other in {_cases(settled)}."
    paired = {id(series) for pair in pairs for both in pair.series for series in both}
    for side, records in (("before", before), ("after", after)):
        yield from _left_out(side, records, paired)


def sampled_alike(pair: PairedCase) -> bool:
    voted = ((old, new) for old, new in pair.series if old.n and new.n)
    return all(design(pair.before, old) == design(pair.after, new) for old, new in voted)


def what_else_changed(pairs: Sequence[Pair]) -> dict[str, list[Pair]]:
    """The pairs that differ, by field. Where a side is unknown, as in an older file, none does."""

    def differs(field: str, pair: Pair) -> bool:
        old, new = (getattr(each, field) for each in pair)
        return old is not None and new is not None and old != new

    return {field: [pair for pair in pairs if differs(field, pair)] for field in _CONDITIONS}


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
    return record.counts_outputs and any(series.errors for series in record.series)


def _cases(ids: Sequence[str]) -> str:
    return f"{plural(len(ids), 'case')} ({some_of(ids, 3)})"
