"""A comparison of two runs in words, for the terminal, Markdown and the page."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from deepeval_multirun.analysis.comparison import Comparison
from deepeval_multirun.analysis.effects import Effect
from deepeval_multirun.analysis.moves import OVERALL, CaseMove
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.reports import markdown
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_MOST_IN_TERMINAL = 5
_MOST_IN_MARKDOWN = 20
_COLOURS = {"BETTER": "green", "WORSE": "red", "INCONCLUSIVE": None}


def terminal_lines(comparison: Comparison, terminal: Terminal) -> Iterator[Line]:
    yield Line(terminal.safe(headline(comparison)), _COLOURS[comparison.verdict] or "yellow")
    yield from (Line(terminal.safe(sentence, 2_000)) for sentence in explanation(comparison))
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in comparison.notes)
    yield Line()
    # The sentences above give the verdicts, and 80 columns have no room for them again.
    rows = [Row([name(e), *cells(e)[:-1]], _COLOURS[e.verdict]) for e in shown(comparison)]
    yield from terminal.table([Row(columns(comparison)[:-1]), None, *rows])
    if moved := comparison.moved[:_MOST_IN_TERMINAL]:
        yield Line()
        yield Line(f"{moved_title(comparison, len(moved))}:")
        for case in moved:
            question = terminal.safe(case.after.input or "", 80)
            yield Line(f"  {terminal.safe(case.after.id)}  {question}".rstrip())
            yield Line(f"    {terminal.safe(_summary(comparison, case))}")


def render_markdown(comparison: Comparison) -> str:
    code = markdown.code
    lines = [f"## {headline(comparison)}\n"]
    lines += [f"{sentence}\n" for sentence in explanation(comparison, code)]
    lines += [f"- {code(note, 400)}\n" for note in comparison.notes]
    figures = [[code(name(effect)), *cells(effect)] for effect in shown(comparison)]
    lines += markdown.table("Figures", columns(comparison), figures, _MOST_IN_MARKDOWN)
    cases = [
        [code(case.after.id), code(case.after.input or ""), code(_summary(comparison, case))]
        for case in comparison.moved
    ]
    lines += markdown.table(
        "Cases that moved", ["Case", "Input", "Before and after"], cases, _MOST_IN_MARKDOWN
    )
    return "\n".join(lines) + "\n"


def headline(comparison: Comparison) -> str:
    return (
        f"{comparison.verdict} on {plural(comparison.cases, 'paired case')}: "
        f"{comparison.wins:,} passed more, {comparison.losses:,} less, {comparison.ties:,} the same"
    )


def explanation(comparison: Comparison, quoted: Callable[[str], str] = str) -> Iterator[str]:
    effects = shown(comparison)
    if comparison.mixed:
        yield "The metrics moved both ways. A gain does not excuse a loss, so the verdict is WORSE."
    for verdict in ("WORSE", "BETTER"):
        if found := [name(e) for e in effects if e.verdict == verdict and not e.advisory]:
            yield f"Clearly {verdict.lower()}: {quoted(some_of(found))}."
    if advisory := [name(e) for e in effects if e.verdict == "WORSE" and e.advisory]:
        yield f"Worse, but deciding nothing: {quoted(some_of(advisory))}."
    if comparison.verdict != "INCONCLUSIVE":
        return
    low, high = comparison.interval
    yield (
        f"Ruled out with {_level(comparison)} confidence: a fall in the pass rate of more than "
        f"{100 * max(0.0, -low):.1f} points, or a rise of more than {100 * max(0.0, high):.1f}."
    )
    if close := [name(e) for e in effects if e.p_value <= comparison.alpha and not e.advisory]:
        yield f"Moved, but among this many figures that can be chance: {quoted(some_of(close))}."
    yield (
        f"About {comparison.cases_needed:,} cases would settle whether the pass rate moved by "
        f"{100 * (comparison.size_to_find or 0):.1f} points."
    )


def shown(comparison: Comparison) -> list[Effect]:
    """A lone metric's pass rate is that of the cases, and is shown once."""
    overall, *others = comparison.effects
    alone = len(comparison.metrics) == 1
    return [overall, *(e for e in others if not alone or _is_score(e) or e.gains != overall.gains)]


def _is_score(effect: Effect) -> bool:
    return effect.figure[1] == "score"


def _level(comparison: Comparison) -> str:
    return f"{100 * (1 - comparison.alpha):g}%"


def columns(comparison: Comparison) -> list[str]:
    interval = f"{_level(comparison)} interval"
    return ["Figure", "Before", "After", "Change", interval, "Won/lost", "Verdict"]


def name(effect: Effect) -> str:
    if (metric := effect.metric) is None:
        return "Pass rate"
    lower = " (lower is better)" if metric.lower_is_better and _is_score(effect) else ""
    return f"{metric.label} {effect.figure[1]}{lower}{' (advisory)' if metric.advisory else ''}"


def cells(effect: Effect) -> list[str]:
    level, change = (".3f", "+.3f") if _is_score(effect) else (".1%", "+.1%")
    low, high = effect.interval
    return [
        format(effect.before, level),
        format(effect.after, level),
        format(effect.change, change),
        f"{low:{change}} to {high:{change}}",
        f"{effect.wins:,}/{effect.losses:,}",
        "unclear" if effect.verdict == "INCONCLUSIVE" else effect.verdict.lower(),
    ]


def moved_title(comparison: Comparison, listed: int) -> str:
    moved = len(comparison.moved)
    return f"Moved most ({listed} of {moved:,})" if listed < moved else f"Moved ({moved})"


def changes(comparison: Comparison, case: CaseMove) -> Iterator[tuple[str, bool]]:
    """Each figure of the case that changed, in words, and whether that is for the better."""
    for effect in comparison.effects:
        move, metric = case.moves.get(effect.figure), effect.metric
        if not move or not move.change:
            continue
        if metric and _is_score(effect):
            better = (move.change < 0) == metric.lower_is_better
            yield f"{metric.label} {move.before:.2f} -> {move.after:.2f}", better
        elif not metric or move != case.moves.get(OVERALL):
            what = f"{metric.label} passed" if metric else "passed"
            yield f"{what} {move.before:.0%} -> {move.after:.0%}", move.change > 0


def _summary(comparison: Comparison, case: CaseMove) -> str:
    return ", ".join(text for text, _ in changes(comparison, case))
