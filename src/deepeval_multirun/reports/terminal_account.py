"""The account of a run, as lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from deepeval_multirun.core.text import one_line, plural, shortened, some_of
from deepeval_multirun.records import Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.account.asides import Listing
from deepeval_multirun.reports.account.problems import Problem, Problems
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Row, Terminal
from deepeval_multirun.stats.rules import Early

T = TypeVar("T")

_MOST_PROBLEMS = 10
_MOST_LISTED = 5
_MOST_NOTES = 15
_LONGEST_INPUT = 60
_LONGEST_TEXT = 500
_WITH_VERBOSE = 20_000
_LONGEST_NOTE = 10_000_000


class TerminalAccount:
    def __init__(self, summary: Summary, terminal: Terminal, *, verbose: bool = False) -> None:
        """With `verbose`, no list is cut."""
        self._summary, self._account = summary, Account.of(summary)
        self._terminal, self._verbose = terminal, verbose

    def lines(self, before_the_cost: Sequence[str] = ()) -> list[Line]:
        """`before_the_cost` is for this terminal alone, such as which files were written."""
        account = self._account
        lines = [Line(self._terminal.safe(account.headline), "red" if account.is_red else "green")]
        for problems in account.problems:
            lines += self._problems(problems)
        asides = list(self._asides())
        asides += (self._line(text, limit=_LONGEST_NOTE) for text in before_the_cost)
        asides += [self._line(account.cost)] if account.cost else []
        return [*lines, Line(), *asides] if account.is_red and asides else lines + asides

    def _problems(self, problems: Problems) -> Iterator[Line]:
        for problem in self._first(problems.each, _MOST_PROBLEMS):
            yield Line()
            yield from self._problem(problems.title, problem)
        yield from self._rest(problems.each, _MOST_PROBLEMS, indent="")
        if problems.advice:
            yield from [Line()] if len(problems.each) > 1 else []  # It is for them all.
            advice = f"What to do: {problems.advice} {problems.command or ''}"
            yield self._line(advice, limit=_LONGEST_NOTE)

    def _problem(self, title: str | None, problem: Problem) -> Iterator[Line]:
        if not title:
            yield self._line(problem.why, colour="red", limit=_WITH_VERBOSE)
        else:
            names = some_of(problem.names, len(problem.names) if self._verbose else _MOST_LISTED)
            yield self._line(f"{title}: {names}", colour="red", limit=_LONGEST_NOTE)
            yield self._line(problem.why, "  ", limit=2_000)
        for name, text in problem.evidence:
            text = shortened(text, _WITH_VERBOSE if self._verbose else _LONGEST_TEXT)
            yield self._line(f"{name}: {text}", "  ", limit=_LONGEST_NOTE)

    def _asides(self) -> Iterator[Line]:
        summary, account = self._summary, self._account
        marked = [record for record in summary.cases if record.kind == "reruns"]
        if marked and not summary.has_baseline:
            yield from self._table_of(marked)
        for listing in account.listings:
            yield from self._listing(listing)
        for note in self._first(account.notes, _MOST_NOTES):
            text = note.in_full() if self._verbose else note.in_brief(more="; -v lists them all")
            yield self._line(text, colour="yellow", limit=_LONGEST_NOTE if note.names else 4_000)
        yield from self._rest(account.notes, _MOST_NOTES, indent="")
        # In CI the same advice in every run would be noise, and so it would beside a failure.
        if self._verbose or not (summary.has_baseline or account.is_red):
            if panel := summary.panel:
                yield Line(phrases.panel_headline(panel))
                yield from self._terminal.table(map(Row, phrases.judge_table(panel)), indent="  ")
            yield from (self._line(tip, colour="yellow", limit=2_000) for tip in account.tips)

    def _listing(self, listing: Listing) -> Iterator[Line]:
        yield Line(f"{listing.title} ({len(listing.cases):,}):", "yellow")
        for case in self._first(listing.cases, _MOST_LISTED):
            asked = " ".join((case.input or "").split())
            asked = shortened(asked, _LONGEST_TEXT if self._verbose else _LONGEST_INPUT)
            name = one_line(case.id) + (f' ("{asked}")' if asked else "")
            yield self._line(f"{name}: {case.detail}" if case.detail else name, "  ", limit=2_000)
        yield from self._rest(listing.cases, _MOST_LISTED, indent="  ")

    def _table_of(self, marked: Sequence[Record]) -> Iterator[Line]:
        """The table of marked tests, as llm-flaky has it."""
        passed: list[Row] = []
        failed: list[Row] = []
        hides_a_count = False
        for record in sorted(marked, key=lambda record: record.id):
            (runs,) = record.series
            needed = runs.rule.needed if isinstance(runs.rule, Early) else None
            hides_a_count |= needed not in (None, runs.n)
            count = f"{runs.k} / {needed}" if needed else f"{runs.k} of {runs.n}"
            row = Row(
                [record.id, count, Status.of(record).name], "green" if record.passed else "red"
            )
            (passed if record.passed else failed).append(row)
        head = Row(["Test", "Passed", "Result"])
        total = Row(["Total", f"{len(passed)} / {len(marked)}", f"{len(passed) / len(marked):.1%}"])
        between = [Row(["FAILED TESTS"], "red")] if failed else []
        yield from self._terminal.table([head, None, *passed, *between, *failed, None, total])
        if unjudged := sum(record.outcome is None for record in marked):
            yield Line(f"{plural(unjudged, 'test')} had no verdict, and did not count as passed.")
        if hides_a_count:
            yield Line("A test's passes are shown over the passes that it needed, not its runs.")

    def _first(self, items: Sequence[T], most: int) -> Sequence[T]:
        return items if self._verbose else items[:most]

    def _rest(self, items: Sequence[object], most: int, indent: str) -> Iterator[Line]:
        if more := len(items) - len(self._first(items, most)):
            yield Line(f"{indent}and {more:,} more; -v lists them all")

    def _line(
        self, text: str, indent: str = "", colour: str | None = None, limit: int = _LONGEST_TEXT
    ) -> Line:
        limit = max(limit, _WITH_VERBOSE) if self._verbose else limit
        return Line(indent + self._terminal.safe(text, limit), colour)
