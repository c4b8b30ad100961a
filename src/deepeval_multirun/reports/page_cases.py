"""The cases, as the page's script draws them. Whatever is empty is left out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from deepeval_multirun.analysis.judged import output_key
from deepeval_multirun.analysis.labels import name_in_labels
from deepeval_multirun.analysis.totals import spending
from deepeval_multirun.core.text import printable
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.headings import WORDS, needs_review, status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Outcome

_LONGEST_TEXT = 200_000
_LONGEST_NAME = 300
_OF_A_VOTE = ("passed", "score", "judge", "reason", "error")
_UNITS = {"votes": "Outputs", "reruns": "Runs", "rate": "Samples"}
_MILDEST_FIRST = (Outcome.INCONCLUSIVE, Outcome.PASS, None, Outcome.FAIL)


def case_rows(summary: Summary) -> list[dict[str, Any]]:
    """A rerun test holds the cases of its runs, and a sampled case its outputs."""
    reruns = {record.test for record in summary.cases if record.kind == "reruns" and record.test}
    runs = defaultdict[str | None, list[Record]](list)
    for record in sorted(summary.records, key=lambda each: (each.run or 0, each.id)):
        if record.run and record.test in reruns:
            runs[record.test].append(record)
    rows = []
    for record in summary.records:
        if not (record.run and record.test in reruns):
            parts = runs[record.test] if record.kind == "reruns" else []
            rows.append(_case(record, parts, summary) | {"tags": _tags(record, parts, summary)})
    return rows


def _tags(record: Record, parts: Sequence[Record], summary: Summary) -> list[str]:
    """Each figure on the page is a tag, so that its count and its filter cannot disagree."""
    if record.run:  # Its test never ended, so it is no case.
        return ["unfinished"]
    within = [record, *parts, *(output for each in (record, *parts) for output in each.samples)]
    turned = summary.comparison.turned if summary.comparison else {}
    turns = {turned.get(record.key(series)) for series in record.series}
    holds = {
        "all": True,
        status(record).lower(): True,
        "failed": record.outcome is Outcome.FAIL,
        "unpassed": record.outcome and not record.passed,
        "split": any(each.split for each in within),
        "review": any(map(needs_review, (record, *parts))),
        "settled" if record.settled else "within": any(each.settled for each in within),
        "regressed": summary.regressed(record),
        "fell": False in turns,
        "rose": True in turns,
    }
    voted = [series for each in (record, *parts) if each.kind == "votes" for series in each.series]
    worst = {}  # Over several runs, a metric counts once, under its worst outcome.
    for series in sorted(voted, key=lambda each: _MILDEST_FIRST.index(each.outcome)):
        name = printable(series.metric or series.label, _LONGEST_NAME)
        worst[name] = f"{WORDS[series.outcome].lower()}:{name}"
        holds[f"all:{name}"] = True
        holds[f"split:{name}"] = holds.get(f"split:{name}") or series.split
    return [*(tag for tag, held in holds.items() if held), *worst.values()]


def _case(record: Record, runs: Sequence[Record], summary: Summary) -> dict[str, Any]:
    texts = {"input": record.input, "output": record.output} | record.shown
    return _present(
        name=printable(record.id, _LONGEST_NAME),
        status=status(record).lower(),
        counts=says.counts(record),
        error=record.error,
        kind=record.kind,
        stopped=record.stopped,
        notes=record.notes,
        test=record.test if record.test and record.test not in record.id else None,
        texts=[[field, text] for field, text in texts.items() if text is not None],
        series=[_series(record, series, summary) for series in record.series],
        parts=[_case(part, (), summary) for part in (*runs, *record.samples)],
        key=output_key(record) if record.kind == "votes" and not record.samples else None,
        fingerprint=record.fingerprint,
    ) | {"id": record.id}


def _series(record: Record, series: Series, summary: Summary) -> dict[str, Any]:
    # Identical votes are drawn once, with their number.
    votes = Counter(map(attrgetter(*_OF_A_VOTE), () if record.samples else series.trials))
    return _present(
        name=printable(series.label, _LONGEST_NAME) or _UNITS[record.kind],
        setup=series.setup,
        status=None if series.score_only else WORDS[series.outcome].lower(),
        advisory=series.advisory,
        settled=series.settled,
        note=series.note,
        facts=" ".join(_facts(record, series, summary)),
        threshold=series.threshold,
        rate=series.k / series.n if series.interval and series.n else None,
        interval=series.interval,
        votes=[_present(**dict(zip(_OF_A_VOTE, v, strict=True)), times=votes[v]) for v in votes],
    ) | {"id": record.key(series), "metric": name_in_labels(record, series)}


def _facts(record: Record, series: Series, summary: Summary) -> Iterator[str]:
    if not (series.score_only or series.settled):
        needs = f"; it takes {series.rule.describe()}" if series.rule else ""
        yield f"{series.k:,} of {series.n:,}{' outputs' if record.samples else ''} passed{needs}."
    before = summary.comparison and summary.comparison.baseline.get(record.key(series))
    if before and before.n and series.n:
        points = 100 * (series.k / series.n - before.k / before.n)
        yield f"Baseline: {before.k:,} of {before.n:,} ({points:+.0f} points)."
    if series.interval:
        yield f"The true pass rate is likely {says.interval(series)}."
    if series.judge and not any(trial.judge for trial in series.trials):
        yield f"Judge: {series.judge}."
    if series.requests or series.cached:
        yield f"Spent: {says.spending(spending([replace(record, series=(series,))]))}."


def _present(**fields: object) -> dict[str, Any]:
    """Ids must not pass through here: a label's has to stay as it is."""
    return {name: _safe(each) for name, each in fields.items() if each not in (None, "", [], ())}


def _safe(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_safe(each) for each in value]
    return printable(value, _LONGEST_TEXT) if isinstance(value, str) else value
