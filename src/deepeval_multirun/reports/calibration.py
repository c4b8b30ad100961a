"""A calibration in words and tables, which the terminal, Markdown and the page all show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.core.text import one_line, plural, some_of
from deepeval_multirun.reports.terminal import Line, Row, Terminal
from deepeval_multirun.stats.strata import Interval

_ERRORS = ["Agreement", "False passes", "False fails"]


class Section(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    conclusion: str = ""


def headline(found: Calibration) -> str:
    of = f" of {one_line(found.metric)}" if found.metric else ""
    labels, cases = plural(found.labelled, "label"), plural(found.cases, "case")
    return f"The judge{of} against people: {labels} on {cases}"


def tables(found: Calibration) -> Iterator[Section]:
    agreement, false_passes, false_fails = _errors(found)
    yield Section(
        ["Figure", "Estimate (95% interval)"],
        [
            ["The judge passed", _percent(found.judged_pass_rate)],
            ["People would pass", _percent(found.pass_rate, found.interval)],
            ["Agreement", agreement],
            ["Kappa", _figure(found.kappa, found.kappa_interval, ".2f")],
            ["False passes, of what people fail", false_passes],
            ["False fails, of what people pass", false_fails],
        ],
    )
    yield Section(
        ["Kind of case", "Cases", "Labelled", "People passed"],
        [
            [kind, f"{each.cases:,}", f"{each.labelled:,}", f"{each.passed:,}"]
            for kind, each in found.by_kind.items()
        ],
    )
    if found.by_judge and found.labelled:
        yield _judges(found)
    if found.by_threshold:
        yield _thresholds(found)


def lines(found: Calibration, terminal: Terminal) -> Iterator[Line]:
    yield Line(terminal.safe(headline(found)))
    for head, rows, conclusion in tables(found):
        yield Line()
        yield from terminal.table([Row(head), None, *map(Row, rows)])
        if conclusion:
            yield Line(terminal.safe(conclusion, 2_000))
    yield Line()
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in found.notes)
    for lead, ids in (("Disagreements", found.disagreements), ("Label next", found.label_next)):
        if ids:
            yield Line(terminal.safe(f"{lead}: {some_of(ids, 10)}", 4_000))


def _judges(found: Calibration) -> Section:
    rows = [[one_line(judge), *_errors(each)] for judge, each in found.by_judge.items()]
    sure = "clearly" if found.best_judge else "but not clearly on these labels"
    return Section(["Judge", *_ERRORS], rows, f"{rows[0][0]} agrees most with people, {sure}.")


def _thresholds(found: Calibration) -> Section:
    rows = [
        [
            f"{each.threshold:g}{' (now)' if each.current else ''}",
            *map(_percent, (each.judged_pass_rate, each.agreement)),
            *map(_percent, (each.false_pass_rate, each.false_fail_rate)),
        ]
        for each in found.by_threshold
    ]
    better = found.suggested_threshold
    which = "No other threshold" if better is None else f"A threshold of {better:g}"
    conclusion = f"{which} did clearly better on labels left out of the choice."
    return Section(["Threshold", "Judge passes", *_ERRORS], rows, conclusion)


def _errors(found: Calibration) -> list[str]:
    return [
        _percent(found.agreement, found.agreement_interval),
        _percent(found.false_pass_rate, found.false_pass_interval),
        _percent(found.false_fail_rate, found.false_fail_interval),
    ]


def _percent(value: float | None, interval: Interval | None = None) -> str:
    return _figure(value, interval, ".0%")


def _figure(value: float | None, interval: Interval | None, form: str) -> str:
    if value is None:
        return "unknown"
    low, high = interval or (value, value)
    return f"{value:{form}}" + (f" ({low:{form}} to {high:{form}})" if low < high else "")
