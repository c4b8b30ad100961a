"""`deepeval-multirun compare-judges`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis import judges
from deepeval_multirun.cli.common import (
    check_output,
    only_finished_runs,
    plain_errors,
    styled,
    terminal,
)
from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.reports.html import render_judges
from deepeval_multirun.reports.judges import lines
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
        if output and output.suffix.lower() not in (".html", ".htm"):
            raise Given("--output", str(output), "command line").refused("end it in .html")
        check_output(output, before, after, labels)
        given = load_labels(labels) if labels else None
        comparison = judges.compare_judges(before, after, given, metric)
        if output:
            files.write_report(output, render_judges(comparison, given), "--output")
        if labels and not comparison.labelled:
            raise ConfigError(
                f"No label in {labels} is of an output that both judged. Give the labels of this "
                "run, or leave out --labels."
            )
    typer.echo(styled(lines(comparison, terminal())), nl=False)
    if output:
        typer.echo(f"Wrote {terminal().safe(str(output))}")
    elif comparison.agreement < 1:
        typer.echo("To read the disagreements and label them, add -o judges.html.")
    raise typer.Exit(1 if comparison.verdict == "WORSE" else 0)
