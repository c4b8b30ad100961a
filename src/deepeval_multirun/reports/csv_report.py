"""Writes the records of a run as CSV, in which no cell can become a spreadsheet's formula.

`analysis/rows.py` defines the columns and makes the rows.
"""

from __future__ import annotations

import csv
import io

from deepeval_multirun.analysis.rows import COLUMNS, rows_of
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import printable
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.labels import SPREADSHEET_GUARD

_MAX_CELL_LENGTH = 32_000  # Excel's cells hold 32,767 characters.
# A leading apostrophe is escaped too, so that removing one always gives the text back.
_PREFIXES_TO_ESCAPE = ("=", "+", "-", "@", "'")


def render_csv(summary: Summary, level: str = "metric") -> str:
    """Returns a table with one row for each case, metric or vote, as `level` says."""
    level = UserValue("level", level).choice(list(COLUMNS))
    table = io.StringIO()
    table.write("\N{BYTE ORDER MARK}")  # Without it, Excel reads UTF-8 as the system's code page.
    writer = csv.writer(table)
    writer.writerow(COLUMNS[level])
    for row in rows_of(summary.records, level):
        cells = {column: _escape_cell(value) for column, value in row.items()}
        # A spreadsheet would rewrite a fingerprint that looks like a number, and a label given in
        # that row would then match no output.
        escaped_fingerprint = f"'{row['fingerprint']}"
        if SPREADSHEET_GUARD.match(escaped_fingerprint):
            cells["fingerprint"] = escaped_fingerprint
        writer.writerow(cells.values())
    return table.getvalue()


def _escape_cell(value: object) -> object:
    """Puts an apostrophe before a text that a spreadsheet would take for a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value, _MAX_CELL_LENGTH)
    if value.lstrip().startswith(_PREFIXES_TO_ESCAPE):
        return f"'{text}"
    return text
