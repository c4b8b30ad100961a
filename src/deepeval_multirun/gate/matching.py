"""A whole run laid beside a baseline: which line is whose, and what is left over on either side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.gate.confirmed import ConfirmedCase, was_confirmed
from deepeval_multirun.gate.entries import entries_of, gated, pair_the_rest
from deepeval_multirun.gate.index import BaselineIndex, Check, IsGone
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import Entry


class Matching:
    """Every key here is the one that a check has in this run, which its line may not share."""

    def __init__(
        self, records: Sequence[Record], baseline: Mapping[str, Entry], is_gone: IsGone
    ) -> None:
        self.cases = sorted((each for each in records if each.is_gated), key=lambda each: each.id)
        self.entries = entries_of(self.cases)
        """The checks of this run that have a count."""
        self.index = BaselineIndex(baseline)
        self.lines: dict[str, Entry] = {}
        """Each check's line. A check with no count has one too, so that its line is not missed."""
        self.confirmed: list[ConfirmedCase] = []
        self._confirmed_checks: dict[str, Check] = {}

        found = self.index.find_all(self.cases, is_gone)
        for case, by_name in zip(self.cases, found, strict=True):
            if was_confirmed(case):
                by_name = self.index.find_for_repeat(case) or by_name
            checks = {case.key(s): by_name[s.name] for s in case.series if s.name in by_name}
            self.lines |= {key: check.line for key, check in checks.items()}
            if was_confirmed(case):
                self.confirmed.append(ConfirmedCase(case, by_name))
                self._confirmed_checks |= checks
        not_confirmed = [case for case in self.cases if not was_confirmed(case)]
        for line, entry in pair_the_rest(not_confirmed, baseline.values(), self.lines, is_gone):
            self.lines[entry.key] = line

    @cached_property
    def new(self) -> list[str]:
        """The checks of which the baseline has no count."""
        return sorted(key for key in self.entries if not (key in self.lines and self.lines[key].n))

    @cached_property
    def changed(self) -> list[str]:
        """The confirmed checks that have a new judge or new criteria."""
        return [key for key, check in self._confirmed_checks.items() if check.change]

    @cached_property
    def compared(self) -> list[Pair]:
        keys = self.entries.keys() - {*self.new, *self.changed}
        return [(self.lines[key], self.entries[key]) for key in sorted(keys)]

    @cached_property
    def plain(self) -> list[Pair]:
        """Those of the compared that were not confirmed, and so are left to the plain gate."""
        return [(old, new) for old, new in self.compared if new.key not in self._confirmed_checks]

    @cached_property
    def absent(self) -> list[Entry]:
        """The lines that no case of this run claimed."""
        claimed = {line.key for line in self.lines.values()}
        return [line for key, line in sorted(self.index.lines.items()) if key not in claimed]

    def no_verdict(self) -> list[str]:
        """The checks with a line that have no verdict here, or whose case has none."""
        return sorted(
            case.key(series)
            for case, series in gated(self.cases)
            if case.key(series) in self.lines and not series.advisory
            if not (case.outcome and series.outcome)
        )

    def unjudged(self) -> int:
        """How many checks with a line should have been judged, and were not."""
        return sum(
            case.key(series) in self.lines
            and not (series.advisory or series.outcome or case.skipped)
            for case, series in gated(self.cases)
        )

    @cached_property
    def deciding(self) -> dict[str, bool]:
        """Whether it must pass, for each check that can decide a case."""
        checks = ((case, each) for case, each in gated(self.cases) if not case.advisory)
        return {case.key(each): each.must_pass for case, each in checks if not each.advisory}

    def unwatched(self) -> dict[str, Check | None]:
        """The deciding checks that no drop could turn red, each as the baseline knows it."""
        watched = {key for key, check in self._confirmed_checks.items() if check.rule}
        watched |= {new.key for old, new in self.plain if old.has_a_pass_to_lose}
        return {
            key: self._confirmed_checks.get(key)
            or (Check(self.lines[key]) if key in self.lines else None)
            for key, must_pass in self.deciding.items()
            if not (must_pass or key in watched)
        }
