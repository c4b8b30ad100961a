"""The cases of one test: tied to it, with ids that stay the same from run to run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, is_dataclass, replace
from itertools import count
from typing import Any

import pytest

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.gate.policy import counted
from deepeval_multirun.pytest_plugin.collector import VERDICT, parameters, repeat_of, stable_id
from deepeval_multirun.records import Record, total_cost


class Cases:
    def __init__(self, item: pytest.Item, send: Callable[[Record], None]) -> None:
        self._item, self._send = item, send
        self.records: list[Record] = []
        self._keys: set[str] = set()

    def add(self, record: Record, run: int | None = None) -> Record:
        """A case that comes again is numbered within its own test, so their order plays no part."""
        test, id = stable_id(self._item), CaseId(record.id, run=run or 0)
        if not record.id.startswith(test):  # A node id tells repeats apart.
            id = id.nth("repeat", repeat_of(self._item) or 0)
        record = replace(record, run=run)
        for times in count(1):
            record = replace(record, id=str(id.nth("again", times)))
            if self._keys.isdisjoint(map(record.key, record.series)):
                break
        self._keys.update(map(record.key, record.series))
        return self.keep(record)

    def keep(self, record: Record) -> Record:
        """One that has its id already."""
        made = record.origin or origin(current_run().id)
        self.records.append(record := replace(record, test=stable_id(self._item), origin=made))
        self._send(record)
        return record

    def identified(self, test: Record) -> Record:
        """A rerun test's case: the data that pytest names by position, or what it voted on."""
        # In reverse, so that each run keeps its first.
        voted = {record.run: record for record in reversed(self.records) if record.case}.values()
        case, variant = (_only({getattr(r, name) for r in voted}) for name in ("case", "variant"))
        values = (value for _, value in sorted(parameters(self._item).items()))
        if asked := list(filter(None, map(_question, values))):
            case = fingerprint("\n".join(asked))
        tags = tuple(dict.fromkeys(tag for record in voted for tag in record.tags))
        return replace(test, case=case, variant=variant, tags=tags)

    def forgive(self, report: pytest.TestReport) -> None:
        """Under a minimum pass rate, a failure that will count against it becomes an xfail."""
        failed = [record for record in counted(self.records) if not record.passed]
        broken = any(record.why and record.standing != "KNOWN" for record in failed)
        if failed and not broken and hasattr(report, VERDICT):
            report.outcome = "skipped"
            report.wasxfail = "the case failed; --multirun-min-pass-rate decides the run"

    def junit_properties(self) -> Iterator[tuple[str, object]]:
        records = self.records
        for kind, trials in (("reruns", "runs"), ("votes", "votes"), ("rate", "samples")):
            if series := [each for r in records if r.kind == kind for each in r.series]:
                yield f"multirun_{trials}", sum(each.n for each in series)
                yield f"multirun_{trials}_passed", sum(each.k for each in series)
        if voted := [record for record in records if record.kind == "votes"]:
            yield "multirun_low_confidence", sum(not record.confident for record in voted)
        if requests := sum(record.requests for record in records):
            yield "multirun_requests", requests
        if (cost := total_cost(records)) is not None:
            yield "multirun_cost", round(cost, 8)


def _only(values: set[str | None]) -> str | None:
    return values.pop() if len(values) == 1 else None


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
