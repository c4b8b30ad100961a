"""Groups the faults of a run, so that a report lists each once, however many tests it struck.

A fault is anything but a verdict that went wrong, such as a crashed test or an unreachable judge.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from deepeval_multirun.records import Notice, Record


class Faults:
    """The faults of one run, each known by its text, with the tests that it failed."""

    def __init__(self, records: Sequence[Record], notices: Iterable[Notice]) -> None:
        self.tests_by_fault: dict[str, list[str]] = {}
        """The tests that each fault failed. A fault of the whole run has an empty list."""
        self._faults_by_test = defaultdict[str | None, list[str]](list)
        self._vote_errors_by_test = defaultdict[str | None, list[str]](list)
        self._root_cause_cache: dict[tuple[str, str | None], str] = {}

        for record in records:
            if record.test and record.kind == "votes":
                self._vote_errors_by_test[record.test] += _errors_of(record)
        for notice in notices:
            if not notice.failed:
                continue
            fault = self._root_cause(notice.text, notice.test)
            failed_tests = self.tests_by_fault.setdefault(fault, [])
            if notice.test:
                failed_tests.append(notice.test)
                self._faults_by_test[notice.test].append(fault)

    def of_test(self, test: str | None) -> list[str]:
        """Returns the faults that failed this test."""
        return self._faults_by_test.get(test, [])

    def cause_of(self, case: Record) -> str:
        """Returns the fault that left a case without a verdict."""
        if case.stopped and case.error:
            return self._root_cause(case.error, case.test)
        errors = _errors_of(case)
        return errors[-1] if errors else "No error was recorded."

    def _root_cause(self, message: str, test: str | None) -> str:
        """Returns the error of one of the test's votes that `message` quotes, or else `message`.

        A test's message adds the name of its case, which would make one fault look like many.
        """
        if (message, test) not in self._root_cause_cache:
            vote_errors = self._vote_errors_by_test.get(test, ())
            quoted = (error for error in vote_errors if error in message)
            self._root_cause_cache[message, test] = next(quoted, message)
        return self._root_cause_cache[message, test]


def _errors_of(record: Record) -> list[str]:
    """Returns the errors of the record's trials, or its own error if they have none."""
    trial_errors = [error for series in record.series for error in series.errors if error]
    if trial_errors:
        return trial_errors
    return [record.error] if record.error else []
