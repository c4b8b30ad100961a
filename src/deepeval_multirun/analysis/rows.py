"""Turns results into a table, for `to_rows` and the CSV report.

Each row is a flat dict. All the rows of a table have the same keys, with None for what is unknown.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome

__tracebackhide__ = True

Row = dict[str, Any]

_SHOWN_TO_JUDGE = (
    "expected_output",
    "context",
    "retrieval_context",
    "tools_called",
    "expected_tools",
)
_LEADING_COLUMNS = ("id", "kind", "test")
_TRAILING_COLUMNS = (
    "cost",
    "requests",
    "cached",
    "input",
    "output",
    "fingerprint",
    "run_id",
    "time",
    "commit",
    "tags",
    "standing",
    *_SHOWN_TO_JUDGE,
)
# New columns go last, so that a program that reads them by their place keeps working.
COLUMNS = {
    "case": (
        *_LEADING_COLUMNS,
        "outcome",
        "passed",
        "confident",
        "skipped",
        "settled",
        "error",
        *_TRAILING_COLUMNS,
        "reason",
    ),
    "metric": (
        *_LEADING_COLUMNS,
        "run",
        "metric",
        "outcome",
        "passed",
        "confident",
        "passes",
        "trials",
        "pass_rate",
        "score",
        "threshold",
        "advisory",
        "settled",
        "judge",
        "error",
        *_TRAILING_COLUMNS,
        "reason",
    ),
    "vote": (
        *_LEADING_COLUMNS,
        "run",
        "sample",
        "repeat",
        "metric",
        "vote",
        "passed",
        "score",
        "threshold",
        "judge",
        "reason",
        "error",
        *_TRAILING_COLUMNS,
    ),
}


def to_rows(results: Result | Iterable[Result], level: str = "metric") -> list[Row]:
    """Returns the results as a list of flat dicts, ready for `pd.DataFrame(rows)`.

    By `level`, there is a row for each "case", each "metric" on a case, or each "vote".
    """
    return rows_of(to_records(results), level)


def rows_of(records: Sequence[Record], level: str) -> list[Row]:
    """Returns the rows of these records, each with exactly the keys in `COLUMNS[level]`."""
    level = UserValue("level", level).choice(list(COLUMNS))
    make_rows = {"case": _case_rows, "metric": _metric_rows, "vote": _vote_rows}[level]
    return [{column: row.get(column) for column in COLUMNS[level]} for row in make_rows(records)]


def _case_rows(records: Sequence[Record]) -> Iterator[Row]:
    # What was voted on inside a rerun test has no row, but its spending counts as the test's.
    votes_inside_test: defaultdict[str | None, list[Series]] = defaultdict(list)
    for record in records:
        if record.is_inside_marked_test:
            votes_inside_test[record.test] += record.series

    for record in records:
        if record.is_inside_marked_test:
            continue
        paid_for = list(record.series)
        if record.kind == "reruns":
            paid_for += votes_inside_test[record.test]
        spent = Trial.spending(trial for series in paid_for for trial in series.trials)
        yield {
            **_record_cells(record),
            **_spending_cells(spent),
            "skipped": record.skipped,
            "settled": record.settled,
            "reason": _reason_for_case(record),
        }


def _reason_for_case(record: Record) -> str | None:
    """Returns the first reason from a metric that decided the case as it ended."""
    for series in record.series:
        agrees = series.outcome is record.outcome and not series.advisory
        if agrees and (reason := series.reason_for_verdict()):
            return reason
    return None


def _metric_rows(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        if not record.series:  # A case that got no votes must not vanish from the table.
            yield _record_cells(record)
        for series in record.series:
            can_pass = not series.score_only
            yield {
                **_record_cells(record),
                **_verdict_cells(series.outcome if can_pass else None, series.confident),
                **_metric_cells(series),
                **_spending_cells(series),
                "advisory": series.advisory,
                "settled": series.settled,
                "passes": series.k if can_pass else None,
                "trials": series.n,
                "pass_rate": series.k / series.n if can_pass and series.n else None,
                "score": series.mean_score,
                "error": _error_of_metric(record, series),
                "reason": series.reason_for_verdict(),
            }


def _error_of_metric(record: Record, series: Series) -> str | None:
    """Returns the last error among the trials, or else the case's if the metric has no verdict."""
    if series.errors:
        return series.errors[-1]
    return None if series.outcome else record.error


def _vote_rows(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        seen_fingerprints: set[str | None] = set()
        for output_number, output in enumerate(record.samples or [record], start=1):
            shared_cells = {
                **_record_cells(record),
                **_output_cells(output),
                "sample": output_number,
                "repeat": output.fingerprint in seen_fingerprints,
            }
            seen_fingerprints.add(output.fingerprint)
            for series in output.series:
                for vote_number, vote in enumerate(series.trials, start=1):
                    yield {
                        **shared_cells,
                        **_metric_cells(series),
                        **_spending_cells(vote),
                        "vote": vote_number,
                        "passed": vote.passed,
                        "score": vote.score,
                        "reason": vote.reason,
                        "error": vote.error,
                        "judge": vote.judge or series.judge,
                    }


def _record_cells(record: Record) -> Row:
    """Returns the cells that describe a whole case. A metric's or a vote's row overrides some."""
    cells = {
        "id": record.id,
        "kind": record.kind,
        "test": record.test,
        "run": record.run,
        "error": record.error,
        "input": record.input,
        "standing": record.standing,
        "tags": ", ".join(record.tags) or None,
        **_output_cells(record),
        **_verdict_cells(record.outcome, record.confident),
    }
    if origin := record.origin:
        cells |= {"run_id": origin.id, "time": origin.time, "commit": origin.commit}
    return cells


def _output_cells(output: Record) -> Row:
    shown = {name: output.shown.get(name) for name in _SHOWN_TO_JUDGE}
    return {"output": output.output, "fingerprint": output.fingerprint, **shown}


def _metric_cells(series: Series) -> Row:
    return {"metric": series.label or None, "threshold": series.threshold, "judge": series.judge}


def _verdict_cells(outcome: Outcome | None, confident: bool) -> Row:
    if outcome is None:
        return {"outcome": None, "passed": None, "confident": None}
    return {"outcome": outcome.value, "passed": outcome is Outcome.PASS, "confident": confident}


def _spending_cells(spender: Trial | Series) -> Row:
    return {"cost": spender.cost, "requests": spender.requests, "cached": spender.cached}
