"""Puts the history of many runs into words, for the terminal and for the page.

Both list the checks that ever failed under four headings, each check with a few sentences on what
happened to it, and then the runs. `analysis/history.py` computes what they show.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepeval_multirun.analysis.check_history import (
    Category,
    Cause,
    CheckHistory,
    CheckResult,
    FailureStreak,
    cause_of_change,
)
from deepeval_multirun.analysis.history import History, RunFile
from deepeval_multirun.core.text import plural
from deepeval_multirun.reports.html import render_template
from deepeval_multirun.reports.phrases import cost, in_names, pytest_failure
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_MAX_CHECKS_IN_TERMINAL = 10
_RUN_COLUMNS = ["Run", "Time (UTC)", "Commit", "Passed", "Rate", "No verdict", "Cost"]
_TITLES: dict[Category, str] = {
    "broke": "Broke",
    "flaky": "Flaky",
    "failing": "Always failed",
    "mended": "Mended",
}
_CAUSE_PHRASES: dict[Cause, str] = {
    "output": "on a new output",
    "judge": "on the same output",
    "setup": "with another judge, metric, rule or label",
    "unknown": "with no output recorded",
}


class _Section(NamedTuple):
    """The checks that are listed under one heading."""

    category: Category
    title: str
    checks: list[CheckHistory]


def terminal_lines(history: History, terminal: Terminal) -> Iterator[Line]:
    sections = _sections(history)
    yield Line(_headline(history, sections))
    for section in sections:
        colour = "red" if section.category == "broke" else None
        yield Line()
        yield Line(f"{section.title} ({len(section.checks):,}):")
        for check in section.checks[:_MAX_CHECKS_IN_TERMINAL]:
            yield Line(f"  {_name_and_question(check, terminal)}", colour)
            yield Line(f"    {terminal.safe_line(_describe_check(history, check), 1_000)}")
        not_listed = len(section.checks) - _MAX_CHECKS_IN_TERMINAL
        if not_listed > 0:
            yield Line(f"  and {not_listed:,} more; -o history.html lists more")
    yield Line()
    header, *rows = map(Row, _run_table(history))
    yield from terminal.table([header, None, *rows])
    yield from terminal.capped_lines(_notes(history), "yellow", 2_000)


def render_html(history: History) -> str:
    sections = _sections(history)
    return render_template(
        "history.html",
        runs=history.runs,
        headline=_headline(history, sections),
        sections=sections,
        case_id=_case_id,
        describe_check=lambda check: _describe_check(history, check),
        notes=_notes(history),
        run_table=_run_table(history),
        cost=cost,
        highest_cost=max(run.totals["total_cost"] or 0.0 for run in history.runs),
    )


def _sections(history: History) -> list[_Section]:
    """Groups the checks by category, and leaves out the categories that have none."""
    sections = []
    for category, title in _TITLES.items():
        checks = [check for check in history.checks if check.category == category]
        if checks:
            sections.append(_Section(category, title, checks))
    return sections


def _headline(history: History, sections: Sequence[_Section]) -> str:
    counts = ", ".join(f"{len(section.checks):,} {section.title.lower()}" for section in sections)
    return f"{plural(len(history.runs), 'run')}: {counts or 'no verdict was a failure'}"


def _case_id(check: CheckHistory) -> str | None:
    """Returns the id that the check's case had in its last run."""
    return check.last.entry.id


def _name_and_question(check: CheckHistory, terminal: Terminal) -> str:
    parts = [part for part in (_case_id(check), check.last.metric) if part]
    name = terminal.safe_line(": ".join(parts))
    if not check.last.question:
        return name
    return f'{name}  "{terminal.safe_line(check.last.question, 80)}"'


def _describe_check(history: History, check: CheckHistory) -> str:
    """Returns a few sentences on what happened to a check over the runs."""
    if check.streak and check.category in ("broke", "mended"):
        sentences = list(_describe_break(history, check, check.streak))
    else:
        sentences = list(_describe_all_runs(history, check))
    if check.passes_on_retry:
        runs = plural(check.passes_on_retry, "run")
        sentences.append(f"In {runs} it passed only when tried again.")
    if check.last.run_number < len(history.runs):
        sentences.append(f"Last judged in run {check.last.run_number}.")
    return " ".join(sentences)


