"""`deepeval-multirun history`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.history import read_history
from deepeval_multirun.cli.common import check_output, plain_errors, styled, terminal
from deepeval_multirun.core.checks import Given
from deepeval_multirun.reports.history import render_html, terminal_lines
from deepeval_multirun.storage import files


def history(
    results: Annotated[list[Path], typer.Argument(help="A results file for each run.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write a .html file, with a plot.")
    ] = None,
) -> None:
    """Show what broke in which run, what is flaky, and what has always failed."""
    with plain_errors():
        if output and output.suffix.lower() not in (".html", ".htm"):
            raise Given("--output", str(output), "command line").refused("end it in .html")
        check_output(output, *results)
        found = read_history(results)
        if output:
            files.write_report(output, render_html(found), "--output")
    typer.echo(styled(terminal_lines(found, terminal())), nl=False)
