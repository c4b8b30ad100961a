"""Turns the records of a run into entries like the baseline's, and says when they cannot be one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import BaselineEntry

__tracebackhide__ = True

# Each of these ends a sentence such as "The baseline was not saved, as ...".
ONE_OUTPUT_A_CASE = (
    "the run confirmed its failures, and so took one output of most cases. Give save-baseline the "
    "results of several such runs that were not screened, or use evaluate_app without baseline="
)
FROM_STORED_OUTPUTS = (
    "the outputs came from load_cases. Save the results of a run of the application"
)


def gated_checks(records: Iterable[Record]) -> Iterator[tuple[Record, Series]]:
    """Yields each check of the application's own cases, as the case's record and one series."""
    for record in records:
        if record.is_gated:
            for series in record.series:
                yield record, series


def has_count(series: Series) -> bool:
    """Returns whether trials gave the check a verdict, unlike a label, errors or a bare score."""
    return series.outcome is not None and series.n > 0 and not series.score_only


def entries_of(records: Iterable[Record]) -> dict[str, BaselineEntry]:
    """Returns an entry for each check that has a count, by its key in this run.

    Raises `ConfigError` if two checks have the same key.
    """
    entries: dict[str, BaselineEntry] = {}
    tests: dict[str, str | None] = {}
    for record, series in gated_checks(records):
        if not has_count(series):
            continue
        key = record.key(series)
        if key in entries:
            where = f" (in {tests[key]} and {record.test})" if record.test else ""
            raise ConfigError(
                f"Duplicate case id {key!r}{where}: a baseline could not tell the cases apart. "
                "Give each case its own name or id."
            )
        entries[key] = BaselineEntry.from_record(record, series)
        tests[key] = record.test
    return entries


def were_all_judged_again(records: Sequence[Record]) -> bool:
    """Returns whether there are records, and all of them judged outputs from `load_cases`."""
    return bool(records) and all(record.judged_again for record in records)


def took_one_output(records: Iterable[Record]) -> bool:
    """Returns whether the run confirmed against a baseline, and drew no samples for a new one."""
    confirmed = (record for record in records if record.standing not in (None, "NEW"))
    entries = [
        BaselineEntry.from_record(record, series) for record, series in gated_checks(confirmed)
    ]
    return bool(entries) and not any(entry.confirmable for entry in entries)
