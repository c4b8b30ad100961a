"""Tells apart the exceptions that can end a run."""

from __future__ import annotations

from collections.abc import Iterator
from traceback import walk_tb

import pytest

from deepeval_multirun.errors import MultiRunError


def is_ours(error: BaseException) -> bool:
    """An outage, the budget or a bad setting."""
    return any(isinstance(each, MultiRunError) for each in _ungrouped(error))


def is_crash(error: BaseException) -> bool:
    """Anything but a check that was made and did not hold."""
    return any(
        not isinstance(each, AssertionError | pytest.fail.Exception) or _is_timeout(each)
        for each in _ungrouped(error)
    )


def with_causes(error: BaseException) -> list[BaseException]:
    """The error, and all that were being handled when it was raised."""
    found = [error]
    while (cause := found[-1].__context__) and cause not in found:
        found.append(cause)
    return found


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
