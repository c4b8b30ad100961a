"""Ties a test's records to it, with ids that stay the same from run to run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass, replace
from itertools import count
from typing import Any

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record


def tied(record: Record, test: str, run: int | None, repeat: int | None, taken: set[str]) -> Record:
    """A case that comes again is numbered within its own test, so their order plays no part."""
    id = CaseId(record.id, run=run or 0)
    if not record.id.startswith(test):  # A node id tells repeats apart.
        id = id.nth("repeat", repeat or 0)
    for times in count(1):
        record = replace(record, id=str(id.nth("again", times)), test=test, run=run)
        if taken.isdisjoint(map(record.key, record.series)):
            break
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
