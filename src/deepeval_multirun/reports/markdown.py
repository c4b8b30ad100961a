"""A short summary for a pull request or a job's page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.headings import Heading, status
from deepeval_multirun.reports.summary import Summary

_COMMENT_LIMIT = 65_536
_MOST_ROWS = 15
_LONGEST_CELL = 140
_LONGEST_PROSE = 240
_LONGEST_NOTE = 1_000
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$]")
_LINK_STARTS = re.compile(r"[@#](?=\w)|:(?=//)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)


def render_markdown(summary: Summary) -> str:
    """With fewer rows, if that is what it takes to fit in a GitHub comment."""
    texts = ("\n".join(_lines(summary, most)) + "\n" for most in range(_MOST_ROWS, 0, -1))
    return next(text for text in texts if len(text.encode()) < _COMMENT_LIMIT)


def _lines(summary: Summary, most: int) -> Iterator[str]:
    yield f"## LLM tests: {summary.headline}\n"
    yield from _list(summary.alerts, most)
    sections = summary.sections(summary.records)
    yield from _broken(summary, sections.pop(Heading.BROKEN, []), most)
    if summary.standings:
        yield f"{says.headline(summary.totals)}.\n"
    if summary.spent:
        yield f"Spent: {summary.spent}.\n"
    if comparison := summary.comparison:
        yield f"**{says.gate_headline(comparison)}.**\n"
        cases = {record.key(series): record for record in summary.cases for series in record.series}
        drops = [
            [_case(summary, cases.get(each.id), each.id), says.drop(each)]
            for each in comparison.regressions
            if each.id not in cases or status(cases[each.id]) != "BROKEN"
        ]
        yield from table("Regressions", ["Case", "Passes, before and after"], drops, most)
        yield from _list(comparison.notes, most)
    for title, records in sections.items():
        rows = [_row(summary, record) for record in records]
        yield from table(title.value, ["Case", "Result", "Passes", "Why"], rows, most)
        yield from _list(summary.causes(records) if title is Heading.ERROR else [], most)
    if panel := summary.panel:
        head, *judges = says.judge_table(panel)
        yield from table("Judges", head, [[code(name), *rest] for name, *rest in judges], most)
        yield f"{says.panel_headline(panel)}.\n"
    if summary.remarks:
        yield "### Notes\n"
        yield from _list(summary.remarks, most)


def _broken(summary: Summary, records: Sequence[Record], most: int) -> Iterator[str]:
    if records:
        yield f"### {Heading.BROKEN.value} ({len(records):,})\n"
        for record in records[:most]:
            yield f"{code(record.id)} {prose(record.why or '')}\n"
            told = summary.story(record).items()
            yield "".join(f"- **{name}:** {prose(text, _LONGEST_NOTE)}\n" for name, text in told)
        yield _rest(len(records) - most)


def _case(summary: Summary, record: Record | None, id: str) -> str:
    asked = summary.story(record).get("Input") if record else None
    return f"{prose(asked)}<br>{code(id)}" if asked else code(id)


def _row(summary: Summary, record: Record) -> list[str]:
    """Errors are listed below the table, once each."""
    why = summary.story(record).get("Reason", "") if record.outcome else ""
    case = _case(summary, record, record.id)
    counts = says.counts(record, summary.series_to_show(record))
    return [case, status(record), code(counts), prose(why)]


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
