"""`deepeval-multirun calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis import calibration
from deepeval_multirun.cli.common import Results, plain_errors, styled, terminal
from deepeval_multirun.reports.calibration import lines


def calibrate(
    results: Results,
    labels: Annotated[Path, typer.Argument(help="A CSV with the columns id and label.")],
    metric: Annotated[
        str | None, typer.Option(help="Check this metric, and not the case's verdict.")
    ] = None,
) -> None:
    """Check the judge against people's labels, and estimate what people would pass."""
    with plain_errors():
        found = calibration.calibrate(results, labels, metric)
    typer.echo(styled(lines(found, terminal())), nl=False)
