"""Works out the facts of one run: each case's status, and whether the case made the run red.

This is the first step of every report. It holds no wording; `account/` adds that.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.panel import panel_figures
from deepeval_multirun.gate import BaselineComparison, Regression
from deepeval_multirun.gate.index import BaselineCheck
from deepeval_multirun.records import Notice, Record, Series
from deepeval_multirun.reports.status import Status
from deepeval_multirun.stats.rules import Outcome

_CAN_BE_RED = (Status.BROKEN, Status.FAILED, Status.INCONCLUSIVE, Status.ERROR)


class Summary:
    """The facts of one run, from its records, its notices and its comparison with a baseline.

    `is_excused` says whether a case may fail without making the run red. By default a case is
    excused if its test has a notice that says so, which the pytest plugin writes.
    """

    def __init__(
        self,
        records: Iterable[Record],
        comparison: BaselineComparison | None = None,
        notices: Iterable[Notice] = (),
        is_excused: Callable[[Record], bool] | None = None,
    ) -> None:
        self.notices = sorted(set(notices), key=lambda notice: (notice.test or "", notice.text))
        excused_tests = {notice.test for notice in self.notices if notice.about == "excused"}
        self._is_excused = is_excused or (lambda case: case.test in excused_tests)

        self.was_compared = comparison is not None
        self.comparison = comparison or BaselineComparison({}, 0, [], [])
        """The comparison with the baseline, which is empty if the run was not compared."""
        self.regressions = self.comparison.regressions
        self._regression_by_key = {regression.id: regression for regression in self.regressions}
        self._mended_ids = set(self.comparison.mended)

        self.records = sorted(records, key=self._sort_key)
        """All the records, with the most urgent first."""
        self.cases = [record for record in self.records if not record.is_inside_marked_test]
        """The records that count as cases. Those from inside a run of a marked test do not."""
        self.totals = totals.count_cases(self.cases) | totals.total_spending(self.records)
        self.faults = Faults(self.records, self.notices)
        self.panel = panel_figures(self.records)

    def status(self, case: Record) -> Status:
        """Returns the status under which every form of report shows the case."""
        if self.regressions_of(case):
            return Status.BROKEN
        status = Status.of_record(case)
        if status is Status.FAILED and self._is_excused(case):
            return Status.ALLOWED
        return status

    def is_red(self, case: Record) -> bool:
        """Returns whether this case by itself makes the run red."""
        if case.is_inside_marked_test or self.status(case) not in _CAN_BE_RED:
            return False
        if self.regressions_of(case):
            return True
        # Where most cases have no verdict the gate saw too little, so none of them is excused.
        if self.comparison.is_mostly_unjudged and case.outcome is None:
            return True
        return not self._is_excused(case)

    @cached_property
    def status_counts(self) -> dict[Status, int]:
        """The number of cases with each status that occurs, in the order of `Status`."""
        counts = Counter(self.status(case) for case in self.cases)
        return {status: counts[status] for status in Status if counts[status]}

    @cached_property
    def has_baseline(self) -> bool:
        """Whether the run was compared with a baseline, or drew its outputs for one."""
        if self.was_compared:
            return True
        drawn_by_pytest = ("new processes", "one process")
        return any(case.standing or case.drawn in drawn_by_pytest for case in self.cases)

    def regressions_of(self, case: Record) -> list[Regression]:
        """Returns the regressions that name the case as a whole, or one of its checks."""
        keys = dict.fromkeys([case.id, *map(case.key, case.series)])
        return [self._regression_by_key[key] for key in keys if key in self._regression_by_key]

    def is_mended(self, case: Record) -> bool:
        """Returns whether the case passed, though the baseline knows it to fail."""
        return case.id in self._mended_ids

    def turned_to_fail(self, case: Record, series: Series) -> bool:
        """Returns whether the check passed in the baseline, and fails in this run."""
        return self.comparison.turned.get(case.key(series)) is False

    def turned_to_pass(self, case: Record, series: Series) -> bool:
        """Returns whether the check passes in this run, and failed in the baseline."""
        return self.comparison.turned.get(case.key(series)) is True

    def checks_to_report(self, case: Record) -> list[Series]:
        """Returns the checks that gave the case its status, or else its most notable ones."""
        checks = case.series
        if regressed := [check for check in checks if case.key(check) in self._regression_by_key]:
            return regressed
        if broke_must_pass := [check for check in checks if check.broke_must_pass]:
            return broke_must_pass
        if self.is_mended(case):
            mended = [check for check in checks if self._is_known_to_fail(case, check)]
            if mended:
                return mended
        standing_checks = case.standing_checks or ()
        if gave_standing := [check for check in checks if check.name in standing_checks]:
            return gave_standing
        notable = notable_checks(case)
        if case.passed:
            return notable
        decisive = [
            check for check in notable if check.outcome is case.outcome and not check.advisory
        ]
        return decisive or notable

    def runs_of(self, record: Record) -> list[Record]:
        """Returns the records made inside a marked test, run by run. Other cases have none."""
        if record.kind != "reruns" or not record.test:
            return []
        return self._runs_by_test.get(record.test, [])

    def _is_known_to_fail(self, case: Record, series: Series) -> bool:
        entry = self.comparison.baseline.get(case.key(series))
        return entry is not None and BaselineCheck(entry).is_known_to_fail

    @cached_property
    def _runs_by_test(self) -> dict[str | None, list[Record]]:
        inside_runs = [record for record in self.records if record.is_inside_marked_test]
        by_test = defaultdict(list)
        for record in sorted(inside_runs, key=attrgetter("run", "id")):
            by_test[record.test].append(record)
        return by_test

    def _sort_key(self, record: Record) -> tuple[object, ...]:
        """Puts red cases first, then goes by status, and within a status puts the unusual first."""
        is_unusual = record.doubtful or self.is_mended(record)
        return (
            not self.is_red(record),
            list(Status).index(self.status(record)),
            not is_unusual,
            not record.split,
            # These break every tie, so the order in which workers finished does not show.
            record.id,
            record.test or "",
        )


def notable_checks(record: Record) -> list[Series]:
    """Returns the checks of a record that deserve a look, or all of them if none stands out.

    Those that gave the case its verdict come first. A metric that only scores is left out.
    """
    if record.skipped:
        return []

    def sort_key(series: Series) -> tuple[bool, ...]:
        differs_from_case = series.outcome is not record.outcome
        passed_every_trial = series.k == series.n
        return series.advisory, differs_from_case, passed_every_trial

    checks = [series for series in record.series if not series.score_only]
    standing_out = [series for series in checks if _stands_out(series)]
    return sorted(standing_out or checks, key=sort_key)


def _stands_out(series: Series) -> bool:
    is_doubtful = not (series.confident or series.decided_by_screening)
    return series.outcome is not Outcome.PASS or is_doubtful or series.settled
