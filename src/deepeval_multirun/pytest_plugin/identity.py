"""Ties a test's records to it, with ids that stay the same from run to run."""

from __future__ import annotations

from dataclasses import replace

from deepeval_multirun.records import Record


def tied(record: Record, test: str, run: int | None, taken: set[str]) -> Record:
    """Repeats are numbered within their own test, so the order of tests plays no part."""
    base = f"{record.id} (run {run})" if run else record.id
    record, repeats = replace(record, id=base, test=test, run=run), 1
    while not taken.isdisjoint(map(record.key, record.series)):
        repeats += 1
        record = replace(record, id=f"{base} ({repeats})")
    taken.update(map(record.key, record.series))
    return record
