"""The `calibrate` command, which measures the judge of one run against people's labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.analysis.calibration import calibrate_records
from deepeval_multirun.analysis.judged_outputs import distinct_outputs
from deepeval_multirun.analysis.label_matching import LabelFinder
from deepeval_multirun.cli.common import (
    plain_errors,
    print_lines,
    stdout_terminal,
)
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record
from deepeval_multirun.reports.calibration import terminal_lines
from deepeval_multirun.storage.labels import Labels, load_labels
from deepeval_multirun.storage.results_file import read_run


def calibrate(
    results: Annotated[
        Path, typer.Argument(help="A file from --multirun-results or results_path.")
    ],
    labels: Annotated[Path, typer.Argument(help="A CSV with the columns id and label.")],
    metric: Annotated[
        str | None, typer.Option(help="Check this metric, and not the case's verdict.")
    ] = None,
) -> None:
    """Check the judge against people's labels, and estimate what people would pass."""
    with plain_errors():
        records = read_run(results)[0]
        loaded_labels = load_labels(labels)
        calibration = calibrate_records(records, loaded_labels, metric)
        _refuse_labels_of_another_run(loaded_labels, labels, records)
    print_lines(terminal_lines(calibration, stdout_terminal()))


def _refuse_labels_of_another_run(labels: Labels, path: Path, records: Sequence[Record]) -> None:
    """Raises ConfigError if there are labels, but none is of an output in these records."""
    outputs = distinct_outputs(records)
    if labels and len(LabelFinder(labels, outputs).unmatched()) == len(labels):
        labelled_ids = list_first_few(list(dict.fromkeys(label.id for label in labels)), 3)
        judged_ids = list_first_few(sorted({output.id for output in outputs}), 3)
        raise ConfigError(
            f"No label in {path} is of an output of this run, so the judge was not checked. "
            f"The labels are for {labelled_ids}, and the run has {judged_ids}. A label with a "
            "fingerprint holds only for the very output that was labelled. Give the results "
            "that were labelled, or label this run on its page."
        )
