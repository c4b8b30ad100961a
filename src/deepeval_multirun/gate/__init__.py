"""The regression gate: results against a baseline.

| Module | Job |
|---|---|
| `index` | finds a case's lines by what it asks, and the failures in a row that would break each |
| `standing` | the decision: how one case stands, given its outputs so far |
| `outputs` | sums a case's outputs up in one record |
| `confirmed` | tests a run of confirmed cases as a whole |
| `entries`, `trials` | the gate without confirming: pairs checks, and tests their counts |
| `must_pass` | checks that are never forgiven |
| `saving`, `from_runs`, `changes` | put a run, or several, in the baseline, and say what changed |
| `notes`, `policy` | what a reader should know; what makes a whole run red |
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import changes, notes
from deepeval_multirun.gate.confirmed import ConfirmedCase, confirmed_regressions, was_confirmed
from deepeval_multirun.gate.entries import (
    ONE_OUTPUT,
    entries_of,
    gated,
    pair_the_rest,
    took_one_output,
)
from deepeval_multirun.gate.index import ALPHA, BaselineIndex, Check, taking_from
from deepeval_multirun.gate.saving import IsGone, Saving, save_into
from deepeval_multirun.gate.trials import SUITE, Regression, exact_regressions, z_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.streaks import is_reliable
from deepeval_multirun.storage.baseline import read_baseline, write_baseline
from deepeval_multirun.storage.entry import Entry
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
    absent: Sequence[Entry] = ()
    """Those that no case of this run claimed."""
    no_verdict: Sequence[str] = ()
    """The keys of those whose case, or whose own check, has no verdict in this run."""
    changed: Sequence[str] = ()
    """The keys of those that could not be compared, for a new judge or new criteria."""
    checks: int = 0
    """The checks of this run that can decide a case."""
    watched: int | None = None
    """Of those, the ones that could turn the run red by a drop. None if nothing was confirmed."""
    mended: Sequence[str] = ()
    """The ids of the cases that are known to fail, but passed."""
    unconfirmed: Sequence[str] = ()
    """The ids of those that failed, and were not given enough outputs for a standing."""
    is_out_of_date: bool = False
    """The run has checks that are new, changed or mended, or the baseline some that have gone."""

    @property
    def missing(self) -> list[str]:
        """The keys of all that a complete run would have compared, and this one did not."""
        return [*(line.key for line in self.absent), *self.no_verdict, *self.changed]

    @property
    def blind(self) -> bool:
        """Most of what it should have compared has no verdict, so its silence means nothing."""
        return self.unjudged > self.compared


def save_baseline(results: Iterable[Result], path: PathLike) -> None:
    """Write the counts of these results as the new baseline, in place of any file at `path`.

    It prints a line for each change, and first those checks that are no longer watched.
    """
    records = to_records(results)
    if took_one_output(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {ONE_OUTPUT}.")
    entries_of(records)  # Refuses cases that share an id.
    old: dict[str, Entry] = {}
    with suppress(ConfigError):  # A damaged file is replaced like any other.
        old = read_baseline(Path(path)) or {}
    saved = save_into(old, records, Saving.REPLACE, lambda _: True)
    write_baseline(saved.baseline, Path(path))
    said = "\n".join(changes.describe(old, saved, path))
    print(said.encode("ascii", "backslashreplace").decode())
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
    records = to_records(results)
    comparison = compare(records, baseline or {}, alpha, method, deterministic)
    if baseline is not None:
        _warn(each for each in comparison.notes if each != notes.LIMIT)
        _warn(notes.note("Failed, but not confirmed", comparison.unconfirmed))
    _warn(notes.note("Failed, and must pass", (r.id for r in records if r.broke_must_pass)))
    return [(regression.id, regression.pvalue) for regression in comparison.regressions]


def compare(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
    is_gone: IsGone = lambda _: True,
) -> BaselineCheck:
    """`is_gone` tells the lines of tests that were left out, which no other case may take."""
    alpha = Given("alpha", alpha).fraction()
    method = Given("method", method).choice(("exact", "z"))
    deterministic = Given("deterministic", deterministic).flag()
    cases = sorted((record for record in records if not record.run), key=lambda each: each.id)
    entries, index = entries_of(cases), BaselineIndex(baseline)

    # Which line is whose. Cases with no count pair too, so that their lines are not missed.
    found = list(zip(cases, index.find_all(cases, taking_from(is_gone)), strict=True))
    confirmed = [ConfirmedCase(case, checks) for case, checks in found if was_confirmed(case)]
    not_confirmed = [case for case in cases if not was_confirmed(case)]
    before = {key: check.line for each in found for key, check in _by_key(*each)}
    edited = pair_the_rest(not_confirmed, baseline.values(), before, is_gone)
    before |= {new.key: old for old, new in edited}
    checks = {key: check for case in confirmed for key, check in _by_key(case.record, case.checks)}
    changed = [key for key, check in checks.items() if check.change]
    compared = [key for key in sorted(entries.keys() & before.keys()) if before[key].n]
    pairs = [(before[key], entries[key]) for key in compared if not _has_changed(checks.get(key))]
    plain = [(old, new) for old, new in pairs if new.key not in checks]

    if confirmed:
        if alpha != ALPHA:
            raise Given("alpha", alpha).refused(f"failures were confirmed at {ALPHA}; leave it out")
        # The cases that were not confirmed have a part of it in proportion to their number.
        alpha *= min(len({new.id for _, new in plain}) / max(index.case_count, 1), 1)
    find = exact_regressions if method == "exact" else z_regressions
    regressions = confirmed_regressions(confirmed, index) + find(plain, alpha, deterministic)

    claimed = {line.key for line in before.values()}
    absent = [line for key, line in sorted(baseline.items()) if key not in claimed]
    new = sorted(entries.keys() - set(compared))
    owed = [(r, s) for r, s in gated(cases) if r.key(s) in before and not s.advisory]
    unjudged = {r.key(s) for r, s in owed if not (s.outcome or r.skipped)} - entries.keys()
    deciding = [(r.key(s), s) for r, s in gated(cases) if not (s.advisory or r.advisory)]
    watched = {key for key, series in deciding if series.must_pass} | _watched(checks, plain)
    unwatched = {key: checks.get(key) for key, _ in deciding if key not in watched}
    mended = [case.record.id for case in confirmed if case.mended]
    said = [
        *([] if pairs else [notes.NOTHING if records else notes.NO_RESULTS]),
        *notes.on_comparison(records, baseline, plain, {r.id for r in regressions}, deterministic),
        *(notes.on_unwatched(unwatched) if confirmed else notes.note("New, so not compared", new)),
        *notes.on_absent(absent, cases),
        *notes.left_out(records, "Not compared"),
        *notes.on_changes(plain, deterministic),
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
        absent=absent,
        no_verdict=sorted(r.key(s) for r, s in owed if not (r.outcome and s.outcome)),
        changed=changed,
        checks=len(deciding),
        watched=len(deciding) - len(unwatched) if confirmed else None,
        mended=mended,
        unconfirmed=[case.record.id for case in confirmed if case.unconfirmed],
        is_out_of_date=bool(new or changed or mended) or any(map(is_gone, absent)),
    )


def _by_key(case: Record, checks: Mapping[str, Check]) -> Iterator[tuple[str, Check]]:
    """A case's checks, by the keys that they have in this run."""
    return ((case.key(each), checks[each.name]) for each in case.series if each.name in checks)


def _has_changed(check: Check | None) -> bool:
    return bool(check and check.change)


def _watched(confirmed: Mapping[str, Check], plain: Sequence[Pair]) -> set[str]:
    """The gate without confirming watches any line that has a pass to lose."""
    by_streak = {key for key, check in confirmed.items() if check.failures_needed}
    return by_streak | {new.key for old, new in plain if old.k and not old.is_one_output}


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, MultiRunWarning, stacklevel=3)
