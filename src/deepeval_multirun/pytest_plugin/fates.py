"""Why no case of a run claimed a baseline's line: it has gone, or its test was left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import IntEnum

from deepeval_multirun.core.ids import family_of, function_of, is_fingerprinted
from deepeval_multirun.storage.entry import Entry


class Fate(IntEnum):
    """Where several may hold, the highest is taken, so that no line is dropped by mistake."""

    GONE = 0
    SKIPPED = 1
    """Its test was selected, but was skipped, judged nothing or did not get to its end."""
    NOT_SELECTED = 2


class Fates:
    def __init__(
        self,
        tests: Mapping[str, Fate],
        lasting_ids: Mapping[str, str],
        baseline: Mapping[str, Entry],
        if_not_collected: Callable[[str], Fate],
        if_test_unknown: Fate,
    ) -> None:
        """`tests` has, for each collected test, the fate of a line that it did not claim."""
        self._if_not_collected, self._if_test_unknown = if_not_collected, if_test_unknown
        self._by_test = {**tests, **{lasting_ids[test]: fate for test, fate in tests.items()}}
        self._in_family: defaultdict[str, set[Fate]] = defaultdict(set)
        self._in_function: defaultdict[str, set[Fate]] = defaultdict(set)
        self._of_tests_with_no_line: defaultdict[str, set[Fate]] = defaultdict(set)
        has_a_line = {line.judged_in for line in baseline.values()}
        for test, fate in tests.items():
            self._in_family[family_of(test)].add(fate)
            self._in_function[function_of(test)].add(fate)
            if has_a_line.isdisjoint({test, lasting_ids[test]}):
                self._of_tests_with_no_line[function_of(test)].add(fate)

    def of(self, line: Entry) -> Fate:
        if not (test := line.judged_in):
            # Since version 4 a line names its test, so another program has saved this one.
            return max(self._if_test_unknown, Fate.GONE if line.version else Fate.SKIPPED)
        fate = self._by_test[test] if test in self._by_test else self._if_not_collected(test)
        if fate is not Fate.GONE:
            return fate
        return max(self._if_it_shifted(test), self._if_it_was_renamed(function_of(test)))

    def is_gone(self, line: Entry) -> bool:
        return self.of(line) is Fate.GONE

    def _if_it_shifted(self, test: str) -> Fate:
        """A case that is known by its place may now be at the place of a test that was left out."""
        if is_fingerprinted(test):
            return Fate.GONE
        return max(self._in_family[family_of(test)], default=Fate.GONE)

    def _if_it_was_renamed(self, function: str) -> Fate:
        """A case may have a new id that was not selected, or its dataset failed to load."""
        if Fate.NOT_SELECTED in self._of_tests_with_no_line[function]:
            return Fate.NOT_SELECTED
        return Fate.SKIPPED if self._in_function[function] == {Fate.SKIPPED} else Fate.GONE
