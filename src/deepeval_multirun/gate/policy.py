"""Decides what makes a whole run red, and whether a run may be saved in the baseline.

pytest and the commands share these decisions. Most come back as a `Notice`, whose `failed` says
that the run is red.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.gate.change_report import describe_changes
from deepeval_multirun.gate.comparison import BaselineComparison
from deepeval_multirun.gate.entries import (
    ONE_OUTPUT_A_CASE,
    gated_checks,
    has_count,
    took_one_output,
)
from deepeval_multirun.gate.index import IsGone
from deepeval_multirun.gate.regressions import SUITE_ID, Regression
from deepeval_multirun.gate.saving import SaveMode, save_into
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.storage.baseline import update_baseline
from deepeval_multirun.storage.entry import BaselineEntry

MOSTLY_UNJUDGED = Notice(
    "Most of the baseline's cases had no verdict, so the gate cannot pass this run.",
    failed=True,
    about="baseline",
)
_TOPICS_THAT_ALLOW_SAVING = ("check", "pass_rate", "complete", "must_pass")


@dataclass(frozen=True)
class BaselineCommands:
    """The commands that change the baseline, as this user would type them."""

    update: str
    accept: Callable[[Sequence[str]], str]
    """Returns the command that draws the given tests again, or all the selected ones if none."""


def comparison_notices(comparison: BaselineComparison, path: object) -> Iterator[Notice]:
    """Yields a failure if the run regressed, or if it has too few verdicts to tell."""
    if comparison.regressions:
        keys = [regression.id for regression in comparison.regressions if regression.id != SUITE_ID]
        listed = f": {list_first_few(keys)}" if keys else ""
        sentences = [f"The run regressed against {path}{listed}."]
        for regression in comparison.regressions:
            if regression.id == SUITE_ID:
                sentences.append(describe_suite_drop(regression))
        yield Notice(" ".join(sentences), failed=True, about="regression")
    elif comparison.is_mostly_unjudged:
        yield MOSTLY_UNJUDGED


def describe_suite_drop(regression: Regression) -> str:
    before, after = regression.before, regression.after
    return (
        f"The suite as a whole has dropped: {after.k:,} of {after.n:,} {regression.unit} passed, "
        f"against {before.k:,} of {before.n:,} in the baseline. That is too much for chance, "
        "though no one case stands out."
    )


def advice_notices(
    comparison: BaselineComparison, records: Sequence[Record], commands: BaselineCommands
) -> Iterator[Notice]:
    """Yields the command that accepts the run's regressions, or that updates a stale baseline."""
    if comparison.regressions:
        regressed = {regression.id for regression in comparison.regressions}
        tests = set()
        for record in records:
            ids = {record.id, *(record.key(series) for series in record.series)}
            if record.test and not ids.isdisjoint(regressed):
                tests.add(record.test)
        yield Notice(commands.accept(sorted(tests)), about="accept")
    elif comparison.is_out_of_date:
        yield Notice(f"To bring the baseline up to date, run: {commands.update}", about="baseline")


def must_pass_notice(records: Iterable[Record]) -> Notice | None:
    """Returns a failure if any case failed a check that must pass."""
    failed = sorted(case.id for case in records if case.broke_must_pass and not case.advisory)
    if not failed:
        return None
    text = f"{plural(len(failed), 'case')} failed a check that must pass: {list_first_few(failed)}."
    return Notice(text, failed=True, about="must_pass")


def completeness_notice(not_compared: Sequence[str], total: int) -> Notice | None:
    """Returns a failure if any of the baseline's `total` checks were not compared."""
    if not not_compared:
        return None
    text = (
        f"Incomplete: {len(not_compared):,} of the baseline's {plural(total, 'check')} could not "
        f"be compared: {list_first_few(not_compared)}."
    )
    return Notice(text, failed=True, about="complete")


def cases_in_pass_rate(records: Iterable[Record]) -> list[Record]:
    """Returns the cases that count towards a minimum pass rate."""
    return [case for case in records if case.is_gated and not case.advisory and not case.skipped]


def pass_rate_notice(records: Sequence[Record], minimum: float) -> Notice:
    """Returns whether the run meets a minimum pass rate. A case with no verdict fails it."""
    cases = cases_in_pass_rate(records)
    if not cases:
        text = "No case was judged, so the minimum pass rate had nothing to decide."
        return Notice(text, about="pass_rate")
    if undecided := sorted(case.id for case in cases if not case.outcome):
        text = (
            f"{plural(len(undecided), 'case')} had no verdict, which a minimum pass rate never "
            f"forgives: {list_first_few(undecided)}."
        )
        return Notice(text, failed=True, about="pass_rate")

    passed = sum(case.passed for case in cases)
    # Rounding the product up could be one too many: 0.07 * 100 is 7.000000000000001.
    needed = next(passes for passes in count() if passes / len(cases) >= minimum)
    is_met = passed >= needed
    text = (
        f"{passed:,} of {plural(len(cases), 'judged case')} passed, which "
        f"{'meets' if is_met else 'is below'} the minimum pass rate of "
        f"{minimum * 100:g}% ({needed:,} needed)."
    )
    return Notice(text, failed=not is_met, about="pass_rate")


def why_not_to_save(records: Sequence[Record], notices: Sequence[Notice]) -> str | None:
    """Returns why the run is unfit for the baseline, or None if it is fit.

    Failed verdicts and assertions are no obstacle, unless they are a regression.
    """
    obstacles = [
        notice
        for notice in notices
        if notice.failed and notice.about not in _TOPICS_THAT_ALLOW_SAVING
    ]
    if CUT_SHORT in obstacles:
        return "the run was cut short"
    if stopped := sum(record.stopped for record in records):
        return f"the budget or the judge gave out on {plural(stopped, 'case')}"
    if crashed := sorted({notice.test for notice in obstacles if notice.test}):
        return f"{plural(len(crashed), 'test')} ended in an error: {list_first_few(crashed)}"
    if MOSTLY_UNJUDGED in obstacles:
        return "most of its cases had no verdict"
    return "the run regressed" if obstacles else None


def why_nothing_to_save(records: Sequence[Record]) -> str | None:
    """Returns why the run has no counts for a baseline, or None if it has some."""
    if took_one_output(records):
        return ONE_OUTPUT_A_CASE
    if not any(has_count(series) for _, series in gated_checks(records)):
        return "no test voted, was rerun or recorded a rate"
    return None


def save(
    records: Sequence[Record], path: Path, shown_path: object, mode: SaveMode, is_gone: IsGone
) -> list[str]:
    """Saves the run's checks in the baseline file, and returns the lines that say what changed."""
    report: list[str] = []

    def update(old: dict[str, BaselineEntry]) -> dict[str, BaselineEntry] | None:
        saved = save_into(old, records, mode, is_gone)
        report.extend(describe_changes(old, saved, shown_path))
        return saved.baseline if saved.changes else None

    update_baseline(path, update)
    return report
