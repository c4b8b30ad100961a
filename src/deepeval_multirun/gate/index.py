"""Finds the baseline's entries for a case, and gives each the rule that confirms its failures.

This is the step before `standing.py`. It also divides the false-alarm rate among the checks, since
a check's rule depends on its share. `lookup.py` has the details of recognising a case or a metric.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from deepeval_multirun.core.ids import CaseId, without_parameter_numbers
from deepeval_multirun.gate import lookup
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import LAST_RESORT_RULE, is_reliable, is_split, rule_for
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Confirming
from deepeval_multirun.storage.entry import BaselineEntry

ALPHA = 0.05
"""The bound on the chance that an unchanged suite ends red. The parts below add up to it."""

SINGLE_CHECKS_ALPHA = 0.03
"""The part of `ALPHA` that all the checks share, for calling one of them broken."""

SUITE_ALPHA = 0.01
"""The part of `ALPHA` for a drop across the suite.

It can be spent twice: once by the shards between them, and once on their joined results.
"""

# A mended entry may be the luckiest of many updates, so its share is divided by this.
_MENDED_SHARE_DIVISOR = 30

IsGone = Callable[[BaselineEntry], bool]
"""Says whether an unclaimed entry's check no longer exists, rather than just was not run."""

MayTake = Callable[[Record, BaselineEntry], bool]
"""Says whether a case may take an entry that has its question, but was saved under another id."""


@dataclass(frozen=True, slots=True)
class BaselineCheck:
    """One metric of one case, one marked test or one rate, as the baseline knows it."""

    entry: BaselineEntry
    rule: Confirming | None = None
    """The rule that decides whether a failure is chance, or None if the check is not watched."""
    is_too_shallow: bool = False
    """Whether the entry has too few outputs for this suite, so that the rule exceeds its share."""
    change: str | None = None
    """Why this run's verdicts are unlike the entry's, such as "its judge changed from a to b"."""

    @property
    def is_comparable(self) -> bool:
        """Whether the entry counts several outputs, which were judged as this run judges."""
        return self.entry.confirmable and not self.change

    @property
    def is_known_to_fail(self) -> bool:
        """Whether the entry counts several outputs, of which too few passed to be reliable."""
        return self.entry.confirmable and not is_reliable(Count(self.entry.k, self.entry.n))


