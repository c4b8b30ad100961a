"""Lays out the account of a run as Markdown, for a pull request or a CI job's page.

`table`, `code` and `prose` keep users' text from becoming markup. `diff.py` uses them too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from deepeval_multirun.analysis.panel import PanelFigures
from deepeval_multirun.core.text import list_first_few, one_line, shortened
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.account.asides import Listing
from deepeval_multirun.reports.account.evidence import Evidence
from deepeval_multirun.reports.account.problems import ProblemGroup
from deepeval_multirun.reports.summary import Summary

_GITHUB_COMMENT_BYTES = 65_536
_MAX_ITEMS = 15
_MAX_LISTED_CASES = 5
_MAX_COMMAND_LENGTH = 4_000
_MAX_CELL_LENGTH = 140
_MAX_PROSE_LENGTH = 240
_MAX_NOTE_LENGTH = 1_000
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$]")
# The start of what GitHub turns into a link: @mention, #12, http://..., www.... and GH-12.
_LINK_START = re.compile(r"[@#](?=\w)|:(?=//)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def render_markdown(summary: Summary) -> str:
    """Returns the report, with its lists cut as short as it takes to fit in a GitHub comment."""
    account = Account(summary)
    for max_items in range(_MAX_ITEMS, -1, -1):
        text = "\n".join(_lines(summary, account, max_items)) + "\n"
        if len(text.encode()) < _GITHUB_COMMENT_BYTES:
            break
    return text


def _lines(summary: Summary, account: Account, max_items: int) -> Iterator[str]:
    """Yields the whole report, with at most `max_items` items in each list."""
    yield f"## LLM tests {account.headline}\n"
    for group in account.problem_groups:
        yield from _problem_group(group, max_items)
    for listing in account.listings:
        yield from _listing(listing, min(max_items, _MAX_LISTED_CASES))
    notes = [note.in_brief() for note in account.notes]
    if account.shows_tips_by_default:
        notes += account.tips
        if summary.panel:
            yield from _panel(summary.panel, max_items)
    if notes:
        yield "### Notes\n"
        for note in notes[:max_items]:
            yield f"- {code(note, _MAX_NOTE_LENGTH)}"
        yield _and_more(len(notes) - max_items)
    if account.cost:
        yield account.cost


def _problem_group(group: ProblemGroup, max_problems: int) -> Iterator[str]:
    for problem in group.problems[:max_problems]:
        if group.title:
            yield f"### {group.title}: {list_first_few([code(name) for name in problem.names])}\n"
        # Inside a bullet, a text that starts like a heading or a list cannot become one.
        bullets = [Evidence("Why", problem.explanation), *problem.evidence]
        yield "".join(_bullet(evidence) for evidence in bullets if evidence.text)
    if len(group.problems) > max_problems:
        yield _and_more(len(group.problems) - max_problems)
    if group.advice:
        command = f" {code(group.command, _MAX_COMMAND_LENGTH)}" if group.command else ""
        yield f"**What to do:** {prose(group.advice, _MAX_NOTE_LENGTH)}{command}\n"


def _bullet(evidence: Evidence) -> str:
    both_ends = shortened(evidence.text, _MAX_NOTE_LENGTH)
    # The higher limit leaves room for escapes, so that the text keeps its end.
    return f"- **{prose(evidence.title)}:** {prose(both_ends, 2 * _MAX_NOTE_LENGTH)}\n"


def _listing(listing: Listing, max_rows: int) -> Iterator[str]:
    rows = [
        [code(case.id), prose(shortened(case.input or "", _MAX_CELL_LENGTH)), prose(case.detail)]
        for case in listing.cases
    ]
    return table(listing.title, ["Case", "Input", "Result"], rows, max_rows)


def _panel(panel: PanelFigures, max_rows: int) -> Iterator[str]:
    header, *judges = phrases.judge_table(panel)
    rows = [[code(name), *figures] for name, *figures in judges]
    yield from table("Judges", header, rows, max_rows)
    yield f"{phrases.panel_headline(panel)}.\n"


def table(
    title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], max_rows: int
) -> Iterator[str]:
    """Yields a table under a heading, or nothing if there are no rows.

    Only pipes are escaped here, so a cell with users' text must come from `code` or `prose`.
    """
    if not rows:
        return
    yield f"### {title} ({len(rows):,})\n"
    for cells in (columns, ["---"] * len(columns), *rows[:max_rows]):
        yield f"| {' | '.join(map(_escape_pipes, cells))} |"
    yield _and_more(len(rows) - max_rows)


def _and_more(omitted: int) -> str:
    """Returns the line that ends a list: the number of items left out, or else a blank."""
    return f"\nAnd {omitted:,} more.\n" if omitted > 0 else ""


def code(text: str, limit: int = _MAX_CELL_LENGTH) -> str:
    """Returns the text as a code span, in which GitHub sees no markup, link or @mention."""
    line = _truncate(text, limit).replace("`", "'")
    return f"`{line}`" if line else ""


def prose(text: str, limit: int = _MAX_PROSE_LENGTH) -> str:
    """Returns the text escaped, so that GitHub shows it as plain words."""
    # No backslash stops GitHub from making a link, but a zero-width space does.
    unlinked = _LINK_START.sub("\\g<0>\u200b", _truncate(text, limit))
    return _MARKUP.sub(r"\\\g<0>", unlinked)


def _truncate(text: str, limit: int) -> str:
    line = one_line(text, limit)
    return line if len(line) <= limit else line[: limit - 3] + "..."


def _escape_pipes(cell: str) -> str:
    # A backslash just before a pipe would undo the pipe's escape, so a space parts the two.
    return cell.replace("\\|", "\\ |").replace("|", "\\|")
