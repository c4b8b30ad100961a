"""Lays out the account of a run as lines for a terminal, which pytest and the commands print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from deepeval_multirun.core.text import list_first_few, one_line, plural, shortened
from deepeval_multirun.records import Record
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.account import Account
from deepeval_multirun.reports.account.asides import Listing
from deepeval_multirun.reports.account.problems import Problem, ProblemGroup
from deepeval_multirun.reports.status import Status
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Row, Terminal
from deepeval_multirun.stats.rules import Early

T = TypeVar("T")

# How many items of a list are shown without -v.
_MAX_PROBLEMS = 10
_MAX_LISTED_CASES = 5
_MAX_NOTES = 15

# How many characters of a text are shown.
_MAX_INPUT_LENGTH = 60
_MAX_TEXT_LENGTH = 500
_MAX_SENTENCE_LENGTH = 2_000
_MAX_NOTE_LENGTH = 4_000
_MAX_VERBOSE_LENGTH = 20_000
_UNLIMITED = 10_000_000

_INDENT = "  "


class TerminalReport:
    """The account of a run for one terminal. With `verbose`, no list is cut short."""

    def __init__(self, summary: Summary, terminal: Terminal, *, verbose: bool = False) -> None:
        self._summary = summary
        self._account = Account(summary)
        self._terminal = terminal
        self._verbose = verbose

    def lines(self, messages: Sequence[str] = ()) -> list[Line]:
        """Returns the whole report.

        `messages` are the caller's own, such as which files were written. They go before the cost.
        """
        account = self._account
        lines = [
            Line(self._terminal.safe_line(account.headline), "red" if account.is_red else "green")
        ]
        for group in account.problem_groups:
            lines += self._problem_group(group)

        ending = list(self._asides())
        ending += [self._line(message, limit=_UNLIMITED) for message in messages]
        if account.cost:
            ending.append(self._line(account.cost))
        if account.is_red and ending:
            lines.append(Line())
        return lines + ending

    def _problem_group(self, group: ProblemGroup) -> Iterator[Line]:
        for problem in self._first(group.problems, _MAX_PROBLEMS):
            yield Line()
            yield from self._problem(group.title, problem)
        yield from self._and_more(group.problems, _MAX_PROBLEMS)
        if group.advice:
            if len(group.problems) > 1:
                yield Line()  # The gap shows that the advice is not only for the last problem.
            yield self._line(f"What to do: {group.advice} {group.command or ''}", limit=_UNLIMITED)

    def _problem(self, title: str | None, problem: Problem) -> Iterator[Line]:
        if title:
            max_names = len(problem.names) if self._verbose else _MAX_LISTED_CASES
            heading = f"{title}: {list_first_few(problem.names, max_names)}"
            yield self._line(heading, colour="red", limit=_UNLIMITED)
            yield self._line(problem.explanation, indent=_INDENT, limit=_MAX_SENTENCE_LENGTH)
        else:
            yield self._line(problem.explanation, colour="red", limit=_MAX_VERBOSE_LENGTH)
        max_length = _MAX_VERBOSE_LENGTH if self._verbose else _MAX_TEXT_LENGTH
        for evidence in problem.evidence:
            text = shortened(evidence.text, max_length)
            yield self._line(f"{evidence.title}: {text}", indent=_INDENT, limit=_UNLIMITED)

    def _asides(self) -> Iterator[Line]:
        """Yields what did not make the run red: tables, listings, notes and tips."""
        marked_tests = [case for case in self._summary.cases if case.kind == "reruns"]
        if marked_tests and not self._summary.has_baseline:
            yield from self._marked_tests_table(marked_tests)
        for listing in self._account.listings:
            yield from self._listing(listing)
        yield from self._notes()
        if self._verbose or self._account.shows_tips_by_default:
            yield from self._panel_and_tips()

    def _listing(self, listing: Listing) -> Iterator[Line]:
        yield Line(f"{listing.title} ({len(listing.cases):,}):", "yellow")
        max_input_length = _MAX_TEXT_LENGTH if self._verbose else _MAX_INPUT_LENGTH
        for case in self._first(listing.cases, _MAX_LISTED_CASES):
            text = one_line(case.id)
            input_on_one_line = " ".join((case.input or "").split())
            if input_on_one_line:
                text += f' ("{shortened(input_on_one_line, max_input_length)}")'
            if case.detail:
                text += f": {case.detail}"
            yield self._line(text, indent=_INDENT, limit=_MAX_SENTENCE_LENGTH)
        yield from self._and_more(listing.cases, _MAX_LISTED_CASES, indent=_INDENT)

    def _notes(self) -> Iterator[Line]:
        for note in self._first(self._account.notes, _MAX_NOTES):
            text = note.in_full() if self._verbose else note.in_brief("; -v lists them all")
            limit = _UNLIMITED if note.names else _MAX_NOTE_LENGTH
            yield self._line(text, colour="yellow", limit=limit)
        yield from self._and_more(self._account.notes, _MAX_NOTES)

    def _panel_and_tips(self) -> Iterator[Line]:
        if panel := self._summary.panel:
            yield Line(phrases.panel_headline(panel))
            yield from self._terminal.table(map(Row, phrases.judge_table(panel)), indent=_INDENT)
        for tip in self._account.tips:
            yield self._line(tip, colour="yellow", limit=_MAX_SENTENCE_LENGTH)

    def _marked_tests_table(self, tests: Sequence[Record]) -> Iterator[Line]:
        """Yields the table of marked tests, in the layout that users of llm-flaky know."""
        tests = sorted(tests, key=lambda test: test.id)
        passed = [_marked_test_row(test) for test in tests if test.passed]
        failed = [_marked_test_row(test) for test in tests if not test.passed]
        rows = [Row(["Test", "Passed", "Result"]), None, *passed]
        if failed:
            rows += [Row(["FAILED TESTS"], "red"), *failed]
        total = Row(["Total", f"{len(passed)} / {len(tests)}", f"{len(passed) / len(tests):.1%}"])
        yield from self._terminal.table([*rows, None, total])

        without_verdict = sum(test.outcome is None for test in tests)
        if without_verdict:
            count = plural(without_verdict, "test")
            yield Line(f"{count} had no verdict, and did not count as passed.")
        if any(_passes_needed(test) not in (None, test.series[0].n) for test in tests):
            yield Line("A test's passes are shown over the passes that it needed, not its runs.")

    def _first(self, items: Sequence[T], max_items: int) -> Sequence[T]:
        """Returns the items to show: the first few, or all of them with `verbose`."""
        return items if self._verbose else items[:max_items]

    def _and_more(
        self, items: Sequence[object], max_items: int, indent: str = ""
    ) -> Iterator[Line]:
        """Yields a line that counts the items that `_first` left out, if there are any."""
        omitted = len(items) - len(self._first(items, max_items))
        if omitted:
            yield Line(f"{indent}and {omitted:,} more; -v lists them all")

    def _line(
        self,
        text: str,
        *,
        indent: str = "",
        colour: str | None = None,
        limit: int = _MAX_TEXT_LENGTH,
    ) -> Line:
        """Returns the text as a line that is safe to print. `verbose` raises a low `limit`."""
        if self._verbose:
            limit = max(limit, _MAX_VERBOSE_LENGTH)
        return Line(indent + self._terminal.safe_line(text, limit), colour)


def _marked_test_row(test: Record) -> Row:
    (runs,) = test.series
    needed = _passes_needed(test)
    count = f"{runs.k} / {needed}" if needed else f"{runs.k} of {runs.n}"
    return Row([test.id, count, Status.of_record(test).name], "green" if test.passed else "red")


def _passes_needed(test: Record) -> int | None:
    """Returns how many runs of a marked test must pass, or None if its rule has no such number."""
    (runs,) = test.series
    return runs.rule.needed if isinstance(runs.rule, Early) else None
