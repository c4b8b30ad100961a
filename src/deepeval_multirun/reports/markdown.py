"""A short summary for a pull request or a job's page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.summary import Summary

# With these, even text of four-byte characters stays under a comment's limit of 65,536.
_MOST_ROWS = 15
_LONGEST_CELL = 140


def render_markdown(summary: Summary) -> str:
    return "\n".join(_lines(summary)) + "\n"


def _lines(summary: Summary) -> Iterator[str]:
    yield f"## LLM tests: {says.headline(summary.totals)}\n"
    if summary.totals["total_requests"]:
        yield f"Spent: {says.spending(summary.totals)}.\n"
    if comparison := summary.comparison:
        yield f"**{says.gate_headline(comparison)}.**\n"
        drops = [[_code(each.id), says.drop(each)] for each in comparison.regressions]
        yield from _table("Regressions", ["Case", "Passes, before and after"], drops)
        yield from (f"- {_code(note, 400)}\n" for note in comparison.notes)
    columns = ["Case", "Result", "Passes", "Why"]
    yield from _table("Did not pass", columns, [_row(r) for r in summary.cases if not r.passed])
    doubtful = [_row(each) for each in summary.records if says.needs_review(each) and each.passed]
    yield from _table("Passed with low confidence", columns, doubtful)


def _row(record: Record) -> list[str]:
    reasons = (reason for series in record.series for reason in series.reasons(False))
    why = record.error or next(reasons, "")
    counts = ", ".join(says.counts(record))
    return [_code(record.id), says.word(record.outcome), _code(counts), _code(why)]


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield f"### {title} ({len(rows):,})\n"
        for cells in (columns, ["---"] * len(columns), *rows[:_MOST_ROWS]):
            yield f"| {' | '.join(cells)} |"
        yield f"\nAnd {len(rows) - _MOST_ROWS:,} more.\n" if len(rows) > _MOST_ROWS else ""


def _code(text: str, limit: int = _LONGEST_CELL) -> str:
    """In a code span GitHub sees no markup, link, @mention or #reference."""
    line = one_line(text, limit)
    line = line if len(line) <= limit else line[: limit - 3] + "..."
    # A backslash before a pipe would undo the pipe's own escape.
    line = re.sub(r"(\\?)\|", lambda found: r"\ \|" if found[1] else r"\|", line.replace("`", "'"))
    return f"`{line}`" if line else ""
