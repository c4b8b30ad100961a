"""Gathers a session's records, and at its end decides the exit status and writes the reports.

This is where the collector's route ends. It exists only in the controller. Each record goes to the
results file as it arrives. `finish` then applies the minimum pass rate, the must-pass names and the
baseline, any of which can turn a green session red.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun import gate
from deepeval_multirun.analysis.panel import log_identical_votes_advice
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import policy
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.pytest_plugin.session_baseline import SessionBaseline
from deepeval_multirun.pytest_plugin.session_end import SessionEnd
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.reports.terminal_report import TerminalReport
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import as_labels
from deepeval_multirun.storage.results_file import from_line
from deepeval_multirun.storage.results_writer import ResultsWriter, old_file_kept_message

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_REPORT_OPTIONS = (options.HTML, options.MARKDOWN)
_NOTICEABLE_DELAY_SECONDS = 2
_HOW_TO_STOP_RERUNS = (
    "Tests marked llm were rerun. To turn that off: --llm-flaky-exclude-marker=llm"
)


class SessionResults:
    """All the records and notices of one session, and the files and the summary made of them."""

    def __init__(
        self,
        config: pytest.Config,
        min_pass_rate: float | None,
        must_pass: MustPass,
        inventory: Inventory | None,
    ) -> None:
        """Raises a ConfigError, before any test runs, if a path or a baseline cannot be used."""
        self._config = config
        self._min_pass_rate = min_pass_rate
        self._must_pass = must_pass
        self._is_confirming = options.is_confirming(config)
        self._paths = _paths_by_option(config)

        self._baseline: SessionBaseline | None = None
        if inventory:
            self._baseline = SessionBaseline(config, inventory, self._display_path)
        for name in _REPORT_OPTIONS:
            if name in self._paths:
                files.check_writable(self._paths[name], options.flag(name))
        self._writer: ResultsWriter | None = None
        if results_path := self._paths.get(options.RESULTS):
            self._writer = ResultsWriter(results_path, options.flag(options.RESULTS))
            config.add_cleanup(self._writer.release)

        self._records: list[Record] = []
        self._notices: dict[Notice, None] = {}
        """Used as an ordered set."""
        self._terminal_notes: list[str] = []
        """What only the terminal shows, such as what became of a file."""
        self._written_paths: list[str] = []

    # While the tests run.

    def start(self) -> None:
        if self._writer and not self._config.option.collectonly:
            self._writer.start()

    def receive(self, line: str) -> None:
        """Takes a record or a notice, serialized as a line of the results file."""
        self._add(from_line(line))

    def _add(self, record_or_notice: Record | Notice) -> None:
        """Keeps a record or a notice, and appends it to the file. A repeated notice is ignored."""
        if isinstance(record_or_notice, Record):
            self._records.append(record_or_notice)
        elif record_or_notice in self._notices:
            return
        else:
            self._notices[record_or_notice] = None
        if writer := self._writer:
            with self._errors_as_notices():
                # If the append fails, the writer stays unset and nothing more is written.
                self._writer = None
                writer.append(record_or_notice)
                self._writer = writer

    @contextmanager
    def _errors_as_notices(self) -> Iterator[None]:
        """Notes a ConfigError and goes on. The votes are paid for, and other files may work."""
        try:
            yield
        except ConfigError as error:
            self._add(Notice(f"ERROR: {error}", failed=True, about="file"))

    # At the end of the session.

    def finish(self, end: SessionEnd) -> None:
        """Sets the exit status and writes the files.

        A session that only collected, or that stopped before any record or failure, writes no
        reports. If it was interrupted, the old results file keeps the mark that a run started.
        """
        stopped_without_failure = end.was_cut_short and not end.failed_reports
        if self._records or not (stopped_without_failure or self._config.option.collectonly):
            self._decide_exit_status(end)
            self._note_excused_tests(end)
            self._write_files()
            if hint := delay_hint(self._records, end.seconds):
                self._terminal_notes.append(hint)
            self._fail_on_file_errors(end.session)
        # This comes last, as the steps above may have changed the exit status.
        if self._writer and end.nothing_went_wrong and not self._records:
            self._writer.withdraw()

    def _decide_exit_status(self, end: SessionEnd) -> None:
        """Applies the minimum pass rate, the must-pass names and the baseline."""
        session = end.session
        for notice in end.notices(self._records):
            self._add(notice)
        log_identical_votes_advice(self._records)
        if self._min_pass_rate is not None:
            verdict = policy.pass_rate_notice(self._records, self._min_pass_rate)
            self._apply_verdict(session, "min_pass_rate", verdict)
        # A failed must-pass check fails its own test, unless the test catches that or is retried.
        is_green = session.exitstatus == pytest.ExitCode.OK
        if (
            is_green
            and self._must_pass.names
            and (failure := policy.must_pass_notice(self._records))
        ):
            self._apply_verdict(session, "must_pass", failure)
        if self._baseline:
            with self._errors_as_notices():
                self._compare_and_save(session, self._baseline)
        with self._errors_as_notices():
            entries = self._baseline.entries if self._baseline else ()
            self._must_pass.refuse_unknown(self._records, entries)

    def _compare_and_save(self, session: pytest.Session, baseline: SessionBaseline) -> None:
        for verdict in baseline.compare(self._records):
            self._apply_verdict(session, "baseline", verdict)
        if baseline.is_saving:
            self._save_baseline(session, baseline)
        if incomplete := baseline.incompleteness_notice():
            self._apply_verdict(session, "complete", incomplete)

    def _save_baseline(self, session: pytest.Session, baseline: SessionBaseline) -> None:
        obstacle = baseline.reason_not_to_save(self._records, list(self._notices))
        if not obstacle:
            self._terminal_notes += baseline.save(self._records)
            return
        text = f"The baseline was not saved, as {obstacle}."
        if self._is_confirming and self._records and session.exitstatus == pytest.ExitCode.OK:
            # The session's failed cases were excused only so that they could be saved.
            self._apply_verdict(session, "baseline", Notice(text, failed=True, about="baseline"))
        else:
            self._terminal_notes.append(text)

    def _apply_verdict(self, session: pytest.Session, name: str, verdict: Notice) -> None:
        """Records a verdict on the whole session. One that failed turns the session red.

        The failure is also logged as the test `multirun::<name>` where pytest's own totals would
        otherwise show no cause, except by the gate without confirming.
        """
        self._add(verdict)
        if not verdict.failed:
            return
        was_green = session.exitstatus == pytest.ExitCode.OK
        if was_green:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # For compatibility, the gate without confirming sets the exit code and adds no test.
        is_from_plain_gate = name == "baseline" and not self._is_confirming
        if self._min_pass_rate is not None or (was_green and not is_from_plain_gate):
            _log_as_failed_test(session, name, verdict.text)

    def _note_excused_tests(self, end: SessionEnd) -> None:
        """Notes each test with a case that did not pass, yet did not make the session red.

        Such a test may expect the failure, or may never assert on the result.
        """
        red_tests = end.failed_tests
        if any(notice.failed and notice.about == "pass_rate" for notice in self._notices):
            red_tests |= {str(record.test) for record in policy.cases_in_pass_rate(self._records)}
        if self._must_pass.names:
            red_tests |= {str(record.test) for record in self._records if record.broke_must_pass}
        for record in self._records:
            needs_no_excuse = (
                record.passed or record.is_inside_marked_test or record.standing == "KNOWN"
            )
            if not needs_no_excuse and record.test not in red_tests:
                self._add(Notice("Its cases did not fail the run.", record.test, about="excused"))

    def _write_files(self) -> None:
        with self._errors_as_notices():
            self._close_results_file()
        for name in _REPORT_OPTIONS:
            if path := self._paths.get(name):
                with self._errors_as_notices():
                    render = _render_page if name == options.HTML else render_markdown
                    files.write_report(path, render(self._summary()), options.flag(name))
                    self._written_paths.append(self._display_path(path))

    def _close_results_file(self) -> None:
        if not self._writer:
            return
        shown_path = self._display_path(self._paths[options.RESULTS])
        if self._writer.keeps_old_file:
            self._terminal_notes.append(old_file_kept_message(shown_path))
            return
        if CUT_SHORT not in self._notices:
            self._writer.finish()
        self._written_paths.append(shown_path)

    def _fail_on_file_errors(self, session: pytest.Session) -> None:
        errors = [
            notice.text for notice in self._notices if notice.failed and notice.about == "file"
        ]
        if errors:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
            # In the terminal our summary shows the errors, and no test is to blame.
            text = "\n".join(errors)
            _log_as_failed_test(session, "files", text, hidden_from=["terminalreporter"])

    # The terminal summary.

    def print_summary(self, terminalreporter: TerminalReporter) -> None:
        config = self._config
        summary = self._summary()
        terminal = Terminal(config.get_terminal_writer().fullwidth, sys.stdout.encoding)
        notes = self._notes_for_terminal(summary)
        if self._has_account_to_print():
            verbose = config.getoption("verbose", 0) > 0
            lines = TerminalReport(summary, terminal, verbose=verbose).lines(notes)
        else:
            lines = [Line(terminal.safe_line(note, 8_000)) for note in notes]
        if lines:
            terminalreporter.section(options.get_text(config, options.TITLE, "LLM TESTS SUMMARY"))
        for text, colour in lines:
            markup = {colour: True} if colour else {}
            terminalreporter.line(text, **markup)

    def _has_account_to_print(self) -> bool:
        comparison = self._comparison()
        if self._config.getoption(options.NO_SUMMARY):
            # What pytest's own report does not show is printed all the same.
            return comparison is not None or any(not notice.test for notice in self._notices)
        has_remarks = comparison is not None and bool(comparison.notes)
        return bool(self._records or self._notices) or has_remarks

    def _notes_for_terminal(self, summary: Summary) -> list[str]:
        notes = []
        marked_tests = (record for record in self._records if record.kind == "reruns")
        were_rerun = any(record.series[0].n > 1 for record in marked_tests)
        # Without a baseline, `llm` may be only a label, whose user expected no reruns.
        may_be_a_surprise = were_rerun and not (summary.has_baseline or self._is_confirming)
        if may_be_a_surprise and not self._config.getoption(options.NO_SUMMARY):
            notes.append(_HOW_TO_STOP_RERUNS)
        notes += self._terminal_notes
        if self._written_paths:
            notes.append(f"Wrote {', '.join(self._written_paths)}")
        return notes

    def _summary(self) -> Summary:
        return Summary(self._records, self._comparison(), self._notices)

    def _comparison(self) -> gate.BaselineComparison | None:
        return self._baseline.comparison if self._baseline else None

    def _display_path(self, path: Path) -> str:
        """Returns the path relative to where pytest was called, if it lies below that folder."""
        return str(path).removeprefix(f"{self._config.invocation_params.dir}{os.sep}")


def _paths_by_option(config: pytest.Config) -> dict[str, Path]:
    """Returns the path of each file option that is set. Only the two baselines may share one."""
    paths = {}
    for name in options.FILES:
        if path := options.get_path(config, name):
            paths[name] = path
    for first, second in combinations(paths, 2):
        if paths[first] == paths[second] and {first, second} != set(options.BASELINES):
            flags = f"{options.flag(second)} and {options.flag(first)}"
            raise ConfigError(f"{flags} both name {paths[first]}. Give two paths.")
    return paths


def _render_page(summary: Summary) -> str:
    """Renders the HTML page with the session's labels, so that an export from it loses none."""
    labels = None
    with suppress(ConfigError, MultiRunWarning):  # The votes have already reported a bad file.
        labels_setting = Settings.read({}).labels
        if labels_setting is not None:
            labels = as_labels(labels_setting)
    return render_html(summary, labels)


