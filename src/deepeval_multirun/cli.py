"""The `deepeval-multirun` command. It exits with 1 on a regression and with 2 on bad input."""

import json
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun import gate
from deepeval_multirun.checks import MAX_SAMPLES, Given
from deepeval_multirun.errors import ConfigError, MultiRunError, MultiRunWarning
from deepeval_multirun.records import Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.markdown import render_markdown
from deepeval_multirun.reports.plan import plan_lines
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.settings import Settings
from deepeval_multirun.stats.rules import Rule, Sequential, Wilson
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.results_file import read_records
from deepeval_multirun.text import printable

app = typer.Typer(
    help="Review and gate stored LLM test results, and plan what a run will cost.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_RENDERERS: dict[str, Callable[[Summary], str]] = {
    "html": render_html,
    "markdown": render_markdown,
    "json": lambda summary: json.dumps(summary.as_json(), indent=2) + "\n",
}
_SUFFIXES = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json"}
_RATES = (1.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.5, 0.2)

Results = Annotated[Path, typer.Argument(help="A file from --multirun-results or results_path.")]


@app.command()
def report(
    results: Results,
    form: Annotated[
        str | None,
        typer.Option("--format", "-f", help="terminal, html, markdown or json; else by --output."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write here.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="Show the change from this.")] = None,
) -> None:
    """Show results in the terminal, or as HTML, Markdown or JSON."""
    with _plain_errors():
        implied = _SUFFIXES.get(output.suffix.lower(), "terminal") if output else "terminal"
        form = Given("--format", form or implied, "command line").choice(["terminal", *_RENDERERS])
        if output:
            if output.resolve() in (results.resolve(), baseline and baseline.resolve()):
                raise ConfigError(
                    f"--output would overwrite its own input, {output}. Give another path."
                )
            files.check_writable(output, "--output")
        records = read_records(results)
        summary = Summary(records, _comparison(records, baseline) if baseline else None)
        text = (
            _RENDERERS[form](summary)
            if form in _RENDERERS
            else _styled(_lines(summary), not output)
        )
        if output:
            files.write_report(output, text, "--output")
        else:
            typer.echo(files.encoded(text) if form in _RENDERERS else text, nl=False)
    raise typer.Exit(1 if summary.regressions else 0)


@app.command()
def compare(
    baseline: Annotated[Path, typer.Argument(help="A file from --multirun-save-baseline.")],
    results: Results,
    alpha: Annotated[
        float, typer.Option(help="The most that an unchanged suite may alarm.")
    ] = 0.05,
    method: Annotated[str, typer.Option(help="exact, or z: per case, uncorrected.")] = "exact",
) -> None:
    """Gate a results file on a baseline."""
    with _plain_errors():
        comparison = _comparison(read_records(results), baseline, alpha, method)
    typer.echo(_styled(_terminal().gate(comparison)), nl=False)
    raise typer.Exit(1 if comparison.regressions else 0)


@app.command()
def plan(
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
    cases: Annotated[int, typer.Option(help="The number of cases in the suite.")] = 1,
    rate: Annotated[list[float] | None, typer.Option(help="A true pass rate; repeatable.")] = None,
) -> None:
    """Show a rule's exact chance of passing and its expected calls.

    For @pytest.mark.llm, plan --strategy early --pass-threshold 4.
    """
    votes = _flags(
        strategy=strategy, num_runs=num_runs, pass_threshold=pass_threshold, max_runs=max_runs
    )
    rates = _flags(threshold=threshold, n_samples=n_samples, max_samples=max_samples)
    with _plain_errors():
        if votes and rates:
            vote_flag, rate_flag = (next(iter(flags.values())).name for flags in (votes, rates))
            raise ConfigError(
                f"{vote_flag} plans votes and {rate_flag} a rate test. Give one kind."
            )
        rule = _rate_rule(rates) if rates else Settings.of(votes).rule
        true_rates = [_flag("rate", each).fraction(ends=True) for each in rate or _RATES]
        typer.echo("\n".join(plan_lines(rule, true_rates, _flag("cases", cases).count(most=10**9))))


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


def _comparison(
    records: list[Record], path: Path, alpha: float = 0.05, method: str = "exact"
) -> gate.Comparison:
    if (baseline := read_baseline(path)) is None:
        raise ConfigError(f"There is no baseline {path}. Save one with --multirun-save-baseline.")
    return gate.compare(records, baseline, alpha, method)


def _terminal() -> Terminal:
    return Terminal(shutil.get_terminal_size().columns, sys.stdout.encoding)


def _lines(summary: Summary) -> list[Line]:
    lines = _terminal().summary(summary) or [Line("The file holds no results.")]
    return [*lines, Line(), *_terminal().gate(summary.comparison)] if summary.comparison else lines


def _styled(lines: Iterable[Line], colour: bool = True) -> str:
    return "".join(
        (typer.style(text, fg=fg) if fg and colour else text) + "\n" for text, fg in lines
    )


@contextmanager
def _plain_errors() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MultiRunWarning)
        try:
            yield
        except MultiRunError as error:
            typer.echo(f"Error: {printable(str(error), 2_000)}", err=True)
            raise typer.Exit(2) from None
    for warning in caught:
        typer.echo(f"Warning: {warning.message}", err=True)
