"""The words for counts, costs and panels, which every form of report shares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deepeval_multirun.analysis.panel import PanelFigures
from deepeval_multirun.core.text import dollars, dollars_spent, plural, some_of
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports.status import Status
from deepeval_multirun.stats.rules import Cascade


def alert(fault: str, tests: Sequence[str]) -> str:
    return f"pytest failed{within(tests, 'test')}: {fault}"


def within(names: Sequence[str], noun: str) -> str:
    if len(names) > 1:
        return f" in {plural(len(names), noun)} ({some_of(names, 2)})"
    return f" in {names[0]}" if names else ""


def by_cascade(series: Series) -> bool:
    return isinstance(series.rule, Cascade) and bool(series.scores) and not series.score_only


def counts(record: Record, shown: Iterable[Series]) -> str:
    """Such as "Correctness 3 of 5", with its own verdict where that is not the case's."""
    return ", ".join(
        count_of(record, series)
        + (
            ""
            if series.outcome in (None, record.outcome) or series.advisory
            else f" ({Status.of_outcome(series.outcome).value.lower()})"
        )
        for series in shown
    )


def count_of(record: Record, series: Series) -> str:
    if series.settled:
        return f"{series.label} by a person's label"
    unit = " outputs" if record.samples else ""
    if record.standing and record.kind == "votes" and not record.samples:
        unit = " votes"  # Its neighbours in a report count outputs.
    errors = f" ({plural(len(series.errors), 'error')})" if series.errors else ""
    advisory = " (advisory)" if series.advisory else ""
    count = f"{series.k} of {series.n}{unit}"
    if series.decided_at_first_sight:
        count = f"{series.k} of 1 vote (screened)"
    elif by_cascade(series):  # Its scores decide, so it can pass with one vote in three.
        count = f"{series.mean_score:.3g} from {plural(series.n, 'judge')}"
    return f"{series.label} {count}{errors}{advisory}".strip()


def interval(series: Series) -> str:
    return "{:.0%} to {:.0%}".format(*series.interval) if series.interval else ""


def cost(totals: dict[str, Any]) -> str:
    if not totals["total_requests"]:
        return dollars(0.0)
    return dollars_spent(totals["total_cost"], totals["unpriced_requests"])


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
    return f"{judges}: agreement {panel.agreement:.2f}, where 1 is full and 0 is what chance gives"


def judge_table(panel: PanelFigures) -> Iterator[list[str]]:
    yield ["Judge", "Passed", "Stood alone", "Missing", "Cost"]
    for judge in panel.judges:
        rate = f" ({judge.passes / judge.votes:.0%})" if judge.votes else ""
        passed = f"{judge.passes:,} of {judge.votes:,}{rate}"
        spent = dollars_spent(judge.cost if judge.requests else 0.0, judge.unpriced_requests)
        yield [judge.name, passed, f"{judge.alone:,}", f"{judge.missing:,}", spent]