def _log_as_failed_test(
    session: pytest.Session, name: str, text: str, hidden_from: Sequence[str] = ()
) -> None:
    """Logs a failure of the session as one more test, so that pytest's totals and JUnit show it.

    `hidden_from` names further plugins that are not to hear of it.
    """
    session.testscollected += 1
    plugins = session.config.pluginmanager
    # --last-failed would look for this test for ever, and the collector would count it twice.
    plugin_names = ("lfplugin", "multirun-collector", *hidden_from)
    left_out = [plugins.get_plugin(plugin_name) for plugin_name in plugin_names]
    log_report = plugins.subset_hook_caller("pytest_runtest_logreport", left_out)
    node_id = f"multirun::{name}"
    location = ("multirun", 0, name)
    log_report(report=pytest.TestReport(node_id, location, {}, "failed", text, "call"))
    log_report(report=pytest.TestReport(node_id, location, {}, "passed", None, "teardown"))


def delay_hint(records: Iterable[Record], session_seconds: float) -> str | None:
    """Returns a hint to turn off the delay between votes, if that took most of the session."""
    waited = _seconds_spent_in_delay(records)
    if waited < max(session_seconds / 2, _NOTICEABLE_DELAY_SECONDS):
        return None
    return (
        f"About {waited:,.0f} of this run's {session_seconds:,.0f} seconds were the delay between "
        "votes. If your provider's limits allow it, set MULTIRUN_RATE_LIMIT_DELAY=0."
    )


def _seconds_spent_in_delay(records: Iterable[Record]) -> float:
    """Estimates the total wait. Cases that waited side by side are counted once."""
    waits = []
    for record in records:
        for output in (record, *record.samples):
            if output.origin and output.delayed:
                end_time = datetime.fromisoformat(output.origin.time).timestamp()
                waits.append((end_time, output.delayed))
    total = 0.0
    previous_end_time = 0.0
    for end_time, seconds in sorted(waits):
        total += min(seconds, end_time - previous_end_time)
        previous_end_time = end_time
    return total
