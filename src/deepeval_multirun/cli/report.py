"""`deepeval-multirun report`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import Results, check_output, plain_errors, styled, terminal
from deepeval_multirun.cli.compare import against_baseline
from deepeval_multirun.core.checks import Given
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line
from deepeval_multirun.storage import files
from deepeval_multirun.storage.results_file import read_results

_RENDERERS: dict[str, Callable[[Summary], str]] = {
    "html": render_html,
    "markdown": render_markdown,
    "json": lambda summary: json.dumps(summary.as_json(), indent=2) + "\n",
}
_SUFFIXES = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json"}


def report(
    results: Results,
    form: Annotated[
        str | None,
        typer.Option("--format", "-f", help="terminal, html, markdown or json; else by --output."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Show the change from this.")] = None,
) -> None:
    """Show results in the terminal, or as HTML, Markdown or JSON."""
    with plain_errors():
        implied = _SUFFIXES.get(output.suffix.lower(), "terminal") if output else "terminal"
        form = Given("--format", form or implied, "command line").choice(["terminal", *_RENDERERS])
        check_output(output, results, baseline)
        records, notices = read_results(results)
        comparison = against_baseline(records, baseline) if baseline else None
        summary = Summary(records, comparison, notices)
        text = (
            _RENDERERS[form](summary) if form in _RENDERERS else styled(_lines(summary), not output)
        )
        if output:
            files.write_report(output, text, "--output")
        else:
            typer.echo(files.encoded(text) if form in _RENDERERS else text, nl=False)
    raise typer.Exit(1 if summary.regressions else 0)


def _lines(summary: Summary) -> list[Line]:
    lines = terminal().summary(summary) or [Line("The file holds no results.")]
    return [*lines, Line(), *terminal().gate(summary.comparison)] if summary.comparison else lines
