"""The `diff` command, which compares the results of two runs, such as two prompts."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.comparison import compare_results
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
from deepeval_multirun.reports.diff import render_markdown, terminal_lines
from deepeval_multirun.reports.html import render_diff
from deepeval_multirun.storage import files
from deepeval_multirun.storage.labels import load_labels


def diff(
    before: Annotated[Path, typer.Argument(help="The results file to compare with.")],
    after: Annotated[Path, typer.Argument(help="The results file of the change.")],
    alpha: Annotated[
        float, typer.Option(help="The chance of a false verdict when nothing changed.")
    ] = 0.05,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write a .html or .md file.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Let people's labels on both runs' outputs decide.")
    ] = None,
) -> None:
    """Say whether one run is better than another. Exits with 1 if it is WORSE."""
    with plain_errors(), only_finished_runs():
        alpha = option("--alpha", alpha).fraction()
        if output and output.suffix.lower() not in (*HTML_SUFFIXES, ".md"):
            raise option("--output", str(output)).refused("end it in .html or .md")
        check_output_path(output, before, after, labels)
        loaded_labels = load_labels(labels) if labels else None
        comparison = compare_results(before, after, alpha, loaded_labels)
        if output:
            if output.suffix.lower() == ".md":
                text = render_markdown(comparison)
            else:
                text = render_diff(comparison, loaded_labels)
            files.write_report(output, text, "--output")
        if comparison.people and not comparison.people.informed:
            raise ConfigError(
                f"In {labels}, no case whose output changed is labelled in both runs. Label some "
                "on the page (-o diff.html), or leave out --labels. " + " ".join(comparison.notes)
            )
        print_lines(terminal_lines(comparison, stdout_terminal()))
    raise typer.Exit(1 if comparison.final_verdict == "WORSE" else 0)
