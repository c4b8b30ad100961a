"""The summary as lines of ASCII furniture around users' text, each with a colour or none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from deepeval_multirun.analysis.totals import overall_stats
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate import BaselineCheck
from deepeval_multirun.records import Record
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Early, Outcome

_MOST_LISTED = 25
_NARROWEST_ID = 16
_COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.INCONCLUSIVE: "yellow", None: "red"}


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None


class Row(NamedTuple):
    cells: Sequence[str]
    colour: str | None = None


class Terminal:
    def __init__(self, width: int, encoding: str | None) -> None:
        self._width, self._encoding = width, encoding or "utf-8"

    def summary(self, summary: Summary) -> list[Line]:
        lines: list[Line] = []
        for kind, section in (
            ("reruns", self._reruns),
            ("rate", self._rates),
            ("votes", self._votes),
        ):
            if records := [record for record in summary.records if record.kind == kind]:
                lines += [Line(), *section(records)]
        if summary.totals["total_requests"]:
            lines.append(Line(f"Spent: {says.spending(summary.totals)}"))
        lines += [Line(self.safe(remark, 2_000), "yellow") for remark in summary.remarks]
        return lines[1:]

    def gate(self, comparison: BaselineCheck) -> Iterator[Line]:
        yield Line(says.gate_headline(comparison), "red" if comparison.regressions else "green")
        for each in comparison.regressions:
            yield Line(f"  REGRESSION {self.safe(each.id)}: {says.drop(each)}", "red")
        yield from (Line(self.safe(note, 2_000), "yellow") for note in comparison.notes)

    def safe(self, text: str, limit: int = 300) -> str:
        line = one_line(text, limit)
        return line.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _reruns(self, records: Sequence[Record]) -> Iterator[Line]:
        def row(record: Record) -> Row:
            (runs,) = record.series
            of = f"/ {runs.rule.needed}" if isinstance(runs.rule, Early) else f"of {runs.n}"
            return _row(record, f"{runs.k} {of}")

        ordered = sorted(records, key=lambda record: record.id)
        passed = [row(record) for record in ordered if record.passed]
        failed = [row(record) for record in ordered if not record.passed]
        total = Row(
            ["Total", f"{len(passed)} / {len(records)}", f"{len(passed) / len(records):.1%}"]
        )
        heading = [Row(["FAILED TESTS", "", ""], "red")] if failed else []
        head = Row(["Test", "Passed", "Result"])
        return self._table([head, None, *passed, *heading, *failed, None, total])

    def _rates(self, records: Sequence[Record]) -> Iterator[Line]:
        def row(record: Record) -> Row:
            (samples,) = record.series
            needed = f"> {samples.threshold * 100:g}%" if samples.threshold else ""
            return _row(record, f"{samples.k} / {samples.n}", says.interval(samples), needed)

        yield Line(f"Rates: {says.headline(overall_stats(records))}")
        head = Row(["Case", "Passed", "True rate", "Needed", "Result"])
        yield from self._table([head, None, *map(row, records)])

    def _votes(self, records: Sequence[Record]) -> Iterator[Line]:
        votes = sum(series.n for record in records for series in record.series)
        yield Line(f"Votes: {says.headline(overall_stats(records))}; {plural(votes, 'vote')}")
        doubtful = [record for record in records if says.needs_review(record)]
        others = [r for r in records if not (r.passed or r.run or says.needs_review(r))]
        for title, listed in (
            ("Failed clearly", [record for record in others if record.outcome]),
            ("No verdict", [record for record in others if not record.outcome]),
            ("Low confidence, to review", doubtful),
        ):
            if listed:
                yield Line(f"{title} ({len(listed):,}):")
                rows = [row for record in listed[:_MOST_LISTED] for row in _metric_rows(record)]
                yield from self._table(rows, indent="  ")
            if len(listed) > _MOST_LISTED:
                yield Line(
                    f"  and {len(listed) - _MOST_LISTED:,} more; the HTML report has them all"
                )

    def _table(self, rows: Sequence[Row | None], indent: str = "") -> Iterator[Line]:
        """The first column gives way to the others. None draws a rule."""
        room = self._width - len(indent) - 1
        cells = {
            index: [
                self.safe(row.cells[0], 2_000),
                *(_fit(self.safe(c), room // 2) for c in row.cells[1:]),
            ]
            for index, row in enumerate(rows)
            if row
        }
        longest, *widths = (
            max(map(cell_len, column)) for column in zip(*cells.values(), strict=True)
        )
        rest = sum(widths) + 2 * len(widths)
        first = min(longest, max(room - rest, _NARROWEST_ID))
        for index, row in enumerate(rows):
            if row is None:
                yield Line(indent + "-" * min(first + rest, room))
                continue
            name, *others = cells[index]
            padded = (" " * (w - cell_len(c) + 2) + c for c, w in zip(others, widths, strict=True))
            text = indent + set_cell_size(_fit(name, first), first) + "".join(padded)
            yield Line(text.rstrip(), row.colour)


def _row(record: Record, *cells: str) -> Row:
    return Row([record.id, *cells, says.word(record.outcome)], _COLOURS[record.outcome])


def _metric_rows(record: Record) -> list[Row]:
    """A row for each notable metric. The first also has the case's id and verdict."""
    first, *others = says.counts(record) or [""]
    return [
        _row(record, first),
        *(Row(["", each, ""], _COLOURS[record.outcome]) for each in others),
    ]


def _fit(text: str, width: int) -> str:
    """Gives up a node id's path first, then its middle: the two ends tell tests apart."""
    width = max(width, len("INCONCLUSIVE"))
    if cell_len(text) > width and "::" in text:
        text = "..." + text[text.index("::") :]
    if cell_len(text) <= width:
        return text
    tail = (width - 3) // 2
    return set_cell_size(text, width - 3 - tail) + "..." + set_cell_size(text[::-1], tail)[::-1]
