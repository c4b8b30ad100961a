"""The regression gate: results against a baseline."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import one_line
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.intervals import two_proportion_pvalue
from deepeval_multirun.stats.regression import Change, Count, case_drops, suite_pvalue
from deepeval_multirun.storage.baseline import Entry, read_baseline, write_baseline
from deepeval_multirun.storage.files import PathLike

__tracebackhide__ = True

SUITE = "<suite>"


@dataclass(frozen=True)
class Regression:
    id: str
    pvalue: float
    before: Count
    after: Count


@dataclass(frozen=True)
class BaselineCheck:
    baseline: Mapping[str, Entry]
    """The partner of each key of this run that has one."""
    compared: int
    regressions: list[Regression]
    notes: list[str]
    """What a reader should know in order to trust it."""
    turned: Mapping[str, bool] = field(default_factory=dict)
    """Whether it passes now, for each key of this run whose verdict is not the baseline's."""


def save_baseline(results: Iterable[Result], path: PathLike) -> None:
    """Write the counts of these results as the new baseline, in place of any file at `path`."""
    records = to_records(results)
    write_baseline(entries_of(records), Path(path))
    _warn(_note("Left out of the baseline for having no verdict", _undecided(records)))


def check_regression(
    results: Iterable[Result],
    baseline_path: PathLike,
    alpha: float = 0.05,
    *,
    method: str = "exact",
) -> list[tuple[str, float]]:
    """The (id, p-value) of each drop. `alpha` bounds the false alarms of the whole suite."""
    baseline = read_baseline(Path(baseline_path))
    comparison = compare(to_records(results), baseline or {}, alpha, method)
    if baseline is not None:
        _warn(comparison.notes)
    return [(regression.id, regression.pvalue) for regression in comparison.regressions]


def compare(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
) -> BaselineCheck:
    alpha = Given("alpha", alpha).fraction()
    method = Given("method", method).choice(("exact", "z"))
    now = entries_of(records)
    both = sorted(key for key in now if key in baseline and baseline[key].n)
    changes = {key: Change(_count(baseline[key]), _count(now[key])) for key in both}
    find = _exact_regressions if method == "exact" else _z_regressions
    notes = [
        *_note("New, so not compared", sorted(now.keys() - changes.keys())),
        *_note("In the baseline but missing from this run", sorted(baseline.keys() - now.keys())),
        *_note("Not compared for having no verdict", _undecided(records)),
        *_note("The judge model changed", _differences("judge", both, baseline, now)),
        *_note("The threshold changed", _differences("threshold", both, baseline, now)),
        *_note(
            "The stopping rule changed, so left out of the suite-wide test",
            [key for key, change in changes.items() if not change.poolable],
        ),
    ]
    return BaselineCheck(baseline, len(changes), find(changes, alpha), notes)


def entries_of(records: Iterable[Record]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    tests: dict[str, str | None] = {}
    for record in records:
        for series in record.series:
            if record.run or not series.outcome or series.score_only or not series.n:
                continue
            if (key := record.key(series)) in entries:
                where = f" (in {tests[key]} and {record.test})" if record.test else ""
                raise ConfigError(
                    f"Duplicate case id {key!r}{where}: a baseline could not tell the cases apart. "
                    "Give each case its own name or id."
                )
            stopped_by = series.rule if series.rule and series.rule.stops_early else None
            entries[key] = Entry(series.k, series.n, series.threshold, series.judge, stopped_by)
            tests[key] = record.test
    return entries


def _exact_regressions(changes: Mapping[str, Change], alpha: float) -> list[Regression]:
    """Half of `alpha` looks for a case that dropped, and half for a drop spread over the suite."""
    keys, listed = list(changes), list(changes.values())
    if drops := case_drops(listed, alpha / 2):
        return [Regression(keys[i], p, listed[i].before, listed[i].after) for i, p in drops.items()]
    if (pvalue := suite_pvalue(listed)) > alpha / 2:
        return []
    before, after = _total([c.before for c in listed]), _total([c.after for c in listed])
    return [Regression(SUITE, pvalue, before, after)]


def _z_regressions(changes: Mapping[str, Change], alpha: float) -> list[Regression]:
    pairs = ((key, change.before, change.after) for key, change in changes.items())
    return [
        Regression(key, pvalue, before, after)
        for key, before, after in pairs
        if (pvalue := two_proportion_pvalue(before.k, before.n, after.k, after.n)) < alpha
    ]


def _count(entry: Entry) -> Count:
    return Count(entry.k, entry.n, entry.stopped_by)


def _total(counts: Sequence[Count]) -> Count:
    return Count(sum(count.k for count in counts), sum(count.n for count in counts))


def _undecided(records: Iterable[Record]) -> list[str]:
    return [record.id for record in records if record.outcome is None and not record.run]


def _differences(
    field: str, keys: Iterable[str], before: Mapping[str, Entry], after: Mapping[str, Entry]
) -> list[str]:
    values = ((key, getattr(before[key], field), getattr(after[key], field)) for key in keys)
    return [f"{key} ({old} to {new})" for key, old, new in values if old not in (None, new)]


def _note(what: str, ids: Sequence[str], shown: int = 5) -> list[str]:
    more = f" and {len(ids) - shown:,} more" if len(ids) > shown else ""
    return [f"{what}: {', '.join(map(one_line, ids[:shown]))}{more}."] if ids else []


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, MultiRunWarning, stacklevel=3)
