"""--multirun-min-pass-rate: failed verdicts become xfails, and the run has a verdict of its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count

import pytest

from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.pytest_plugin import options
from deepeval_multirun.records import Notice, Record

_FLAG = options.flag(options.MIN_PASS_RATE)
_IN_LOOP = (
    "This failure ended a loop, so any further cases were never judged. "
    "Give each case a test of its own, with pytest.mark.parametrize."
)


def minimum(config: pytest.Config) -> float | None:
    found = options.given(config, options.MIN_PASS_RATE)
    return Given(*found, typed=True).fraction(ends=True) if found else None


def forgive(report: pytest.TestReport, of_test: Iterable[Record]) -> None:
    """Only a failure that will count against the pass rate."""
    counted = any(not record.passed for record in _counted(of_test))
    if getattr(report, "multirun_in_loop", False):
        report.sections.append((f"not forgiven by {_FLAG}", _IN_LOOP))
    elif counted and getattr(report, "multirun_verdict", False):
        report.outcome, report.wasxfail = "skipped", f"the case failed; {_FLAG} decides the run"


def verdict(records: Sequence[Record], least: float) -> Notice:
    if missing := sorted(record.id for record in _counted(records) if not record.outcome):
        return Notice(
            f"{plural(len(missing), 'case')} had no verdict, which {_FLAG} never forgives: "
            f"{some_of(missing)}.",
            failed=True,
        )
    if not (judged := _counted(records)):
        return Notice(f"No case was judged, so {_FLAG} had nothing to decide.")
    passed = sum(record.passed for record in judged)
    needed = next(passes for passes in count() if passes / len(judged) >= least)
    return Notice(
        f"{passed:,} of {plural(len(judged), 'judged case')} passed, which "
        f"{'meets' if passed >= needed else 'is below'} the minimum pass rate of "
        f"{least * 100:g}% ({needed:,} needed).",
        failed=passed < needed,
    )


def log_failure(session: pytest.Session, name: str, text: str) -> None:
    """As one more test, since pytest's totals and JUnit would otherwise show only xfails."""
    session.testscollected += 1
    plugins = session.config.pluginmanager
    # --last-failed would look for this test for ever.
    unconcerned = [plugins.get_plugin(each) for each in ("lfplugin", "multirun-collector")]
    log = plugins.subset_hook_caller("pytest_runtest_logreport", unconcerned)
    node_id, where = f"multirun::{name}", ("multirun", 0, name)
    log(report=pytest.TestReport(node_id, where, {}, "failed", text, "call"))
    log(report=pytest.TestReport(node_id, where, {}, "passed", None, "teardown"))


def _counted(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not (record.run or record.advisory or record.skipped)]
