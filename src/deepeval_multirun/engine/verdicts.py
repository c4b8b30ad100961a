"""Turns counted trials into a metric's verdict, and the metrics' verdicts into a case's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from deepeval_multirun.engine.tally import no_verdict
from deepeval_multirun.errors import BudgetExceededError, JudgeUnavailableError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Outcome

GAVE_OUT = (BudgetExceededError, JudgeUnavailableError)


def with_counts(blank: Series, counted: Series) -> Series:
    """A metric with no threshold gives only scores, if it gives anything."""
    counts = {name: getattr(counted, name) for name in ("outcome", "k", "n", "rule", "trials")}
    series = replace(blank, **counts)
    if blank.threshold is None and series.n and all(each.passed is None for each in series.trials):
        return replace(series, outcome=Outcome.INCONCLUSIVE, advisory=True)
    return series


def with_verdict(
    blank: Record,
    series: Sequence[Series],
    stop: Exception | None,
    noun: str,
    skipping: bool = False,
) -> Record:
    """One failed metric fails the case, whatever the others say."""
    record = replace(blank, series=tuple(series))
    if stop:
        kind = "" if isinstance(stop, GAVE_OUT) else f"{type(stop).__name__}: "
        return replace(record, error=f"{kind}{stop}", stopped=isinstance(stop, GAVE_OUT))
    deciding = [each for each in series if not each.advisory]
    if skipping and not deciding:
        return replace(record, skipped=True)
    failed = any(each.outcome is Outcome.FAIL for each in deciding)
    if not failed and (undecided := [each for each in deciding if each.outcome is None]):
        subject = f"{undecided[0].label} on {record.id!r}"
        return replace(record, error=no_verdict(subject, undecided[0], noun))
    confident = all(each.confident for each in series if not each.score_only)
    return replace(record, outcome=Outcome.FAIL if failed else Outcome.PASS, confident=confident)
