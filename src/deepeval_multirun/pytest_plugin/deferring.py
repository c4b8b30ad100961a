"""Lets a test go on past a failed verdict, and raises that failure when the test has ended.

A failure can be excused or forgiven only if we see that it left no other case unjudged.
"""

from __future__ import annotations

import unittest
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import TracebackType
from typing import Any

import pytest

from deepeval_multirun.errors import forget_verdict, is_failed_verdict
from deepeval_multirun.pytest_plugin.ending import Ending, ending_from

_IN_LOOP = (
    "This failure ended a loop, or a row of cases, so any further ones were never judged. "
    "Give each case a test of its own, with pytest.mark.parametrize."
)
_GAVE_UP = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
_EXPECTING = (type(pytest.raises(AssertionError)), unittest.case._AssertRaisesContext)


class Deferring:
    """A plugin, registered under --multirun-confirm or a minimum pass rate."""

    def __init__(self) -> None:
        self._failures: list[AssertionError] | None = None
        """None outside a test's own body, and in a test that is expected to fail."""
        self._to_confirm = self.in_test_body = False
        self._expecting: list[object] = []
        """The `pytest.raises` and `assertRaises` blocks that the test is in."""

    @property
    def can_defer(self) -> bool:
        return self._failures is not None and not self._expecting

    def defer(self, failure: AssertionError, *, to_confirm: bool) -> bool:
        """Confirming takes any number of a test's failures, and a minimum pass rate takes one."""
        if self._failures is None or self._expecting:
            return False
        if self._failures and not (to_confirm and self._to_confirm):
            return False
        self._to_confirm = to_confirm
        self._failures.append(_as_if_raised_here(failure))
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        failures: list[AssertionError] = []
        self._failures = None if _unittest_expects_failure(item) else failures
        self.in_test_body = True
        try:
            with _noting_blocks(self._expecting):
                yield
        except (AssertionError, pytest.fail.Exception, *_GAVE_UP) as error:
            if not failures or self._takes_precedence(error, item, failures):
                raise
        finally:
            self._failures, self.in_test_body = None, False
        # pytest keeps unittest's exceptions aside, and would report one in place of ours.
        if failures and (kept := getattr(item, "_excinfo", None)):
            kept[:] = [each for each in kept if self._takes_precedence(each.value, item, failures)]
            if kept:
                return
        if failures:
            _show(item, "further failed verdicts", failures[1:])
            raise failures[0]

    def _takes_precedence(
        self, later: BaseException, item: pytest.Item, failures: list[AssertionError]
    ) -> bool:
        """Whether an exception that came after a deferred failure is reported in its place."""
        if isinstance(later, _GAVE_UP):
            return False
        # Without us the test would have ended at the failure, and a minimum pass rate forgives
        # it as it would then.
        if ending_from(later) is Ending.ASSERTION and not self._to_confirm:
            return False
        if is_failed_verdict(later):
            forget_verdict(later)
            item.add_report_section("call", "after a failed verdict", _IN_LOOP)
        _show(item, "earlier failed verdicts", failures)
        return True


def _show(item: pytest.Item, title: str, failures: list[AssertionError]) -> None:
    item.add_report_section("call", title, "\n\n".join(map(str, failures)))


def _unittest_expects_failure(item: pytest.Item) -> bool:
    owners = (getattr(item, "obj", None), getattr(item, "cls", None))
    return any(getattr(each, "__unittest_expecting_failure__", False) for each in owners)


@contextmanager
def _noting_blocks(inside: list[object]) -> Iterator[None]:
    """Keeps in `inside` the blocks that expect an exception, for as long as the test is in them."""

    def watch(block: Any) -> None:
        enter, leave = block.__enter__, block.__exit__

        def entering(self: object) -> object:
            inside.append(self)
            return enter(self)

        def leaving(self: object, *raised: object) -> object:
            __tracebackhide__ = True
            inside.remove(self)
            return leave(self, *raised)

        patch.setattr(block, "__enter__", entering)
        patch.setattr(block, "__exit__", leaving)

    with pytest.MonkeyPatch.context() as patch:
        for block in _EXPECTING:
            watch(block)
        yield


def _as_if_raised_here(error: AssertionError) -> AssertionError:
    """Gives the error the present stack, so that pytest shows the line of the test."""
    traceback = None
    for frame, line in walk_stack(None):
        traceback = TracebackType(traceback, frame, frame.f_lasti, line)
    return error.with_traceback(traceback)
