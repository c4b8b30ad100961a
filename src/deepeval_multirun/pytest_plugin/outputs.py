"""The end of the line for records: the results file, the gate, the reports and the summary."""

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
from deepeval_multirun.analysis.panel import log_advice
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import policy
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.pytest_plugin.inventory import Inventory
from deepeval_multirun.pytest_plugin.keeping import Keeping
from deepeval_multirun.pytest_plugin.progress import Progress
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.reports.terminal_account import TerminalAccount
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import as_labels
from deepeval_multirun.storage.results_file import from_line
from deepeval_multirun.storage.results_writer import ResultsWriter, old_file_kept

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_RESULTS = "multirun_results"
_HTML = "multirun_html"
_REPORTS = (_HTML, "multirun_markdown")
_NOTICEABLE_SECONDS = 2
_OPT_OUT = "Tests marked llm were rerun. To turn that off: --llm-flaky-exclude-marker=llm"


class Outputs:
    def __init__(
        self,
        config: pytest.Config,
        min_pass_rate: float | None,
        must_pass: MustPass,
        inventory: Inventory | None,
    ) -> None:
        """Refuses a path or a baseline that cannot be used, before any test has run."""
        self._config, self._min_pass_rate, self._must_pass = config, min_pass_rate, must_pass
        self._confirming = options.is_confirming(config)
        self._paths = paths = _paths(config)
        self._keeping = inventory and Keeping(config, inventory, self._shown)
        for name in paths.keys() & _REPORTS:
            files.check_writable(paths[name], options.flag(name))
        results = paths.get(_RESULTS)
        self._writer = results and ResultsWriter(results, options.flag(_RESULTS))
        if self._writer:
            config.add_cleanup(self._writer.release)
        self._records: list[Record] = []
        self._notices: dict[Notice, None] = {}
        self._said: list[str] = []
        self._written: list[str] = []

    @property
    def _comparison(self) -> gate.BaselineCheck | None:
        return self._keeping.comparison if self._keeping else None

    def start(self) -> None:
        if self._writer and not self._config.option.collectonly:
            self._writer.start()

    def receive(self, message: str) -> None:
        self._add(from_line(message))

    def finish(self, progress: Progress) -> None:
        nothing_happened = progress.cut_short and not progress.failures
        # Otherwise the last run's files stay.
        if self._records or not (nothing_happened or self._config.option.collectonly):
            self._decide_and_write(progress)
        # Only now is the exit status final.
        if self._writer and progress.nothing_went_wrong and not self._records:
            self._writer.withdraw()

    def _decide_and_write(self, progress: Progress) -> None:
        session = progress.session
        for notice in progress.notices(self._records):
            self._add(notice)
        log_advice(self._records)
        if self._min_pass_rate is not None:
            verdict = policy.on_pass_rate(self._records, self._min_pass_rate)
            self._decide(session, "min_pass_rate", verdict)
        # A test that failed has said so itself, but one may catch the failure or be run again.
        is_green = session.exitstatus == pytest.ExitCode.OK
        if is_green and self._must_pass.names and (broke := policy.on_must_pass(self._records)):
            self._decide(session, "must_pass", broke)
        with self._going_on():
            if self._keeping:
                self._keep_baseline(session, self._keeping)
        with self._going_on():
            lines = self._keeping.lines if self._keeping else ()
            self._must_pass.refuse_unknown(self._records, lines)
        self._note_excused_tests(progress)
        with self._going_on():
            self._close_results()
        for name in filter(self._paths.get, _REPORTS):
            with self._going_on():
                render = _render_page if name == _HTML else render_markdown
                text = render(self._summary())
                files.write_report(self._paths[name], text, options.flag(name))
                self._written.append(self._shown(self._paths[name]))
        if delay := on_delay(self._records, progress.seconds):
            self._say(delay)
        if errors := [each.text for each in self._notices if each.failed and each.about == "file"]:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
            # The summary says it in the terminal, where no test is to blame.
            _log_failure(session, "files", "\n".join(errors), unheard_by=["terminalreporter"])

    def summarise(self, terminalreporter: TerminalReporter) -> None:
        config, summary = self._config, self._summary()
        terminal = Terminal(config.get_terminal_writer().fullwidth, sys.stdout.encoding)
        said = [*self._said, *([f"Wrote {', '.join(self._written)}"] if self._written else [])]
        if config.getoption("no_llm_flaky_report"):
            # What pytest's own report does not show is said all the same.
            has_news = bool(self._comparison or any(not each.test for each in self._notices))
        else:
            remarks = self._comparison and self._comparison.remarks
            has_news = bool(self._records or self._notices or remarks)
            marked = (each for each in self._records if each.kind == "reruns")
            were_rerun = any(each.series[0].n > 1 for each in marked)
            if were_rerun and not (summary.has_baseline or self._confirming):
                said.insert(0, _OPT_OUT)
        if has_news:
            verbose = config.getoption("verbose", 0) > 0
            lines = TerminalAccount(summary, terminal, verbose=verbose).lines(said)
        else:
            lines = [Line(terminal.safe(text, 8_000)) for text in said]
        if lines:
            terminalreporter.section(options.text(config, "llm_flaky_title", "LLM TESTS SUMMARY"))
        for text, colour in lines:
            terminalreporter.line(text, **({colour: True} if colour else {}))

    def _note_excused_tests(self, progress: Progress) -> None:
        """A case may fail and leave the run green: its test may expect that, or not assert it."""
        failing = progress.failed_tests
        missed = {each.about for each in self._notices if each.failed}
        if "pass_rate" in missed:
            failing |= {str(each.test) for each in policy.counted(self._records)}
        if self._must_pass.names:
            failing |= {str(each.test) for each in self._records if each.broke_must_pass}
        for record in self._records:
            is_excused = record.passed or record.run or record.standing == "KNOWN"
            if not is_excused and record.test not in failing:
                self._add(Notice("Its cases did not fail the run.", record.test, about="excused"))

    def _keep_baseline(self, session: pytest.Session, keeping: Keeping) -> None:
        for verdict in keeping.compare(self._records):
            self._decide(session, "baseline", verdict)
        if keeping.saves:
            self._save(session, keeping)
        if incomplete := keeping.on_completeness():
            self._decide(session, "complete", incomplete)

    def _save(self, session: pytest.Session, keeping: Keeping) -> None:
        if not (reason := keeping.why_not_to_save(self._records, list(self._notices))):
            for text in keeping.save(self._records):
                self._say(text)
            return
        text = f"The baseline was not saved, as {reason}."
        if self._confirming and self._records and session.exitstatus == pytest.ExitCode.OK:
            # Its failed cases were excused only so that they could be saved.
            self._decide(session, "baseline", Notice(text, None, True, "baseline"))
        else:
            self._say(text)

    def _decide(self, session: pytest.Session, name: str, verdict: Notice) -> None:
        self._add(verdict)
        turns_red = verdict.failed and session.exitstatus == pytest.ExitCode.OK
        if turns_red:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # The gate without confirming has always set only the exit code.
        is_shown_as_a_test = turns_red and (self._confirming or name != "baseline")
        if is_shown_as_a_test or (verdict.failed and self._min_pass_rate is not None):
            _log_failure(session, name, verdict.text)

    def _close_results(self) -> None:
        if self._writer and self._writer.keeps_old_file:
            self._say(old_file_kept(self._shown(self._paths[_RESULTS])))
        elif self._writer:
            if CUT_SHORT not in self._notices:
                self._writer.finish()
            self._written.append(self._shown(self._paths[_RESULTS]))

    def _add(self, entry: Record | Notice) -> None:
        """A notice that is made twice is kept once."""
        if isinstance(entry, Record):
            self._records.append(entry)
        elif entry in self._notices:
            return
        else:
            self._notices[entry] = None
        if writer := self._writer:
            with self._going_on():
                self._writer = None  # For good, if it fails.
                writer.append(entry)
                self._writer = writer

    def _say(self, text: str) -> None:
        """For the terminal alone, as what became of a file is."""
        self._said.append(text)

    def _summary(self) -> Summary:
        return Summary(self._records, self._comparison, self._notices)

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        """The run has been paid for, and the other outputs may work."""
        try:
            yield
        except ConfigError as error:
            self._add(Notice(f"ERROR: {error}", failed=True, about="file"))

    def _shown(self, path: Path) -> str:
        return str(path).removeprefix(f"{self._config.invocation_params.dir}{os.sep}")


