"""`deepeval-multirun report`."""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.calibration import Calibration, calibrate_records
from deepeval_multirun.cli.common import Verbose, check_output, plain_errors, styled, terminal
from deepeval_multirun.cli.gate import existing_baseline
from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate import compare
from deepeval_multirun.records import CUT_SHORT
from deepeval_multirun.reports import calibration as trust
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.json_report import as_json
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.rows import render_csv
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line
from deepeval_multirun.reports.terminal_account import TerminalAccount
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import load_labels
from deepeval_multirun.storage.results_file import read_results

_FORMS = ("terminal", "html", "markdown", "json", "csv")
_SUFFIXES = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json", ".csv": "csv"}


def report(
    results: Annotated[list[Path], typer.Argument(help="A results file, or one for each shard.")],
    form: Annotated[
        str | None, typer.Option("--format", "-f", help=f"{', '.join(_FORMS)}; else by --output.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Show the change from this.")] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="With --baseline, as for gate.")
    ] = False,
    labels: Annotated[Path | None, typer.Option(help="Check the judge against these.")] = None,
    metric: Annotated[str | None, typer.Option(help="With --labels, as for calibrate.")] = None,
    level: Annotated[
        str | None, typer.Option(help="What a row of CSV is: case, metric (the default) or vote.")
    ] = None,
    verbose: Verbose = False,
) -> None:
    """Show results in the terminal, or as HTML, Markdown, JSON or CSV."""
    with plain_errors():
        implied = _SUFFIXES.get(output.suffix.lower(), "terminal") if output else "terminal"
        form = Given("--format", form or implied, "command line").choice(_FORMS)
        for option, idle, fix in (
            ("--deterministic", deterministic and not baseline, "Add --baseline"),
            ("--metric", metric and not labels, "Add --labels"),
            ("--labels", labels and form == "csv", "Choose another --format"),
            ("--level", level and form != "csv", "Add --format csv"),
        ):
            if idle:
                raise ConfigError(f"{option} would do nothing here. {fix}, or leave it out.")
        check_output(output, *results, baseline, labels)
        given = load_labels(labels) if labels else None
        records, notices = read_results(*results)
        comparison = None
        if baseline:
            comparison = compare(records, existing_baseline(baseline), deterministic=deterministic)
        summary = Summary(records, comparison, notices)
        found = None if given is None else calibrate_records(records, given, metric)
        text = {
            "terminal": lambda: styled(_lines(summary, found, verbose), colour=not output),
            "html": lambda: render_html(summary, given, found),
            "markdown": lambda: _markdown(summary, found),
            "json": lambda: _json(summary, found),
            "csv": lambda: render_csv(summary, level or "metric"),
        }[form]()
        if output:
            files.write_report(output, text, "--output")
        else:
            typer.echo(text if form == "terminal" else files.encoded(text), nl=False)
    if summary.regressions:
        raise typer.Exit(1)
    raise typer.Exit(2 if baseline and CUT_SHORT in notices else 0)


def _lines(summary: Summary, found: Calibration | None, verbose: bool) -> list[Line]:
    lines = [Line("The file holds no results.")]
    if summary.records or summary.notices or summary.comparison:
        lines = TerminalAccount(summary, terminal(), verbose=verbose).lines()
    return [*lines, Line(), *trust.lines(found, terminal())] if found else lines


def _markdown(summary: Summary, found: Calibration | None) -> str:
    if not found:
        return render_markdown(summary)
    # In an indented block, no id or judge's name is markup.
    block = textwrap.indent(styled(trust.lines(found, terminal()), colour=False), "    ")
    return f"{render_markdown(summary)}\n### Calibration\n\n{block}"


def _json(summary: Summary, found: Calibration | None) -> str:
    calibration = {"calibration": asdict(found)} if found else {}
    return json.dumps(as_json(summary) | calibration, indent=2) + "\n"
