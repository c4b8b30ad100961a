"""A short summary for a pull request or a job's page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.headings import status
from deepeval_multirun.reports.summary import Summary

_COMMENT_LIMIT = 65_536
_MOST_ROWS = 15
_LONGEST_CELL = 140
_LONGEST_NOTE = 1_000


def render_markdown(summary: Summary) -> str:
    """With fewer rows, if that is what it takes to fit in a GitHub comment."""
    texts = ("\n".join(_lines(summary, most)) + "\n" for most in range(_MOST_ROWS, 0, -1))
    return next(text for text in texts if len(text.encode()) < _COMMENT_LIMIT)


def _lines(summary: Summary, most: int) -> Iterator[str]:
    yield f"## LLM tests: {summary.headline}\n"
    yield from _list(summary.alerts, most)
    if summary.spent:
        yield f"Spent: {summary.spent}.\n"
    if comparison := summary.comparison:
        yield f"**{says.gate_headline(comparison)}.**\n"
        drops = [[code(each.id), says.drop(each)] for each in comparison.regressions]
        yield from table("Regressions", ["Case", "Passes, before and after"], drops, most)
        yield from _list(comparison.notes, most)
    for title, records in says.sections(summary.records).items():
        rows = [_row(record) for record in records]
        yield from table(title.value, ["Case", "Result", "Passes", "Why"], rows, most)
    if panel := summary.panel:
        head, *judges = says.judge_table(panel)
        yield from table("Judges", head, [[code(name), *rest] for name, *rest in judges], most)
        yield f"{says.panel_headline(panel)}.\n"
    if summary.remarks:
        yield "### Notes\n"
        yield from _list(summary.remarks, most)


def _row(record: Record) -> list[str]:
    reasons = (why for each in says.notable(record) for why in (each.note, *each.reasons(False)))
    why = record.error or next(filter(None, reasons), "")
    return [code(record.id), status(record), code(says.counts(record)), code(why)]


def table(
    title: str, columns: Sequence[str], rows: Sequence[Sequence[str]], most: int
) -> Iterator[str]:
    if rows:
        yield f"### {title} ({len(rows):,})\n"
        for cells in (columns, ["---"] * len(columns), *rows[:most]):
            yield f"| {' | '.join(map(_pipes_escaped, cells))} |"
        yield _rest(len(rows) - most)


def _list(texts: Sequence[str], most: int) -> Iterator[str]:
    if texts:
        yield from (f"- {code(text, _LONGEST_NOTE)}" for text in texts[:most])
        yield _rest(len(texts) - most)


def _rest(more: int) -> str:
    return f"\nAnd {more:,} more.\n" if more > 0 else ""


def code(text: str, limit: int = _LONGEST_CELL) -> str:
    """In a code span GitHub sees no markup, link, @mention or #reference."""
    line = one_line(text, limit).replace("`", "'")
    line = line if len(line) <= limit else line[: limit - 3] + "..."
    return f"`{line}`" if line else ""


def _pipes_escaped(cell: str) -> str:
    # A backslash before a pipe would undo the pipe's own escape.
    return re.sub(r"(\\?)\|", lambda found: r"\ \|" if found[1] else r"\|", cell)
