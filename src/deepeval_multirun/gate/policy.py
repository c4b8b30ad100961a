"""What makes a whole run red, what keeps it from becoming the baseline, and what to do about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.gate import SUITE, BaselineCheck, Regression
from deepeval_multirun.gate.changes import describe
from deepeval_multirun.gate.entries import ONE_OUTPUT, gated, has_count, took_one_output
from deepeval_multirun.gate.index import IsGone
from deepeval_multirun.gate.saving import Saving, save_into
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.storage.baseline import update_baseline
from deepeval_multirun.storage.entry import Entry

BLIND = Notice(
    "Most of the baseline's cases had no verdict, so the gate cannot pass this run.",
    failed=True,
    about="baseline",
)
_NO_OBSTACLE_TO_SAVING = ("check", "pass_rate", "complete", "must_pass")


@dataclass(frozen=True)
class Commands:
    """What to type, with the user's own settings."""

    update: str
    accept: Callable[[Sequence[str]], str]
    """Is given the tests to draw again, or none for all that were selected."""


def on_baseline(check: BaselineCheck, path: object) -> Iterator[Notice]:
    if check.regressions:
        cases = [each.id for each in check.regressions if each.id != SUITE]
        named = f": {some_of(cases)}" if cases else ""
        said = [f"The run regressed against {path}{named}."]
        said += (describe_suite_drop(each) for each in check.regressions if each.id == SUITE)
        yield Notice(" ".join(said), failed=True, about="regression")
    elif check.blind:
        yield BLIND


def describe_suite_drop(regression: Regression) -> str:
    before, after = regression.before, regression.after
    return (
        f"The suite as a whole has dropped: {after.k:,} of {after.n:,} {regression.unit} passed, "
        f"against {before.k:,} of {before.n:,} in the baseline. That is too much for chance, "
        "though no one case stands out."
    )


def advice(check: BaselineCheck, records: Sequence[Record], commands: Commands) -> Iterator[Notice]:
    if check.regressions:
        dropped = {each.id for each in check.regressions}
        broken = (r for r in records if r.id in dropped or dropped & set(map(r.key, r.series)))
        tests = sorted({record.test for record in broken if record.test})
        yield Notice(commands.accept(tests), about="accept")
    elif check.is_out_of_date:
        yield Notice(f"To bring the baseline up to date, run: {commands.update}", about="baseline")


def on_must_pass(records: Iterable[Record]) -> Notice | None:
    failed = sorted(r.id for r in records if r.broke_must_pass and not r.advisory)
    if not failed:
        return None
    text = f"{plural(len(failed), 'case')} failed a check that must pass: {some_of(failed)}."
    return Notice(text, failed=True, about="must_pass")


def on_completeness(not_compared: Sequence[str], total: int) -> Notice | None:
    if not not_compared:
        return None
    text = (
        f"Incomplete: {len(not_compared):,} of the baseline's {plural(total, 'check')} could not "
        f"be compared: {some_of(not_compared)}."
    )
    return Notice(text, failed=True, about="complete")


def counted(records: Iterable[Record]) -> list[Record]:
    """The cases that a pass rate is of."""
    return [each for each in records if each.is_gated and not (each.advisory or each.skipped)]


def on_pass_rate(records: Sequence[Record], least: float) -> Notice:
    judged, met = counted(records), False
    if missing := sorted(record.id for record in judged if not record.outcome):
        text = (
            f"{plural(len(missing), 'case')} had no verdict, which a minimum pass rate never "
            f"forgives: {some_of(missing)}."
        )
    elif not judged:
        text, met = "No case was judged, so the minimum pass rate had nothing to decide.", True
    else:
        passed = sum(record.passed for record in judged)
        needed = next(passes for passes in count() if passes / len(judged) >= least)
        met = passed >= needed
        text = (
            f"{passed:,} of {plural(len(judged), 'judged case')} passed, which "
            f"{'meets' if met else 'is below'} the minimum pass rate of "
            f"{least * 100:g}% ({needed:,} needed)."
        )
    return Notice(text, failed=not met, about="pass_rate")


def why_not_to_save(records: Sequence[Record], notices: Sequence[Notice]) -> str | None:
    """Failed verdicts and assertions are no obstacle, unless they are a regression."""
    failed = [each for each in notices if each.failed and each.about not in _NO_OBSTACLE_TO_SAVING]
    if CUT_SHORT in failed:
        return "the run was cut short"
    if stopped := sum(record.stopped for record in records):
        return f"the budget or the judge gave out on {plural(stopped, 'case')}"
    if crashed := sorted({each.test for each in failed if each.test}):
        return f"{plural(len(crashed), 'test')} ended in an error: {some_of(crashed)}"
    if BLIND in failed:
        return "most of its cases had no verdict"
    return "the run regressed" if failed else None


def why_nothing_to_save(records: Sequence[Record]) -> str | None:
    if took_one_output(records):
        return ONE_OUTPUT
    has_counts = any(has_count(series) for _, series in gated(records))
    return None if has_counts else "no test voted, was rerun or recorded a rate"


def save(
    records: Sequence[Record], path: Path, shown: object, how: Saving, is_gone: IsGone
) -> list[str]:
    """Puts the run's checks in the baseline, and says what that changed."""
    said: list[str] = []

    def update(old: dict[str, Entry]) -> dict[str, Entry] | None:
        saved = save_into(old, records, how, is_gone)
        said.extend(describe(old, saved, shown))
        return saved.baseline if saved.changes else None

    update_baseline(path, update)
    return said
