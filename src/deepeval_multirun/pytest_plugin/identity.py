"""Ties a test's records to it, with ids that stay the same from run to run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass, replace
from typing import Any

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.records import Record


def tied(record: Record, test: str, run: int | None, repeat: int | None, taken: set[str]) -> Record:
    """A case that comes again is numbered within its own test, so their order plays no part."""
    base = record.id
    if repeat and repeat > 1 and not base.startswith(test):  # A node id tells repeats apart.
        base += f" (repeat {repeat})"
    if run:
        base += f" (run {run})"
    record, times = replace(record, id=base, test=test, run=run), 1
    while not taken.isdisjoint(map(record.key, record.series)):
        times += 1
        record = replace(record, id=f"{base} ({times})")
    taken.update(map(record.key, record.series))
    return record


def question_of(parameters: Mapping[str, object], inside: Iterable[Record]) -> str | None:
    """A rerun test's case: the data that pytest names by position, or what its votes were about."""
    if asked := [text for _, value in sorted(parameters.items()) if (text := _question(value))]:
        return fingerprint("\n".join(asked))
    # In reverse, so that each run keeps its first.
    of_runs = {record.run: record.case for record in reversed(list(inside)) if record.case}
    return cases.pop() if len(cases := set(of_runs.values())) == 1 else None


def _question(value: Any) -> str | None:
    for name in ("input", "scenario"):
        if isinstance(text := getattr(value, name, None), str):
            return text
    with suppress(TypeError, ValueError):  # Only plain data reads the same in every run.
        if is_dataclass(value) and not isinstance(value, type):
            value = asdict(value)
        if isinstance(value, dict | list | tuple):
            return json.dumps(value, sort_keys=True)
    return None
