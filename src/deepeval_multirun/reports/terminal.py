"""The summary as lines of ASCII furniture around users' text, each with a colour or none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from deepeval_multirun.analysis.panel import PanelFigures
from deepeval_multirun.core.text import one_line, plural
from deepeval_multirun.gate import BaselineCheck
from deepeval_multirun.records import Record, Series
from deepeval_multirun.reports import summary as says
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.stats.rules import Early, Outcome

_MOST_LISTED = 25
_MOST_CAUSES = 3
_NARROWEST_ID = 16
_COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.INCONCLUSIVE: "yellow", None: "red"}
_GROUPS = _FAILED, _UNDECIDED, _DOUBTFUL, _SETTLED, _ADVISORY, _SKIPPED = (
    "Failed clearly",
    "No verdict",
    "Low confidence, to review",
    "Settled by a person",
    "Advisory, so no test fails",
    "Skipped",
)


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
        lines = [Line(), *alerts] if (alerts := self.alerts(summary)) else []
        for kind, section in (
            ("reruns", self._reruns),
            ("rate", self._rates),
            ("votes", self._votes),
        ):
            if records := [record for record in summary.records if record.kind == kind]:
                lines += [Line(), *section(records)]
        if summary.panel:
            lines += [Line(), *self._panel(summary.panel)]
        if summary.spent:
            lines.append(Line(f"Spent: {summary.spent}"))
        lines += self._some(summary.remarks, "yellow", 2_000)
        return lines if lines and lines[0].text else lines[1:]

    def alerts(self, summary: Summary) -> list[Line]:
        return self._some(summary.alerts, "red", 300)

    def gate(self, comparison: BaselineCheck) -> Iterator[Line]:
        yield Line(says.gate_headline(comparison), _COLOURS[says.gate_outcome(comparison)])
        for each in comparison.regressions:
            yield Line(f"  REGRESSION {self.safe(each.id)}: {says.drop(each)}", "red")
        yield from (Line(self.safe(note, 2_000), "yellow") for note in comparison.notes)

    def safe(self, text: str, limit: int = 300) -> str:
        line = one_line(text, limit)
        return line.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _some(self, texts: Sequence[str], colour: str, limit: int) -> list[Line]:
        return [*(Line(self.safe(t, limit), colour) for t in texts[:_MOST_LISTED]), *_rest(texts)]

    def _panel(self, panel: PanelFigures) -> Iterator[Line]:
        yield Line(says.panel_headline(panel))
        rows = (Row(says.judge_cells(judge)) for judge in panel.judges)
        yield from self.table([Row(says.JUDGE_COLUMNS), *rows], indent="  ")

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
        yield from self.table([head, None, *passed, *heading, *failed, None, total])
        if any(_hides_a_count(record.series[0]) for record in records):
            yield Line("A test's passes are shown over the passes that it needed, not its runs.")

    def _rates(self, records: Sequence[Record]) -> Iterator[Line]:
        def row(record: Record) -> Row:
            (samples,) = record.series
            needed = f"> {samples.threshold * 100:g}%" if samples.threshold else ""
            return _row(record, f"{samples.k} / {samples.n}", says.interval(samples), needed)

        yield Line(f"Rates: {says.headline(says.totals_of(records))}")
        head = Row(["Case", "Passed", "True rate", "Needed", "Result"])
        yield from self.table([head, None, *map(row, records)])

    def _votes(self, records: Sequence[Record]) -> Iterator[Line]:
        votes = plural(sum(map(_votes_cast, records)), "vote")
        yield Line(f"Votes: {says.headline(says.totals_of(records))}; {votes}")
        if inner := sum(bool(record.run) for record in records):
            yield Line(
                f"  {inner:,} of them within runs of rerun tests, where only the test counts"
            )
        groups: dict[str | None, list[Record]] = {title: [] for title in _GROUPS}
        for record in records:
            groups.get(_group(record), []).append(record)
        for title, listed in groups.items():
            if listed:
                yield Line(f"{title} ({len(listed):,}):")
                rows = [row for record in listed[:_MOST_LISTED] for row in _metric_rows(record)]
                yield from self.table(rows, indent="  ")
                yield from _rest(listed)
                yield from self._causes(listed if title == _UNDECIDED else ())

    def _causes(self, records: Sequence[Record]) -> Iterator[Line]:
        errors = Counter(e for record in records for each in record.series for e in each.errors)
        for error, _ in errors.most_common(_MOST_CAUSES):
            yield Line(f"  Cause: {self.safe(error)}")

    def table(self, rows: Sequence[Row | None], indent: str = "") -> Iterator[Line]:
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


def _hides_a_count(runs: Series) -> bool:
    return isinstance(runs.rule, Early) and runs.n != runs.rule.needed


def _group(record: Record) -> str | None:
    """The one list that a voted case is in, if any."""
    own = not record.run  # One run of a rerun test may fail without failing anything.
    advisory = (record.advisory and says.failed(record)) or (
        record.passed and any(s.advisory and s.outcome is Outcome.FAIL for s in record.series)
    )
    claims = (
        (own and says.undecided(record), _UNDECIDED),
        (says.needs_review(record), _DOUBTFUL),
        (own and record.outcome is None, _SKIPPED),
        (own and advisory, _ADVISORY),
        (own and record.settled, _SETTLED),
        (own and says.failed(record), _FAILED),
    )
    return next((title for holds, title in claims if holds), None)


def _votes_cast(record: Record) -> int:
    """An output that an application repeated was judged once."""
    outputs = {each.fingerprint: each for each in record.voted_outputs}.values()
    return sum(series.n for output in outputs for series in output.series)


def _rest(listed: Sized) -> list[Line]:
    more = len(listed) - _MOST_LISTED
    return [Line(f"  and {more:,} more; the HTML report has them all")] if more > 0 else []


def _row(record: Record, *cells: str) -> Row:
    harmless = record.skipped or (record.advisory and says.failed(record))
    colour = "yellow" if harmless else _COLOURS[record.outcome]
    return Row([record.id, *cells, says.status(record)], colour)


def _metric_rows(record: Record) -> list[Row]:
    """The first row is the case's. Each further metric is marked unless it passed."""
    shown = [] if record.skipped else says.notable(record)
    rows = [_row(record, says.count_of(record, shown[0]) if shown else "")]
    for series in shown[1:]:
        word = "" if series.outcome is Outcome.PASS else says.word(series.outcome)
        rows.append(Row(["", says.count_of(record, series), word], _COLOURS[series.outcome]))
    return rows


def _fit(text: str, width: int) -> str:
    """Gives up a node id's path first, then its middle: the two ends tell tests apart."""
    width = max(width, len("INCONCLUSIVE"))
    if cell_len(text) > width and "::" in text:
        text = "..." + text[text.index("::") :]
    if cell_len(text) <= width:
        return text
    tail = (width - 3) // 2
    return set_cell_size(text, width - 3 - tail) + "..." + set_cell_size(text[::-1], tail)[::-1]
