"""The regression gate: results against a baseline.

`entries` finds each result's partner in the baseline, `trials` says which of their trials are
independent and tests those, and `notes` words what a reader should know. `policy` makes a whole
run red or green.

Where failures are confirmed, `index` finds a case's checks, `standing` decides how the case stands,
`outputs` sums its outputs up in one record, and `confirmed` tests a run of such cases as a whole.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import notes
from deepeval_multirun.gate.confirmed import confirmed_cases, confirmed_regressions, was_confirmed
from deepeval_multirun.gate.entries import (
    ONE_OUTPUT,
    NotRun,
    entries_of,
    gated,
    lines_to_take,
    match,
    took_one_output,
)
from deepeval_multirun.gate.index import ALPHA, BaselineIndex
from deepeval_multirun.gate.trials import SUITE, Regression, exact_regressions, z_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.streaks import is_reliable
from deepeval_multirun.storage.baseline import Entry, read_baseline, write_baseline
from deepeval_multirun.storage.files import PathLike

__all__ = [
    "SUITE",
    "BaselineCheck",
    "Outcome",
    "Regression",
    "check_regression",
    "compare",
    "entries_of",
    "is_reliable",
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
    total: int = 0
    """The baseline's entries."""
    missing: Sequence[str] = ()
    """The keys of those that have no verdict in this run, or are not in it."""
    cases: int = 0
    """In this run."""
    watched: int | None = None
    """Of those, the ones that could be called broken. None if nothing was confirmed."""
    mended: Sequence[str] = ()
    """The ids of the cases that are known to fail, but passed."""
    unconfirmed: Sequence[str] = ()
    """The ids of those that failed, and were not given enough outputs for a standing."""

    @property
    def blind(self) -> bool:
        """Most of what it should have compared has no verdict, so its silence means nothing."""
        return self.unjudged > self.compared


def save_baseline(results: Iterable[Result], path: PathLike) -> None:
    """Write the counts of these results as the new baseline, in place of any file at `path`."""
    records = to_records(results)
    if took_one_output(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {ONE_OUTPUT}.")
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
    Of results whose failures were confirmed, the drops are the BROKEN cases, or else the suite.
    """
    baseline = read_baseline(Path(baseline_path))
    comparison = compare(to_records(results), baseline or {}, alpha, method, deterministic)
    if baseline is not None:
        _warn(each for each in comparison.notes if each != notes.LIMIT)
        _warn(notes.note("Failed, but not confirmed", comparison.unconfirmed))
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
    cases = sorted((record for record in records if not record.run), key=lambda each: each.id)
    index = BaselineIndex(baseline if any(map(was_confirmed, cases)) else {})
    may_take = lines_to_take(records, not_run)
    confirmed = confirmed_cases(cases, index, may_take)
    known = {key: line for case in confirmed for key, line in case.lines_by_key().items()}
    entries, partners = match(records, baseline, may_take, known)
    pairs = [(old, new) for old, new in partners if old.n and new.key in entries]
    before = {new.key: old for old, new in partners}
    confirmed_ids = {case.record.id for case in confirmed}
    plain = [(old, new) for old, new in pairs if new.id not in confirmed_ids]
    if confirmed:
        if alpha != ALPHA:
            raise Given("alpha", alpha).refused(f"failures were confirmed at {ALPHA}; leave it out")
        # The cases that were not confirmed have a part of it in proportion to their number.
        alpha *= min(len({new.id for _, new in plain}) / max(index.case_count, 1), 1)
    find = exact_regressions if method == "exact" else z_regressions
    regressions = confirmed_regressions(confirmed, index) + find(plain, alpha, deterministic)
    absent = sorted(baseline.keys() - {old.key for old in before.values()})
    owed = [(r, s) for r, s in gated(records) if r.key(s) in before and not s.advisory]
    lacking = sorted({r.key(s) for r, s in owed if not (r.outcome and s.outcome)})
    unjudged = {r.key(s) for r, s in owed if not (s.outcome or r.skipped)} - entries.keys()
    said = [
        *([] if pairs else [notes.NOTHING if records else notes.NO_RESULTS]),
        *notes.on_comparison(records, baseline, plain, {r.id for r in regressions}, deterministic),
        *notes.note("New, so not compared", sorted(entries.keys() - {e.key for _, e in pairs})),
        *notes.note(
            "In the baseline but missing from this run",
            (f"the former {key}" if key in entries else key for key in absent),
        ),
        *notes.left_out(records, "Not compared"),
        *notes.on_changes(pairs, plain, deterministic),
        *notes.note(
            notes.UNWATCHED, (c.record.id for c in confirmed if c.checks and not c.watched)
        ),
        *([notes.LIMIT] if confirmed else []),
    ]
    return BaselineCheck(
        baseline=before,
        compared=len(pairs),
        regressions=regressions,
        notes=[each for each in said if not (confirmed and each == notes.SAMPLE_MORE)],
        turned=notes.turned(pairs),
        unjudged=len(unjudged),
        total=len(baseline),
        missing=absent + lacking,
        cases=len(cases),
        watched=sum(case.watched for case in confirmed) if confirmed else None,
        mended=[case.record.id for case in confirmed if case.mended],
        unconfirmed=[case.record.id for case in confirmed if case.unconfirmed],
    )


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, MultiRunWarning, stacklevel=3)
