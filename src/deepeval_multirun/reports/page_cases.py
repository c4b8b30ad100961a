"""The cases, as the page's script draws them. Whatever is empty is left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from deepeval_multirun.analysis.judged import output_key
from deepeval_multirun.analysis.labels import name_in_labels, spellings_in_labels
from deepeval_multirun.analysis.totals import spending
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account.evidence import failed_output
from deepeval_multirun.reports.page_filters import figures_of, filters_with
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary, notable
from deepeval_multirun.stats.rules import Cascade
from deepeval_multirun.storage.entry import Entry

_LONGEST_TEXT = 200_000
_LONGEST_NAME = 300
_OF_A_VOTE = ("passed", "score", "judge", "reason", "error")
_UNITS = {"votes": "Outputs", "reruns": "Runs", "rate": "Samples"}

Baseline = Mapping[str, Entry]


def case_rows(summary: Summary) -> list[dict[str, Any]]:
    """A rerun test holds the cases of its runs, and a sampled case its outputs."""
    baseline, figures = summary.check.baseline, figures_of(summary)
    held = {id(run) for record in summary.cases for run in summary.runs_of(record)}
    return [
        case_row(record, baseline, summary.runs_of(record))
        | {"figures": filters_with(record, summary, figures)}
        | ({} if record.run else _standing(record, summary))
        for record in summary.records
        if id(record) not in held
    ]


def _standing(case: Record, summary: Summary) -> dict[str, Any]:
    """Its status, and the id of the output to open first: one that shows why it has that."""
    output = failed_output(summary, case)[0]
    opens = {} if output is case else {"opens": output.id}
    return {"status": summary.status(case).name.lower(), **opens}


def criteria(records: Iterable[Record]) -> dict[str, object]:
    """Many cases share them, so a case has only their key."""
    told = (s.criteria for record in records for out in record.voted_outputs for s in out.series)
    return {_key(each): _safe(list(each.items())) for each in told}


def _key(told: dict[str, str]) -> str:
    return fingerprint(repr(told))


def case_row(record: Record, baseline: Baseline, runs: Sequence[Record] = ()) -> dict[str, Any]:
    texts = {"input": record.input, "actual_output": record.output} | record.shown
    return _present(
        name=printable(record.id, _LONGEST_NAME),
        status=Status.of(record).name.lower(),
        counts=phrases.counts(record, notable(record)),
        error=record.error,
        why=record.why,
        tags=record.tags,
        kind=record.kind,
        stopped=record.stopped,
        notes=record.notes,
        test=record.test if record.test and record.test not in record.id else None,
        texts=[[field, text] for field, text in texts.items() if text is not None],
        series=[_series(record, series, baseline) for series in record.series],
        parts=[case_row(part, baseline) for part in (*runs, *record.samples)],
        key=output_key(record) if record.kind == "votes" and not record.samples else None,
        fingerprint=record.fingerprint,
    ) | {"id": record.id}


def _series(record: Record, series: Series, baseline: Baseline) -> dict[str, Any]:
    # Identical votes are drawn once, with their number.
    votes = Counter(map(attrgetter(*_OF_A_VOTE), () if record.samples else series.trials))
    return _present(
        name=printable(series.label, _LONGEST_NAME) or _UNITS[record.kind],
        setup=series.setup,
        status=None if series.score_only else _status_of(record, series).name.lower(),
        advisory=series.advisory,
        settled=series.settled,
        note=series.note,
        facts=" ".join(_facts(record, series, baseline)),
        criteria=None if record.samples else _key(series.criteria),
        given=series.given,
        threshold=series.threshold,
        margin=series.rule.margin if isinstance(series.rule, Cascade) else None,
        rate=series.k / series.n if series.interval and series.n else None,
        interval=series.interval,
        votes=[_present(**dict(zip(_OF_A_VOTE, v, strict=True)), times=votes[v]) for v in votes],
    ) | {
        "id": record.key(series),
        "metric": name_in_labels(record, series),
        "spellings": spellings_in_labels(record, series),
    }


def _status_of(record: Record, series: Series) -> Status:
    """The check that gave a case its standing has that standing, and not just its outcome."""
    gave_standing = series.name in (record.standing_checks or ()) or len(record.series) == 1
    by_standing = Status.of_standing(record.standing) if gave_standing else None
    return by_standing or Status.of_outcome(series.outcome)


def _facts(record: Record, series: Series, baseline: Baseline) -> Iterator[str]:
    # Under confirming, the case's own reason says why its outputs were enough.
    was_confirmed = record.counts_outputs and record.why
    needs = f"; it takes {series.rule.describe()}" if series.rule and not was_confirmed else ""
    if series.decided_at_first_sight:
        yield "Screened: this verdict rests on the first vote, and no other was cast."
    elif phrases.by_cascade(series):
        score = "One judge's score" if series.n == 1 else f"The mean of {series.n} judges"
        yield f"A cascade. {score}, {series.mean_score:.3g}, decided{needs}."
    elif not (series.score_only or series.settled):
        yield f"{series.k:,} of {series.n:,}{' outputs' if record.samples else ''} passed{needs}."
    before = baseline.get(record.key(series))
    if before and before.n and series.n:
        points = 100 * (series.k / series.n - before.k / before.n)
        yield f"Baseline: {before.k:,} of {before.n:,} ({points:+.0f} points)."
    if series.interval:
        yield f"The true pass rate is likely {phrases.interval(series)}."
    if series.judge and not any(trial.judge for trial in series.trials):
        yield f"Judge: {series.judge}."
    if series.requests or series.cached:
        yield f"Spent: {phrases.spending(spending([replace(record, series=(series,))]))}."


def _present(**fields: object) -> dict[str, Any]:
    """Ids must not pass through here: a label's has to stay as it is."""
    return {name: _safe(each) for name, each in fields.items() if each not in (None, "", [], ())}


def _safe(value: object) -> object:
    if isinstance(value, str):
        return printable(value, _LONGEST_TEXT)
    return [_safe(each) for each in value] if isinstance(value, (list, tuple)) else value
