"""The `history` command, which follows each check through the results of many runs."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.history import read_history
from deepeval_multirun.cli.common import (
    HTML_SUFFIXES,
    check_output_path,
    option,
    plain_errors,
    print_lines,
    stdout_terminal,
)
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
        if output and output.suffix.lower() not in HTML_SUFFIXES:
            raise option("--output", str(output)).refused("end it in .html")
        check_output_path(output, *results)
        run_history = read_history(results)
        if output:
            files.write_report(output, render_html(run_history), "--output")
    print_lines(terminal_lines(run_history, stdout_terminal()))
