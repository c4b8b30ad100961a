"""Checks that are never forgiven: one failed verdict is red."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Record, Series, metric_id, spellings_of
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.entry import Entry

__tracebackhide__ = True


@dataclass(frozen=True)
class MustPass:
    names: Sequence[Given] = ()
    """Each is a metric's name or class, or a tag. Letter case and spaces make no difference."""

    def enforce(self, record: Record) -> Record:
        """Marks the checks that must pass. If one failed any output, so has its case."""
        if record.judged_again:
            return record  # It tests a judge, and people may well have failed this output.
        if self.names:
            marked = (self._marked(record, series) for series in record.series)
            record = replace(record, series=tuple(marked))
        if record.advisory or not any(_failed_once(record, each) for each in record.series):
            return record
        series = tuple(
            replace(each, outcome=Outcome.FAIL) if _failed_once(record, each) else each
            for each in record.series
        )
        failed = some_of([each.label or "The test" for each in series if each.broke_must_pass])
        why = f"{failed} must pass, so one failed verdict is red."
        return replace(
            record,
            series=series,
            outcome=Outcome.FAIL,
            standing=None,
            why=why,
            standing_checks=None,
        )

    def refuse_unknown(self, records: Iterable[Record], baseline: Iterable[Entry]) -> None:
        """A name that matches nothing would protect nothing."""
        if not self.names:
            return
        own = (record for record in records if not record.judged_again)
        checks = [
            *(Entry.of(record, series) for record in own for series in record.series),
            *baseline,
        ]
        for name in self.names:
            if not any(_is_called(check, str(name.value)) for check in checks):
                known = {each for check in checks for each in (check.metric, *check.tags) if each}
                choice = f"; give one of {some_of(sorted(known), 20)}" if known else ""
                raise name.refused(
                    f"no metric or tag in the run or the baseline is so named{choice}"
                )

    def covers(self, check: Entry) -> bool:
        return any(_is_called(check, str(name.value)) for name in self.names)

    def _marked(self, record: Record, series: Series) -> Series:
        return replace(series, must_pass=True) if self.covers(Entry.of(record, series)) else series


def names_in(given: Given) -> Iterator[Given]:
    """The names in an argument, which is a list of them or a single one."""
    names = [given.value] if isinstance(given.value, str) else given.value
    if not isinstance(names, Iterable):
        raise given.refused("give a list of metrics' names or tags")
    for name in names:
        if not (isinstance(name, str) and name.strip()):
            raise replace(given, value=name).refused("give a metric's name or a tag, as text")
        yield replace(given, value=name.strip())


def _is_called(check: Entry, name: str) -> bool:
    # The key of a line from before version 4 ends in the metric's class.
    metric_class = check.metric_class or (check.version and check.key.rpartition("::")[2]) or ""
    metrics = spellings_of(check.metric or "") | {metric_id(metric_class)}
    return metric_id(name) in metrics or name.casefold() in map(str.casefold, check.tags)


def _failed_once(record: Record, series: Series) -> bool:
    if not series.must_pass or series.advisory:
        return False
    has_failed_output = record.counts_outputs and record.kind != "rate" and series.k < series.n
    return series.outcome is Outcome.FAIL or has_failed_output
