"""The `save-baseline` command, which fills a baseline from results files, without running tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from deepeval_multirun.cli.common import (
    BaselineArgument,
    only_finished_runs,
    plain_errors,
    stdout_terminal,
)
from deepeval_multirun.core.ids import without_parameter_numbers
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate import policy
from deepeval_multirun.gate.entries import FROM_STORED_OUTPUTS, were_all_judged_again
from deepeval_multirun.gate.from_runs import pool_runs
from deepeval_multirun.gate.index import IsGone
from deepeval_multirun.gate.notes import listing_text
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.records import Record
from deepeval_multirun.storage.results_file import read_results


def save_baseline(
    baseline: BaselineArgument,
    results: Annotated[list[Path], typer.Argument(help="The results files of one or more runs.")],
) -> None:
    """Put checks in a baseline, from ordinary runs or from the shards of one that was saving.

    Where several runs have a case, each gives one output of it: its first.
    """
    with plain_errors(), only_finished_runs():
        # A file that is named twice must not count as two runs.
        distinct_paths = {path.resolve(): path for path in results}.values()
        records_by_file = {path: _read_records_to_save(path) for path in distinct_paths}
        records = pool_runs(list(records_by_file.values()))
        if reason := policy.why_nothing_to_save(records):
            raise ConfigError(f"The baseline was not saved, as {reason}.")
        messages = policy.save(records, baseline, baseline, SaveMode.SAVE, _is_gone_from(records))
    screened_files = [
        str(path)
        for path, file_records in records_by_file.items()
        if any(record.screened for record in file_records)
    ]
    messages += listing_text(
        "A screened check is no sample for a baseline, so those were left out of", screened_files
    )
    terminal = stdout_terminal()
    typer.echo("\n".join(terminal.safe_line(message, 8_000) for message in messages))


def _read_records_to_save(path: Path) -> list[Record]:
    """Reads a results file. Raises ConfigError if its run is not fit to become a baseline."""
    records, notices = read_results(path, may_be_several_runs=True)
    if reason := policy.why_not_to_save(records, notices):
        raise ConfigError(f"The baseline was not saved, as in {path} {reason}.")
    if were_all_judged_again(records):
        raise ConfigError(f"The baseline was not saved, as in {path} {FROM_STORED_OUTPUTS}.")
    return records


def _is_gone_from(records: Sequence[Record]) -> IsGone:
    """Returns the function that says whether an entry that no record claims has left the suite.

    Results do not say which tests were deselected, so an entry has gone only if its own test ran.
    A test with a parameter's number in its id may have taken another's place, and proves nothing.
    """
    tests_that_ran = {
        record.test
        for record in records
        if record.test and without_parameter_numbers(record.test) == record.test
    }
    return lambda entry: entry.judged_in in tests_that_ran
