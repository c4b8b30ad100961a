"""Classifies how one run of a test ended.

pytest knows only that a test failed. Confirming and the minimum pass rate must also know whether a
failed verdict was the only cause. The answer is stored on the test's report, so that it travels
with the report to other processes.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from traceback import walk_tb

import pytest

from deepeval_multirun.errors import MultiRunError, is_failed_verdict

_REPORT_ATTRIBUTE = "multirun_ending"

Report = pytest.TestReport | pytest.CollectReport


class Ending(Enum):
    """How one run of a test ended."""

    PASSED = "passed"
    FAILED_VERDICTS = "verdicts"
    """Only verdicts failed. No other failure can be excused or forgiven."""
    OTHER_ASSERTION = "assertion"
    """Some other assertion failed, or the test called `pytest.fail`."""
    CRASH = "crash"
    """The test timed out or raised any other error, or one of its fixtures failed."""
    SKIPPED = "skipped"
    """The test was skipped, or failed as its author expected."""


def ending_of(report: Report) -> Ending:
    """Returns the report's ending. A failure with no stored ending is a crash."""
    if report.skipped:
        return Ending.SKIPPED
    if report.passed:
        return Ending.PASSED
    return Ending(getattr(report, _REPORT_ATTRIBUTE, Ending.CRASH.value))


def set_ending(report: pytest.TestReport, ending: Ending) -> None:
    """Stores how a failed test ended on its report, as text, which xdist can serialize."""
    setattr(report, _REPORT_ATTRIBUTE, ending.value)


def ending_for_error(error: BaseException) -> Ending:
    """Returns the ending of a test whose body raised this error."""
    if is_failed_verdict(error):
        return Ending.FAILED_VERDICTS
    for member in _ungrouped(error):
        if not isinstance(member, AssertionError | pytest.fail.Exception) or _is_timeout(member):
            return Ending.CRASH
    return Ending.OTHER_ASSERTION


def ran_to_its_end(report: pytest.TestReport, *, failures_are_deferred: bool) -> bool:
    """Returns whether the report shows that the test got to judge all its cases."""
    if report.when != "call":
        return False
    # Not `ending_of`, which says SKIPPED once a failure has been excused as an xfail.
    only_verdicts_failed = getattr(report, _REPORT_ATTRIBUTE, None) == Ending.FAILED_VERDICTS.value
    return report.passed or (failures_are_deferred and only_verdicts_failed)


def is_multirun_error(error: BaseException) -> bool:
    """Returns whether the error is, or wraps, an outage, a spent budget or a bad setting."""
    return any(isinstance(member, MultiRunError) for member in _ungrouped(error))


def _is_timeout(error: BaseException) -> bool:
    """Returns whether pytest-timeout raised the error, which it does by calling `pytest.fail`."""
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)]
    return "pytest_timeout" in modules[-2:]


def _ungrouped(error: BaseException) -> Iterator[BaseException]:
    """Yields the errors inside an exception group, as a task group raises, or else the error."""
    if "ExceptionGroup" in type(error).__name__:  # Python 3.10 has no built-in class to test for.
        for member in error.exceptions:  # type: ignore[attr-defined]
            yield from _ungrouped(member)
    else:
        yield error
