"""What went wrong in a run, other than a verdict: each fault once, however often it struck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from deepeval_multirun.records import Notice, Record


class Faults:
    def __init__(self, records: Sequence[Record], notices: Iterable[Notice]) -> None:
        self._errors = defaultdict[str | None, list[str]](list)
        self._roots: dict[tuple[str, str | None], str] = {}
        for record in records:
            if record.test and record.kind == "votes":
                self._errors[record.test] += _errors_of(record)
        self.of_tests: dict[str, list[str]] = {}
        """The tests that each fault failed. A fault of the whole run has none."""
        self._by_test = defaultdict[str | None, list[str]](list)
        for notice in notices:
            if notice.failed:
                fault = self._root(notice.text, notice.test)
                tests = self.of_tests.setdefault(fault, [])
                if notice.test:
                    tests.append(notice.test)
                    self._by_test[notice.test].append(fault)

    def of_test(self, test: str | None) -> list[str]:
        return self._by_test.get(test, [])

    def cause_of(self, case: Record) -> str:
        """The fault that left a case without a verdict."""
        if case.stopped and case.error:
            return self._root(case.error, case.test)
        return next(reversed(_errors_of(case)), "No error was recorded.")

    def _root(self, text: str, test: str | None) -> str:
        """An error that only passes on a vote's, with its own case's name, is that vote's."""
        if (text, test) not in self._roots:
            quoted = (error for error in self._errors.get(test, ()) if error in text)
            self._roots[text, test] = next(quoted, text)
        return self._roots[text, test]


def _errors_of(record: Record) -> list[str]:
    errors = [error for series in record.series for error in series.errors if error]
    return errors or ([record.error] if record.error else [])
