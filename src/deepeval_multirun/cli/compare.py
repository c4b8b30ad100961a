"""`deepeval-multirun compare`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun import gate
from deepeval_multirun.cli.common import Results, plain_errors, styled, terminal
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.results_file import read_results


def compare(
    baseline: Annotated[Path, typer.Argument(help="A file from --multirun-save-baseline.")],
    results: Results,
    alpha: Annotated[
        float, typer.Option(help="The most that an unchanged suite may alarm.")
    ] = 0.05,
    method: Annotated[str, typer.Option(help="exact, or z: per case, uncorrected.")] = "exact",
    deterministic: Annotated[
        bool,
        typer.Option(
            "--deterministic", help="One input gives one output, so a new output is a real change."
        ),
    ] = False,
) -> None:
    """Gate a results file on a baseline. Exits with 2 if most of it could not be compared."""
    with plain_errors():
        records, notices = read_results(results)
        comparison = against_baseline(records, baseline, alpha, method, deterministic)
    alerts = terminal().alerts(Summary(records, comparison, notices))
    typer.echo(styled([*alerts, *terminal().gate(comparison)]), nl=False)
    if comparison.regressions:
        raise typer.Exit(1)
    raise typer.Exit(2 if comparison.blind or not comparison.compared else 0)


def against_baseline(
    records: list[Record],
    path: Path,
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
) -> gate.BaselineCheck:
    if (baseline := read_baseline(path)) is None:
        raise ConfigError(f"There is no baseline {path}. Save one with --multirun-save-baseline.")
    return gate.compare(records, baseline, alpha, method, deterministic)
