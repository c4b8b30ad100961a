"""The account of a run as Markdown, for a pull request or a job's page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from deepeval_multirun.core.text import one_line, shortened, some_of
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.account.problems import Problems
from deepeval_multirun.reports.summary import Summary

_COMMENT_LIMIT = 65_536
_MOST_ROWS = 15
_MOST_ASIDES = 5
_LONGEST_COMMAND = 4_000
_LONGEST_CELL = 140
_LONGEST_PROSE = 240
_LONGEST_NOTE = 1_000
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$]")
_LINK_STARTS = re.compile(r"[@#](?=\w)|:(?=//)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def render_markdown(summary: Summary) -> str:
    """With shorter lists, if that is what it takes to fit in a GitHub comment."""
    account = Account.of(summary)
    texts = ("\n".join(_lines(summary, account, most)) + "\n" for most in range(_MOST_ROWS, -1, -1))
    return next(text for text in texts if len(text.encode()) < _COMMENT_LIMIT)


def _lines(summary: Summary, account: Account, most: int) -> Iterator[str]:
    yield f"## LLM tests {account.headline}\n"
    for problems in account.problems:
        yield from _problems(problems, most)
    for listing in account.listings:
        rows = [
            [code(c.id), prose(shortened(c.input or "", _LONGEST_CELL)), prose(c.detail)]
            for c in listing.cases
        ]
        yield from table(listing.title, ["Case", "Input", "Result"], rows, min(most, _MOST_ASIDES))
    notes = [note.in_brief() for note in account.notes]
    if not (summary.has_baseline or account.is_red):
        notes += account.tips
        if panel := summary.panel:
            head, *judges = phrases.judge_table(panel)
            yield from table("Judges", head, [[code(name), *rest] for name, *rest in judges], most)
            yield f"{phrases.panel_headline(panel)}.\n"
    if notes:
        yield "### Notes\n"
        yield from (f"- {code(text, _LONGEST_NOTE)}" for text in notes[:most])
        yield _rest(len(notes) - most)
    if account.cost:
        yield account.cost


def _problems(problems: Problems, most: int) -> Iterator[str]:
    for problem in problems.each[:most]:
        if problems.title:
            yield f"### {problems.title}: {some_of([code(name) for name in problem.names])}\n"
        # In a list, no text that starts like a heading or a list can become one.
        told = [("Why", problem.why), *problem.evidence]
        yield "".join(
            f"- **{prose(title)}:** {prose(shortened(text, _LONGEST_NOTE), 2 * _LONGEST_NOTE)}\n"
            for title, text in told
            if text
        )
    if len(problems.each) > most:
        yield _rest(len(problems.each) - most)
    if problems.advice:
        command = f" {code(problems.command, _LONGEST_COMMAND)}" if problems.command else ""
        yield f"**What to do:** {prose(problems.advice, _LONGEST_NOTE)}{command}\n"


def table(
    title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], most: int
) -> Iterator[str]:
    if rows:
        yield f"### {title} ({len(rows):,})\n"
        for cells in (columns, ["---"] * len(columns), *rows[:most]):
            yield f"| {' | '.join(map(_pipes_escaped, cells))} |"
        yield _rest(len(rows) - most)


def _rest(more: int) -> str:
    return f"\nAnd {more:,} more.\n" if more > 0 else ""


def code(text: str, limit: int = _LONGEST_CELL) -> str:
    """In a code span GitHub sees no markup, link, @mention or #reference."""
    line = _cut(text, limit).replace("`", "'")
    return f"`{line}`" if line else ""


def prose(text: str, limit: int = _LONGEST_PROSE) -> str:
    """As plain words. No backslash stops GitHub from making a link, but a zero-width space does."""
    unlinked = _LINK_STARTS.sub("\\g<0>\u200b", _cut(text, limit))
    return _MARKUP.sub(r"\\\g<0>", unlinked)


def _cut(text: str, limit: int) -> str:
    line = one_line(text, limit)
    return line if len(line) <= limit else line[: limit - 3] + "..."


def _pipes_escaped(cell: str) -> str:
    # A backslash before a pipe would undo the pipe's own escape.
    return re.sub(r"(\\?)\|", lambda found: r"\ \|" if found[1] else r"\|", cell)
