"""Compares a finished run with a baseline.

pytest, the `gate` and `report` commands and `check_regression` all call `compare`. `policy.py` then
says whether its result makes the run red.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.gate.confirmed_run import confirmed_regressions
from deepeval_multirun.gate.index import ALPHA, IsGone
from deepeval_multirun.gate.matching import Matching
from deepeval_multirun.gate.notes import Note, run_notes, turned_verdicts
from deepeval_multirun.gate.regressions import Regression, exact_regressions, z_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.storage.entry import BaselineEntry

__tracebackhide__ = True


@dataclass(frozen=True)
class BaselineComparison:
    """The result of comparing a run with a baseline.

    A check's key is the one that it has in this run, unless the run does not have that check.
    """

    baseline: Mapping[str, BaselineEntry]
    """The baseline's entry for each check of this run that has one."""
    compared: int
    """The number of checks that were compared with their entries."""
    regressions: list[Regression]
    notes: list[Note]
    """The caveats that a reader should know in order to trust the result."""
    turned: Mapping[str, bool] = field(default_factory=dict)
    """For each check whose verdict differs from the baseline's, whether it passed in this run."""
    unjudged: int = 0
    """The number of checks that have an entry and should have got a verdict, but did not."""
    total: int = 0
    """The number of entries in the baseline."""
    absent: Sequence[BaselineEntry] = ()
    """The entries that no case of this run claimed."""
    no_verdict: Sequence[str] = ()
    """The keys of the checks that have an entry, but no verdict of their own or for their case."""
    changed: Sequence[str] = ()
    """The keys of the checks that were not compared, since their judge or criteria changed."""
    checks: int = 0
    """The number of checks in this run that can decide a case, which advisory ones cannot."""
    watched: int | None = None
    """How many of those a drop would turn red. None if no case went through confirming."""
    mended: Sequence[str] = ()
    """The ids of the cases that are known to fail, but passed."""
    unconfirmed: Sequence[str] = ()
    """The ids of the cases that failed, and were not given enough outputs for a standing."""
    is_out_of_date: bool = False
    """Whether any check is new, changed or mended, or any entry's check has gone."""

    @property
    def note_texts(self) -> list[str]:
        """The caveats as text, with their lists cut short."""
        return [note.in_brief() for note in self.notes]

    @property
    def missing(self) -> list[str]:
        """The keys of the checks that a complete run would have compared, and this one did not."""
        return [*(entry.key for entry in self.absent), *self.no_verdict, *self.changed]

    @property
    def is_mostly_unjudged(self) -> bool:
        """Whether most checks got no verdict, so that finding no regression means nothing."""
        return self.unjudged > self.compared


def compare(
    records: Sequence[Record],
    baseline: Mapping[str, BaselineEntry],
    alpha: float = 0.05,
    method: str = "exact",
    deterministic: bool = False,
    is_gone: IsGone = lambda _: True,
    is_missed: Callable[[BaselineEntry], bool] = lambda _: True,
) -> BaselineComparison:
    """Finds a run's regressions against a baseline, and what could not be compared.

    `is_gone` is false for an entry whose test was only left out of this run, so that no other case
    may take it. `is_missed` says which of the unclaimed entries the notes should list as missing.
    """
    alpha = UserValue("alpha", alpha).fraction()
    method = UserValue("method", method).choice(("exact", "z"))
    deterministic = UserValue("deterministic", deterministic).flag()

    run = Matching(records, baseline, is_gone)
    regressions = _find_regressions(run, alpha, method, deterministic)
    regressed_keys = {regression.id for regression in regressions}
    mended = [case.record.id for case in run.confirmed_cases if case.is_mended]
    watched = len(run.deciding) - len(run.unwatched()) if run.confirmed_cases else None
    return BaselineComparison(
        baseline=run.baseline_entries,
        compared=len(run.compared_pairs),
        regressions=regressions,
        notes=list(run_notes(records, run, regressed_keys, deterministic, is_missed)),
        turned=turned_verdicts(run.compared_pairs),
        unjudged=run.count_unjudged(),
        total=len(baseline),
        absent=run.unclaimed_entries,
        no_verdict=run.keys_without_verdict(),
        changed=run.changed_keys,
        checks=len(run.deciding),
        watched=watched,
        mended=mended,
        unconfirmed=[case.record.id for case in run.confirmed_cases if case.is_unconfirmed],
        is_out_of_date=(
            bool(run.new_keys or run.changed_keys or mended)
            or any(is_gone(entry) for entry in run.unclaimed_entries)
        ),
    )


def _find_regressions(
    run: Matching, alpha: float, method: str, deterministic: bool
) -> list[Regression]:
    """Returns the regressions among the confirmed cases, and then those of the plain gate."""
    if run.confirmed_cases:
        if alpha != ALPHA:
            raise UserValue("alpha", alpha).refused(
                f"failures were confirmed at {ALPHA}; leave it out"
            )
        # The cases that were not confirmed have a part of alpha in proportion to their number.
        plain_cases = {after.id for _, after in run.plain_pairs}
        alpha *= run.index.share_of_cases(len(plain_cases))
    plain_gate = exact_regressions if method == "exact" else z_regressions
    among_confirmed = confirmed_regressions(run.confirmed_cases, run.index)
    return among_confirmed + plain_gate(run.plain_pairs, alpha, deterministic)
