"""The history of many runs, for the terminal and the page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from deepeval_multirun.analysis.history import History, RunFile
from deepeval_multirun.analysis.tracks import Cause, Course, Seen, Spell, Track, cause
from deepeval_multirun.core.text import plural
from deepeval_multirun.reports.html import render_page
from deepeval_multirun.reports.phrases import alert, cost, within
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_MOST_IN_TERMINAL = 10
_RUN_COLUMNS = ["Run", "Time (UTC)", "Commit", "Passed", "Rate", "No verdict", "Cost"]
_TITLES: dict[Course, str] = {
    "broke": "Broke",
    "flaky": "Flaky",
    "failing": "Always failed",
    "mended": "Mended",
}
_CAUSES: dict[Cause, str] = {
    "output": "on a new output",
    "judge": "on the same output",
    "setup": "with another judge, metric, rule or label",
    "unknown": "with no output recorded",
}


def terminal_lines(history: History, terminal: Terminal) -> Iterator[Line]:
    groups = _groups(history)
    yield Line(_headline(history, groups))
    for title, tracks in groups.items():
        yield Line()
        yield Line(f"{title} ({len(tracks):,}):")
        for track in tracks[:_MOST_IN_TERMINAL]:
            name = ": ".join(filter(None, [track.last.identity.id, track.last.metric]))
            asked = f'  "{terminal.safe(track.last.question, 80)}"' if track.last.question else ""
            yield Line(f"  {terminal.safe(name)}{asked}", "red" if title == "Broke" else None)
            yield Line(f"    {terminal.safe(_story(history, track), 1_000)}")
        if (more := len(tracks) - _MOST_IN_TERMINAL) > 0:
            yield Line(f"  and {more:,} more; -o history.html lists more")
    yield Line()
    head, *rows = map(Row, _runs(history))
    yield from terminal.table([head, None, *rows])
    yield from terminal.some(_notes(history), "yellow", 2_000)


def render_html(history: History) -> str:
    groups = _groups(history)
    return render_page(
        "history.html",
        runs=history.runs,
        headline=_headline(history, groups),
        groups=groups,
        story=partial(_story, history),
        notes=_notes(history),
        run_rows=_runs(history),
        cost=cost,
        dearest=max(run.totals["total_cost"] or 0.0 for run in history.runs),
    )


def _groups(history: History) -> dict[str, list[Track]]:
    groups: dict[str, list[Track]] = {title: [] for title in _TITLES.values()}
    for track in history.tracks:
        groups[_TITLES[track.course]].append(track)
    return {title: tracks for title, tracks in groups.items() if tracks}


def _headline(history: History, groups: dict[str, list[Track]]) -> str:
    found = ", ".join(f"{len(tracks):,} {title.lower()}" for title, tracks in groups.items())
    return f"{plural(len(history.runs), 'run')}: {found or 'no verdict was a failure'}"


def _story(history: History, track: Track) -> str:
    spell = track.spell
    if spell and track.course in ("broke", "mended"):
        sentences = list(_of_a_break(history, track, spell))
    else:
        sentences = list(_of_all_runs(history, track))
    if track.retried:
        sentences.append(f"In {plural(track.retried, 'run')} it passed only when tried again.")
    if track.last.run + 1 < len(history.runs):
        sentences.append(f"Last judged in run {track.last.run + 1}.")
    return " ".join(sentences)


def _of_a_break(history: History, track: Track, spell: Spell) -> Iterator[str]:
    if spell.runs[0] is track.seen[0]:
        first = "run" if len(spell.runs) == 1 else f"{len(spell.runs):,} runs"
        yield f"Failed in its first {first}."
    else:
        more = "after it" if track.passes_since else "since"
        yield _turn("Failed", history, track, spell.runs, spell.cause, more)
    if spell.confirmed:
        yield "Confirmed as broken."
    if track.passes_since:
        mended_by = cause(spell.runs[-1], track.passes_since[0])
        yield _turn("Passed", history, track, track.passes_since, mended_by, "since")
    if spell.may_be_chance:
        yield "One failure that was not confirmed may be chance."
    if spell.doubtful:
        yield f"It had failed from run {spell.doubtful[0].run + 1}, but the judge wavered on that."
    failures = len(track.seen) - track.passes
    if earlier := failures - len(spell.runs) - len(spell.doubtful):
        yield f"It also failed in {plural(earlier, 'earlier run')}."


def _of_all_runs(history: History, track: Track) -> Iterator[str]:
    yield f"Passed {track.passes:,} of {plural(len(track.seen), 'run')}."
    if track.flips:
        flips = (f"{plural(n, 'time')} {_CAUSES[each]}" for each, n in track.flips.most_common())
        yield f"Flipped {', '.join(flips)}."
    if track.flips and (spell := track.spell) and not track.last.passed:
        yield _turn("Failing now: failed", history, track, spell.runs, spell.cause, "since")
    if confirmed := [each for each in track.seen if each.confirmed]:
        yield f"Confirmed as broken in run {confirmed[-1].run + 1}."


def _turn(
    verb: str, history: History, track: Track, in_a_row: Sequence[Seen], why: Cause, more: str
) -> str:
    """Names the run in which a verdict turned, what had changed, and how long it lasted."""
    first, *rest = in_a_row
    run = history.runs[first.run]
    commit = f", commit {run.commit[:7]}" if run.commit else ""
    lasted = f", and {plural(len(rest), 'run')} {more}" if rest else ""
    given_before = {
        output for each in track.seen if each.run < first.run for output in each.outputs
    }
    went_back = why == "output" and first.outputs <= given_before
    on_what = "on an earlier output" if went_back else _CAUSES[why]
    return f"{verb} in run {first.run + 1} ({run.path}{commit}) {on_what}{lasted}."


def _notes(history: History) -> list[str]:
    """With each failure that no verdict shows: once, however many runs had it."""
    runs = defaultdict[str, list[str]](list)
    for run in history.runs:
        for fault, tests in run.faults.items():
            runs[alert(fault, sorted(tests))].append(str(run.path))
    return [*history.notes, *(f"Also{within(runs[each], 'run')}, {each}" for each in runs)]


def _runs(history: History) -> list[list[str]]:
    """The header, and a row for each run. A column with nothing in it is left out."""
    rows = [_run_cells(number, run) for number, run in enumerate(history.runs, start=1)]
    filled = [index for index in range(len(_RUN_COLUMNS)) if any(row[index] for row in rows)]
    return [[row[index] for index in filled] for row in (_RUN_COLUMNS, *rows)]


def _run_cells(number: int, run: RunFile) -> list[str]:
    totals = run.totals
    judged = totals["passed_cases"] + totals["failed_cases"]
    return [
        f"{number}. {run.path}",
        f"{run.time:%Y-%m-%d %H:%M}",
        (run.commit or "")[:7],
        f"{totals['passed_cases']:,} of {judged:,}",
        f"{totals['overall_pass_rate']:.1%}" if judged else "",
        f"{totals['error_cases']:,}" if totals["error_cases"] else "",
        cost(totals),
    ]
