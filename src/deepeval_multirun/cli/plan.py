"""The `plan` command, which forecasts verdicts and costs without asking any judge.

Its options select one of three plans: for votes, for a rate test, or for confirming.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import option, plain_errors, pytest_commands, require_baseline
from deepeval_multirun.core.checks import MAX_SAMPLES, UserValue
from deepeval_multirun.engine.settings import STRATEGIES, Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.records import Record
from deepeval_multirun.reports.plan import Price, plan_lines
from deepeval_multirun.reports.plan_confirming import confirming_lines
from deepeval_multirun.stats.rules import Rule, Sequential, Wilson
from deepeval_multirun.storage.results_file import read_results

_DEFAULT_TRUE_RATES = (1.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.5, 0.2)
_MAX_CASES = 10**9
_STRATEGIES_TO_PLAN = tuple(name for name in STRATEGIES if name != "cascade")
"""A cascade's cost depends on the judges' scores, which only `calibrate` has."""

_Options = dict[str, UserValue]
"""The options that the user gave, by the name of their parameter."""


def plan(
    context: typer.Context,
    strategy: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(_STRATEGIES_TO_PLAN)} (default fixed).")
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
    vote_options = _given_options(
        strategy=strategy, num_runs=num_runs, pass_threshold=pass_threshold, max_runs=max_runs
    )
    rate_options = _given_options(threshold=threshold, n_samples=n_samples, max_samples=max_samples)
    given_cases = cases if _was_given(context, "cases") else None
    with plain_errors():
        if vote_options and rate_options:
            raise ConfigError(
                f"{_first(vote_options).name} plans votes and {_first(rate_options).name} a rate "
                "test. Give one kind."
            )
        records = read_results(*results)[0] if results else None
        if baseline:
            suite_options = _given_options(cases=given_cases, rate=rate or None)
            if unused := vote_options | rate_options | suite_options:
                raise _first(unused).refused("--baseline plans by itself; leave it out")
            lines = _plan_confirming(baseline, records)
        else:
            if "strategy" in vote_options:
                vote_options["strategy"].choice(_STRATEGIES_TO_PLAN)
            price = None
            if records is not None:
                price = Price.from_records(records, "sample" if rate_options else "vote")
                if given_cases is None:
                    cases = price.cases
            rule = (
                _rate_rule(rate_options) if rate_options else Settings.from_given(vote_options).rule
            )
            true_rates = [
                option("--rate", value).fraction(inclusive=True)
                for value in rate or _DEFAULT_TRUE_RATES
            ]
            cases = option("--cases", cases).count(maximum=_MAX_CASES)
            lines = plan_lines(rule, true_rates, cases, price)
        typer.echo("\n".join(lines))


def _plan_confirming(baseline: Path, records: Sequence[Record] | None) -> Iterator[str]:
    index = BaselineIndex(require_baseline(baseline))
    if not index.can_confirm:
        raise ConfigError(
            f"The baseline {baseline} does not hold several outputs of each case. Draw "
            f"them with: {pytest_commands(baseline).update}"
        )
    price = None if records is None else Price.from_records(records, "verdict")
    return confirming_lines(index, price)


def _rate_rule(options: _Options) -> Rule:
    """Returns the rule of a rate test: sequential with --max-samples, and else of a fixed size."""
    options = _given_options(threshold=0.8, n_samples=20) | options
    threshold = options["threshold"].fraction()
    if "max_samples" in options:
        return Sequential(
            limit=options["max_samples"].count(maximum=MAX_SAMPLES), threshold=threshold
        )
    return Wilson(limit=options["n_samples"].count(maximum=MAX_SAMPLES), threshold=threshold)


def _given_options(**values: object) -> _Options:
    """Wraps the values for checking, and leaves out those that are None."""
    return {
        name: option("--" + name.replace("_", "-"), value)
        for name, value in values.items()
        if value is not None
    }


def _first(options: _Options) -> UserValue:
    return next(iter(options.values()))


def _was_given(context: typer.Context, parameter: str) -> bool:
    """Returns whether the user set the parameter, even if to its default value."""
    source = context.get_parameter_source(parameter)
    return source is None or source.name != "DEFAULT"
