"""How one run of a test ended, as one value that travels on its report."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from traceback import walk_tb

import pytest

from deepeval_multirun.errors import MultiRunError, is_failed_verdict

_ATTRIBUTE = "multirun_ending"

Report = pytest.TestReport | pytest.CollectReport


class Ending(Enum):
    PASSED = "passed"
    VERDICTS = "verdicts"
    """All that failed were our verdicts. Nothing else can ever be excused or forgiven."""
    ASSERTION = "assertion"
    """Another check was made, and did not hold."""
    CRASH = "crash"
    """It ended in any other error, or its fixtures did."""
    SKIPPED = "skipped"
    """It was skipped, or failed as its author expected."""


def ending_of(report: Report) -> Ending:
    if report.skipped:
        return Ending.SKIPPED
    if report.passed:
        return Ending.PASSED
    return Ending(getattr(report, _ATTRIBUTE, Ending.CRASH.value))


def set_ending(report: pytest.TestReport, ending: Ending) -> None:
    """Says how a failed test ended. It is kept as text, which xdist can send to its controller."""
    setattr(report, _ATTRIBUTE, ending.value)


def ran_to_its_end(report: pytest.TestReport, *, tests_go_on: bool) -> bool:
    """Whether the test judged all that it has, even if its failures were then excused."""
    failed_verdicts = getattr(report, _ATTRIBUTE, None) == Ending.VERDICTS.value
    return report.when == "call" and (report.passed or (tests_go_on and failed_verdicts))


def ending_from(error: BaseException) -> Ending:
    """The ending of a test whose body raised this."""
    if is_failed_verdict(error):
        return Ending.VERDICTS
    for each in _ungrouped(error):
        if not isinstance(each, AssertionError | pytest.fail.Exception) or _is_timeout(each):
            return Ending.CRASH
    return Ending.ASSERTION


def is_ours(error: BaseException) -> bool:
    """Whether the error is an outage, a spent budget or a bad setting."""
    return any(isinstance(each, MultiRunError) for each in _ungrouped(error))


def _is_timeout(error: BaseException) -> bool:
    """pytest-timeout stops a test by calling `pytest.fail`."""
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)]
    return "pytest_timeout" in modules[-2:]


def _ungrouped(error: BaseException) -> Iterator[BaseException]:
    """A task group wraps what its tasks raise. Python 3.10 has no class for that."""
    if "ExceptionGroup" in type(error).__name__:
        for each in error.exceptions:  # type: ignore[attr-defined]
            yield from _ungrouped(each)
    else:
        yield error
