"""Finds a case's lines in the baseline by what it asks, and says what would break each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from deepeval_multirun.core.ids import CaseId, family_of, is_fingerprinted
from deepeval_multirun.records import Record
from deepeval_multirun.stats.confirming import LAST_RESORT, is_reliable, is_split, rule_for
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Confirming
from deepeval_multirun.storage.entry import Entry

ALPHA = 0.05
"""The most that an unchanged suite may be blamed. The parts below add up to it."""
FOR_SINGLE_CHECKS = 0.03
FOR_THE_SUITE = 0.01
"""It can be spent twice: once by the shards between them, and once on their joined results."""
_ANY_CONTEXT = "any"
_TRIES_TO_MEND = 30
"""A mended line may be the luckiest of many updates, so it has the error rate of one in so many."""

IsGone = Callable[[Entry], bool]
"""Whether a line that no case of the run claimed has gone, and was not just left out."""
MayTake = Callable[[Record, Entry], bool]
"""Whether a case may take a line that asks the same, but was saved under another id."""

# From the surest sign that a metric is a line's to the weakest.
_SAME_METRIC: tuple[Callable[[Entry], Hashable], ...] = (
    lambda each: (each.metric, each.setup, each.threshold, each.judge),
    lambda each: (each.metric, each.setup, each.threshold),
    lambda each: (each.metric, each.setup),
    lambda each: each.metric,
)


@dataclass(frozen=True, slots=True)
class Check:
    """One metric of one case, one marked test or one rate, as the baseline knows it."""

    line: Entry
    rule: Confirming | None = None
    """Decides whether a failure is chance. None if the check is not watched."""
    is_too_shallow: bool = False
    """Its line has too few outputs for a suite of this size, so its rule is over its share."""
    change: str | None = None
    """What makes this run's verdicts unlike the line's, such as a new judge."""

    @property
    def is_comparable(self) -> bool:
        """Whether a failure can be confirmed against the line."""
        return self.line.confirmable and not self.change

    @property
    def is_known_to_fail(self) -> bool:
        return self.line.confirmable and not is_reliable(Count(self.line.k, self.line.n))


class BaselineIndex:
    """Finding one case takes the same time however large the baseline is."""

    def __init__(self, baseline: Mapping[str, Entry]) -> None:
        self.lines = baseline
        self.case_count = len({_case_of(line) for line in baseline.values()})
        self._by_clue: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        self._confirmable: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for line in baseline.values():
            for clue in _clues_to(line) if line.id else ():
                self._by_clue[clue].append(line)
            if line.confirmable and not line.advisory:
                self._confirmable[_case_of(line)].append(line)
        self._cases_in_doubt = {
            case
            for case, lines in self._confirmable.items()
            if any(line.mended or is_split(Count(line.k, line.n)) for line in lines)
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

    def checks(self) -> list[Check]:
        """The checks of all those cases."""
        return [check for case in self.cases() for check in case]

    def check_of(self, line: Entry) -> Check:
        """The line with the rule that keeps to its share of the risk. See `stats/confirming.py`."""
        count = Count(line.k, line.n)
        if line.advisory or not (line.confirmable and line.n > 1 and is_reliable(count)):
            return Check(line)
        case = _case_of(line)
        # The plain gate compares the other cases, and has their part of the error rate.
        for_all_cases = FOR_SINGLE_CHECKS * len(self._confirmable) / self.case_count
        others_in_doubt = len(self._cases_in_doubt) - (case in self._cases_in_doubt)
        share = for_all_cases / (1 + others_in_doubt) / len(self._confirmable[case])
        if line.mended:
            share /= _TRIES_TO_MEND
        if rule := rule_for(count, share):
            return Check(line, rule)
        # Left unwatched it could break unseen, and red at its first failure it would often be so.
        return Check(line, LAST_RESORT, is_too_shallow=True)

    def find(
        self, case: Record, may_take: MayTake = lambda *_: True, taken: Container[str] = ()
    ) -> dict[str, Check]:
        """The checks of a case, by the names that they have in this run.

        A case whose input or context was edited has none. `taken` has the keys of the lines that
        belong to other cases already.
        """
        own, of_others = _clues_from(case)
        lines = self._lines(own, taken)
        if not lines:
            lines = [line for line in self._lines(of_others, taken) if may_take(case, line)]
        # Where a test or a batch asks one question twice, their order is all that tells them apart.
        lines.sort(key=lambda line: _turn(str(line.id)) != _turn(case.id))
        metrics = {series.name: Entry.of(case, series) for series in case.series}
        checks = {}
        for name, line in _pair_metrics(metrics, lines).items():
            change = _change_between(line, metrics[name])
            checks[name] = Check(line, change=change) if change else self.check_of(line)
        return checks

    def without_repeat(self, case: Record) -> Record | None:
        """The case as it would be if its test were not repeated, since all repeats share a line.

        None if it is no repeat, or has lines of its own in a baseline that was saved with repeats.
        """
        if not case.repeat_of:
            return None
        id = replace(CaseId.parse(case.id), repeat=0)
        if id.base == case.test:
            id = replace(id, base=case.repeat_of)
        if str(id) != case.id and self.find(case, _only_its_own):
            return None
        return replace(case, id=str(id), test=case.repeat_of, lasting_test=None, repeat_of=None)

    def find_for_repeat(self, case: Record) -> dict[str, Check]:
        """The checks that a case shares with the other repeats of its test."""
        unrepeated = self.without_repeat(case)
        return self.find(unrepeated, _only_its_own) if unrepeated else {}

    def find_all(self, cases: Sequence[Record], is_gone: IsGone) -> list[dict[str, Check]]:
        """The checks of each case of a run. A line goes to its own case before any other."""
        found: list[dict[str, Check]] = [{} for _ in cases]
        taken: set[str] = set()
        for may_take_anothers in (_only_its_own, self.taking_from(is_gone)):
            for case, checks in zip(cases, found, strict=True):
                if not checks:
                    checks.update(self.find(case, may_take_anothers, taken))
                    taken.update(check.line.key for check in checks.values())
        return found

    def taking_from(self, is_gone: IsGone) -> MayTake:
        """A test that is still there keeps its lines, even if another asks the same questions."""

        def may_take(case: Record, line: Entry) -> bool:
            if not (case.test and (test := line.judged_in)):
                return True
            was_given_a_name = test in (case.test, case.lasting_test)
            is_by_place = case.numbered and family_of(test) == family_of(case.test)
            has_shifted = is_by_place and line.key in self._lines_that_can_shift
            return was_given_a_name or has_shifted or is_gone(line)

        return may_take

    @cached_property
    def _lines_that_can_shift(self) -> set[str]:
        """The lines of tests that are known by their place in a list of different questions.

        Where the tests of a list ask the same question, their numbers are settings, such as top_k.
        """
        by_place = [
            (line, test, family_of(test))
            for line in self.lines.values()
            if (test := line.judged_in) and not is_fingerprinted(test)
        ]
        tests, tests_asking = defaultdict(set), defaultdict(set)
        for line, test, family in by_place:
            tests[family].add(test)
            tests_asking[family, line.case, line.variant].add(test)
        return {
            line.key
            for line, _, family in by_place
            if len(tests[family]) > 1 and len(tests_asking[family, line.case, line.variant]) == 1
        }

    def _lines(self, clues: Sequence[Hashable], taken: Container[str]) -> list[Entry]:
        found = {line.key: line for clue in clues for line in self._by_clue.get(clue, ())}
        return [line for key, line in found.items() if key not in taken]


def _only_its_own(case: Record, line: Entry) -> bool:
    return False


def _case_of(line: Entry) -> Hashable:
    """The same for all the lines of one case, however many assertions judged it."""
    return (CaseId.parse(line.id).case, line.case, line.variant) if line.id else line.key


def _turn(case_id: str) -> tuple[int, int]:
    id = CaseId.parse(case_id)
    return id.number if id.question else 0, id.again


def _owner(id: CaseId) -> CaseId:
    """The name or the test that a case belongs to."""
    return CaseId(id.base, repeat=id.repeat)


def _clues_to(line: Entry) -> Iterator[Hashable]:
    """What a line is filed under. Its `case` is None if that changed between runs."""
    context = _ANY_CONTEXT if line.fits_any_context else line.variant
    id = replace(CaseId.parse(str(line.id)), again=0)
    yield "id", id
    yield "own", _owner(id) if line.case else id, line.case, context
    if not line.named:
        yield "moved", id.in_file
        yield "asked", line.case or id.in_file, context


def _clues_from(case: Record) -> tuple[list[Hashable], list[Hashable]]:
    """Where to look for a case's lines: under its own id, and then under any other."""
    ids = [replace(CaseId.parse(case.id), again=0)]
    if case.lasting_test and ids[0].base == case.test:
        ids.insert(0, replace(ids[0], base=case.lasting_test))
    own: list[Hashable] = []
    of_others: list[Hashable] = []
    for id in ids:
        if case.case is None:  # A rate asks nothing, and a marked test may fail before it asks.
            own.append(("id", id))
            of_others += [("moved", id.in_file)] if id.in_file else []
            continue
        for variant in (case.variant, _ANY_CONTEXT):
            own += [("own", _owner(id), case.case, variant), ("own", id, None, variant)]
            of_others += [("asked", asked, variant) for asked in (case.case, id.in_file) if asked]
    return own, of_others


