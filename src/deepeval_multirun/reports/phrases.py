"""Words counts, costs and panels, so that every form of report says them alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deepeval_multirun.analysis.panel import PanelFigures
from deepeval_multirun.core.text import dollars, dollars_spent, list_first_few, plural
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports.status import Status
from deepeval_multirun.stats.rules import Cascade


def pytest_failure(fault: str, tests: Sequence[str]) -> str:
    """Words a failure that is not a verdict, as in "pytest failed in test_a: KeyError"."""
    return f"pytest failed{in_names(tests, 'test')}: {fault}"


def in_names(names: Sequence[str], noun: str) -> str:
    """Returns " in a" or " in 3 tests (a, b and 1 more)", or "" if there are no names."""
    if not names:
        return ""
    if len(names) == 1:
        return f" in {names[0]}"
    return f" in {plural(len(names), noun)} ({list_first_few(names, 2)})"


def is_decided_by_cascade(series: Series) -> bool:
    """Returns whether a cascade's scores decided, in which case a count of votes would mislead."""
    return isinstance(series.rule, Cascade) and bool(series.scores) and not series.score_only


def check_counts(record: Record, checks: Iterable[Series]) -> str:
    """Words the counts of several checks, as in "Facts 1 of 5, Tone 3 of 5 (passed)".

    A check's verdict is added where it differs from the case's.
    """
    parts = []
    for series in checks:
        text = check_count(record, series)
        if series.outcome not in (None, record.outcome) and not series.advisory:
            text += f" ({Status.of_outcome(series.outcome).value.lower()})"
        parts.append(text)
    return ", ".join(parts)


def check_count(record: Record, series: Series) -> str:
    """Words the count of one check, as in "Correctness 3 of 5"."""
    if series.settled:
        return f"{series.label} by a person's label"
    if series.decided_by_screening:
        count = f"{series.k} of 1 vote (screened)"
    elif is_decided_by_cascade(series):  # It can pass with one vote in three.
        count = f"{series.mean_score:.3g} from {plural(series.n, 'judge')}"
    elif record.samples:
        count = f"{series.k} of {series.n} outputs"
    elif record.standing and record.kind == "votes":
        # The cases beside it in a confirmed run count outputs, so the unit must be named.
        count = f"{series.k} of {series.n} votes"
    else:
        count = f"{series.k} of {series.n}"
    errors = f" ({plural(len(series.errors), 'error')})" if series.errors else ""
    advisory = " (advisory)" if series.advisory else ""
    return f"{series.label} {count}{errors}{advisory}".strip()


def interval(series: Series) -> str:
    """Words the interval of a pass rate, as in "64% to 95%". Returns "" if there is none."""
    if not series.interval:
        return ""
    low, high = series.interval
    return f"{low:.0%} to {high:.0%}"


def cost(totals: dict[str, Any]) -> str:
    """Words the cost in the result of `total_spending`, as in "at least $0.5000"."""
    if not totals["total_requests"]:
        return dollars(0.0)
    return dollars_spent(totals["total_cost"], totals["unpriced_requests"])


def spending(totals: dict[str, Any]) -> str:
    """Words the result of `total_spending`: requests, cost and what the cache saved."""
    text = f"{plural(totals['total_requests'], 'judge request')}, cost {cost(totals)}"
    if totals["total_cached"]:
        text += f"; the cache answered {plural(totals['total_cached'], 'request')}"
        if totals["total_saved"]:
            text += f", which saved {dollars(totals['total_saved'])}"
    return text


def panel_headline(panel: PanelFigures) -> str:
    judges = f"Panel of {len(panel.judges)} judges"
    if panel.agreement is None:
        return judges
    return f"{judges}: agreement {panel.agreement:.2f}, where 1 is full and 0 is what chance gives"


def judge_table(panel: PanelFigures) -> Iterator[list[str]]:
    """Yields a header row, and then one row for each judge of the panel."""
    yield ["Judge", "Passed", "Stood alone", "Missing", "Cost"]
    for judge in panel.judges:
        rate = f" ({judge.passes / judge.votes:.0%})" if judge.votes else ""
        passed = f"{judge.passes:,} of {judge.votes:,}{rate}"
        spent = dollars_spent(judge.cost if judge.requests else 0.0, judge.unpriced_requests)
        yield [judge.name, passed, f"{judge.alone:,}", f"{judge.missing:,}", spent]
