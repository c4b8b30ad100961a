"""Enforces the `must_pass` setting, which names the checks whose failures are never excused.

One failed verdict of such a check is red, whatever the baseline or a minimum pass rate would say.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.records import Record, Series, metric_id, metric_spellings
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.entry import BaselineEntry

__tracebackhide__ = True


@dataclass(frozen=True)
class MustPass:
    """The metrics and tags that the user said must pass."""

    names: Sequence[UserValue] = ()
    """Each is a metric's name or class, or a tag, in any letter case. See `_matches`."""

    def covers(self, check: BaselineEntry) -> bool:
        """Returns whether any of the names matches the check's metric or one of its tags."""
        return any(_matches(check, str(name.value)) for name in self.names)

    def enforce(self, record: Record) -> Record:
        """Marks the case's checks that must pass, and fails it if one of them failed any output."""
        if record.judged_again:
            return record  # It tests a judge, and people may well have failed this output.
        if self.names:
            marked = tuple(self._mark(record, series) for series in record.series)
            record = replace(record, series=marked)
        if record.advisory or not any(_is_violated(record, series) for series in record.series):
            return record
        all_series = tuple(
            replace(series, outcome=Outcome.FAIL) if _is_violated(record, series) else series
            for series in record.series
        )
        failed = [series.label or "The test" for series in all_series if series.broke_must_pass]
        return replace(
            record,
            series=all_series,
            outcome=Outcome.FAIL,
            standing=None,
            why=f"{list_first_few(failed)} must pass, so one failed verdict is red.",
            standing_checks=None,
        )

    def refuse_unknown(self, records: Iterable[Record], baseline: Iterable[BaselineEntry]) -> None:
        """Raises `ConfigError` for a name that matches no check, since it would protect nothing."""
        if not self.names:
            return
        checks = [
            BaselineEntry.from_record(record, series)
            for record in records
            if not record.judged_again
            for series in record.series
        ]
        checks += baseline
        for name in self.names:
            if any(_matches(check, str(name.value)) for check in checks):
                continue
            known = {word for check in checks for word in (check.metric, *check.tags) if word}
            choices = f"; give one of {list_first_few(sorted(known), 20)}" if known else ""
            raise name.refused(f"no metric or tag in the run or the baseline is so named{choices}")

    def _mark(self, record: Record, series: Series) -> Series:
        return (
            replace(series, must_pass=True)
            if self.covers(BaselineEntry.from_record(record, series))
            else series
        )


def names_in(given: UserValue) -> Iterator[UserValue]:
    """Yields each name in a `must_pass` argument, which is a list of names or a single one."""
    names = [given.value] if isinstance(given.value, str) else given.value
    if not isinstance(names, Iterable):
        raise given.refused("give a list of metrics' names or tags")
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise replace(given, value=name).refused("give a metric's name or a tag, as text")
        yield replace(given, value=name.strip())


def _matches(check: BaselineEntry, name: str) -> bool:
    """Returns whether `name` is the check's metric, with or without spaces, or one of its tags."""
    metric_class = check.metric_class or ""
    if not metric_class and check.version:
        # The key of an entry from before version 4 ends in the metric's class.
        metric_class = check.key.rpartition("::")[2]
    metric_names = metric_spellings(check.metric or "") | {metric_id(metric_class)}
    tags = (tag.casefold() for tag in check.tags)
    return metric_id(name) in metric_names or name.casefold() in tags


def _is_violated(record: Record, series: Series) -> bool:
    """Returns whether the check must pass, and failed as a whole or on any one of its outputs."""
    if not series.must_pass or series.advisory:
        return False
    # A rate is allowed some failed samples, so only its verdict counts.
    has_failed_output = record.counts_outputs and record.kind != "rate" and series.k < series.n
    return series.outcome is Outcome.FAIL or has_failed_output
