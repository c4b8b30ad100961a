"""Tells apart the exceptions that can end a run, and sees where a test expects one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any

import pytest

from deepeval_multirun.errors import MultiRunError


@contextmanager
def noting_raises(inside: list[object]) -> Iterator[None]:
    """Keeps in `inside` the `pytest.raises` blocks that the test is in."""
    block: Any = type(pytest.raises(AssertionError))
    enter, leave = block.__enter__, block.__exit__

    def entering(self: object) -> object:
        inside.append(self)
        return enter(self)

    def leaving(self: object, *raised: object) -> object:
        __tracebackhide__ = True
        inside.remove(self)
        return leave(self, *raised)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(block, "__enter__", entering)
        patch.setattr(block, "__exit__", leaving)
        yield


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