class BaselineIndex:
    """A baseline, indexed so that finding one case takes the same time however large it is."""

    def __init__(self, baseline: Mapping[str, BaselineEntry]) -> None:
        self.entries = baseline
        self.case_count = len({lookup.case_of(entry) for entry in baseline.values()})
        self._by_clue: defaultdict[lookup.Clue, list[BaselineEntry]] = defaultdict(list)
        self._confirmable_by_case: defaultdict[Hashable, list[BaselineEntry]] = defaultdict(list)
        self._split_cases: set[Hashable] = set()
        for entry in baseline.values():
            for clue in lookup.clues_of_entry(entry):
                self._by_clue[clue].append(entry)
            if entry.confirmable and not entry.advisory:
                case = lookup.case_of(entry)
                self._confirmable_by_case[case].append(entry)
                # A mended entry has only passes, but its check failed before, so it counts too.
                if entry.mended or is_split(Count(entry.k, entry.n)):
                    self._split_cases.add(case)

    @property
    def can_confirm(self) -> bool:
        """Whether any entry that can decide a case counts several outputs."""
        return bool(self._confirmable_by_case)

    def example_entries(self) -> list[BaselineEntry]:
        """Returns the entries of one confirmable case, which show how the baseline was drawn."""
        return next(iter(self._confirmable_by_case.values()), [])

    def cases(self) -> list[list[BaselineCheck]]:
        """Returns the checks that count several outputs and can decide a case, case by case."""
        return [
            [self.check_of(entry) for entry in entries]
            for entries in self._confirmable_by_case.values()
        ]

    def checks(self) -> list[BaselineCheck]:
        """Returns the checks that count several outputs and can decide a case, in one list."""
        return [check for case in self.cases() for check in case]

    def share_of_cases(self, cases: int) -> float:
        """Returns what fraction of the baseline's cases this number is, up to 1."""
        return min(cases / max(self.case_count, 1), 1)

    def check_of(self, entry: BaselineEntry) -> BaselineCheck:
        """Returns an entry's check, with the rule that confirms its failures if it is watched."""
        count = Count(entry.k, entry.n)
        is_watched = entry.confirmable and entry.n > 1 and is_reliable(count) and not entry.advisory
        if not is_watched:
            return BaselineCheck(entry)
        if rule := rule_for(count, self._alpha_share(entry)):
            return BaselineCheck(entry, rule)
        # No rule keeps to so small a share. An unwatched check could break unseen, and one that
        # was red at its first failure would often be red by chance.
        return BaselineCheck(entry, LAST_RESORT_RULE, is_too_shallow=True)

    def _alpha_share(self, entry: BaselineEntry) -> float:
        """Returns a watched check's share of the false-alarm rate. See `stats/confirming.py`."""
        case = lookup.case_of(entry)
        # The plain gate compares the cases that are not confirmable, and has their part.
        for_all_cases = SINGLE_CHECKS_ALPHA * len(self._confirmable_by_case) / self.case_count
        other_split_cases = len(self._split_cases)
        if case in self._split_cases:
            other_split_cases -= 1
        for_this_case = for_all_cases / (1 + other_split_cases)
        share = for_this_case / len(self._confirmable_by_case[case])
        return share / _MENDED_SHARE_DIVISOR if entry.mended else share

    def find(
        self, case: Record, may_take: MayTake = lambda *_: True, taken: Container[str] = ()
    ) -> dict[str, BaselineCheck]:
        """Finds the baseline's checks for a case, by the names that they have in this run.

        A case whose input or context was edited has none. A case with no entries under its own id
        gets those with the same question that `may_take` allows, so that it survives a rename.
        `taken` has the keys of the entries that belong to other cases already.
        """
        clues = lookup.clues_of_case(case)
        entries = self._entries_under(clues.own, taken)
        if not entries:
            elsewhere = self._entries_under(clues.elsewhere, taken)
            entries = [entry for entry in elsewhere if may_take(case, entry)]
        # Where a test or a batch asks one question twice, only their order tells the cases apart.
        # So the entries of the same occurrence are tried first.
        occurrence = lookup.occurrence_of(case.id)
        entries.sort(key=lambda entry: lookup.occurrence_of(str(entry.id)) != occurrence)

        current = {series.name: BaselineEntry.from_record(case, series) for series in case.series}
        checks = {}
        for name, entry in lookup.pair_metrics(current, entries).items():
            change = lookup.describe_judging_change(entry, current[name])
            checks[name] = BaselineCheck(entry, change=change) if change else self.check_of(entry)
        return checks

    def find_all(self, cases: Sequence[Record], is_gone: IsGone) -> list[dict[str, BaselineCheck]]:
        """Finds the checks of each case of a run. An entry's own case has the first claim to it."""
        found: list[dict[str, BaselineCheck]] = [{} for _ in cases]
        taken: set[str] = set()
        for may_take in (_take_none, self.may_take_if(is_gone)):
            for case, checks in zip(cases, found, strict=True):
                if not checks:
                    checks.update(self.find(case, may_take, taken))
                    taken.update(check.entry.key for check in checks.values())
        return found

    def find_for_repeat(self, case: Record) -> dict[str, BaselineCheck]:
        """Finds the checks that a case shares with the other repeats of its test, if it has any."""
        unrepeated = self.without_repeat(case)
        return self.find(unrepeated, _take_none) if unrepeated else {}

    def without_repeat(self, case: Record) -> Record | None:
        """Returns the case as it would be without pytest-repeat, since all repeats share entries.

        Returns None if it is not a repeat, or if the baseline has entries for this very repeat.
        """
        if not case.repeat_of:
            return None
        id = replace(CaseId.parse(case.id), repeat=0)
        if id.base == case.test:
            id = replace(id, base=case.repeat_of)
        if str(id) != case.id and self.find(case, _take_none):
            return None
        return replace(case, id=str(id), test=case.repeat_of, lasting_test=None, repeat_of=None)

    def may_take_if(self, is_gone: IsGone) -> MayTake:
        """Returns the test of whether a case may take an entry that was saved under another id.

        A test that still exists keeps its entries, even if another asks the same questions.
        """

        def may_take(case: Record, entry: BaselineEntry) -> bool:
            entry_test = entry.judged_in
            if not case.test or not entry_test:
                return True
            if entry_test in (case.test, case.lasting_test):
                return True  # It is the same test, whose case has been given a name.
            is_in_same_list = case.numbered and without_parameter_numbers(
                entry_test
            ) == without_parameter_numbers(case.test)
            if is_in_same_list and entry.key in self._keys_that_can_shift:
                return True  # The case has moved to another place in its list of parameters.
            return is_gone(entry)

        return may_take

    @cached_property
    def _keys_that_can_shift(self) -> set[str]:
        return lookup.keys_that_can_shift(self.entries.values())

    def _entries_under(
        self, clues: Sequence[lookup.Clue], taken: Container[str]
    ) -> list[BaselineEntry]:
        found = {entry.key: entry for clue in clues for entry in self._by_clue.get(clue, ())}
        return [entry for key, entry in found.items() if key not in taken]


def _take_none(case: Record, entry: BaselineEntry) -> bool:
    """Lets no case take an entry that was saved under another id."""
    return False
