"""Lines of ASCII furniture around users' text, each with a colour or none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import NamedTuple

from rich.box import Box
from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from deepeval_multirun.core.text import one_line

_MOST_LISTED = 25
_ONLY_RULES = Box("    \n" * 4 + " -- \n" + "    \n" * 3, ascii=True)


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None


class Row(NamedTuple):
    cells: Sequence[str]
    colour: str | None = None


class _Cell:
    """Keeps to one line, and is never read as markup."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(0, cell_len(self._text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        """Gives up a node id's path first, then its middle: the two ends tell tests apart."""
        text, width = self._text, options.max_width
        if cell_len(text) > width and "::" in text:
            text = "..." + text[text.index("::") :]
        if cell_len(text) > width:
            tail = set_cell_size(text[::-1], max(width - 3, 0) // 2)[::-1]
            text = set_cell_size(text, width - 3 - cell_len(tail)) + "..." + tail
        yield Text(text, no_wrap=True)


class Terminal:
    def __init__(self, width: int, encoding: str | None) -> None:
        self._width, self._encoding = width, encoding or "utf-8"

    def safe(self, text: str, limit: int = 300) -> str:
        line = one_line(text, limit)
        return line.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def some(self, texts: Sequence[str], colour: str, limit: int) -> list[Line]:
        return [*(Line(self.safe(t, limit), colour) for t in texts[:_MOST_LISTED]), *_rest(texts)]

    def table(self, rows: Iterable[Row | None], indent: str = "") -> Iterator[Line]:
        """None draws a rule. The widest columns give way to the others."""
        table = Table.grid(padding=(0, 0, 0, 1))
        table.box = _ONLY_RULES
        for row in rows:
            if row:
                cells = (_Cell(self.safe(cell, 2_000)) for cell in row.cells)
                table.add_row(*cells, style=row.colour)
            else:
                table.add_section()
        for column in table.columns[1:]:
            column.justify = "right"
        console = Console(width=self._width - len(indent) - 1, legacy_windows=False)
        for line in console.render_lines(table, pad=False):
            colours = (part.style.color.name for part in line if part.style and part.style.color)
            yield Line((indent + "".join(part.text for part in line)).rstrip(), next(colours, None))


def _rest(listed: Sized) -> list[Line]:
    more = len(listed) - _MOST_LISTED
    return [Line(f"  and {more:,} more; the HTML report has them all")] if more > 0 else []
