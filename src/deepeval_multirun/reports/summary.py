"""The facts of one run: how each case stands, and whether it made the run red."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.panel import panel_figures
from deepeval_multirun.gate import BaselineCheck, Regression
from deepeval_multirun.gate.index import Check
from deepeval_multirun.records import Notice, Record, Series
from deepeval_multirun.reports.status import Status
from deepeval_multirun.stats.rules import Outcome

_CAN_BE_RED = (Status.BROKEN, Status.FAILED, Status.INCONCLUSIVE, Status.ERROR)


class Summary:
    def __init__(
        self,
        records: Iterable[Record],
        comparison: BaselineCheck | None = None,
        notices: Iterable[Notice] = (),
        is_excused: Callable[[Record], bool] | None = None,
    ) -> None:
        """`is_excused` says whose failure does not fail the run. By default the notices do."""
        self.notices = sorted(set(notices), key=lambda each: (each.test or "", each.text))
        self.comparison = comparison
        self.check = comparison or BaselineCheck({}, 0, [], [])
        self.regressions = self.check.regressions
        self._regression_by_key = {each.id: each for each in self.regressions}
        self._mended = set(self.check.mended)
        excused_tests = {each.test for each in self.notices if each.about == "excused"}
        self._is_excused = is_excused or (lambda case: case.test in excused_tests)
        self.records = sorted(records, key=self._urgency)
        self.cases = [record for record in self.records if not record.run]
        self.totals = totals.counts(self.cases) | totals.spending(self.records)
        self.faults = Faults(self.records, self.notices)
        self.panel = panel_figures(self.records)

    def status(self, case: Record) -> Status:
        if self.regressions_of(case):
            return Status.BROKEN
        status = Status.of(case)
        return Status.ALLOWED if status is Status.FAILED and self._is_excused(case) else status

    def is_red(self, case: Record) -> bool:
        """Whether this case by itself makes the run red."""
        if case.run or self.status(case) not in _CAN_BE_RED:
            return False
        blinds_the_gate = self.check.blind and case.outcome is None
        return bool(self.regressions_of(case)) or blinds_the_gate or not self._is_excused(case)

    @cached_property
    def counts(self) -> dict[Status, int]:
        """How many cases have each status that occurs. They add up to all the cases."""
        found = Counter(map(self.status, self.cases))
        return {status: found[status] for status in Status if found[status]}

    @cached_property
    def has_baseline(self) -> bool:
        """Whether the run was compared with a baseline, or drew its outputs for one."""
        drawn_by_pytest = (case.drawn in ("new processes", "one process") for case in self.cases)
        return bool(self.comparison) or any(drawn_by_pytest) or any(c.standing for c in self.cases)

    def regressions_of(self, case: Record) -> list[Regression]:
        keys = dict.fromkeys([case.id, *map(case.key, case.series)])
        return [self._regression_by_key[key] for key in keys if key in self._regression_by_key]

    def is_mended(self, case: Record) -> bool:
        """Whether it passed, though the baseline knows it to fail."""
        return case.id in self._mended

    def checks_to_tell(self, case: Record) -> list[Series]:
        """The checks that gave the case its status, or else those that most deserve a look."""
        regressed = [each for each in case.series if case.key(each) in self._regression_by_key]
        gave_standing = [each for each in case.series if each.name in (case.standing_checks or ())]
        must_pass = [each for each in case.series if each.broke_must_pass]
        known = [each for each in case.series if self.is_mended(case) and self._known(case, each)]
        worth_a_look = notable(case)
        failed = [each for each in worth_a_look if each.outcome is case.outcome and not case.passed]
        deciding = [each for each in failed if not each.advisory]
        return regressed or must_pass or known or gave_standing or deciding or worth_a_look

    def runs_of(self, record: Record) -> list[Record]:
        """What a rerun test judged, run by run."""
        return self._runs.get(record.test, []) if record.kind == "reruns" and record.test else []

    def _known(self, case: Record, series: Series) -> bool:
        line = self.check.baseline.get(case.key(series))
        return bool(line and Check(line).is_known_to_fail)

    @cached_property
    def _runs(self) -> dict[str | None, list[Record]]:
        runs = defaultdict(list)
        for record in sorted((r for r in self.records if r.run), key=attrgetter("run", "id")):
            runs[record.test].append(record)
        return runs

    def _urgency(self, record: Record) -> tuple[object, ...]:
        """It ends in the id, so that the order in which workers finished does not show."""
        place = list(Status).index(self.status(record))
        is_plain = not (record.doubtful or self.is_mended(record))
        return (
            not self.is_red(record),
            place,
            is_plain,
            not record.split,
            record.id,
            record.test or "",
        )


def notable(record: Record) -> list[Series]:
    """The series that most deserve a look. Those that gave the case its verdict come first."""
    shown = [series for series in record.series if not (series.score_only or record.skipped)]
    doubtful = [s for s in shown if not (s.confident or s.decided_at_first_sight)]
    odd = [s for s in shown if s.outcome is not Outcome.PASS or s in doubtful or s.settled]
    return sorted(
        odd or shown, key=lambda s: (s.advisory, s.outcome is not record.outcome, s.k == s.n)
    )