def _render_page(summary: Summary) -> str:
    """The page has the run's own labels file, so that an export from it loses none of its rows."""
    labels = None
    with suppress(ConfigError, MultiRunWarning):  # The votes have reported either.
        given = Settings.read({}).labels
        labels = None if given is None else as_labels(given)
    return render_html(summary, labels)


def _log_failure(
    session: pytest.Session, name: str, text: str, unheard_by: Sequence[str] = ()
) -> None:
    """As one more test, since pytest's totals and JUnit would otherwise show only xfails."""
    session.testscollected += 1
    plugins = session.config.pluginmanager
    # --last-failed would look for this test for ever.
    names = ("lfplugin", "multirun-collector", *unheard_by)
    unconcerned = [plugins.get_plugin(each) for each in names]
    log = plugins.subset_hook_caller("pytest_runtest_logreport", unconcerned)
    node_id, where = f"multirun::{name}", ("multirun", 0, name)
    log(report=pytest.TestReport(node_id, where, {}, "failed", text, "call"))
    log(report=pytest.TestReport(node_id, where, {}, "passed", None, "teardown"))


def _paths(config: pytest.Config) -> dict[str, Path]:
    paths = {name: path for name in options.FILES if (path := options.path(config, name))}
    for one, other in combinations(paths, 2):
        if paths[one] == paths[other] and {one, other} != set(options.BASELINES):
            flags = f"{options.flag(other)} and {options.flag(one)}"
            raise ConfigError(f"{flags} both name {paths[one]}. Give two paths.")
    return paths


def on_delay(records: Iterable[Record], seconds: float) -> str | None:
    """A line that says so, if our own delay took most of the run. Cases may wait side by side."""
    waits = sorted(
        (datetime.fromisoformat(each.origin.time).timestamp(), each.delayed)
        for record in records
        for each in (record, *record.samples)
        if each.origin and each.delayed
    )
    ends = [0.0, *(end for end, _ in waits)]
    waited = sum(min(wait, end - last) for last, (end, wait) in zip(ends, waits, strict=False))
    if waited < max(seconds / 2, _NOTICEABLE_SECONDS):
        return None
    return (
        f"About {waited:,.0f} of this run's {seconds:,.0f} seconds were the delay between votes. "
        "If your provider's limits allow it, set MULTIRUN_RATE_LIMIT_DELAY=0."
    )
