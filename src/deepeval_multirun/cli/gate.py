"""`deepeval-multirun gate`, which is also called `compare`, and `save-baseline`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import plain_errors, styled, terminal
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate import BaselineCheck, compare, policy
from deepeval_multirun.records import Record
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line
from deepeval_multirun.storage.baseline import Entry, read_baseline
from deepeval_multirun.storage.results_file import read_results

_Baseline = Annotated[Path, typer.Argument(help="The baseline file.")]
_Shards = Annotated[list[Path], typer.Argument(help="One run's results files, a shard each.")]


def gate(
    baseline: _Baseline,
    results: _Shards,
    complete: Annotated[
        bool, typer.Option("--complete", help="Exit with 2 if a baseline case has no verdict.")
    ] = False,
    min_pass_rate: Annotated[
        float | None, typer.Option(help="Exit with 1 if a smaller share of the cases passes.")
    ] = None,
    alpha: Annotated[
        float, typer.Option(help="The most that an unchanged suite may alarm.")
    ] = 0.05,
    method: Annotated[
        str, typer.Option(help="exact; or z, which tests each case alone.")
    ] = "exact",
    deterministic: Annotated[
        bool,
        typer.Option(
            "--deterministic", help="One input gives one output, so a new output is a real change."
        ),
    ] = False,
) -> None:
    """Did this run break a case of the baseline? Exits with 1 if so, and 2 if it cannot tell."""
    with plain_errors():
        records, notices = read_results(*results)
        check = against_baseline(records, baseline, alpha, method, deterministic)
        rate = None
        if min_pass_rate is not None:
            least = Given("--min-pass-rate", min_pass_rate, "command line").fraction(ends=True)
            rate = policy.on_pass_rate(records, least)
    shown = terminal()
    summary = Summary(
        records, check, (n for n in notices if n.about not in ("baseline", "pass_rate"))
    )
    lines = shown.alerts(summary) if check.watched is None else [*shown.summary(summary), Line()]
    lines += shown.gate(check)
    # A run that could not start leaves the last run's file in place.
    if times := sorted(record.origin.time for record in records if record.origin):
        lines.append(Line(f"These results are from {shown.safe(times[0][:16])} UTC."))
    if rate:
        lines.append(Line(shown.safe(rate.text, 2_000), "red" if rate.failed else "green"))
    if incomplete := complete and check.missing:
        gaps = f"{len(incomplete):,} of the baseline's {check.total:,} have no verdict here"
        lines.append(Line(shown.safe(f"Incomplete: {gaps}: {some_of(incomplete)}.", 2_000), "red"))
    typer.echo(styled(lines), nl=False)
    if check.regressions and not incomplete:
        raise typer.Exit(1)
    # A plain comparison is only of the cases that both sides have.
    strict = check.watched is not None or rate
    crashed = strict and (check.unjudged or any(each.failed and each.test for each in notices))
    if incomplete or crashed or check.blind or check.unconfirmed or not check.compared:
        raise typer.Exit(2)
    raise typer.Exit(1 if rate and rate.failed else 0)


def save_baseline(baseline: _Baseline, results: _Shards) -> None:
    """Put a run's cases in a baseline, as pytest's --multirun-save-baseline does."""
    with plain_errors():
        records, notices = read_results(*results)
        if reason := policy.why_not_to_save(records, notices):
            raise ConfigError(f"The baseline was not saved, as {reason}.")
        said = policy.save(records, baseline, baseline, lambda _: False)
    typer.echo("\n".join(terminal().safe(text, 8_000) for text in said))


def against_baseline(
    records: list[Record],
    path: Path,
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
) -> BaselineCheck:
    return compare(records, existing_baseline(path), alpha, method, deterministic)


def existing_baseline(path: Path) -> dict[str, Entry]:
    if (baseline := read_baseline(path)) is None:
        raise ConfigError(f"There is no baseline {path}. Save one with --multirun-save-baseline.")
    return baseline
