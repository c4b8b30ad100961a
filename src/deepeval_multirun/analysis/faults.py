"""What went wrong in a run, other than a verdict: each fault once, however often it struck."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from deepeval_multirun.records import Notice, Record


class Faults:
    def __init__(self, records: Sequence[Record], notices: Iterable[Notice]) -> None:
        self._errors = defaultdict[str | None, list[str]](list)
        for record in records:
            if record.test and record.kind == "votes":
                self._errors[record.test] += _errors_of(record)
        self.of_tests: dict[str, list[str]] = {}
        """The tests that each fault failed. A fault of the whole run has none."""
        for notice in notices:
            if notice.failed:
                tests = self.of_tests.setdefault(self._root(notice.text, notice.test), [])
                tests += [notice.test] if notice.test else []

    def of_cases(self, records: Iterable[Record]) -> Counter[str]:
        """How many of these cases each fault struck."""
        roots = ([self._root(error, each.test) for error in _errors_of(each)] for each in records)
        return Counter(root for own in roots for root in dict.fromkeys(own))

    def _root(self, text: str, test: str | None) -> str:
        """An error that only passes on a vote's, with its own case's name, is that vote's."""
        return next((error for error in self._errors.get(test, ()) if error in text), text)


def _errors_of(record: Record) -> list[str]:
    errors = [error for series in record.series for error in series.errors if error]
    return errors or ([record.error] if record.error else [])
