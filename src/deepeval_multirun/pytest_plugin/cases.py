"""The records of one test: tied to it, with ids that stay the same from run to run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import pytest

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.outputs import only
from deepeval_multirun.gate.policy import counted
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.records import Notice, Record, Series, total_cost


class TestRecords:
    """Names a test's records, sends them on, and remembers them for its report."""

    def __init__(
        self, test: TestIdentity, send: Callable[[Record | Notice], None], must_pass: MustPass
    ) -> None:
        self.test, self._send, self.must_pass = test, send, must_pass
        self.records: list[Record] = []
        self._times_judged: Counter[str] = Counter()

    def add(self, record: Record, run: int | None = None) -> Record:
        id = replace(self.id_of(record), run=run or 0)
        return self.add_case(replace(record, id=str(id), run=run))

    def add_case(self, record: Record) -> Record:
        """A case that comes again is numbered within its own test, so their order plays no part."""
        keys = list(map(record.key, record.series))
        times = 1 + max((self._times_judged[key] for key in keys), default=0)
        for key in keys:
            self._times_judged[key] = times
        return self.keep(replace(record, id=str(CaseId(record.id).nth("again", times))))

    def id_of(self, record: Record) -> CaseId:
        id = CaseId(record.id)
        if record.id.startswith(self.test.node_id):  # A node id tells repeats apart.
            return id
        return id.nth("repeat", self.test.repeat or 0)

    def keep(self, record: Record) -> Record:
        """Sends on a record that has its id already."""
        made = record.origin or origin(current_run().id)
        self.records.append(
            record := self.must_pass.enforce(replace(self.tied(record), origin=made))
        )
        self._send(record)
        return record

    def notify(self, text: str) -> None:
        self._send(Notice(text))

    def tied(self, record: Record) -> Record:
        """The record with all that says which test it is from."""
        test = self.test
        lasting = test.lasting_id if test.lasting_id != test.node_id else None
        return replace(
            record,
            test=test.node_id,
            lasting_test=lasting,
            numbered=test.numbered,
            repeat_of=test.unrepeated_id,
        )

    def of_marked_test(self, runs: Series, error: str | None = None) -> Record:
        """The record of a test that is itself the case.

        Its question is the data that pytest names by position, or else what it voted on.
        """
        # In reverse, so that each run keeps its first.
        voted = {record.run: record for record in reversed(self.records) if record.case}.values()
        if any(record.broke_must_pass for record in self.records):
            runs = replace(runs, must_pass=True)
        return replace(
            Record.of_one(self.test.node_id, "reruns", runs, error=error),
            case=self.test.question or only({record.case for record in voted}),
            variant=only({record.variant for record in voted}),
            tags=tuple(dict.fromkeys(tag for record in voted for tag in record.tags)),
        )

    def forgive(self, report: pytest.TestReport) -> None:
        """Under a minimum pass rate, a failure that will count against it becomes an xfail."""
        failed = [record for record in counted(self.records) if not record.passed]
        # These are the cases that are broken, not confirmed, or must pass.
        unforgivable = any(r.why and r.standing in ("BROKEN", None) for r in failed)
        if failed and not unforgivable and ending_of(report) is Ending.VERDICTS:
            report.outcome = "skipped"
            report.wasxfail = "the case failed; --multirun-min-pass-rate decides the run"

    def junit_properties(self) -> Iterator[tuple[str, object]]:
        records = self.records
        for kind, trials in (("reruns", "runs"), ("votes", "votes"), ("rate", "samples")):
            if series := [each for r in records if r.kind == kind for each in r.series]:
                yield f"multirun_{trials}", sum(each.n for each in series)
                yield f"multirun_{trials}_passed", sum(each.k for each in series)
        if voted := [record for record in records if record.kind == "votes"]:
            yield "multirun_low_confidence", sum(record.doubtful for record in voted)
        if requests := sum(record.requests for record in records):
            yield "multirun_requests", requests
        if (cost := total_cost(records)) is not None:
            yield "multirun_cost", round(cost, 8)
