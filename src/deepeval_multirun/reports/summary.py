"""What every report says, whatever its form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from deepeval_multirun.analysis import totals as count
from deepeval_multirun.analysis.noise import advice
from deepeval_multirun.analysis.panel import (
    JudgeFigures,
    PanelFigures,
    panel_figures,
    repeats_bought_nothing,
)
from deepeval_multirun.core.text import dollars, plural
from deepeval_multirun.gate import SUITE, BaselineCheck, Regression
from deepeval_multirun.records import Notice, Record, Series
from deepeval_multirun.reports.headings import WORDS, Heading, heading, status
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import codec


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
        self.records = sorted(records, key=self._urgency)
        self.cases = [record for record in self.records if not record.run]
        self.totals = totals_of(self.cases) | count.spending(self.records)
        self.panel = panel_figures(self.records)

    @property
    def headline(self) -> str:
        return ("pytest failed; " if self.alerts else "") + headline(self.totals)

    @property
    def spent(self) -> str | None:
        asked = self.totals["total_requests"] or self.totals["total_cached"]
        return spending(self.totals) if asked else None

    @property
    def alerts(self) -> list[str]:
        """Why the run is not what its counts suggest. Every report puts these first."""
        failed = (each for each in self.notices if each.failed)
        return [f"pytest failed{f' in {n.test}' if n.test else ''}: {n.text}" for n in failed]

    @cached_property
    def remarks(self) -> list[str]:
        """Notes and advice, a sentence or two each."""
        judges = self.panel.judges if self.panel else []
        remarks = (
            *(each.text for each in self.notices if not each.failed),
            *(_missing_votes(judge) for judge in judges if judge.missing),
            repeats_bought_nothing(self.records),
            *advice(self.records),
            *(note for record in self.records for note in record.notes),
        )
        return [remark for remark in dict.fromkeys(remarks) if remark]

    def regressed(self, record: Record) -> bool:
        return any(record.key(series) in self._regressed for series in record.series)

    def _urgency(self, record: Record) -> tuple[object, ...]:
        """It ends in the id, so that the order in which workers finished does not show."""
        red = not record.run and status(record) in ("FAILED", "INCONCLUSIVE")
        place = [*Heading, None].index(heading(record))
        first = (self.regressed(record), red, -place, record.split)
        return *(-each for each in first), record.id, record.test or ""

    def as_json(self) -> dict[str, Any]:
        return {
            "totals": self.totals,
            "alerts": self.alerts,
            "remarks": self.remarks,
            "panel": codec.to_plain(self.panel),
            "regressions": codec.to_plain(tuple(self.regressions)),
            "notes": self.comparison.notes if self.comparison else [],
            "cases": codec.to_plain(tuple(self.records)),
        }


def totals_of(cases: Sequence[Record]) -> dict[str, Any]:
    advisory = sum(status(record) == "ADVISORY" for record in cases)
    return count.counts(cases) | {"advisory_failures": advisory}


def sections(records: Iterable[Record]) -> dict[Heading, list[Record]]:
    found: dict[Heading | None, list[Record]] = {each: [] for each in (*Heading, None)}
    for record in records:
        found[heading(record)].append(record)
    return {title: listed for title, listed in found.items() if title and listed}


def notable(record: Record) -> list[Series]:
    """The series that most deserve a look. Those that gave the case its verdict come first."""
    shown = [series for series in record.series if not (series.score_only or record.skipped)]
    odd = [s for s in shown if s.outcome is not Outcome.PASS or not s.confident or s.settled]
    return sorted(odd or shown, key=lambda s: (s.advisory, s.outcome is not record.outcome))


def counts(record: Record) -> str:
    """Such as "Correctness 3 of 5", with its own verdict where that is not the case's."""
    return ", ".join(
        count_of(record, series)
        + (
            ""
            if series.outcome in (None, record.outcome)
            else f" ({WORDS[series.outcome].lower()})"
        )
        for series in notable(record)
    )


