"""The `report` command, which shows stored results in any of the forms that `reports/` has."""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.calibration import Calibration, calibrate_records
from deepeval_multirun.cli.common import (
    VerboseOption,
    check_output_path,
    join_lines,
    option,
    plain_errors,
    require_baseline,
    stdout_terminal,
)
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate import compare
from deepeval_multirun.records import CUT_SHORT
from deepeval_multirun.reports import calibration as calibration_report
from deepeval_multirun.reports.csv_report import render_csv
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.json_report import as_json
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line
from deepeval_multirun.reports.terminal_report import TerminalReport
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import load_labels
from deepeval_multirun.storage.results_file import read_results

_FORMS = ("terminal", "html", "markdown", "json", "csv")
_FORM_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".json": "json",
    ".csv": "csv",
}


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
    verbose: VerboseOption = False,
) -> None:
    """Show results in the terminal, or as HTML, Markdown, JSON or CSV."""
    with plain_errors():
        form = option("--format", form or _form_implied_by(output)).choice(_FORMS)
        if deterministic and not baseline:
            raise _has_no_effect("--deterministic", "Add --baseline")
        if metric and not labels:
            raise _has_no_effect("--metric", "Add --labels")
        if labels and form == "csv":
            raise _has_no_effect("--labels", "Choose another --format")
        if level and form != "csv":
            raise _has_no_effect("--level", "Add --format csv")
        check_output_path(output, *results, baseline, labels)

        loaded_labels = load_labels(labels) if labels else None
        records, notices = read_results(*results)
        comparison = None
        if baseline:
            comparison = compare(records, require_baseline(baseline), deterministic=deterministic)
        summary = Summary(records, comparison, notices)
        calibration = None
        if loaded_labels is not None:
            calibration = calibrate_records(records, loaded_labels, metric)

        if form == "terminal":
            text = join_lines(_terminal_lines(summary, calibration, verbose), coloured=not output)
        elif form == "html":
            text = render_html(summary, loaded_labels, calibration)
        elif form == "markdown":
            text = _markdown(summary, calibration)
        elif form == "json":
            text = _json(summary, calibration)
        else:
            text = render_csv(summary, level or "metric")

        if output:
            files.write_report(output, text, "--output")
        elif form == "terminal":
            typer.echo(text, nl=False)
        else:  # These forms are UTF-8, whatever the terminal's encoding is.
            typer.echo(files.to_utf8(text), nl=False)
    if summary.regressions:
        raise typer.Exit(1)
    raise typer.Exit(2 if baseline and CUT_SHORT in notices else 0)


def _form_implied_by(output: Path | None) -> str:
    if output is None:
        return "terminal"
    return _FORM_BY_SUFFIX.get(output.suffix.lower(), "terminal")


def _has_no_effect(name: str, remedy: str) -> ConfigError:
    return ConfigError(f"{name} would do nothing here. {remedy}, or leave it out.")


def _terminal_lines(summary: Summary, calibration: Calibration | None, verbose: bool) -> list[Line]:
    terminal = stdout_terminal()
    if summary.records or summary.notices or summary.was_compared:
        lines = TerminalReport(summary, terminal, verbose=verbose).lines()
    else:
        lines = [Line("The file holds no results.")]
    if calibration:
        lines += [Line(), *calibration_report.terminal_lines(calibration, terminal)]
    return lines


def _markdown(summary: Summary, calibration: Calibration | None) -> str:
    text = render_markdown(summary)
    if calibration:
        lines = calibration_report.terminal_lines(calibration, stdout_terminal())
        # In an indented block, no id or judge's name is read as markup.
        block = textwrap.indent(join_lines(lines, coloured=False), "    ")
        text += f"\n### Calibration\n\n{block}"
    return text


def _json(summary: Summary, calibration: Calibration | None) -> str:
    data = as_json(summary)
    if calibration:
        data["calibration"] = asdict(calibration)
    return json.dumps(data, indent=2) + "\n"
