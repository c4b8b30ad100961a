"""Words a calibration, which measures the judge against people's labels.

`analysis/calibration.py` computes the figures. This module arranges them in sections, which the
terminal, the Markdown and `templates/page.html` all show.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from deepeval_multirun.analysis.best_rule import ENOUGH_LABELS, BestRule
from deepeval_multirun.analysis.calibration import AmongPeople, AtThreshold, Calibration
from deepeval_multirun.core.text import list_first_few, one_line, plural
from deepeval_multirun.reports.terminal import Line, Row, Terminal
from deepeval_multirun.stats.strata import Interval

_ERROR_COLUMNS = ["False passes", "False fails"]
_NEEDS_MORE_LABELS = (
    f"To choose a better rule it takes {ENOUGH_LABELS} labels, with five passes and five failures, "
    "and some on each common kind of case."
)
_NEEDS_ONE_METRIC = "To choose a better rule, name one metric that gives scores, with --metric."
_EXACT_MARK = " (exact)"
_EXACT_EXPLAINED = "Exact means that no further label on these cases could change it."
_MAX_IDS = 10
_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Section:
    """A table, with what to conclude from it."""

    header: list[str]
    rows: list[list[str]]
    conclusion: str = ""
    code: str = ""
    """Lines of Python for the user to paste."""

    @property
    def caption(self) -> str:
        """The text under the table: what "exact" means, if a cell says it, and the conclusion."""
        if any(_EXACT_MARK in cell for row in self.rows for cell in row):
            return f"{_EXACT_EXPLAINED} {self.conclusion}".strip()
        return self.conclusion.strip()


def terminal_lines(calibration: Calibration, terminal: Terminal) -> Iterator[Line]:
    yield Line(terminal.safe_line(headline(calibration)))
    for section in sections(calibration):
        yield Line()
        yield from terminal.table([Row(section.header), None, *map(Row, section.rows)])
        if section.caption:
            yield Line(terminal.safe_line(section.caption, 2_000))
        for line in section.code.splitlines():
            yield Line(f"    {terminal.safe_line(line, 2_000)}")
    yield Line()
    for note in calibration.notes:
        yield Line(terminal.safe_line(note, 2_000), "yellow")
    id_lists = {"Disagreements": calibration.disagreements, "Label next": calibration.label_next}
    for title, ids in id_lists.items():
        if ids:
            yield Line(terminal.safe_line(f"{title}: {list_first_few(ids, _MAX_IDS)}", 4_000))


def headline(calibration: Calibration) -> str:
    judge = f"The judge of {one_line(calibration.metric)}" if calibration.metric else "The judge"
    text = (
        f"{judge} against people: {plural(calibration.labelled, 'label')} on "
        f"{plural(calibration.cases, 'case')}"
    )
    if calibration.undecided:
        text += f", and {calibration.undecided:,} with no verdict"
    return text


def sections(calibration: Calibration) -> Iterator[Section]:
    """Yields the sections for which the calibration has figures, in the order to show them."""
    yield _estimates_section(calibration)
    if calibration.best_rule:
        yield _best_rule_section(calibration, calibration.best_rule)
    if calibration.among_people:
        yield _people_section(calibration.among_people)
    yield _kinds_section(calibration)
    if calibration.by_judge and calibration.labelled:
        yield _judges_section(calibration)
    if calibration.by_threshold:
        yield _thresholds_section(calibration)


def _estimates_section(calibration: Calibration) -> Section:
    false_passes, false_fails = _error_cells(calibration)
    rows = [
        ["The judge passed", percent(calibration.judged_pass_rate)],
        ["People would pass", percent(calibration.pass_rate, calibration.interval)],
        ["Agreement", _agreement_cell(calibration)],
        ["Kappa", _format_estimate(calibration.kappa, calibration.kappa_interval, ".2f")],
        ["False passes, of what people fail", false_passes],
        ["False fails, of what people pass", false_fails],
    ]
    return Section(["Figure", "Estimate (95% interval)"], rows)


def _best_rule_section(calibration: Calibration, best: BestRule) -> Section:
    """Compares the rule in use with the one that fits the labels best, and says which to use."""
    header = ["Rule", *_ERROR_COLUMNS, "Calls a case"]
    rows = [
        ["Today's", *_error_cells(calibration), f"{best.calls_today:.2f}"],
        ["Best", *_error_cells(best), f"{best.calls:.2f}"],
    ]
    errors_today = (calibration.false_pass_rate or 0.0) + (calibration.false_fail_rate or 0.0)
    errs_less = best.false_pass_rate + best.false_fail_rate < errors_today - _ROUNDING_ERROR
    if best.clear:
        gain = "errs clearly less than today's"
    elif errs_less:
        gain = "errs less than today's, but that gain could be chance"
    else:
        gain = "errs no less than today's"
    finding = f"On labels left out of its choice, the best rule {gain}."
    if best.clear or errs_less or best.calls < best.calls_today:
        return Section(header, rows, f"{finding} To use it:", _code_for_rule(calibration, best))
    return Section(header, rows, f"{finding} Keep today's.")


def _code_for_rule(calibration: Calibration, rule: BestRule) -> str:
    """Returns the Python that sets the rule's threshold and, for a panel, its judges."""
    code = f"metric.threshold = {rule.threshold:g}"
    is_cascade = len(rule.judges) > 1
    if is_cascade or calibration.by_judge:
        options = f'strategy="cascade", margin={rule.margin:g}' if is_cascade else "num_runs=1"
        judges = json.dumps([one_line(judge) for judge in rule.judges], ensure_ascii=False)
        code += f"\nmultirun_assert_test(case, [metric], judges={judges}, {options})"
    return code


