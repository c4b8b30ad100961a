"""A test's counts, as properties in pytest's JUnit file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.records import Record, total_cost


def junit_properties(records: Sequence[Record]) -> Iterator[tuple[str, object]]:
    for kind, trials in (("reruns", "runs"), ("votes", "votes"), ("rate", "samples")):
        if series := [each for record in records if record.kind == kind for each in record.series]:
            yield f"multirun_{trials}", sum(each.n for each in series)
            yield f"multirun_{trials}_passed", sum(each.k for each in series)
    if voted := [record for record in records if record.kind == "votes"]:
        yield "multirun_low_confidence", sum(not record.confident for record in voted)
    if requests := sum(record.requests for record in records):
        yield "multirun_requests", requests
    if (cost := total_cost(records)) is not None:
        yield "multirun_cost", round(cost, 8)
