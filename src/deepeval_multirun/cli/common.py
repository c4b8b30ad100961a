"""What the commands share: plain errors, and a terminal to print on."""

import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.core.text import for_terminal
from deepeval_multirun.errors import (
    ConfigError,
    MultiRunError,
    MultiRunWarning,
    UnfinishedRunWarning,
)
from deepeval_multirun.reports.terminal import Line, Terminal
from deepeval_multirun.storage import files

Results = Annotated[Path, typer.Argument(help="A file from --multirun-results or results_path.")]

Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Cut no list.")]


def check_output(output: Path | None, *inputs: Path | None) -> None:
    if output is None:
        return
    if output.resolve() in [each.resolve() for each in inputs if each]:
        raise ConfigError(f"--output would overwrite its own input, {output}. Give another path.")
    if output.suffix.lower() == ".csv" and output.is_file():
        with output.open("rb") as file:
            if b"label" in file.readline().replace(b"\0", b"").lower():  # Also in UTF-16.
                raise ConfigError(
                    f"--output would overwrite the labels in {output}. Give another path."
                )
    files.check_writable(output, "--output")


def terminal() -> Terminal:
    return Terminal(shutil.get_terminal_size().columns, sys.stdout.encoding)


def styled(lines: Iterable[Line], colour: bool = True) -> str:
    return "".join(
        (typer.style(text, fg=fg) if fg and colour else text) + "\n" for text, fg in lines
    )


@contextmanager
def plain_errors() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MultiRunWarning)
        try:
            yield
        except MultiRunError as error:
            _show(caught)  # One may give the cause.
            typer.echo(f"Error: {for_terminal(str(error), 2_000)}", err=True)
            raise typer.Exit(2) from None
    _show(caught)


@contextmanager
def only_finished_runs() -> Iterator[None]:
    """A command that decides must not pass a run whose failures may be the part that is missing."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnfinishedRunWarning)
        try:
            yield
        except UnfinishedRunWarning as cut_short:
            raise ConfigError(
                f"{cut_short} Nothing can be decided from it. Run it again to its end, or see what "
                "it holds with `deepeval-multirun report`."
            ) from None


def _show(caught: Iterable[warnings.WarningMessage]) -> None:
    for warning in caught:
        typer.echo(f"Warning: {for_terminal(str(warning.message), 2_000)}", err=True)
