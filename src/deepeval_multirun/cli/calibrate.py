"""`deepeval-multirun calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis import calibration
from deepeval_multirun.analysis.judged import distinct_outputs
from deepeval_multirun.analysis.labels import LabelFinder
from deepeval_multirun.cli.common import Results, plain_errors, styled, terminal
from deepeval_multirun.core.text import some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.reports.calibration import lines
from deepeval_multirun.storage.labels import load_labels
from deepeval_multirun.storage.results_file import read_run


def calibrate(
    results: Results,
    labels: Annotated[Path, typer.Argument(help="A CSV with the columns id and label.")],
    metric: Annotated[
        str | None, typer.Option(help="Check this metric, and not the case's verdict.")
    ] = None,
) -> None:
    """Check the judge against people's labels, and estimate what people would pass."""
    with plain_errors():
        records, given = read_run(results)[0], load_labels(labels)
        found = calibration.calibrate_records(records, given, metric)
        outputs = distinct_outputs(records)
        if given and len(LabelFinder(given, outputs).unmatched()) == len(given):
            labelled = some_of(list(dict.fromkeys(label.id for label in given)), 3)
            judged = some_of(sorted({output.id for output in outputs}), 3)
            raise ConfigError(
                f"No label in {labels} is of an output of this run, so the judge was not checked. "
                f"The labels are for {labelled}, and the run has {judged}. A label with a "
                "fingerprint holds only for the very output that was labelled. Give the results "
                "that were labelled, or label this run on its page."
            )
    typer.echo(styled(lines(found, terminal())), nl=False)
