"""A calibration in words and tables, which the terminal, Markdown and the page all show."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from deepeval_multirun.analysis.best_rule import ENOUGH_LABELS, BestRule
from deepeval_multirun.analysis.calibration import AmongPeople, AtThreshold, Calibration
from deepeval_multirun.core.text import one_line, plural, some_of
from deepeval_multirun.reports.terminal import Line, Row, Terminal
from deepeval_multirun.stats.strata import Interval

_ERRORS = ["Agreement", "False passes", "False fails"]
_RULES = ["Rule", *_ERRORS[1:], "Calls a case"]
_MEASURED = "On labels left out of its choice, the best rule {}."
_NO_RULE = (
    f"To choose a better rule it takes {ENOUGH_LABELS} labels, with five passes and five failures, "
    "and some on each common kind of case."
)
_ONE_METRIC = "To choose a better rule, name one metric that gives scores, with --metric."
_EXACT = " (exact)"
_WHY_EXACT = "Exact means that no further label on these cases could change it."


class Section(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    conclusion: str = ""
    code: str = ""
    """Lines of Python to paste."""


def headline(found: Calibration) -> str:
    of = f" of {one_line(found.metric)}" if found.metric else ""
    labels, cases = plural(found.labelled, "label"), plural(found.cases, "case")
    lost = f", and {found.undecided:,} with no verdict" if found.undecided else ""
    return f"The judge{of} against people: {labels} on {cases}{lost}"


def tables(found: Calibration) -> Iterator[Section]:
    for each in _tables(found):
        exact = any(_EXACT in cell for row in each.rows for cell in row)
        yield each._replace(conclusion=f"{_WHY_EXACT * exact} {each.conclusion}".strip())


def _tables(found: Calibration) -> Iterator[Section]:
    agreement, false_passes, false_fails = _errors(found)
    rows = [
        ["The judge passed", percent(found.judged_pass_rate)],
        ["People would pass", percent(found.pass_rate, found.interval)],
        ["Agreement", agreement],
        ["Kappa", _figure(found.kappa, found.kappa_interval, ".2f")],
        ["False passes, of what people fail", false_passes],
        ["False fails, of what people pass", false_fails],
    ]
    yield Section(["Figure", "Estimate (95% interval)"], rows)
    if found.best_rule:
        yield _rules(found, found.best_rule)
    if found.among_people:
        yield _people(found.among_people)
    yield Section(
        ["Kind of case", "Cases", "Labelled", "People passed"],
        [
            [kind, f"{each.cases:,}", f"{each.labelled:,}", f"{each.passed:,}"]
            for kind, each in found.by_kind.items()
        ],
        _ONE_METRIC if found.labelled and not (found.by_threshold or found.metric) else "",
    )
    if found.by_judge and found.labelled:
        yield _judges(found)
    if found.by_threshold:
        yield _thresholds(found)


def lines(found: Calibration, terminal: Terminal) -> Iterator[Line]:
    yield Line(terminal.safe(headline(found)))
    for head, rows, conclusion, code in tables(found):
        yield Line()
        yield from terminal.table([Row(head), None, *map(Row, rows)])
        if conclusion:
            yield Line(terminal.safe(conclusion, 2_000))
        yield from (Line(f"    {terminal.safe(line, 2_000)}") for line in code.splitlines())
    yield Line()
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in found.notes)
    for lead, ids in (("Disagreements", found.disagreements), ("Label next", found.label_next)):
        if ids:
            yield Line(terminal.safe(f"{lead}: {some_of(ids, 10)}", 4_000))


def _rules(found: Calibration, rule: BestRule) -> Section:
    rows = [
        ["Today's", *_both_errors(found), f"{rule.calls_today:.2f}"],
        ["Best", *_both_errors(rule), f"{rule.calls:.2f}"],
    ]
    today = (found.false_pass_rate or 0.0) + (found.false_fail_rate or 0.0)
    if rule.clear:
        gain = "errs clearly less than today's"
    elif rule.false_pass_rate + rule.false_fail_rate < today - 1e-9:
        gain = "errs less than today's, but that gain could be chance"
    else:
        gain = "errs no less than today's"
        if rule.calls >= rule.calls_today:
            return Section(_RULES, rows, _MEASURED.format(gain) + " Keep today's.")
    code = f"metric.threshold = {rule.threshold:g}"
    if len(rule.judges) > 1 or found.by_judge:
        how = f'strategy="cascade", margin={rule.margin:g}' if rule.judges[1:] else "num_runs=1"
        judges = json.dumps([one_line(judge) for judge in rule.judges], ensure_ascii=False)
        code += f"\nmultirun_assert_test(case, [metric], judges={judges}, {how})"
    return Section(_RULES, rows, _MEASURED.format(gain) + " To use it:", code)


def _people(among: AmongPeople) -> Section:
    rows = [
        ["One person and another", percent(among.agreement)],
        ["The judge and a person", percent(among.judge_agreement)],
    ]
    reached = among.judge_agreement >= among.agreement
    advice = "The judge has reached it: stop tuning." if reached else "The judge is below it."
    if among.outputs < ENOUGH_LABELS:
        advice = f"It takes about {ENOUGH_LABELS} such outputs to place the judge against it."
    return Section(
        [f"On {plural(among.outputs, 'output')} with several labels", "Agreement"],
        rows,
        f"People's agreement is about the most to expect of a judge. {advice}",
    )


def _judges(found: Calibration) -> Section:
    rows = [[one_line(judge), *_errors(each)] for judge, each in found.by_judge.items()]
    sure = "clearly" if found.best_judge else "but not clearly on these labels"
    return Section(["Judge", *_ERRORS], rows, f"{rows[0][0]} agrees most with people, {sure}.")


def _thresholds(found: Calibration) -> Section:
    rows = [
        [
            f"{each.threshold:g}{' (now)' if each.current else ''}",
            *map(percent, (each.judged_pass_rate, each.agreement)),
            *_both_errors(each),
        ]
        for each in found.by_threshold
    ]
    return Section(["Threshold", "Passes", *_ERRORS], rows, "" if found.best_rule else _NO_RULE)


def _errors(found: Calibration) -> list[str]:
    return [percent(found.agreement, found.agreement_interval), *_both_errors(found)]


def _both_errors(found: Calibration | AtThreshold | BestRule) -> list[str]:
    return [
        percent(found.false_pass_rate, found.false_pass_interval),
        percent(found.false_fail_rate, found.false_fail_interval),
    ]


def percent(value: float | None, interval: Interval | None = None) -> str:
    return _figure(value, interval, ".0%")


def _figure(value: float | None, interval: Interval | None, form: str) -> str:
    if value is None:
        return "unknown"
    if interval is None:
        return f"{value:{form}}"
    low, high = interval
    return f"{value:{form}}" + (f" ({low:{form}} to {high:{form}})" if low < high else _EXACT)
