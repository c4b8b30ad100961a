"""The rows of a run as CSV, in which no cell can become a spreadsheet's formula."""

from __future__ import annotations

import csv
import io

from deepeval_multirun.analysis.rows import COLUMNS, rows_of
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import printable
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.labels import GUARD

_LONGEST_CELL = 32_000  # Excel's cells hold 32,767 characters.
# A quote is guarded too, so that removing one leading quote always gives the text back.
_GUARDED = ("=", "+", "-", "@", "'")


def render_csv(summary: Summary, level: str = "metric") -> str:
    level = Given("level", level).choice(list(COLUMNS))
    table = io.StringIO()
    table.write("\N{BYTE ORDER MARK}")  # Without it, Excel reads UTF-8 as the system's code page.
    writer = csv.writer(table)
    writer.writerow(COLUMNS[level])
    for row in rows_of(summary.records, level):
        cells = {column: _cell(value) for column, value in row.items()}
        # A label is lost with its fingerprint, if a spreadsheet takes that for a number.
        if GUARD.match(guarded := f"'{row['fingerprint']}"):
            cells["fingerprint"] = guarded
        writer.writerow(cells.values())
    return table.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_GUARDED) + printable(value, _LONGEST_CELL)
