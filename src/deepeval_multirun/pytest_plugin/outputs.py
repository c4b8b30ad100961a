"""The end of the line for records: the results file, the gate, the reports and the summary."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun import gate
from deepeval_multirun.analysis.panel import repeats_bought_nothing
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.entries import merged
from deepeval_multirun.pytest_plugin import options, pass_rate
from deepeval_multirun.pytest_plugin.progress import Progress
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline, update_baseline
from deepeval_multirun.storage.results_file import ResultsWriter, from_line, old_file_kept

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_RESULTS, _BASELINE, _SAVE = "multirun_results", "multirun_baseline", "multirun_save_baseline"
_RENDERERS = {"multirun_html": render_html, "multirun_markdown": render_markdown}
_BLIND = "Most of the baseline's cases had no verdict, so the gate cannot pass this run."
_OPT_OUT = "Tests marked llm were rerun. To turn that off: --llm-flaky-exclude-marker=llm"


class Outputs:
    def __init__(self, config: pytest.Config, min_pass_rate: float | None) -> None:
        """Refuses a path or a baseline that cannot be used, before any test has run."""
        self._config, self._min_pass_rate = config, min_pass_rate
        self._deterministic = bool(options.given(config, "multirun_deterministic"))
        self._paths = paths = _paths(config)
        read = cache(read_baseline)  # Both options often name one file.
        baselines = {name: read(paths[name]) for name in (_BASELINE, _SAVE) if name in paths}
        self._baseline = baselines.get(_BASELINE)
        for name in paths.keys() - {_BASELINE, _RESULTS}:
            files.check_writable(paths[name], options.flag(name))
        results = paths.get(_RESULTS)
        self._writer = results and ResultsWriter(results, options.flag(_RESULTS))
        if self._writer:
            config.add_cleanup(self._writer.release)
        self._write_error: ConfigError | None = None
        self._records: list[Record] = []
        self._notices: list[Notice] = []
        self._for_files: list[Notice] = []
        self._comparison: gate.BaselineCheck | None = None
        self._messages: list[Line] = []

    def receive(self, message: str) -> None:
        record = from_line(message)
        if isinstance(record, Notice):
            self._notices.append(record)
        else:
            self._records.append(record)
        self._store(record)

    def finish(self, progress: Progress) -> None:
        nothing_happened = progress.cut_short and not progress.failures
        if not self._records and (nothing_happened or self._config.option.collectonly):
            return  # The last run's files stay.
        for notice in progress.notices():
            self._tell(notice)
        self._apply_min_pass_rate(progress.session)
        self._log_advice()
        steps: list[Callable[[], None]] = [partial(self._gate, progress), self._close_results]
        steps += (partial(self._write_report, name) for name in _RENDERERS if name in self._paths)
        for step in steps:
            try:
                step()
            except ConfigError as error:
                self._say(f"ERROR: {error}", "red")
                self._tell_files(Notice(str(error), failed=True))
                progress.session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def summarise(self, terminalreporter: TerminalReporter) -> None:
        config, writer = self._config, self._config.get_terminal_writer()
        terminal = Terminal(writer.fullwidth, sys.stdout.encoding)
        lines: list[Line] = []
        if not config.getoption("no_llm_flaky_report"):
            lines += terminal.summary(Summary(self._records, notices=self._notices))
            if any(each.kind == "reruns" and each.series[0].n > 1 for each in self._records):
                lines.append(Line(_OPT_OUT))
        ending = list(terminal.gate(self._comparison)) if self._comparison else []
        ending += [Line(terminal.safe(text, 2_000), colour) for text, colour in self._messages]
        lines += [Line(), *ending] if lines and ending else ending
        if lines:
            terminalreporter.section(options.text(config, "llm_flaky_title", "LLM TESTS SUMMARY"))
        for text, colour in lines:
            terminalreporter.line(text, **({colour: True} if colour else {}))

    def _log_advice(self) -> None:
        logging_on = (each for each in self._records if each.settings.get("enable_logging"))
        if advice := repeats_bought_nothing(logging_on):
            logging.getLogger("deepeval_multirun").info("%s", advice)

    def _apply_min_pass_rate(self, session: pytest.Session) -> None:
        if self._min_pass_rate is not None:
            verdict = pass_rate.verdict(self._records, self._min_pass_rate)
            self._tell(verdict)
            if verdict.failed:
                self._fail(session, "min_pass_rate", verdict.text)

    def _gate(self, progress: Progress) -> None:
        if self._baseline is not None:
            self._comparison = gate.compare(
                self._records,
                self._baseline,
                deterministic=self._deterministic,
                not_run=progress.left_out,
            )
        elif _BASELINE in self._paths:
            absent = f"There is no baseline {self._shown(_BASELINE)} yet, so nothing was compared."
            self._say(absent)
            self._tell_files(Notice(absent))
        if self._comparison and self._comparison.regressions:
            ids = some_of([each.id for each in self._comparison.regressions])
            regressed = f"The run regressed against {self._shown(_BASELINE)}: {ids}."
            self._tell_files(Notice(regressed, failed=True))
            self._fail(progress.session, "baseline", regressed)
        elif self._comparison and self._comparison.blind and not progress.failures:
            self._tell(Notice(_BLIND, failed=True))
            self._fail(progress.session, "baseline", _BLIND)
        if _SAVE not in self._paths:
            return
        if reason := self._reason_not_to_save(progress):
            self._say(f"The baseline was not saved, as {reason}.")
            return
        update_baseline(
            self._paths[_SAVE], lambda old: merged(self._records, old, progress.left_out)
        )
        saved = plural(len(gate.entries_of(self._records)), "count")
        self._say(f"Saved {saved} to {self._shown(_SAVE)}", None)

    def _reason_not_to_save(self, progress: Progress) -> str | None:
        if self._comparison and self._comparison.regressions:
            return (
                "the run regressed. To accept the drop, run --multirun-save-baseline without "
                "--multirun-baseline"
            )
        if progress.cut_short:
            return "the run was cut short"
        if stopped := sum(record.stopped for record in self._records):
            return f"the budget or the judge gave out on {plural(stopped, 'case')}"
        if crashed := progress.crashed:
            return f"{plural(len(crashed), 'test')} ended in an error: {some_of(crashed)}"
        if not gate.entries_of(self._records):
            return "no test voted, was rerun or recorded a rate"
        return None

    def _fail(self, session: pytest.Session, name: str, text: str) -> None:
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._min_pass_rate is not None:
            pass_rate.log_failure(session, name, text)

    def _store(self, entry: Record | Notice) -> None:
        try:
            if self._writer:
                self._writer.append(entry)
        except ConfigError as error:  # The run is being paid for, and the other outputs may work.
            self._writer, self._write_error = None, error

    def _tell(self, notice: Notice) -> None:
        self._notices.append(notice)
        self._store(notice)

    def _tell_files(self, notice: Notice) -> None:
        """Of what the terminal says in its own last lines."""
        self._for_files.append(notice)
        self._store(notice)

    def _close_results(self) -> None:
        if self._write_error:
            raise self._write_error
        if self._writer and self._writer.keeps_old_file:
            self._say(old_file_kept(self._shown(_RESULTS)))
        elif self._writer:
            self._writer.append()
            self._say(f"Wrote {self._shown(_RESULTS)}", None)

    def _write_report(self, name: str) -> None:
        text = _RENDERERS[name](self._final_summary)
        files.write_report(self._paths[name], text, options.flag(name))
        self._say(f"Wrote {self._shown(name)}", None)

    @cached_property
    def _final_summary(self) -> Summary:
        return Summary(self._records, self._comparison, self._notices + self._for_files)

    def _say(self, text: str, colour: str | None = "yellow") -> None:
        self._messages.append(Line(text, colour))

    def _shown(self, name: str) -> str:
        return str(self._paths[name]).removeprefix(f"{self._config.invocation_params.dir}{os.sep}")


def _paths(config: pytest.Config) -> dict[str, Path]:
    """A path on the command line starts where pytest was called; one in an ini file, beside it."""
    paths: dict[str, Path] = {}
    for name in options.FILES:
        if not (found := options.given(config, name)):
            continue
        typed, value, source = found
        beside_ini = source == "ini file" and config.inipath and config.inipath.parent
        path = ((beside_ini or config.invocation_params.dir) / Path(value).expanduser()).resolve()
        for other, taken in paths.items():
            if taken == path and {name, other} != {_BASELINE, _SAVE}:
                raise ConfigError(
                    f"{typed} and {options.flag(other)} both name {path}. Give two paths."
                )
        paths[name] = path
    return paths
