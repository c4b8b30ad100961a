"""What every report says, whatever its form."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepeval_multirun.analysis import totals as count
from deepeval_multirun.analysis.panel import panel_figures, repeats_bought_nothing
from deepeval_multirun.core.text import dollars, plural
from deepeval_multirun.gate import SUITE, BaselineCheck, Regression
from deepeval_multirun.records import Notice, Record, Series
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import codec

_WORDS = {Outcome.PASS: "PASSED", Outcome.FAIL: "FAILED", Outcome.INCONCLUSIVE: "INCONCLUSIVE"}


class Summary:
    def __init__(
        self,
        records: Iterable[Record],
        comparison: BaselineCheck | None = None,
        notices: Iterable[Notice] = (),
    ) -> None:
        self.notices = sorted(set(notices), key=lambda each: (each.test or "", each.text))
        self.comparison = comparison
        self.regressions = comparison.regressions if comparison else []
        self._regressed = {regression.id for regression in self.regressions}
        # Sorted, so that the order in which workers finished does not show.
        self.records = sorted(
            records, key=lambda each: (self.urgency(each), each.id, each.test or "")
        )
        self.cases = [record for record in self.records if not record.run]
        self.totals = count.counts(self.cases) | count.spending(self.records)
        self.panel = panel_figures(self.records)

    @property
    def alerts(self) -> list[str]:
        """Why the run is not what its counts suggest. Every report puts these first."""
        return [f"{each.test}: {each.text}" for each in self.notices if each.failed]

    @property
    def remarks(self) -> list[str]:
        """Notes and advice, a sentence or two each."""
        notes = [each.text for each in self.notices if not each.failed]
        return [*dict.fromkeys(notes), *filter(None, [repeats_bought_nothing(self.records)])]

    def regressed(self, record: Record) -> bool:
        return any(record.key(series) in self._regressed for series in record.series)

    def urgency(self, record: Record) -> int:
        """Regressions, failures, errors, doubts, and then the rest."""
        own = not record.run  # One run of a rerun test may fail without failing anything.
        reasons = (
            self.regressed(record),
            own and record.outcome is not None and not record.passed,
            own and record.outcome is None,
            needs_review(record),
            record.split,
            True,
        )
        return reasons.index(True)

    def as_json(self) -> dict[str, Any]:
        return {
            "totals": self.totals,
            "regressions": codec.to_plain(tuple(self.regressions)),
            "notes": self.comparison.notes if self.comparison else [],
            "cases": codec.to_plain(tuple(self.records)),
        }


def needs_review(record: Record) -> bool:
    """Low confidence, unless only because a single vote was all that was asked for."""
    voted = record.kind == "votes" and record.outcome is not None
    return voted and not record.confident and record.settings.get("num_runs") != 1


def word(outcome: Outcome | None) -> str:
    return _WORDS[outcome] if outcome else "ERROR"


def counts(record: Record) -> list[str]:
    """Such as "Correctness 3 of 5", for each series that most deserves a look."""
    notable = [s for s in record.series if s.outcome is not Outcome.PASS or not s.confident]
    return [_count(series) for series in notable or record.series if not series.score_only]


def _count(series: Series) -> str:
    errors = f" ({plural(len(series.errors), 'error')})" if series.errors else ""
    return f"{series.label} {series.k} of {series.n}{errors}".strip()


def interval(series: Series) -> str:
    return "{:.0%} to {:.0%}".format(*series.interval) if series.interval else ""


def headline(totals: dict[str, Any]) -> str:
    parts = [f"{totals['passed_cases']:,} of {plural(totals['total_cases'], 'case')} passed"]
    if totals["failed_cases"]:
        parts.append(f"{totals['failed_cases']:,} did not")
    if totals["error_cases"]:
        parts.append(f"{totals['error_cases']:,} had no verdict")
    return ", ".join(parts)


def spending(totals: dict[str, Any]) -> str:
    return (
        f"{plural(totals['total_requests'], 'judge request')}, cost {dollars(totals['total_cost'])}"
    )


def drop(regression: Regression) -> str:
    before, after = regression.before, regression.after
    spread = ", spread over many cases" if regression.id == SUITE else ""
    change = f"{before.k:,}/{before.n:,} -> {after.k:,}/{after.n:,}"
    return f"{change}{spread} (p = {regression.pvalue:.2g})"


def gate_headline(comparison: BaselineCheck) -> str:
    found = (
        plural(len(comparison.regressions), "regression")
        if comparison.regressions
        else "No regression"
    )
    return f"{found} against the baseline ({comparison.compared:,} compared)"