def _pair_metrics(metrics: Mapping[str, Entry], lines: Sequence[Entry]) -> dict[str, Entry]:
    """Gives each metric the line that is most like it, and no line to two metrics."""
    free = {line.key: line for line in lines}
    paired: dict[str, Entry] = {}
    for likeness in _SAME_METRIC:
        for name, metric in metrics.items():
            alike = (line for line in free.values() if likeness(line) == likeness(metric))
            if name not in paired and (line := next(alike, None)):
                paired[name] = free.pop(line.key)
    return paired


def _change_between(line: Entry, now: Entry) -> str | None:
    """Names a change of judge or criteria. What either side does not know has not changed."""

    def differs(before: str | None, after: str | None) -> bool:
        if not (before and after):
            return False
        if now.metric:
            return before != after
        # A marked test lists all that it voted with, and a run that fails may not get to them all.
        return not set(after.split(", ")) <= set(before.split(", "))

    if differs(line.judge, now.judge):
        return f"its judge changed from {line.judge} to {now.judge}"
    if differs(line.setup, now.setup):
        return "its criteria or options changed"
    if now.metric and line.threshold is not None and line.threshold != now.threshold:
        return f"its threshold changed from {line.threshold} to {now.threshold}"
    return "it was advisory" if line.advisory and not now.advisory else None
