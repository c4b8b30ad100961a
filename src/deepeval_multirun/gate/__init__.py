"""The regression gate: results against a baseline.

| Module | Job |
|---|---|
| `index` | finds a case's lines by what it asks, and the rule that would find each broken |
| `standing` | the decision: how one case stands, given its outputs so far |
| `votes_needed` | how many votes a check needs on one output |
| `outputs` | sums a case's outputs up in one record |
| `matching` | lays a whole run beside the baseline |
| `confirmed` | tests a run of confirmed cases as a whole |
| `entries`, `trials` | the gate without confirming: pairs checks, and tests their counts |
| `must_pass` | checks that are never forgiven |
| `saving`, `from_runs`, `changes` | put a run, or several, in the baseline, and say what changed |
| `notes`, `policy` | what a reader should know; what makes a whole run red |
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from deepeval_multirun.core.checks import Given
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.gate import changes, notes
from deepeval_multirun.gate.confirmed import confirmed_regressions
from deepeval_multirun.gate.entries import (
    JUDGED_AGAIN,
    ONE_OUTPUT,
    entries_of,
    took_one_output,
    were_all_judged_again,
)
from deepeval_multirun.gate.index import ALPHA, IsGone
from deepeval_multirun.gate.matching import Matching
from deepeval_multirun.gate.notes import Note
from deepeval_multirun.gate.saving import Saving, save_into
from deepeval_multirun.gate.trials import SUITE, Regression, exact_regressions, z_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.results import Result, to_records
from deepeval_multirun.stats.confirming import is_reliable
from deepeval_multirun.stats.rules import Outcome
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
    remarks: list[Note]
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
    def notes(self) -> list[str]:
        return [each.in_brief() for each in self.remarks]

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

    It prints a line for each change, and first those checks that are no longer watched. They go to
    standard error, so that the calling program keeps its own output.
    """
    records = to_records(results)
    if took_one_output(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {ONE_OUTPUT}.")
    if were_all_judged_again(records):
        raise ConfigError(f"These results cannot be saved as a baseline, as {JUDGED_AGAIN}.")
    entries_of(records)  # Refuses cases that share an id.
    old: dict[str, Entry] = {}
    with suppress(ConfigError):  # A damaged file is replaced like any other.
        old = read_baseline(Path(path)) or {}
    saved = save_into(old, records, Saving.REPLACE, lambda _: True)
    write_baseline(saved.baseline, Path(path))
    said = "\n".join(changes.describe(old, saved, path))
    print(said, file=sys.stderr)
    _warn(each.in_brief() for each in notes.left_out(records, "Left out of the baseline"))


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
    is_missed: Callable[[Entry], bool] = lambda _: True,
) -> BaselineCheck:
    """`is_gone` tells the lines of tests that were left out, which no other case may take.

    Of the lines that no case claimed, the notes list only those that `is_missed` takes.
    """
    alpha = Given("alpha", alpha).fraction()
    method = Given("method", method).choice(("exact", "z"))
    deterministic = Given("deterministic", deterministic).flag()
    run = Matching(records, baseline, is_gone)
    regressions = _regressions(run, alpha, method, deterministic)
    named = {each.id for each in regressions}
    mended = [case.record.id for case in run.confirmed if case.mended]
    return BaselineCheck(
        baseline=run.lines,
        compared=len(run.compared),
        regressions=regressions,
        remarks=list(notes.on_run(records, run, named, deterministic, is_missed)),
        turned=notes.turned(run.compared),
        unjudged=run.unjudged(),
        total=len(baseline),
        absent=run.absent,
        no_verdict=run.no_verdict(),
        changed=run.changed,
        checks=len(run.deciding),
        watched=len(run.deciding) - len(run.unwatched()) if run.confirmed else None,
        mended=mended,
        unconfirmed=[case.record.id for case in run.confirmed if case.unconfirmed],
        is_out_of_date=bool(run.new or run.changed or mended) or any(map(is_gone, run.absent)),
    )


def _regressions(run: Matching, alpha: float, method: str, deterministic: bool) -> list[Regression]:
    if run.confirmed:
        if alpha != ALPHA:
            raise Given("alpha", alpha).refused(f"failures were confirmed at {ALPHA}; leave it out")
        # The cases that were not confirmed have a part of it in proportion to their number.
        alpha *= min(len({new.id for _, new in run.plain}) / max(run.index.case_count, 1), 1)
    find = exact_regressions if method == "exact" else z_regressions
    return confirmed_regressions(run.confirmed, run.index) + find(run.plain, alpha, deterministic)


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, MultiRunWarning, stacklevel=3)
