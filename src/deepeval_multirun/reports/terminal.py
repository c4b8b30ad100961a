"""Provides the lines and tables from which every report for a terminal is built.

A report is a list of `Line`s, which pytest or a command prints. All decoration is ASCII, so that
any terminal or CI log can show it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.box import Box
from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from deepeval_multirun.core.text import one_line

_MAX_LISTED = 25
_MAX_CELL_LENGTH = 2_000
_ELLIPSIS = "..."
# Of the eight lines of a rich box, the fifth is drawn between sections. The others stay blank.
_BOX_WITH_ONLY_RULES = Box("    \n" * 4 + " -- \n" + "    \n" * 3, ascii=True)


class Line(NamedTuple):
    """One line to print. `Line()` is a blank one."""

    text: str = ""
    colour: str | None = None


class Row(NamedTuple):
    """One row of a table."""

    cells: Sequence[str]
    colour: str | None = None


class _Cell:
    """A table cell for rich that keeps to one line, and whose text is never read as markup."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(0, cell_len(self._text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield Text(_fit_to_width(self._text, options.max_width), no_wrap=True)


def _fit_to_width(text: str, width: int) -> str:
    """Drops a pytest node id's path first, and then the middle: the two ends tell tests apart."""
    if cell_len(text) > width and "::" in text:
        text = _ELLIPSIS + text[text.index("::") :]
    if cell_len(text) <= width:
        return text
    room = width - len(_ELLIPSIS)
    # rich can only cut the end of a text, so the tail is cut from the reversed text.
    tail = set_cell_size(text[::-1], max(room, 0) // 2)[::-1]
    head = set_cell_size(text, room - cell_len(tail))
    return head + _ELLIPSIS + tail


class Terminal:
    """Fits text and tables to a terminal of a given width and encoding."""

    def __init__(self, width: int, encoding: str | None) -> None:
        self._width = width
        self._encoding = encoding or "utf-8"

    def safe_line(self, text: str, limit: int = 300) -> str:
        """Returns the text as one line of about `limit` characters at most.

        Control characters, and those that the terminal's encoding lacks, are spelled out.
        """
        line = one_line(text, limit)
        return line.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def capped_lines(self, texts: Sequence[str], colour: str, limit: int) -> list[Line]:
        """Returns a line for each of the first texts, and one that counts any others."""
        lines = [Line(self.safe_line(text, limit), colour) for text in texts[:_MAX_LISTED]]
        omitted = len(texts) - len(lines)
        if omitted:
            lines.append(Line(f"  and {omitted:,} more; the HTML report has them all"))
        return lines

    def table(self, rows: Iterable[Row | None], indent: str = "") -> Iterator[Line]:
        """Yields the lines of a table, with a horizontal rule for each row that is None.

        If the table is too wide for the terminal, its widest columns are cut first.
        """
        table = Table.grid(padding=(0, 0, 0, 1))
        table.box = _BOX_WITH_ONLY_RULES
        for row in rows:
            if row is None:
                table.add_section()
            else:
                cells = [_Cell(self.safe_line(cell, _MAX_CELL_LENGTH)) for cell in row.cells]
                table.add_row(*cells, style=row.colour)
        for column in table.columns[1:]:
            column.justify = "right"
        console = Console(width=self._width - len(indent) - 1, legacy_windows=False)
        for segments in console.render_lines(table, pad=False):
            text = indent + "".join(segment.text for segment in segments)
            styles = (segment.style for segment in segments if segment.style)
            colour = next((style.color.name for style in styles if style.color), None)
            yield Line(text.rstrip(), colour)
