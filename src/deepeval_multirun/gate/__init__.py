"""The regression gate: results against a baseline.

`entries` finds each result's partner in the baseline, `trials` says which of their trials are
independent and tests those, and `notes` words what a reader should know. `policy` makes a whole
run red or green.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import MultiRunWarning
from deepeval_multirun.gate import notes
from deepeval_multirun.gate.entries import NotRun, entries_of, gated, match
from deepeval_multirun.gate.trials import SUITE, Regression, exact_regressions, z_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.storage.baseline import Entry, read_baseline, write_baseline
from deepeval_multirun.storage.files import PathLike

__all__ = [
    "SUITE",
    "BaselineCheck",
    "Regression",
    "check_regression",
    "compare",
    "entries_of",
    "save_baseline",
]
__tracebackhide__ = True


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
    unjudged: int = 0
    """The baseline's entries whose case has no verdict in this run."""

    @property
    def blind(self) -> bool:
        """Most of what it should have compared has no verdict, so its silence means nothing."""
        return self.unjudged > self.compared


def save_baseline(results: Iterable[Result], path: PathLike) -> None:
    """Write the counts of these results as the new baseline, in place of any file at `path`."""
    records = to_records(results)
    write_baseline(entries_of(records), Path(path))
    _warn(notes.left_out(records, "Left out of the baseline"))


def check_regression(
    results: Iterable[Result],
    baseline_path: PathLike,
    alpha: float = 0.05,
    *,
    method: str = "exact",
    deterministic: bool = False,
) -> list[tuple[str, float]]:
    """The (id, p-value) of each drop. `alpha` bounds the false alarms of the whole suite.

    All the votes on a new output are one trial, since the output may just be unlucky.
    `deterministic` is your word that one input gives one output, so that every vote counts.
    """
    baseline = read_baseline(Path(baseline_path))
    comparison = compare(to_records(results), baseline or {}, alpha, method, deterministic)
    if baseline is not None:
        _warn(comparison.notes)
    return [(regression.id, regression.pvalue) for regression in comparison.regressions]


def compare(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
    not_run: NotRun | None = None,
) -> BaselineCheck:
    alpha = Given("alpha", alpha).fraction()
    method = Given("method", method).choice(("exact", "z"))
    deterministic = Given("deterministic", deterministic).flag()
    entries, partners = match(records, baseline, not_run)
    pairs = [(old, new) for old, new in partners if old.n and new.key in entries]
    find = exact_regressions if method == "exact" else z_regressions
    regressions = find(pairs, alpha, deterministic)
    before = {new.key: old for old, new in partners}
    missing = sorted(baseline.keys() - {old.key for old in before.values()})
    owed = {r.key(s) for r, s in gated(records) if not (s.outcome or r.skipped or s.advisory)}
    said = [
        *notes.on_comparison(records, baseline, pairs, {r.id for r in regressions}, deterministic),
        *notes.note("New, so not compared", sorted(entries.keys() - {e.key for _, e in pairs})),
        *notes.note(
            "In the baseline but missing from this run",
            (f"the former {key}" if key in entries else key for key in missing),
        ),
        *notes.left_out(records, "Not compared"),
        *notes.on_changes(pairs, deterministic),
    ]
    unjudged = len(owed & before.keys() - entries.keys())
    return BaselineCheck(before, len(pairs), regressions, said, notes.turned(pairs), unjudged)


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, MultiRunWarning, stacklevel=3)
