"""Results as a tidy table: flat dicts with the same keys, and None where nothing is known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deepeval_multirun.core.checks import Given
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome

__tracebackhide__ = True

Row = dict[str, Any]

_FIRST = ("id", "kind", "test")
_SPENT = ("cost", "requests", "cached")
_JUDGED_WITH = ("expected_output", "context", "retrieval_context", "tools_called", "expected_tools")
# New columns go last, so that a program that reads them by their place keeps working.
_LAST = (
    *(*_SPENT, "input", "output", "fingerprint", "run_id", "time", "commit", "tags"),
    *("standing", *_JUDGED_WITH),
)
COLUMNS = {
    "case": (
        *(*_FIRST, "outcome", "passed", "confident", "skipped", "settled", "error"),
        *(*_LAST, "reason"),
    ),
    "metric": (
        *(*_FIRST, "run", "metric", "outcome", "passed", "confident", "passes", "trials"),
        *("pass_rate", "score", "threshold", "advisory", "settled", "judge", "error"),
        *(*_LAST, "reason"),
    ),
    "vote": (
        *(*_FIRST, "run", "sample", "repeat", "metric", "vote", "passed", "score", "threshold"),
        *("judge", "reason", "error", *_LAST),
    ),
}


def to_rows(results: Result | Iterable[Result], level: str = "metric") -> list[Row]:
    """A row for each "case", each "metric" on a case, or each "vote": `pd.DataFrame(rows)`."""
    return rows_of(to_records(results), level)


def rows_of(records: Sequence[Record], level: str) -> list[Row]:
    level = Given("level", level).choice(list(COLUMNS))
    rows = {"case": _cases, "metric": _metrics, "vote": _votes}[level](records)
    return [{column: row.get(column) for column in COLUMNS[level]} for row in rows]


def _cases(records: Sequence[Record]) -> Iterator[Row]:
    """What was voted on inside a rerun test is no case, but the test paid for it."""
    inside: defaultdict[str | None, list[Series]] = defaultdict(list)
    for record in records:
        if record.run:
            inside[record.test] += record.series
    for record in (record for record in records if not record.run):
        paid = [*record.series, *(inside[record.test] if record.kind == "reruns" else ())]
        spent = Trial.spending(trial for series in paid for trial in series.trials)
        deciding = (s for s in record.series if s.outcome is record.outcome and not s.advisory)
        yield {
            **_about(record),
            **_fields(record, "skipped", "settled"),
            **_fields(spent, *_SPENT),
            "reason": next(filter(None, map(Series.reason_for_verdict, deciding)), None),
        }


def _metrics(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        if not record.series:  # A case that got no votes must not vanish from the table.
            yield _about(record)
        for series in record.series:
            counted = not series.score_only
            yield {
                **_about(record),
                **_verdict(series.outcome if counted else None, series.confident),
                **_fields(series, "advisory", "settled", *_SPENT),
                **_metric(series),
                "passes": series.k if counted else None,
                "trials": series.n,
                "pass_rate": series.k / series.n if counted and series.n else None,
                "score": series.mean_score,
                "error": next(reversed(series.errors), None if series.outcome else record.error),
                "reason": series.reason_for_verdict(),
            }


def _votes(records: Sequence[Record]) -> Iterator[Row]:
    for record in records:
        seen = set()
        for sample, output in enumerate(record.samples or [record], start=1):
            about = _about(record) | _fields(output, "output", "fingerprint") | _judged_with(output)
            about |= {"sample": sample, "repeat": output.fingerprint in seen}
            seen.add(output.fingerprint)
            for series in output.series:
                for number, trial in enumerate(series.trials, start=1):
                    yield {
                        **about,
                        **_metric(series),
                        **_fields(trial, "passed", "score", "reason", "error", *_SPENT),
                        "vote": number,
                        "judge": trial.judge or series.judge,
                    }


def _about(record: Record) -> Row:
    row = _fields(record, *_FIRST, "run", "error", "input", "output", "fingerprint", "standing")
    row |= _judged_with(record)
    row["tags"] = ", ".join(record.tags) or None
    if origin := record.origin:
        row |= {"run_id": origin.id, "time": origin.time, "commit": origin.commit}
    return row | _verdict(record.outcome, record.confident)


def _judged_with(output: Record) -> Row:
    return {name: output.shown.get(name) for name in _JUDGED_WITH}


def _metric(series: Series) -> Row:
    return {"metric": series.label or None, "threshold": series.threshold, "judge": series.judge}


def _verdict(outcome: Outcome | None, confident: bool) -> Row:
    if outcome is None:
        return dict.fromkeys(("outcome", "passed", "confident"))
    return {"outcome": outcome.value, "passed": outcome is Outcome.PASS, "confident": confident}


def _fields(source: object, *names: str) -> Row:
    return {name: getattr(source, name) for name in names}
