"""Prepares the records of one test for the results.

Each record gets an id that is the same in every session, and the fields that say which test it came
from. It is then sent on through the collector.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import pytest

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.run import current_run, new_origin
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.outputs import single_value
from deepeval_multirun.gate.policy import cases_in_pass_rate
from deepeval_multirun.pytest_plugin.ending import Ending, ending_of
from deepeval_multirun.pytest_plugin.identity import TestIdentity
from deepeval_multirun.records import Notice, Record, Series, total_cost

_TRIALS_NAME_BY_KIND = {"reruns": "runs", "votes": "votes", "rate": "samples"}


class TestRecords:
    """Gives one test's records their ids, sends them on, and remembers them for its report."""

    def __init__(
        self, identity: TestIdentity, send: Callable[[Record | Notice], None], must_pass: MustPass
    ) -> None:
        self.identity = identity
        self.must_pass = must_pass
        self.sent: list[Record] = []
        self._send = send
        self._times_judged: Counter[str] = Counter()
        """How often the test has judged each check, by the check's key."""

    def add(self, record: Record, run_number: int | None = None) -> Record:
        """Puts the numbers of the repeat and the run in the record's id, and sends the record."""
        case_id = replace(self.id_with_repeat(record), run=run_number or 0)
        return self.add_case(replace(record, id=str(case_id), run=run_number))

    def add_case(self, record: Record) -> Record:
        """Sends the record, with "(2)", "(3)" ... in its id if the test has judged it before.

        The count is kept for each test, so the order of the tests does not affect any id.
        """
        check_keys = [record.key(series) for series in record.series]
        occurrence = 1 + max((self._times_judged[key] for key in check_keys), default=0)
        for key in check_keys:
            self._times_judged[key] = occurrence
        case_id = CaseId(record.id).nth("again", occurrence)
        return self.add_with_final_id(replace(record, id=str(case_id)))

    def add_with_final_id(self, record: Record) -> Record:
        """Sends a record whose id is complete, and returns the record as it was sent."""
        record_origin = record.origin or new_origin(current_run().id)
        record = replace(self.with_test_fields(record), origin=record_origin)
        record = self.must_pass.enforce(record)
        self.sent.append(record)
        self._send(record)
        return record

    def notify(self, text: str) -> None:
        self._send(Notice(text))

    def id_with_repeat(self, record: Record) -> CaseId:
        """Returns the record's id, with the number of pytest-repeat's repeat if it needs one."""
        case_id = CaseId(record.id)
        if record.id.startswith(self.identity.node_id):  # A node id already tells repeats apart.
            return case_id
        return case_id.nth("repeat", self.identity.repeat or 0)

    def with_test_fields(self, record: Record) -> Record:
        """Returns the record with the fields that say which test it came from."""
        identity = self.identity
        return replace(
            record,
            test=identity.node_id,
            lasting_test=identity.lasting_id if identity.lasting_id != identity.node_id else None,
            numbered=identity.is_numbered,
            repeat_of=identity.id_without_repeat,
        )

    def marked_test_record(self, runs: Series, error: str | None = None) -> Record:
        """Returns the record of a marked test, which is itself a case whose trials are its runs.

        That case's question is the one in the test's parameters. Failing that, it is the first
        question that the test had judged, if all its runs agree on one.
        """
        # Going in reverse leaves each run with its first record.
        first_by_run = {record.run: record for record in reversed(self.sent) if record.case}
        first_records = first_by_run.values()
        if any(record.broke_must_pass for record in self.sent):
            runs = replace(runs, must_pass=True)
        return replace(
            Record.of_one(self.identity.node_id, "reruns", runs, error=error),
            case=self.identity.question or single_value({record.case for record in first_records}),
            variant=single_value({record.variant for record in first_records}),
            tags=tuple(dict.fromkeys(tag for record in first_records for tag in record.tags)),
        )

    def leave_failure_to_min_pass_rate(self, report: pytest.TestReport) -> None:
        """Turns a failed report into an xfail, if the minimum pass rate may forgive the failure."""
        failed_cases = [record for record in cases_in_pass_rate(self.sent) if not record.passed]
        if not failed_cases or any(_is_unforgivable(record) for record in failed_cases):
            return
        if ending_of(report) is Ending.FAILED_VERDICTS:
            report.outcome = "skipped"
            report.wasxfail = "the case failed; --multirun-min-pass-rate decides the run"

    def junit_properties(self) -> Iterator[tuple[str, object]]:
        """Yields the test's totals, as the names and values of properties in the JUnit file."""
        for kind, trials_name in _TRIALS_NAME_BY_KIND.items():
            of_kind = [record for record in self.sent if record.kind == kind]
            all_series = [series for record in of_kind for series in record.series]
            if all_series:
                yield f"multirun_{trials_name}", sum(series.n for series in all_series)
                yield f"multirun_{trials_name}_passed", sum(series.k for series in all_series)
        if voted := [record for record in self.sent if record.kind == "votes"]:
            yield "multirun_low_confidence", sum(1 for record in voted if record.doubtful)
        if requests := sum(record.requests for record in self.sent):
            yield "multirun_requests", requests
        cost = total_cost(self.sent)
        if cost is not None:
            yield "multirun_cost", round(cost, 8)


def _is_unforgivable(failed_case: Record) -> bool:
    """Returns whether confirming found the case broken, unconfirmed, or failing a must-pass check.

    The last two have no standing, but do have a reason for that.
    """
    return bool(failed_case.why) and failed_case.standing in ("BROKEN", None)
