"""`deepeval-multirun plan`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import plain_errors
from deepeval_multirun.cli.gate import commands_for, existing_baseline
from deepeval_multirun.core.checks import MAX_SAMPLES, Given
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.reports.plan import Price, plan_lines
from deepeval_multirun.reports.plan_confirming import confirming_lines
from deepeval_multirun.stats.rules import Rule, Sequential, Wilson
from deepeval_multirun.storage.results_file import read_results

_RATES = (1.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.5, 0.2)


def plan(
    context: typer.Context,
    strategy: Annotated[
        str | None, typer.Option(help="fixed (default), early or adaptive.")
    ] = None,
    num_runs: Annotated[int | None, typer.Option(help="Votes or runs (default 5).")] = None,
    pass_threshold: Annotated[int | None, typer.Option(help="Passes needed (a majority).")] = None,
    max_runs: Annotated[
        int | None, typer.Option(help="The most for adaptive (default 21).")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="Plan a rate test (default 0.8).")] = None,
    n_samples: Annotated[int | None, typer.Option(help="Its fixed size (default 20).")] = None,
    max_samples: Annotated[int | None, typer.Option(help="Or its limit, stopping early.")] = None,
    cases: Annotated[int, typer.Option(help="The suite's size, if not from --results.")] = 1,
    baseline: Annotated[Path | None, typer.Option(help="Plan confirming against this.")] = None,
    results: Annotated[
        list[Path] | None, typer.Option(help="Take requests and prices from this run; repeatable.")
    ] = None,
    rate: Annotated[list[float] | None, typer.Option(help="A true pass rate; repeatable.")] = None,
) -> None:
    """Show what a rule, or confirming against a baseline, will decide and cost.

    For @pytest.mark.llm, plan --strategy early --pass-threshold 4.
    """
    votes = _flags(
        strategy=strategy, num_runs=num_runs, pass_threshold=pass_threshold, max_runs=max_runs
    )
    rates = _flags(threshold=threshold, n_samples=n_samples, max_samples=max_samples)
    sized = getattr(context.get_parameter_source("cases"), "name", None) != "DEFAULT"
    with plain_errors():
        if votes and rates:
            vote_flag, rate_flag = (next(iter(flags.values())).name for flags in (votes, rates))
            raise ConfigError(
                f"{vote_flag} plans votes and {rate_flag} a rate test. Give one kind."
            )
        records = read_results(*results)[0] if results else []
        if baseline:
            if idle := votes | rates | _flags(cases=cases if sized else None, rate=rate or None):
                raise next(iter(idle.values())).refused("--baseline plans by itself; leave it out")
            if not (index := BaselineIndex(existing_baseline(baseline))).can_confirm:
                raise ConfigError(
                    f"The baseline {baseline} does not hold several outputs of each case. Draw "
                    f"them with: {commands_for(baseline).update}"
                )
            lines = confirming_lines(index, Price.of(records, "verdict") if results else None)
        else:
            if "strategy" in votes:  # A cascade's cost rests on scores, which `calibrate` has.
                votes["strategy"].choice(("fixed", "early", "adaptive"))
            price = Price.of(records, "sample" if rates else "vote") if results else None
            rule = _rate_rule(rates) if rates else Settings.of(votes).rule
            true_rates = [_flag("rate", each).fraction(ends=True) for each in rate or _RATES]
            size = price.cases if price and not sized else cases
            lines = plan_lines(rule, true_rates, _flag("cases", size).count(most=10**9), price)
        typer.echo("\n".join(lines))


def _flag(name: str, value: object) -> Given:
    return Given("--" + name.replace("_", "-"), value, "command line")


def _flags(**values: object) -> dict[str, Given]:
    return {name: _flag(name, value) for name, value in values.items() if value is not None}


def _rate_rule(flags: dict[str, Given]) -> Rule:
    threshold = flags.get("threshold", _flag("threshold", 0.8)).fraction()
    if "max_samples" in flags:
        return Sequential(limit=flags["max_samples"].count(most=MAX_SAMPLES), threshold=threshold)
    size = flags.get("n_samples", _flag("n_samples", 20)).count(most=MAX_SAMPLES)
    return Wilson(limit=size, threshold=threshold)