def _describe_break(history: History, check: CheckHistory, streak: FailureStreak) -> Iterator[str]:
    """Yields sentences on when a check broke, and on when it was mended if it was."""
    failures = streak.failures
    passes_since = check.passes_since_streak
    if failures[0] is check.results[0]:
        first_runs = "run" if len(failures) == 1 else f"{len(failures):,} runs"
        yield f"Failed in its first {first_runs}."
    else:
        since = "after it" if passes_since else "since"
        yield f"Failed {_describe_flip(history, check, failures, streak.cause, since)}."
    if streak.confirmed_broken:
        yield "Confirmed as broken."
    if passes_since:
        mended_by = cause_of_change(failures[-1], passes_since[0])
        yield f"Passed {_describe_flip(history, check, passes_since, mended_by)}."
    if streak.may_be_chance:
        yield "One failure that was not confirmed may be chance."
    if streak.weaker_failures:
        first_weak_run = streak.weaker_failures[0].run_number
        yield f"It had failed from run {first_weak_run}, but the judge wavered on that."
    all_failures = len(check.results) - check.passes
    earlier_failures = all_failures - len(failures) - len(streak.weaker_failures)
    if earlier_failures:
        yield f"It also failed in {plural(earlier_failures, 'earlier run')}."


def _describe_all_runs(history: History, check: CheckHistory) -> Iterator[str]:
    """Yields sentences on a check that is flaky or always failed, so has no one break to name."""
    yield f"Passed {check.passes:,} of {plural(len(check.results), 'run')}."
    if check.flips:
        flips = (
            f"{plural(count, 'time')} {_CAUSE_PHRASES[cause]}"
            for cause, count in check.flips.most_common()
        )
        yield f"Flipped {', '.join(flips)}."
        if check.streak and not check.last.passed:
            flip = _describe_flip(history, check, check.streak.failures, check.streak.cause)
            yield f"Failing now: failed {flip}."
    confirmed = [result for result in check.results if result.confirmed_broken]
    if confirmed:
        yield f"Confirmed as broken in run {confirmed[-1].run_number}."


def _describe_flip(
    history: History,
    check: CheckHistory,
    in_a_row: Sequence[CheckResult],
    cause: Cause,
    since: str = "since",
) -> str:
    """Says in which run a verdict flipped, what had changed, and for how many runs it then held.

    An example is "in run 4 (run4.jsonl, commit c0ffee4) on a new output, and 2 runs since".
    """
    first, *later = in_a_row
    run = history.runs[first.run_index]
    commit = f", commit {run.commit[:7]}" if run.commit else ""
    duration = f", and {plural(len(later), 'run')} {since}" if later else ""
    earlier_outputs = {
        output
        for result in check.results
        if result.run_index < first.run_index
        for output in result.outputs
    }
    went_back = cause == "output" and first.outputs <= earlier_outputs
    circumstance = "on an earlier output" if went_back else _CAUSE_PHRASES[cause]
    return f"in run {first.run_number} ({run.path}{commit}) {circumstance}{duration}"


def _notes(history: History) -> list[str]:
    """Returns the history's own notes, and one for each fault, however many runs had it."""
    paths_by_fault: defaultdict[str, list[str]] = defaultdict(list)
    for run in history.runs:
        for fault, tests in run.faults.items():
            paths_by_fault[pytest_failure(fault, sorted(tests))].append(str(run.path))
    faults = [f"Also{in_names(paths, 'run')}, {fault}" for fault, paths in paths_by_fault.items()]
    return history.notes + faults


def _run_table(history: History) -> list[list[str]]:
    """Returns the header, and a row for each run. A column with nothing in it is left out."""
    rows = [_run_cells(number, run) for number, run in enumerate(history.runs, start=1)]
    filled = [column for column in range(len(_RUN_COLUMNS)) if any(row[column] for row in rows)]
    return [[row[column] for column in filled] for row in (_RUN_COLUMNS, *rows)]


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
