"""Puts a comparison of two runs into words, for the terminal, Markdown and the page.

All three go in the same order, so that a reader first sees what a change did: the verdict in one
line, the cases that got worse and the others that changed, the table of figures, and then the
explanation and the notes. templates/diff.html calls this file's public functions as `says`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from deepeval_multirun.analysis.comparison import Comparison
from deepeval_multirun.analysis.effects import Effect
from deepeval_multirun.analysis.labelled_effect import LabelledEffect
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, case_key
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.records import Record
from deepeval_multirun.reports import markdown
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.terminal import Line, Row, Terminal

Quote = Callable[[str], str]
"""Marks up text that comes from the user, such as a metric's name, within one of our sentences."""

_MAX_CASES_IN_TERMINAL = 5
_MAX_ROWS_IN_MARKDOWN = 20
_MAX_TERMINAL_TEXT = 2_000
_MAX_MARKDOWN_TEXT = 400
_MAX_QUESTION_IN_TERMINAL = 80
# The terminal's table of figures is laid out to fit in 80 columns, with the last one left free.
_TABLE_WIDTH = 79
_COLUMN_GAP = 2
_MIN_NAME_WIDTH = 12

_COLOURS = {"BETTER": "green", "WORSE": "red", "INCONCLUSIVE": None}
# A check that has no metric is labelled by the kind of its record.
_NAMES_BY_KIND = {"rate": "Scorers'", "reruns": "Rerun tests'", "votes": "Other cases'"}
_CHECK_THE_JUDGE = (
    "This is the judge's view. To check it, label some cases on the page (-o diff.html), and give "
    "the file to --labels."
)
_WHAT_A_PASS_RATE_IS = (
    "A pass rate here is the share of a case's outputs that passed, averaged over the paired "
    "cases. A run's own report counts whole cases."
)


class CaseSection(NamedTuple):
    """The cases that are listed under one heading, the most important first."""

    title: str
    cases: list[CaseMove]
    colour: str | None
    """The colour of the heading in the terminal."""

    @property
    def heading(self) -> str:
        return f"{self.title} ({len(self.cases):,})"


class FigureChange(NamedTuple):
    """How one figure of one case changed."""

    text: str
    is_improvement: bool


def terminal_lines(comparison: Comparison, terminal: Terminal) -> Iterator[Line]:
    def line(text: str, colour: str | None = None) -> Line:
        return Line(terminal.safe_line(text, _MAX_TERMINAL_TEXT), colour)

    yield line(headline(comparison), _COLOURS[comparison.final_verdict] or "yellow")
    for section in case_sections(comparison):
        yield Line()
        yield from _section_lines(comparison, section, terminal)
    yield Line()
    yield from terminal.table(_terminal_table(comparison, terminal))
    yield Line()
    for sentence in (*comparison.runs, *explanation(comparison)):
        yield line(sentence)
    for note in comparison.notes:
        yield line(note, "yellow")


def _section_lines(
    comparison: Comparison, section: CaseSection, terminal: Terminal
) -> Iterator[Line]:
    yield Line(f"{section.heading}:", section.colour)
    for case in section.cases[:_MAX_CASES_IN_TERMINAL]:
        question = terminal.safe_line(case.after.input or "", _MAX_QUESTION_IN_TERMINAL)
        summary = terminal.safe_line(_summarise_case(comparison, case), _MAX_TERMINAL_TEXT)
        yield Line(f"  {terminal.safe_line(case.after.id)}  {question}".rstrip())
        yield Line(f"    {summary}")
    not_listed = len(section.cases) - _MAX_CASES_IN_TERMINAL
    if not_listed > 0:
        yield Line(f"  and {not_listed:,} more; -o diff.html lists more")


def _terminal_table(comparison: Comparison, terminal: Terminal) -> list[Row | None]:
    """Returns the table of figures, in which a long name goes on in the rows below its figures."""
    # The explanation gives the verdicts, and 80 columns have no room for that column too.
    name_heading, *number_headings, _ = table_headings(comparison)
    effects = table_effects(comparison)
    numbers = [_number_cells(effect) for effect in effects]
    column_widths = (max(map(len, cells)) for cells in zip(number_headings, *numbers, strict=True))
    name_width = _TABLE_WIDTH - sum(width + _COLUMN_GAP for width in column_widths)
    name_width = max(name_width, _MIN_NAME_WIDTH)

    rows = [Row([name_heading, *number_headings]), None]
    for effect, cells in zip(effects, numbers, strict=True):
        colour = _COLOURS[effect.verdict]
        first_line, *other_lines = _wrap(terminal.safe_line(_figure_name(effect)), name_width)
        rows.append(Row([first_line, *cells], colour))
        rows += [Row([text], colour) for text in other_lines]
    return rows


