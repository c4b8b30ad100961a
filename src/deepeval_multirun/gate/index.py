"""The baseline as confirming reads it: which lines are a case's, and what would break each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats import streaks
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.storage.baseline import Entry

ALPHA = 0.05
"""The most that an unchanged suite may be blamed. The three parts below add up to it."""
FOR_STREAKS = 0.03
FOR_THE_SUITE = 0.01
"""It can be spent twice: once by the shards between them, and once on their joined results."""

MayTake = Callable[[Entry], bool]
"""Whether a case may take this line, though the line was saved under another id."""

_SAME_METRIC: tuple[Callable[[Entry], Hashable], ...] = (
    lambda each: (each.metric, each.setup, each.threshold),
    lambda each: (each.metric, each.setup),
    lambda each: each.metric,
)


@dataclass(frozen=True, slots=True)
class Check:
    """One metric of one case, or one marked test, as the baseline knows it."""

    line: Entry
    failures_needed: int | None
    """The failures in a row that rule out chance. None if the check is not watched."""


class BaselineIndex:
    """Finds a case's checks in constant time, however large the baseline is."""

    def __init__(self, baseline: Mapping[str, Entry]) -> None:
        self.case_count = len({_case_of(line) for line in baseline.values()})
        self._by_clue: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        self._confirmable: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for line in baseline.values():
            if line.id and not line.advisory:
                for clue in _clues_to(line):
                    self._by_clue[clue].append(line)
                if line.confirmable:
                    self._confirmable[_case_of(line)].append(line)
        self._split_cases = {
            case
            for case, lines in self._confirmable.items()
            if any(streaks.is_split(Count(line.k, line.n)) for line in lines)
        }

    @property
    def can_confirm(self) -> bool:
        """Whether any line counts several outputs."""
        return bool(self._confirmable)

    def some_lines(self) -> list[Entry]:
        """The lines of one confirmable case, to tell how the baseline was drawn."""
        return next(iter(self._confirmable.values()), [])

    def cases(self) -> list[list[Check]]:
        """The checks of each case whose failures can be confirmed."""
        return [list(map(self.check_of, lines)) for lines in self._confirmable.values()]

    def check_of(self, line: Entry) -> Check:
        """The line with its part of the error rate worked out, as `stats/streaks.py` explains."""
        case = _case_of(line)
        if not line.confirmable or case not in self._confirmable:
            return Check(line, None)
        # The plain gate compares the other cases, and has their part of the error rate.
        for_all_cases = FOR_STREAKS * len(self._confirmable) / self.case_count
        other_split_cases = len(self._split_cases) - (case in self._split_cases)
        share = for_all_cases / (1 + other_split_cases) / len(self._confirmable[case])
        return Check(line, streaks.failures_needed(Count(line.k, line.n), share))

    def find(
        self, case: Record, may_take: MayTake = lambda _: True, taken: Container[str] = ()
    ) -> dict[str, Check]:
        """The checks of a case, by the names that they have in this run.

        A case whose input or context was edited has none. `taken` has the keys of the lines that
        belong to other cases already.
        """
        own, of_others = _clues_from(case)
        lines = self._lines(own, taken)
        if not lines:
            lines = [line for line in self._lines(of_others, taken) if may_take(line)]
        # Of the lines of one question that a test asks twice, the one with this very id is first.
        lines.sort(key=lambda line: line.id != case.id)
        paired = _pair_metrics(case, [each for each in case.series if not each.advisory], lines)
        return {name: self.check_of(line) for name, line in paired.items()}

    def _lines(self, clues: Sequence[Hashable], taken: Container[str]) -> list[Entry]:
        found = {line.key: line for clue in clues for line in self._by_clue.get(clue, ())}
        return [line for key, line in found.items() if key not in taken]


def _case_of(line: Entry) -> Hashable:
    """The same for all the lines of one case, however many assertions judged it."""
    return (CaseId.parse(line.id).case, line.case, line.variant) if line.id else line.key


def _clues_to(line: Entry) -> Iterator[Hashable]:
    """What a line is filed under. Its `case` or `variant` is None if that changed between runs."""
    id = replace(CaseId.parse(str(line.id)), again=0)
    yield "id", id
    yield "own", replace(id, number=0) if line.case else id, line.case, line.variant
    if not line.named:
        yield "moved", id.in_file
        yield "asked", line.case or id.in_file, line.variant


def _clues_from(case: Record) -> tuple[list[Hashable], list[Hashable]]:
    """Where to look for a case's lines: under its own id, and then under any other."""
    id = replace(CaseId.parse(case.id), again=0)
    if case.case is None:  # A marked test may have failed before it asked anything.
        return [("id", id)], [("moved", id.in_file)] if id.in_file else []
    own: list[Hashable] = []
    of_others: list[Hashable] = []
    for variant in dict.fromkeys([case.variant, None]):
        own += [("own", replace(id, number=0), case.case, variant), ("own", id, None, variant)]
        of_others += [("asked", asked, variant) for asked in (case.case, id.in_file) if asked]
    return own, of_others


def _pair_metrics(
    case: Record, metrics: Sequence[Series], lines: Sequence[Entry]
) -> dict[str, Entry]:
    """Gives each metric the line that is most like it, and no line to two metrics."""
    unpaired = {series.name: Entry.of(case, series) for series in metrics}
    free = {line.key: line for line in lines}
    paired = {}
    for likeness in _SAME_METRIC:
        for name, metric in list(unpaired.items()):
            alike = (line for line in free.values() if likeness(line) == likeness(metric))
            if line := next(alike, None):
                paired[name] = free.pop(line.key)
                del unpaired[name]
    return paired
