"""A comparison of two runs in words, for the terminal, Markdown and the page."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from deepeval_multirun.analysis.comparison import Comparison
from deepeval_multirun.analysis.effects import Effect
from deepeval_multirun.analysis.labelled_effect import LabelledEffect
from deepeval_multirun.analysis.moves import OVERALL, CaseMove, case_key
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.records import Record
from deepeval_multirun.reports import markdown
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_MOST_IN_TERMINAL = 5
_MOST_IN_MARKDOWN = 20
_COLOURS = {"BETTER": "green", "WORSE": "red", "INCONCLUSIVE": None}
_UNNAMED = {"rate": "Scorers'", "reruns": "Rerun tests'", "votes": "Other cases'"}
_CHANGED = "Changed, though the pass rate counts a tie"
_CHECK_THE_JUDGE = (
    "This is the judge's view. To check it, label some cases on the page (-o diff.html), and give "
    "the file to --labels."
)
_PASS_RATE = (
    "A pass rate here is the share of a case's outputs that passed, averaged over the paired "
    "cases. A run's own report counts whole cases."
)


def terminal_lines(comparison: Comparison, terminal: Terminal) -> Iterator[Line]:
    colour = _COLOURS[comparison.final_verdict] or "yellow"
    yield Line(terminal.safe(headline(comparison), 2_000), colour)
    sentences = *comparison.runs, *explanation(comparison)
    yield from (Line(terminal.safe(sentence, 2_000)) for sentence in sentences)
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in comparison.notes)
    yield Line()
    # The sentences above give the verdicts, and 80 columns have no room for them again.
    rows = [Row([name(e), *cells(e)[:-1]], _COLOURS[e.verdict]) for e in shown(comparison)]
    yield from terminal.table([Row(columns(comparison)[:-1]), None, *rows])
    for title, cases in sections(comparison, _MOST_IN_TERMINAL).items():
        yield Line()
        yield Line(f"{title}:")
        for case in cases:
            question = terminal.safe(case.after.input or "", 80)
            yield Line(f"  {terminal.safe(case.after.id)}  {question}".rstrip())
            yield Line(f"    {terminal.safe(_summary(comparison, case))}")


def render_markdown(comparison: Comparison) -> str:
    code = markdown.code
    lines = [f"## {headline(comparison, code)}\n"]
    lines += [f"{code(run, 400)}\n" for run in comparison.runs]
    lines += [f"{sentence}\n" for sentence in explanation(comparison, code)]
    lines += [f"- {code(note, 400)}\n" for note in comparison.notes]
    figures = [[code(name(effect)), *cells(effect)] for effect in shown(comparison)]
    lines += markdown.table("Figures", columns(comparison), figures, _MOST_IN_MARKDOWN)
    for title, cases in (("Cases that moved", _moved(comparison)), (_CHANGED, comparison.changed)):
        rows = [
            [code(case.after.id), code(case.after.input or ""), code(_summary(comparison, case))]
            for case in cases
        ]
        lines += markdown.table(
            title, ["Case", "Input", "Before and after"], rows, _MOST_IN_MARKDOWN
        )
    return "\n".join(lines) + "\n"


def headline(comparison: Comparison, quoted: Callable[[str], str] = str) -> str:
    fell = [tag for tag, effect in comparison.by_tag.items() if effect.verdict == "WORSE"]
    topics = f"; the judge saw {quoted(some_of(fell))} fall" if fell else ""
    lost = f"; {unjudged:,} had no verdict" if (unjudged := comparison.unjudged[None]) else ""
    if (people := comparison.people) is None:
        return _judges_view(comparison) + lost + topics
    low, high = people.interval
    estimated = "an estimated " if people.predicted else ""
    return (
        f"{people.verdict} in people's eyes, from {plural(people.labelled, 'case')} labelled in "
        f"both runs: {estimated}{people.change:+.1%} ({low:+.1%} to {high:+.1%}) over all "
        f"{plural(people.cases, 'case')}{lost}{topics}"
    )


def explanation(comparison: Comparison, quoted: Callable[[str], str] = str) -> Iterator[str]:
    whole = [effect for effect in _of_the_suite(comparison) if not effect.advisory]
    if comparison.people:
        yield from _peoples_view(comparison.people)
        yield f"The rest is the judge's view, which is {_judges_view(comparison)}."
    elif comparison.to_label:
        yield _CHECK_THE_JUDGE
    if comparison.mixed:
        yield "The metrics moved both ways. A gain does not excuse a loss, so the verdict is WORSE."
    for word in ("WORSE", "BETTER"):
        if found := [name(effect) for effect in whole if effect.verdict == word]:
            yield f"Clearly {word.lower()}: {quoted(some_of(found))}."
    if advisory := [name(e) for e in comparison.effects if e.verdict == "WORSE" and e.advisory]:
        yield f"Worse, but deciding nothing: {quoted(some_of(advisory))}."
    if comparison.verdict == "INCONCLUSIVE":
        yield from _inconclusive(comparison, whole, quoted)
    elif whole[0].verdict == "INCONCLUSIVE":
        yield "The verdict rests on that, and not on the pass rate, whose change could be chance."
    yield _PASS_RATE
    if comparison.by_tag:
        yield "The tags share one chance of a false alarm, and none of them decides the verdict."
    if lost := [f"{tag} {n:,}" for tag, n in comparison.unjudged.items() if tag]:
        yield f"Cases with no verdict, by tag: {quoted(some_of(lost, 20))}."


def _peoples_view(people: LabelledEffect) -> Iterator[str]:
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


def _judges_view(comparison: Comparison) -> str:
    return (
        f"{comparison.verdict} on {plural(comparison.cases, 'paired case')}: "
        f"{comparison.wins:,} passed more, {comparison.losses:,} less, {comparison.ties:,} the same"
    )


def _inconclusive(
    comparison: Comparison, effects: Sequence[Effect], quoted: Callable[[str], str]
) -> Iterator[str]:
    if close := [name(effect) for effect in effects if effect.p_value <= comparison.alpha]:
        yield (
            f"Taken alone, {quoted(some_of(close))} moved. The verdict allows for looking at "
            f"{len(effects)} figures, and among that many such a move can be chance."
        )
    low, high = comparison.interval
    yield (
        f"Ruled out with {_level(comparison)} confidence, over the whole suite: a fall in the pass "
        f"rate of more than {100 * max(0.0, -low):.1f} points, or a rise of more than "
        f"{100 * max(0.0, high):.1f}."
    )
    yield (
        f"About {comparison.cases_needed:,} cases would settle whether the pass rate moved by "
        f"{100 * (comparison.size_to_find or 0):.1f} points."
    )


def shown(comparison: Comparison) -> list[Effect]:
    people = [comparison.people] if comparison.people else []
    return [*people, *_of_the_suite(comparison), *comparison.by_tag.values()]


def _of_the_suite(comparison: Comparison) -> list[Effect]:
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
    if isinstance(effect, LabelledEffect):
        return "People's estimate" if effect.predicted else "People's pass rate"
    if (metric := effect.metric) is None:
        return "Pass rate" if effect.tag is None else f"Tag: {effect.tag}"
    lower = " (lower is better)" if metric.lower_is_better and _is_score(effect) else ""
    label = _UNNAMED.get(metric.label, metric.label)
    return f"{label} {effect.figure[1]}{lower}{' (advisory)' if metric.advisory else ''}"


def cells(effect: Effect) -> list[str]:
    level, change = (".3f", "+.3f") if _is_score(effect) else (".1%", "+.1%")
    low, high = effect.interval
    # People's wins are of the labelled cases alone, and the rest of the row is of all cases.
    won_and_lost = (
        "" if isinstance(effect, LabelledEffect) else f"{effect.wins:,}/{effect.losses:,}"
    )
    return [
        *("" if each is None else format(each, level) for each in (effect.before, effect.after)),
        format(effect.change, change),
        f"{low:{change}} to {high:{change}}",
        won_and_lost,
        "unclear" if effect.verdict == "INCONCLUSIVE" else effect.verdict.lower(),
    ]


def sections(comparison: Comparison, most: int) -> dict[str, list[CaseMove]]:
    """The lists of cases by their titles, each cut to its first `most`."""
    found = {}
    for title, cut_title, cases in (
        ("Moved", "Moved most", _moved(comparison)),
        (_CHANGED, _CHANGED, comparison.changed),
    ):
        if len(cases) > most:
            found[f"{cut_title} ({most} of {len(cases):,})"] = cases[:most]
        elif cases:
            found[f"{title} ({len(cases)})"] = cases
    return found


def _moved(comparison: Comparison) -> list[CaseMove]:
    """Leaves a case that changed to its own list, where mere moves in score cannot bury it."""
    changed = {case_key(case.after) for case in comparison.changed}
    return [case for case in comparison.moved if case_key(case.after) not in changed]


def verdict(record: Record) -> str:
    """That of a case or of one output, as the run's own report calls it."""
    if record.skipped and not record.outcome:
        return Status.SKIPPED.value
    return Status.of_outcome(record.outcome).value