def _wrap(text: str, width: int) -> list[str]:
    """Breaks text into lines by its width on screen, where some characters take two columns."""
    lines = Text(text).wrap(Console(), width)
    return [line.plain.rstrip() for line in lines]


def render_markdown(comparison: Comparison) -> str:
    code = markdown.code
    lines = [f"## {headline(comparison, code)}\n"]
    for section in case_sections(comparison):
        case_rows = [
            [
                code(case.after.id),
                code(case.after.input or ""),
                code(_summarise_case(comparison, case), _MAX_MARKDOWN_TEXT),
            ]
            for case in section.cases
        ]
        headings = ["Case", "Input", "Before and after"]
        lines += markdown.table(section.title, headings, case_rows, _MAX_ROWS_IN_MARKDOWN)

    figure_rows = []
    for effect in table_effects(comparison):
        name, *cells = table_cells(effect)
        figure_rows.append([code(name, _MAX_MARKDOWN_TEXT), *cells])
    headings = table_headings(comparison)
    lines += markdown.table("Figures", headings, figure_rows, _MAX_ROWS_IN_MARKDOWN)

    lines += [f"{code(run, _MAX_MARKDOWN_TEXT)}\n" for run in comparison.runs]
    lines += [f"{sentence}\n" for sentence in explanation(comparison, code)]
    lines += [f"- {code(note, _MAX_MARKDOWN_TEXT)}\n" for note in comparison.notes]
    return "\n".join(lines)


# The verdict


def headline(comparison: Comparison, quote: Quote = str) -> str:
    """Returns the verdict in one line: people's if there are labels, and else the judge's."""
    people = comparison.people
    text = _peoples_verdict(people) if people else _judges_verdict(comparison)
    if unjudged := comparison.unjudged[None]:
        text += f"; {unjudged:,} had no verdict"
    fallen_tags = [tag for tag, effect in comparison.by_tag.items() if effect.verdict == "WORSE"]
    if fallen_tags:
        text += f"; the judge saw {quote(list_first_few(fallen_tags))} fall"
    return text


def _judges_verdict(comparison: Comparison) -> str:
    return (
        f"{comparison.verdict} on {plural(comparison.cases, 'paired case')}: "
        f"{comparison.wins:,} passed more, {comparison.losses:,} less, {comparison.ties:,} the same"
    )


def _peoples_verdict(people: LabelledEffect) -> str:
    low, high = people.interval
    estimated = "an estimated " if people.predicted else ""
    return (
        f"{people.verdict} in people's eyes, from {plural(people.labelled, 'case')} labelled in "
        f"both runs: {estimated}{people.change:+.1%} ({low:+.1%} to {high:+.1%}) over all "
        f"{plural(people.cases, 'case')}"
    )


# The cases


def case_sections(comparison: Comparison) -> list[CaseSection]:
    """Returns the lists of cases that are not empty, with the bad news first.

    Each list is cut short by itself, so no number of improvements can hide a case that got worse.
    Nor can mere moves in score hide a case that has another verdict or fails on a new output.
    """
    changed_keys = {case_key(case.after) for case in comparison.changed}
    worse = []
    better = []
    for case in comparison.moved:
        if case_key(case.after) in changed_keys:
            continue
        if _got_worse(comparison, case):
            worse.append(case)
        else:
            better.append(case)
    sections = [
        CaseSection("Got worse", worse, "red"),
        CaseSection("Changed, though the pass rate counts a tie", comparison.changed, "yellow"),
        CaseSection("Got better", better, "green"),
    ]
    return [section for section in sections if section.cases]


def _got_worse(comparison: Comparison, case: CaseMove) -> bool:
    """Returns whether a case that moved passes less often, or else got worse on any metric."""
    if OVERALL in case.moves:
        return case.moves[OVERALL].change < 0
    return not all(change.is_improvement for change in figure_changes(comparison, case))


