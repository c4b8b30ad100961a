"""The `compare-judges` command, which compares an old and a new judge on the same outputs."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis import judges
from deepeval_multirun.cli.common import (
    HTML_SUFFIXES,
    check_output_path,
    only_finished_runs,
    option,
    plain_errors,
    print_lines,
    stdout_terminal,
)
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.reports.html import render_judges
from deepeval_multirun.reports.judges import terminal_lines
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import load_labels


def compare_judges(
    before: Annotated[Path, typer.Argument(help="The results file of the old judge.")],
    after: Annotated[Path, typer.Argument(help="The same outputs, as the new judge judged them.")],
    labels: Annotated[
        Path | None, typer.Option(help="People's labels, which say who is right.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="Compare this metric, and not all that both runs have.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write a .html page, to label on.")
    ] = None,
) -> None:
    """Compare two judges on the same outputs. Exits with 1 if the new one is WORSE.

    In Python, load_cases gives the outputs of a results file, for the new judge to judge.
    """
    with plain_errors(), only_finished_runs():
        if output and output.suffix.lower() not in HTML_SUFFIXES:
            raise option("--output", str(output)).refused("end it in .html")
        check_output_path(output, before, after, labels)
        loaded_labels = load_labels(labels) if labels else None
        comparison = judges.compare_judges(before, after, loaded_labels, metric)
        if output:
            files.write_report(output, render_judges(comparison, loaded_labels), "--output")
        if labels and not comparison.labelled:
            raise ConfigError(
                f"No label in {labels} is of an output that both judged. Give the labels of this "
                "run, or leave out --labels."
            )
    print_lines(terminal_lines(comparison, stdout_terminal()))
    if output:
        typer.echo(f"Wrote {stdout_terminal().safe_line(str(output))}")
    elif comparison.agreement < 1:
        typer.echo("To read the disagreements and label them, add -o judges.html.")
    raise typer.Exit(1 if comparison.verdict == "WORSE" else 0)
