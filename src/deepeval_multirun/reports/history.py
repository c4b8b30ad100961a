"""The history of many runs, for the terminal and the page."""

from __future__ import annotations

from collections.abc import Iterator

from deepeval_multirun.analysis.history import Cause, History, RunFile, Track
from deepeval_multirun.core.text import plural
from deepeval_multirun.reports.html import render_page
from deepeval_multirun.reports.summary import cost
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_MOST_IN_TERMINAL = 15
_MOST_ON_PAGE = 100
_RUN_COLUMNS = ["Run", "Time (UTC)", "Commit", "Passed", "Rate", "Errors", "Cost"]
_CAUSES: dict[Cause, tuple[str, str]] = {
    "judge": ("Judge", "the same output and judge, so the judge changed its mind"),
    "output": ("New output", "the application may be the cause"),
    "setup": ("Setup", "the judge, the metric, the voting rule or a label changed"),
    "unknown": ("Unknown", "no output is recorded, as for rerun tests, rates and version 1 files"),
}


def terminal_lines(history: History, terminal: Terminal) -> Iterator[Line]:
    yield Line(_headline(history))
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in history.notes)
    yield Line()
    yield from terminal.table([None if row is None else Row(row) for row in _runs(history)])
    if tracks := history.flipping[:_MOST_IN_TERMINAL]:
        causes = _causes(tracks)
        head = Row(["Case", "Passed", "Flips", *(_CAUSES[cause][0] for cause in causes)])
        yield Line()
        yield Line(f"{_flips_title(history, len(tracks))}:")
        rows = []
        for track in tracks:
            rows.append(Row([_name(track), *(counts := _counts(track, causes))]))
            if question := track.last.question:
                rows.append(Row([f'"{question}"', *[""] * len(counts)]))
        yield from terminal.table([head, None, *rows])
        yield from (Line("{}: {}.".format(*_CAUSES[cause])) for cause in causes)


def render_html(history: History) -> str:
    tracks = history.flipping[:_MOST_ON_PAGE]
    causes = _causes(tracks)
    return render_page(
        "history.html",
        history=history,
        headline=_headline(history),
        run_rows=[row for row in _runs(history) if row],
        when=_when,
        cost=cost,
        dearest=max(run.totals["total_cost"] or 0.0 for run in history.runs),
        flips_title=_flips_title(history, len(tracks)),
        causes=[_CAUSES[cause] for cause in causes],
        tracks=[(track, _counts(track, causes)) for track in tracks],
    )


def _headline(history: History) -> str:
    flips = sum(track.flips.total() for track in history.flipping)
    return f"{plural(len(history.runs), 'run')}, {plural(flips, 'flip')} of a verdict"


def _runs(history: History) -> list[list[str] | None]:
    """The header, a rule and a row for each run. A column with nothing in it is left out."""
    rows = [_run_cells(run) for run in history.runs]
    filled = [index for index in range(len(_RUN_COLUMNS)) if any(row[index] for row in rows)]
    head, *body = ([row[index] for index in filled] for row in (_RUN_COLUMNS, *rows))
    return [head, None, *body]


def _run_cells(run: RunFile) -> list[str]:
    totals = run.totals
    judged = totals["passed_cases"] + totals["failed_cases"]
    return [
        str(run.path),
        _when(run),
        (run.commit or "")[:7],
        f"{totals['passed_cases']:,} of {judged:,}",
        f"{totals['overall_pass_rate']:.1%}" if judged else "",
        f"{totals['error_cases']:,}" if totals["error_cases"] else "",
        cost(run.totals),
    ]


def _when(run: RunFile) -> str:
    return f"{run.time:%Y-%m-%d %H:%M}"


def _flips_title(history: History, shown: int) -> str:
    flipping = len(history.flipping)
    return f"Flipped most ({shown} of {flipping:,})" if shown < flipping else f"Flipped ({shown})"


def _causes(tracks: list[Track]) -> list[Cause]:
    return [cause for cause in _CAUSES if any(track.flips[cause] for track in tracks)]


def _name(track: Track) -> str:
    return ": ".join(filter(None, [track.last.identity.id, track.last.metric]))


def _counts(track: Track, causes: list[Cause]) -> list[str]:
    passes = f"{sum(track.verdicts.values())} of {len(track.verdicts)}"
    return [passes, str(track.flips.total()), *(str(track.flips[cause]) for cause in causes)]