def _summarise_case(comparison: Comparison, case: CaseMove) -> str:
    """Returns one line such as "passed 100% -> 0%, Tone 0.90 -> 0.20 (the output is unchanged)"."""
    parts = [status_change(case), *(change.text for change in figure_changes(comparison, case))]
    summary = ", ".join(part for part in parts if part)
    remark = remark_on_output(case)
    if summary and remark:
        return f"{summary} ({remark})"
    return summary or remark


def status_change(case: CaseMove) -> str:
    """Says what became of the whole case. It is empty where the pass rate says as much."""
    if case.after.is_inside_marked_test:  # Such a case has no verdict of its own.
        return ""
    before = _standing_or_verdict(case.before).lower()
    after = _standing_or_verdict(case.after).lower()
    pass_rate_says_it = OVERALL in case.moves and {before, after} <= {"passed", "failed"}
    if pass_rate_says_it or before == after == "passed":
        return ""
    return f"{after} in both runs" if before == after else f"{before} -> {after}"


def _standing_or_verdict(record: Record) -> str:
    status = Status.of_standing(record.standing)
    return status.value if status else verdict_word(record)


def verdict_word(record: Record) -> str:
    """Returns the verdict on a case or on one output, as the run's own report calls it."""
    if record.skipped and not record.outcome:
        return Status.SKIPPED.value
    return Status.of_outcome(record.outcome).value


def remark_on_output(case: CaseMove) -> str:
    """Says whether the application or only the judging changed, unless that is already plain."""
    if case.same_output:
        # Outputs that were drawn only to confirm a failure are not compared, and may differ.
        records = case.before, case.after
        was_confirmed = any(record.standing and record.samples for record in records)
        return "the first output is unchanged" if was_confirmed else "the output is unchanged"
    if case.fails_on_a_new_output and OVERALL not in case.moves:
        return "a new output failed"
    return ""


def figure_changes(comparison: Comparison, case: CaseMove) -> Iterator[FigureChange]:
    """Yields each figure of the case that changed, but not a metric's that repeats the case's."""
    for effect in comparison.effects:
        move = case.moves.get(effect.figure)
        if move is None:
            continue
        metric = effect.metric
        is_improvement = effect.sign * move.change > 0
        pass_rates = f"passed {move.before:.0%} -> {move.after:.0%}"
        if metric is None:
            yield FigureChange(pass_rates, is_improvement)
        elif effect.figure.is_score:
            scores = f"{move.before:.2f} -> {move.after:.2f}"
            yield FigureChange(f"{metric.label} {scores}", is_improvement)
        elif move != case.moves.get(OVERALL):
            yield FigureChange(f"{metric.label} {pass_rates}", is_improvement)


# The table of figures


def table_headings(comparison: Comparison) -> list[str]:
    interval = f"{_confidence_level(comparison)} interval"
    return ["Figure", "Before", "After", "Change", interval, "Won/lost", "Verdict"]


def table_effects(comparison: Comparison) -> list[Effect]:
    """Returns the effect for each row: people's, then the whole suite's, then each tag's."""
    people = [comparison.people] if comparison.people else []
    return [*people, *_suite_effects(comparison), *comparison.by_tag.values()]


def table_cells(effect: Effect) -> list[str]:
    """Returns one row of the table, with a cell for each of the `table_headings`."""
    verdict = "unclear" if effect.verdict == "INCONCLUSIVE" else effect.verdict.lower()
    return [_figure_name(effect), *_number_cells(effect), verdict]


def _suite_effects(comparison: Comparison) -> list[Effect]:
    """Returns the effects over all cases, without a lone metric's that repeats the overall one."""
    overall, *of_metrics = comparison.effects
    if len(comparison.metrics) == 1:
        of_metrics = [
            effect
            for effect in of_metrics
            if effect.figure.is_score or effect.gains != overall.gains
        ]
    return [overall, *of_metrics]


def _figure_name(effect: Effect) -> str:
    if isinstance(effect, LabelledEffect):
        return "People's estimate" if effect.predicted else "People's pass rate"
    metric = effect.metric
    if metric is None:
        return "Pass rate" if effect.tag is None else f"Tag: {effect.tag}"
    name = f"{_NAMES_BY_KIND.get(metric.label, metric.label)} {effect.figure.measure}"
    if metric.lower_is_better and effect.figure.is_score:
        name += " (lower is better)"
    if metric.advisory:
        name += " (advisory)"
    return name


