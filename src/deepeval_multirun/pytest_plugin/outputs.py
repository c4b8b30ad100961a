"""The end of the line for records: the results file, the gate, the reports and the summary."""

from __future__ import annotations

import os
import sys
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from deepeval_multirun import gate
from deepeval_multirun.core.text import plural
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline, write_baseline
from deepeval_multirun.storage.results_file import ResultsWriter, from_line

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_RESULTS, _BASELINE, _SAVE = "multirun_results", "multirun_baseline", "multirun_save_baseline"
_RENDERERS = {"multirun_html": render_html, "multirun_markdown": render_markdown}
_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
_OPT_OUT = "Tests marked llm were rerun. To turn that off: --llm-flaky-exclude-marker=llm"


class Outputs:
    def __init__(self, config: pytest.Config) -> None:
        """Refuses a path or a baseline that cannot be used, before any test has run."""
        self._config = config
        self._paths = paths = _paths(config)
        read = cache(read_baseline)  # Both options often name one file.
        self._baselines = {name: read(paths[name]) for name in (_BASELINE, _SAVE) if name in paths}
        for name in paths.keys() - {_BASELINE, _RESULTS}:
            files.check_writable(paths[name], options.flag(name))
        results = paths.get(_RESULTS)
        self._writer = results and ResultsWriter(results, options.flag(_RESULTS))
        if self._writer:
            config.add_cleanup(self._writer.close)
        self._write_error: ConfigError | None = None
        self._records: list[Record] = []
        self._notices: list[Notice] = []
        self._comparison: gate.BaselineCheck | None = None
        self._messages: list[Line] = []

    def receive(self, message: str) -> None:
        record = from_line(message)
        if isinstance(record, Notice):
            self._notices.append(record)
        else:
            self._records.append(record)
        try:
            if self._writer:
                self._writer.append(record)
        except ConfigError as error:  # The run is being paid for, and the other outputs may work.
            self._writer, self._write_error = None, error

    def finish(self, session: pytest.Session) -> None:
        if not self._records and (
            session.exitstatus not in _COMPLETE or self._config.option.collectonly
        ):
            return  # Nothing ran, so the last run's files stay.
        for step in (self._gate, self._close_results, self._write_reports):
            try:
                step(session)
            except ConfigError as error:
                self._messages.append(Line(f"ERROR: {error}", "red"))
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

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

    def _gate(self, session: pytest.Session) -> None:
        complete = session.exitstatus in _COMPLETE and not (
            session.shouldfail or session.shouldstop
        )
        if (baseline := self._baselines.get(_BASELINE)) is not None:
            self._comparison = gate.compare(self._records, baseline)
        elif _BASELINE in self._paths:
            self._say(
                f"There is no baseline {self._shown(_BASELINE)} yet, so nothing was compared."
            )
        regressed = bool(self._comparison and self._comparison.regressions)
        if regressed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if _SAVE not in self._paths:
            return
        if regressed:
            self._say(
                "The baseline was not saved, as the run regressed. To accept the drop, run "
                "--multirun-save-baseline without --multirun-baseline."
            )
        elif not complete:
            self._say("The baseline was not saved, as the run was cut short.")
        elif entries := gate.entries_of(self._records):
            write_baseline((self._baselines[_SAVE] or {}) | entries, self._paths[_SAVE])
            self._say(f"Saved {plural(len(entries), 'count')} to {self._shown(_SAVE)}", None)
        else:
            self._say("The baseline was not saved, as no test voted, was rerun or recorded a rate.")

    def _close_results(self, session: pytest.Session) -> None:
        if self._write_error:
            raise self._write_error
        if self._writer:
            self._writer.append()  # A run with no records must not leave an older run's file.
            self._say(f"Wrote {self._shown(_RESULTS)}", None)

    def _write_reports(self, session: pytest.Session) -> None:
        for name, render in _RENDERERS.items():
            if path := self._paths.get(name):
                files.write_report(path, render(self._final_summary), options.flag(name))
                self._say(f"Wrote {self._shown(name)}", None)

    @cached_property
    def _final_summary(self) -> Summary:
        return Summary(self._records, self._comparison, self._notices)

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