def _people_section(people: AmongPeople) -> Section:
    """Compares the judge's agreement with people to people's agreement with one another."""
    rows = [
        ["One person and another", percent(people.agreement)],
        ["The judge and a person", percent(people.judge_agreement)],
    ]
    if people.outputs < ENOUGH_LABELS:
        advice = f"It takes about {ENOUGH_LABELS} such outputs to place the judge against it."
    elif people.judge_agreement >= people.agreement:
        advice = "The judge has reached it: stop tuning."
    else:
        advice = "The judge is below it."
    return Section(
        [f"On {plural(people.outputs, 'output')} with several labels", "Agreement"],
        rows,
        f"People's agreement is about the most to expect of a judge. {advice}",
    )


def _kinds_section(calibration: Calibration) -> Section:
    """Shows how the labels are spread over the kinds of case."""
    rows = [
        [kind, f"{counts.cases:,}", f"{counts.labelled:,}", f"{counts.passed:,}"]
        for kind, counts in calibration.by_kind.items()
    ]
    needs_metric = calibration.labelled and not (calibration.by_threshold or calibration.metric)
    header = ["Kind of case", "Cases", "Labelled", "People passed"]
    return Section(header, rows, _NEEDS_ONE_METRIC if needs_metric else "")


def _judges_section(calibration: Calibration) -> Section:
    """Ranks the judges of a panel. `by_judge` has the one that agrees most with people first."""
    rows = [
        [one_line(judge), _agreement_cell(figures), *_error_cells(figures)]
        for judge, figures in calibration.by_judge.items()
    ]
    leader = rows[0][0]
    certainty = "clearly" if calibration.best_judge else "but not clearly on these labels"
    header = ["Judge", "Agreement", *_ERROR_COLUMNS]
    return Section(header, rows, f"{leader} agrees most with people, {certainty}.")


def _thresholds_section(calibration: Calibration) -> Section:
    rows = [
        [
            f"{figures.threshold:g}{' (now)' if figures.current else ''}",
            percent(figures.judged_pass_rate),
            percent(figures.agreement),
            *_error_cells(figures),
        ]
        for figures in calibration.by_threshold
    ]
    header = ["Threshold", "Passes", "Agreement", *_ERROR_COLUMNS]
    return Section(header, rows, "" if calibration.best_rule else _NEEDS_MORE_LABELS)


def _agreement_cell(calibration: Calibration) -> str:
    return percent(calibration.agreement, calibration.agreement_interval)


def _error_cells(figures: Calibration | AtThreshold | BestRule) -> list[str]:
    return [
        percent(figures.false_pass_rate, figures.false_pass_interval),
        percent(figures.false_fail_rate, figures.false_fail_interval),
    ]


def percent(value: float | None, interval: Interval | None = None) -> str:
    """Words a share, as in "80%", "80% (70% to 88%)", "80% (exact)" or "unknown"."""
    return _format_estimate(value, interval, ".0%")


def _format_estimate(value: float | None, interval: Interval | None, spec: str) -> str:
    if value is None:
        return "unknown"
    if interval is None:
        return f"{value:{spec}}"
    low, high = interval
    if low < high:
        return f"{value:{spec}} ({low:{spec}} to {high:{spec}})"
    return f"{value:{spec}}{_EXACT_MARK}"
