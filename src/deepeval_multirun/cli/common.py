"""Holds what the commands share: arguments, checks on files, printing and error handling."""

import shlex
import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import for_terminal
from deepeval_multirun.errors import (
    ConfigError,
    MultiRunError,
    MultiRunWarning,
    UnfinishedRunWarning,
)
from deepeval_multirun.gate import policy
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.storage import files
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.entry import BaselineEntry

BaselineArgument = Annotated[Path, typer.Argument(help="The baseline file.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Cut no list.")]

HTML_SUFFIXES = (".html", ".htm")


def option(name: str, value: object) -> UserValue:
    """Wraps the value of an option such as "--alpha" for checking, so that an error names it."""
    return UserValue(name, value, "command line")


def check_output_path(output: Path | None, *inputs: Path | None) -> None:
    """Raises ConfigError if `output` cannot be written, or would overwrite an input or labels."""
    if output is None:
        return
    if output.resolve() in [path.resolve() for path in inputs if path]:
        raise ConfigError(f"--output would overwrite its own input, {output}. Give another path.")
    if _looks_like_labels_file(output):
        raise ConfigError(f"--output would overwrite the labels in {output}. Give another path.")
    files.check_writable(output, "--output")


def _looks_like_labels_file(path: Path) -> bool:
    if path.suffix.lower() != ".csv" or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline()
    # Without its zero bytes, a header in UTF-16 reads like one in UTF-8.
    return b"label" in header.replace(b"\0", b"").lower()


def require_baseline(path: Path) -> dict[str, BaselineEntry]:
    """Reads the baseline. If there is none, raises a ConfigError that says how to make one."""
    baseline = read_baseline(path)
    if baseline is None:
        raise ConfigError(
            f"There is no baseline {path}. Make one with: {pytest_commands(path).update}"
        )
    return baseline


def pytest_commands(baseline: Path) -> policy.BaselineCommands:
    """Returns the commands that update this baseline. They need no settings in an ini file."""
    pytest = ["pytest", "--multirun", f"--multirun-baseline={baseline}"]
    return policy.BaselineCommands(
        update=shlex.join([*pytest, "--multirun-update"]),
        accept=lambda tests: shlex.join([*pytest, "--multirun-accept", *tests]),
    )


def stdout_terminal() -> Terminal:
    return Terminal(shutil.get_terminal_size().columns, sys.stdout.encoding)


def join_lines(lines: Iterable[Line], *, coloured: bool = True) -> str:
    """Joins the lines into one text, with ANSI codes for their colours if `coloured`."""
    texts = []
    for line in lines:
        if coloured and line.colour:
            texts.append(typer.style(line.text, fg=line.colour))
        else:
            texts.append(line.text)
    return "".join(f"{text}\n" for text in texts)


def print_lines(lines: Iterable[Line]) -> None:
    typer.echo(join_lines(lines), nl=False)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Prints warnings and this library's errors without a traceback. An error exits with 2."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MultiRunWarning)
        try:
            yield
        except MultiRunError as error:
            _print_warnings(caught)  # A warning may give the cause of the error.
            typer.echo(f"Error: {for_terminal(str(error), 2_000)}", err=True)
            raise typer.Exit(2) from None
    _print_warnings(caught)


def _print_warnings(caught: Iterable[warnings.WarningMessage]) -> None:
    for warning in caught:
        typer.echo(f"Warning: {for_terminal(str(warning.message), 2_000)}", err=True)


@contextmanager
def only_finished_runs() -> Iterator[None]:
    """Raises ConfigError if the block reads the results of a run that was cut short.

    A command that decides must not pass such a run, whose failures may be the part that is missing.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnfinishedRunWarning)
        try:
            yield
        except UnfinishedRunWarning as cut_short:
            raise ConfigError(
                f"{cut_short} Nothing can be decided from it. Run it again to its end, or see what "
                "it holds with `deepeval-multirun report`."
            ) from None
