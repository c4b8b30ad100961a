"""The summary as lines of ASCII furniture around users' text, each with a colour or none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import NamedTuple, get_args

from rich.box import Box
from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate import BaselineCheck
from deepeval_multirun.records import Kind, Record
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.headings import STANDINGS, WORDS, Heading, status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Early

_MOST_LISTED = 25
_MOST_CAUSES = 3
_COLOURS = {"PASSED": "green", "FAILED": "red", "BROKEN": "red", "ERROR": "red"}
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

    def summary(self, summary: Summary) -> list[Line]:
        lines = self.alerts(summary)
        of_kind = {kind: [r for r in summary.records if r.kind == kind] for kind in get_args(Kind)}
        if of_kind["reruns"]:
            lines += [Line(), *self._reruns(of_kind["reruns"])]
        if of_kind["rate"]:
            lines += [Line(), *self._rates(of_kind["rate"])]
        if of_kind["votes"]:
            lines += [Line(), *self._votes(summary, of_kind["votes"])]
        if panel := summary.panel:
            rows = map(Row, says.judge_table(panel))
            lines += [Line(), Line(says.panel_headline(panel)), *self.table(rows, indent="  ")]
        if summary.spent:
            lines.append(Line(f"Spent: {summary.spent}"))
        lines += self.some(summary.remarks, "yellow", 2_000)
        return lines if lines and lines[0].text else lines[1:]

    def alerts(self, summary: Summary) -> list[Line]:
        """What a reader must see, even where nothing else of the run is shown."""
        alerts = self.some(summary.alerts, "red", 500)
        if not summary.standings:
            return alerts
        red = any(status(each) in ("BROKEN", "FAILED", "ERROR") for each in summary.cases)
        lines = [Line(summary.standings, "red" if red or alerts else None), *alerts]
        for title, listed in summary.sections(summary.cases).items():
            lines += self._section(summary, title, listed) if title in STANDINGS else []
        return lines

    def gate(self, comparison: BaselineCheck) -> Iterator[Line]:
        yield Line(says.gate_headline(comparison), _colour(says.gate_status(comparison)))
        for each in comparison.regressions:
            yield Line(f"  REGRESSION {self.safe(each.id)}: {says.drop(each)}", "red")
        yield from (Line(self.safe(note, 2_000), "yellow") for note in comparison.notes)

    def safe(self, text: str, limit: int = 300) -> str:
        line = one_line(text, limit)
        return line.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def some(self, texts: Sequence[str], colour: str, limit: int) -> list[Line]:
        return [*(Line(self.safe(t, limit), colour) for t in texts[:_MOST_LISTED]), *_rest(texts)]

    def _reruns(self, records: Sequence[Record]) -> Iterator[Line]:
        passed: list[Row] = []
        failed: list[Row] = []
        hides_a_count = False
        for record in sorted(records, key=lambda record: record.id):
            (runs,) = record.series
            needed = runs.rule.needed if isinstance(runs.rule, Early) else None
            hides_a_count |= needed not in (None, runs.n)
            cell = f"{runs.k} / {needed}" if needed else f"{runs.k} of {runs.n}"
            (passed if record.passed else failed).append(_row(record, cell))
        head = Row(["Test", "Passed", "Result"])
        total = ["Total", f"{len(passed)} / {len(records)}", f"{len(passed) / len(records):.1%}"]
        between = [Row(["FAILED TESTS"], "red")] if failed else []
        yield from self.table([head, None, *passed, *between, *failed, None, Row(total)])
        if unjudged := sum(record.outcome is None for record in records):
            yield Line(f"{plural(unjudged, 'test')} had no verdict, and did not count as passed.")
        if hides_a_count:
            yield Line("A test's passes are shown over the passes that it needed, not its runs.")

    def _rates(self, records: Sequence[Record]) -> Iterator[Line]:
        def row(record: Record) -> Row:
            (samples,) = record.series
            needed = f"> {samples.threshold * 100:g}%" if samples.threshold else ""
            lost = f" ({plural(len(samples.errors), 'error')})" if samples.errors else ""
            return _row(record, f"{samples.k} / {samples.n}{lost}", says.interval(samples), needed)

        yield Line(f"Rates: {says.headline(says.totals_of(records))}")
        head = Row(["Case", "Passed", "True rate", "Needed", "Result"])
        yield from self.table([head, None, *map(row, records)])

    def _votes(self, summary: Summary, records: Sequence[Record]) -> Iterator[Line]:
        votes = plural(sum(map(_votes_cast, records)), "vote")
        yield Line(f"Votes: {says.headline(says.totals_of(records))}; {votes}")
        if inner := sum(bool(record.run) for record in records):
            yield Line(
                f"  {inner:,} of them within runs of rerun tests, where only the test counts"
            )
        for title, listed in summary.sections(records).items():
            yield from () if title in STANDINGS else self._section(summary, title, listed)

    def _section(self, summary: Summary, title: Heading, listed: list[Record]) -> Iterator[Line]:
        yield Line(f"{title.value} ({len(listed):,}):")
        if title in (Heading.BROKEN, Heading.MUST_PASS):
            for record in listed[:_MOST_LISTED]:
                yield Line(f"  {self.safe(record.id)}", "red")
                story = (f"{name}: {text}" for name, text in summary.story(record).items())
                yield from (Line(f"    {self.safe(t, 500)}") for t in (record.why, *story) if t)
        else:
            rows = [
                row for record in listed[:_MOST_LISTED] for row in _metric_rows(summary, record)
            ]
            yield from self.table(rows, indent="  ")
        yield from _rest(listed)
        for cause in summary.causes(listed)[:_MOST_CAUSES] if title is Heading.ERROR else ():
            yield Line(f"  Cause: {self.safe(cause)}")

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


def _votes_cast(record: Record) -> int:
    return sum(series.n for output in record.separately_voted_outputs for series in output.series)


def _rest(listed: Sized) -> list[Line]:
    more = len(listed) - _MOST_LISTED
    return [Line(f"  and {more:,} more; the HTML report has them all")] if more > 0 else []


def _colour(word: str) -> str:
    return _COLOURS.get(word, "yellow")


def _row(record: Record, *cells: str) -> Row:
    return Row([record.id, *cells, status(record)], _colour(status(record)))


def _metric_rows(summary: Summary, record: Record) -> Iterator[Row]:
    """The first row is the case's. Each further metric is marked unless it passed."""
    shown = summary.series_to_show(record)
    yield _row(record, says.count_of(record, shown[0]) if shown else "")
    for series in shown[1:]:
        word = WORDS[series.outcome]
        yield Row(["", says.count_of(record, series), word.replace("PASSED", "")], _colour(word))