def count_of(record: Record, series: Series) -> str:
    if series.settled:
        return f"{series.label} by a person's label"
    unit = " outputs" if record.samples else ""
    errors = f" ({plural(len(series.errors), 'error')})" if series.errors else ""
    advisory = " (advisory)" if series.advisory else ""
    return f"{series.label} {series.k} of {series.n}{unit}{errors}{advisory}".strip()


def interval(series: Series) -> str:
    return "{:.0%} to {:.0%}".format(*series.interval) if series.interval else ""


def headline(totals: dict[str, Any]) -> str:
    advisory = totals.get("advisory_failures")
    others = {
        f"did not ({advisory:,} advisory)" if advisory else "did not": totals["failed_cases"],
        "had no verdict": totals["error_cases"],
        "skipped": totals["skipped_cases"],
        "settled by a person": totals["settled_cases"],
    }
    passed = f"{totals['passed_cases']:,} of {plural(totals['total_cases'], 'case')} passed"
    return ", ".join([passed, *(f"{n:,} {what}" for what, n in others.items() if n)])


def cost(totals: dict[str, Any]) -> str:
    known, unpriced = totals["total_cost"], totals["unpriced_requests"]
    if not unpriced:
        return dollars(known or 0.0)
    return f"at least {dollars(known)}" if known else dollars(None)


def spending(totals: dict[str, Any]) -> str:
    spent = f"{plural(totals['total_requests'], 'judge request')}, cost {cost(totals)}"
    if not totals["total_cached"]:
        return spent
    saved = f", which saved {dollars(totals['total_saved'])}" if totals["total_saved"] else ""
    return f"{spent}; the cache answered {plural(totals['total_cached'], 'request')}{saved}"


def panel_headline(panel: PanelFigures) -> str:
    judges = f"Panel of {len(panel.judges)} judges"
    if panel.agreement is None:
        return judges
    return f"{judges}: agreement {panel.agreement:.2f} (Krippendorff's alpha: 1 is full, 0 chance)"


def judge_table(panel: PanelFigures) -> Iterator[list[str]]:
    yield ["Judge", "Passed", "Stood alone", "Missing", "Cost"]
    for judge in panel.judges:
        rate = f" ({judge.passes / judge.votes:.0%})" if judge.votes else ""
        passed = f"{judge.passes:,} of {judge.votes:,}{rate}"
        spent = dollars(judge.cost if judge.requests else 0.0)
        yield [judge.name, passed, f"{judge.alone:,}", f"{judge.missing:,}", spent]


def _missing_votes(judge: JudgeFigures) -> str:
    return (
        f"The judge {judge.name} missed {judge.missing:,} of "
        f"{plural(judge.missing + judge.votes, 'vote')}. Verdicts stand where the other votes "
        f"settled them. Its last error: {judge.last_error}"
    )


def drop(regression: Regression) -> str:
    before, after = regression.before, regression.after
    spread = ", spread over many cases" if regression.id == SUITE else ""
    change = f"{before.k:,}/{before.n:,} -> {after.k:,}/{after.n:,}"
    return f"{change}{spread} (p = {regression.pvalue:.2g})"


def gate_headline(comparison: BaselineCheck) -> str:
    if not comparison.compared:
        return "Warning: nothing was compared with the baseline"
    drops = len(comparison.regressions)
    found = plural(drops, "regression") if drops else "No regression"
    lost = f", but {comparison.unjudged:,} had no verdict" if comparison.unjudged else ""
    return f"{found} against the baseline ({comparison.compared:,} compared{lost})"


def gate_status(comparison: BaselineCheck) -> str:
    """It is shown as a success only if it saw all that it should have."""
    whole = comparison.compared and not comparison.unjudged
    return "FAILED" if comparison.regressions else "PASSED" if whole else "INCONCLUSIVE"