def _standing_or_verdict(record: Record) -> str:
    by_standing = Status.of_standing(record.standing)
    return by_standing.value if by_standing else verdict(record)


def verdicts(case: CaseMove) -> str:
    """What became of the whole case. Empty where its pass rate says as much."""
    before, after = (_standing_or_verdict(run).lower() for run in (case.before, case.after))
    rate_says_it = OVERALL in case.moves and {before, after} <= {"passed", "failed"}
    if case.after.run or rate_says_it or before == after == "passed":
        return ""
    return f"{after} in both runs" if before == after else f"{before} -> {after}"


def outputs(case: CaseMove) -> str:
    """Whether the application or only the judging changed. Empty if that goes without saying."""
    if case.same_output:
        # Outputs that were drawn only to confirm a failure are not compared, and may differ.
        was_confirmed = any(run.standing and run.samples for run in (case.before, case.after))
        return f"the {'first ' if was_confirmed else ''}output is unchanged"
    if case.fails_on_a_new_output and OVERALL not in case.moves:
        return "a new output failed"
    return ""


def changes(comparison: Comparison, case: CaseMove) -> Iterator[tuple[str, bool]]:
    """Each figure of the case that changed, in words, and whether that is for the better."""
    for effect in comparison.effects:
        move, metric = case.moves.get(effect.figure), effect.metric
        if not move:
            continue
        if metric and _is_score(effect):
            better = (move.change < 0) == metric.lower_is_better
            yield f"{metric.label} {move.before:.2f} -> {move.after:.2f}", better
        elif not metric or move != case.moves.get(OVERALL):
            what = f"{metric.label} passed" if metric else "passed"
            yield f"{what} {move.before:.0%} -> {move.after:.0%}", move.change > 0


def _summary(comparison: Comparison, case: CaseMove) -> str:
    figures = (text for text, _ in changes(comparison, case))
    summary, remark = ", ".join(filter(None, [verdicts(case), *figures])), outputs(case)
    return f"{summary} ({remark})" if summary and remark else summary or remark
