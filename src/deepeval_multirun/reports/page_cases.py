"""The cases, as the page's script draws them. Whatever is empty is left out."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
    name = printable(record.id, _LONGEST_NAME)
    return _present(
        id=record.id,
        name=name if name != record.id else None,
        status=status(record).lower(),
        counts=printable(says.counts(record), _LONGEST_NAME),
        error=_text(record.error),
        kind=record.kind,
        stopped=record.stopped or None,
        notes=[_text(note) for note in record.notes],
        test=_text(record.test) if record.test and record.test not in record.id else None,
        texts=[
            [_text(title).replace("_", " ").capitalize(), _text(text)]
            for title, text in texts.items()
            if text is not None
        ],
        series=[_series(record, series, summary) for series in record.series],
        parts=[_case(part, (), summary) for part in (*runs, *record.samples)],
        key=output_key(record) if record.kind == "votes" and not record.samples else None,
        fingerprint=record.fingerprint,
    )


def _series(record: Record, series: Series, summary: Summary) -> dict[str, Any]:
    unit = {"votes": "Outputs", "reruns": "Runs", "rate": "Samples"}[record.kind]
    # Identical votes are drawn once, with their number.
    votes = Counter((t.passed, t.score, t.judge, t.reason, t.error) for t in series.trials)
    return _present(
        id=record.key(series),
        name=printable(series.label, _LONGEST_NAME) or unit,
        metric=name_in_labels(record, series),
        setup=series.setup,
        status=None if series.score_only else WORDS[series.outcome].lower(),
        advisory=series.advisory or None,
        settled=series.settled or None,
        note=_text(series.note),
        facts=" ".join(_facts(record, series)),
        baseline=_baseline(record, series, summary),
        threshold=series.threshold,
        rate=series.k / series.n if series.interval and series.n else None,
        interval=series.interval,
        votes=[
            _present(
                passed=passed,
                score=score,
                judge=_text(judge),
                reason=_text(reason),
                error=_text(error),
                times=times,
            )
            for (passed, score, judge, reason, error), times in votes.items()
            if not record.samples
        ],
    )


def _facts(record: Record, series: Series) -> Iterator[str]:
    if series.settled:
        return
    if not series.score_only:
        needs = f"; it takes {series.rule.describe()}" if series.rule else ""
        yield f"{series.k:,} of {series.n:,}{' outputs' if record.samples else ''} passed{needs}."
    if series.interval:
        yield f"The true pass rate is likely {says.interval(series)}."
    if series.judge and not any(trial.judge for trial in series.trials):
        yield f"Judge: {printable(series.judge, _LONGEST_NAME)}."
    if series.requests or series.cached:
        yield f"Spent: {says.spending(spending([replace(record, series=(series,))]))}."


def _baseline(record: Record, series: Series, summary: Summary) -> str | None:
    before = summary.comparison and summary.comparison.baseline.get(record.key(series))
    if not (before and before.n and series.n):
        return None
    points = 100 * (series.k / series.n - before.k / before.n)
    return f"Baseline: {before.k:,} of {before.n:,} ({points:+.0f} points)."


def _text(text: str | None) -> str:
    return printable(text or "", _LONGEST_TEXT)


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [])}