def _number_cells(effect: Effect) -> list[str]:
    """Returns the cells from "Before" to "Won/lost"."""
    form = ".3f" if effect.figure.is_score else ".1%"
    low, high = effect.interval
    # People's wins are of the labelled cases alone, and the rest of the row is of all cases.
    is_peoples = isinstance(effect, LabelledEffect)
    return [
        "" if effect.before is None else f"{effect.before:{form}}",
        "" if effect.after is None else f"{effect.after:{form}}",
        f"{effect.change:+{form}}",
        f"{low:+{form}} to {high:+{form}}",
        "" if is_peoples else f"{effect.wins:,}/{effect.losses:,}",
    ]


def _confidence_level(comparison: Comparison) -> str:
    return f"{100 * (1 - comparison.alpha):g}%"


# The explanation


def explanation(comparison: Comparison, quote: Quote = str) -> Iterator[str]:
    """Yields sentences on what the verdict rests on, and on how to read the figures."""
    if comparison.people:
        yield from _explain_peoples_verdict(comparison.people)
        yield (
            "The lists of cases and the other figures are the judge's view, which is "
            f"{_judges_verdict(comparison)}."
        )
    yield from _explain_judges_verdict(comparison, quote)
    yield _WHAT_A_PASS_RATE_IS
    if comparison.by_tag:
        yield "The tags share one chance of a false alarm, and none of them decides the verdict."
    unjudged = [f"{tag} {count:,}" for tag, count in comparison.unjudged.items() if tag]
    if unjudged:
        yield f"Cases with no verdict, by tag: {quote(list_first_few(unjudged, 20))}."
    if comparison.to_label and not comparison.people:
        yield _CHECK_THE_JUDGE


def _explain_peoples_verdict(people: LabelledEffect) -> Iterator[str]:
    ties = people.labelled - people.wins - people.losses
    yield (
        f"Of the {plural(people.labelled, 'labelled case')}, people found {people.wins:,} better, "
        f"{people.losses:,} worse and {ties:,} the same."
    )
    if people.predicted:
        yield (
            f"People's figure is an estimate for all {plural(people.cases, 'case')}, and not a "
            f"count of those labels. For the {plural(people.predicted, 'changed case')} without "
            "labels, it predicts what people would say from how the judge's scores moved, so it "
            "can point the other way."
        )


def _explain_judges_verdict(comparison: Comparison, quote: Quote) -> Iterator[str]:
    def names(effects: Sequence[Effect]) -> str:
        return quote(list_first_few([_figure_name(effect) for effect in effects]))

    deciding = [effect for effect in _suite_effects(comparison) if not effect.advisory]
    if comparison.mixed:
        yield "The metrics moved both ways. A gain does not excuse a loss, so the verdict is WORSE."
    for verdict in ("WORSE", "BETTER"):
        if clear := [effect for effect in deciding if effect.verdict == verdict]:
            yield f"Clearly {verdict.lower()}: {names(clear)}."
    worse_advisory = [
        effect for effect in comparison.effects if effect.advisory and effect.verdict == "WORSE"
    ]
    if worse_advisory:
        yield f"Worse, but deciding nothing: {names(worse_advisory)}."

    overall = deciding[0]
    if comparison.verdict == "INCONCLUSIVE":
        significant_alone = [effect for effect in deciding if effect.p_value <= comparison.alpha]
        if significant_alone:
            yield (
                f"Taken alone, {names(significant_alone)} moved. The verdict allows for looking at "
                f"{len(deciding)} figures, and among that many such a move can be chance."
            )
        yield from _explain_what_is_ruled_out(comparison)
    elif overall.verdict == "INCONCLUSIVE":
        yield "The verdict rests on that, and not on the pass rate, whose change could be chance."


def _explain_what_is_ruled_out(comparison: Comparison) -> Iterator[str]:
    """Yields what an inconclusive comparison does show, and how many cases would settle it."""
    low, high = comparison.interval
    yield (
        f"Ruled out with {_confidence_level(comparison)} confidence, over the whole suite: a fall "
        f"in the pass rate of more than {100 * max(0.0, -low):.1f} points, or a rise of more than "
        f"{100 * max(0.0, high):.1f}."
    )
    yield (
        f"About {comparison.cases_needed:,} cases would settle whether the pass rate moved by "
        f"{100 * (comparison.size_to_find or 0):.1f} points."
    )
