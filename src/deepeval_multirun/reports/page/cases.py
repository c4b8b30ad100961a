"""Builds the data for each case on a page, which `scripts/case.js` and `scripts/list.js` draw.

Empty fields are left out, to keep the page of a large run small.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.judged_outputs import output_key
from deepeval_multirun.analysis.label_matching import name_in_labels, spellings_in_labels
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account.evidence import find_failed_output
from deepeval_multirun.reports.page.filters import filters_showing, status_filters
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary, notable_checks
from deepeval_multirun.stats.rules import Cascade
from deepeval_multirun.storage.entry import BaselineEntry

_MAX_TEXT_LENGTH = 200_000
_MAX_NAME_LENGTH = 300
# The heading of a check that has no metric's name, by the kind of its record.
_DEFAULT_CHECK_NAMES = {"votes": "Outputs", "reruns": "Runs", "rate": "Samples"}

Baseline = Mapping[str, BaselineEntry]


def run_cases_data(summary: Summary) -> list[dict[str, Any]]:
    """Returns the list of cases for the report of a run.

    What a marked test judged is nested in that test. If the test never ended, it has no record,
    and what it judged is listed on its own.
    """
    filters = status_filters(summary)
    nested = {id(run) for case in summary.cases for run in summary.runs_of(case)}
    cases = []
    for record in summary.records:
        if id(record) in nested:
            continue
        data = case_data(record, summary.comparison.baseline, summary.runs_of(record))
        data["figures"] = filters_showing(record, summary, filters)
        if not record.is_inside_marked_test:
            data["status"] = summary.status(record).name.lower()
            failed_output = find_failed_output(summary, record).output
            if failed_output is not record:
                data["opens"] = failed_output.id  # The page unfolds this part first.
        cases.append(data)
    return cases


def case_data(record: Record, baseline: Baseline, runs: Sequence[Record] = ()) -> dict[str, Any]:
    """Returns the data of one record. Its `runs` and its sampled outputs are nested as "parts"."""
    texts = {"input": record.input, "actual_output": record.output} | record.shown
    is_one_output = not record.counts_outputs
    data = _display_fields(
        name=printable(record.id, _MAX_NAME_LENGTH),
        status=Status.of_record(record).name.lower(),
        counts=phrases.check_counts(record, notable_checks(record)),
        error=record.error,
        why=record.why,
        tags=record.tags,
        kind=record.kind,
        stopped=record.stopped,
        notes=record.notes,
        test=record.test if record.test and record.test not in record.id else None,
        texts=[[field, text] for field, text in texts.items() if text is not None],
        series=[_check_data(record, series, baseline) for series in record.series],
        parts=[case_data(part, baseline) for part in (*runs, *record.samples)],
        key=output_key(record) if is_one_output else None,
        fingerprint=record.fingerprint,
    )
    return data | {"id": record.id}


def criteria_data(records: Iterable[Record]) -> dict[str, object]:
    """Returns each set of criteria once, under the key by which the checks refer to it."""
    return {
        _criteria_key(series.criteria): _to_printable(list(series.criteria.items()))
        for record in records
        for output in record.voted_outputs
        for series in output.series
    }


def _criteria_key(criteria: dict[str, str]) -> str:
    return fingerprint(repr(criteria))


def _check_data(record: Record, series: Series, baseline: Baseline) -> dict[str, Any]:
    data = _display_fields(
        name=printable(series.label, _MAX_NAME_LENGTH) or _DEFAULT_CHECK_NAMES[record.kind],
        setup=series.setup,
        status=None if series.score_only else _check_status(record, series).name.lower(),
        advisory=series.advisory,
        settled=series.settled,
        note=series.note,
        facts=" ".join(_describe_check(record, series, baseline)),
        criteria=None if record.samples else _criteria_key(series.criteria),
        given=series.given,
        threshold=series.threshold,
        margin=series.rule.margin if isinstance(series.rule, Cascade) else None,
        rate=series.k / series.n if series.interval and series.n else None,
        interval=series.interval,
        # The votes of a sampled case are shown with each of its outputs instead.
        votes=None if record.samples else _votes_data(series.trials),
    )
    return data | {
        "id": record.key(series),
        "metric": name_in_labels(record, series),
        "spellings": spellings_in_labels(record, series),
    }


def _votes_data(votes: Iterable[Trial]) -> list[dict[str, Any]]:
    """Returns each distinct vote once, with the number of times that it was cast."""
    counts = Counter(
        (vote.passed, vote.score, vote.judge, vote.reason, vote.error) for vote in votes
    )
    return [
        _display_fields(
            passed=passed, score=score, judge=judge, reason=reason, error=error, times=times
        )
        for (passed, score, judge, reason, error), times in counts.items()
    ]


def _check_status(record: Record, series: Series) -> Status:
    """Returns the case's standing for a check that caused it, and otherwise the check's outcome."""
    gave_standing = series.name in (record.standing_checks or ()) or len(record.series) == 1
    by_standing = Status.of_standing(record.standing) if gave_standing else None
    return by_standing or Status.of_outcome(series.outcome)


def _describe_check(record: Record, series: Series, baseline: Baseline) -> Iterator[str]:
    """Yields the sentences under a check's name: its count, its baseline, its judge, its cost."""
    # Under confirming, the case's own explanation says why its outputs were enough.
    was_confirmed = record.counts_outputs and bool(record.why)
    rule = f"; it takes {series.rule.describe()}" if series.rule and not was_confirmed else ""
    if series.decided_by_screening:
        yield "Screened: this verdict rests on the first vote, and no other was cast."
    elif phrases.is_decided_by_cascade(series):
        score = "One judge's score" if series.n == 1 else f"The mean of {series.n} judges"
        yield f"A cascade. {score}, {series.mean_score:.3g}, decided{rule}."
    elif not (series.score_only or series.settled):
        unit = " outputs" if record.samples else ""
        yield f"{series.k:,} of {series.n:,}{unit} passed{rule}."

    entry = baseline.get(record.key(series))
    if entry and entry.n and series.n:
        points = 100 * (series.k / series.n - entry.k / entry.n)
        yield f"Baseline: {entry.k:,} of {entry.n:,} ({points:+.0f} points)."
    if series.interval:
        yield f"The true pass rate is likely {phrases.interval(series)}."
    if series.judge and not any(trial.judge for trial in series.trials):
        yield f"Judge: {series.judge}."
    if series.requests or series.cached:
        only_this_check = replace(record, series=(series,))
        yield f"Spent: {phrases.spending(totals.total_spending([only_this_check]))}."


def _display_fields(**fields: object) -> dict[str, Any]:
    """Drops the empty fields, and makes the texts in the others printable.

    That can change a text, so the ids and metric names that labels refer to must not pass through.
    """
    return {
        name: _to_printable(value)
        for name, value in fields.items()
        if value not in (None, "", [], ())
    }


def _to_printable(value: object) -> object:
    if isinstance(value, str):
        return printable(value, _MAX_TEXT_LENGTH)
    if isinstance(value, (list, tuple)):
        return [_to_printable(item) for item in value]
    return value
