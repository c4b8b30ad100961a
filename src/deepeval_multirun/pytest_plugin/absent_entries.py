"""Says why an entry of the baseline matched no case of this session.

Either its case has gone from the suite, or its test was skipped or not selected. An update removes
only the entries that have gone, so any doubt is settled in favour of keeping the entry.
`inventory.py` supplies the facts about the tests.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import IntEnum

from deepeval_multirun.core.ids import (
    has_fingerprinted_parameter,
    without_parameter_numbers,
    without_parameters,
)
from deepeval_multirun.storage.entry import BaselineEntry


class Absence(IntEnum):
    """Why an entry matched no case. Where several reasons may hold, the highest is taken."""

    GONE = 0
    """Its test no longer exists, or ran to its end without judging that check."""
    SKIPPED = 1
    """Its test was selected, but was skipped, judged nothing or did not get to its end."""
    NOT_SELECTED = 2


class AbsenceClassifier:
    """Finds the `Absence` of any unmatched entry, from what became of the session's tests."""

    def __init__(
        self,
        by_node_id: Mapping[str, Absence],
        lasting_ids: Mapping[str, str],
        baseline: Mapping[str, BaselineEntry],
        if_not_collected: Callable[[str], Absence],
        if_test_is_unknown: Absence,
    ) -> None:
        """`by_node_id` has, for each collected test, the reason for an unmatched entry of its own.

        `if_not_collected` gives the reason for any other test, and `if_test_is_unknown` is the
        reason for an entry that names no test.
        """
        self._if_not_collected = if_not_collected
        self._if_test_is_unknown = if_test_is_unknown
        self._by_either_id = dict(by_node_id)
        self._in_family: defaultdict[str, set[Absence]] = defaultdict(set)
        self._in_function: defaultdict[str, set[Absence]] = defaultdict(set)
        self._of_new_tests_in_function: defaultdict[str, set[Absence]] = defaultdict(set)

        tests_in_baseline = {entry.judged_in for entry in baseline.values()}
        for node_id, absence in by_node_id.items():
            lasting_id = lasting_ids[node_id]
            self._by_either_id[lasting_id] = absence
            self._in_family[without_parameter_numbers(node_id)].add(absence)
            self._in_function[without_parameters(node_id)].add(absence)
            if node_id not in tests_in_baseline and lasting_id not in tests_in_baseline:
                self._of_new_tests_in_function[without_parameters(node_id)].add(absence)

    def classify(self, entry: BaselineEntry) -> Absence:
        test = entry.judged_in
        if not test:
            # From format version 4 on, pytest names the test in each entry. A current entry that
            # names none was saved by another program, so pytest must not call it gone.
            is_from_older_format = bool(entry.version)
            at_least = Absence.GONE if is_from_older_format else Absence.SKIPPED
            return max(self._if_test_is_unknown, at_least)
        absence = self._by_either_id.get(test)
        if absence is None:
            absence = self._if_not_collected(test)
        if absence is not Absence.GONE:
            return absence
        return max(self._if_case_moved(test), self._if_test_was_renamed(without_parameters(test)))

    def is_gone(self, entry: BaselineEntry) -> bool:
        return self.classify(entry) is Absence.GONE

    def _if_case_moved(self, test: str) -> Absence:
        """Allows for a case that has moved in a list of parameters, to a test that did not run."""
        if has_fingerprinted_parameter(test):  # Its id does not depend on its position.
            return Absence.GONE
        return max(self._in_family[without_parameter_numbers(test)], default=Absence.GONE)

    def _if_test_was_renamed(self, function: str) -> Absence:
        """Allows for a new id that was not selected, and for a dataset that failed to load."""
        if Absence.NOT_SELECTED in self._of_new_tests_in_function[function]:
            return Absence.NOT_SELECTED
        all_were_skipped = self._in_function[function] == {Absence.SKIPPED}
        return Absence.SKIPPED if all_were_skipped else Absence.GONE
