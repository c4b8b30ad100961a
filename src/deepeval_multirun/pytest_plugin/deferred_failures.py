"""Lets a test go on past a failed verdict, and raises that failure when the test has ended.

Confirming may excuse a failed verdict, and a minimum pass rate may forgive it. Either is safe only
if the failure hid nothing. Raised at once, it would end the test and leave its later cases
unjudged.
"""

from __future__ import annotations

import unittest
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from traceback import walk_stack
from types import TracebackType
from typing import Any

import pytest

from deepeval_multirun.errors import is_failed_verdict, unmark_failed_verdict
from deepeval_multirun.pytest_plugin.ending import Ending, ending_for_error

_ENDED_A_LOOP = (
    "This failure ended a loop, or a row of cases, so any further ones were never judged. "
    "Give each case a test of its own, with pytest.mark.parametrize."
)
_SKIP_OR_XFAIL = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
_RAISES_BLOCK_TYPES = (type(pytest.raises(AssertionError)), unittest.case._AssertRaisesContext)


class DeferredFailures:
    """The plugin that defers failed verdicts, under confirming or a minimum pass rate."""

    def __init__(self) -> None:
        self.in_test_body = False
        self._failures: list[AssertionError] | None = None
        """The test's deferred failures. None outside its body, or if unittest expects a failure."""
        self._are_for_confirming = False
        """Whether those were deferred for confirming, and not for a minimum pass rate."""
        self._open_raises_blocks: list[object] = []
        """The `pytest.raises` and `assertRaises` blocks that the test is in."""

    @property
    def can_defer(self) -> bool:
        """Whether a test's body is running, at a place where it expects no exception."""
        return self._failures is not None and not self._open_raises_blocks

    def defer(self, failure: AssertionError, *, to_confirm: bool) -> bool:
        """Keeps the failure for the test's end. Returns False if it must be raised at once.

        Confirming defers any number of a test's failures, and a minimum pass rate only one.
        """
        if self._failures is None or self._open_raises_blocks:
            return False
        all_are_for_confirming = to_confirm and self._are_for_confirming
        if self._failures and not all_are_for_confirming:
            return False
        self._are_for_confirming = to_confirm
        self._failures.append(_with_current_traceback(failure))
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Runs the test's body, and then raises the first failure that was deferred."""
        __tracebackhide__ = True
        failures: list[AssertionError] = []
        self._failures = None if _unittest_expects_failure(item) else failures
        self.in_test_body = True
        try:
            with _tracking_raises_blocks(self._open_raises_blocks):
                yield
        except (AssertionError, pytest.fail.Exception, *_SKIP_OR_XFAIL) as error:
            if not failures:
                raise
            if self._takes_precedence(error):
                _prepare_to_report(error, item, failures)
                raise
        finally:
            self._failures = None
            self.in_test_body = False
        if failures and not self._keep_unittest_errors_that_take_precedence(item, failures):
            _add_section(item, "further failed verdicts", failures[1:])
            raise failures[0]

    def _keep_unittest_errors_that_take_precedence(
        self, item: pytest.Item, failures: list[AssertionError]
    ) -> bool:
        """Drops the other exceptions of a unittest test, and returns whether any is left.

        Such a test raises nothing. pytest stores its exceptions on the item, and would report one
        of them in place of the deferred failure.
        """
        stored = getattr(item, "_excinfo", None)
        if not stored:
            return False
        stored[:] = [excinfo for excinfo in stored if self._takes_precedence(excinfo.value)]
        for excinfo in stored:
            _prepare_to_report(excinfo.value, item, failures)
        return bool(stored)

    def _takes_precedence(self, later_error: BaseException) -> bool:
        """Returns whether an error that came after a deferred failure is reported in its place."""
        if isinstance(later_error, _SKIP_OR_XFAIL):
            return False
        if ending_for_error(later_error) is Ending.OTHER_ASSERTION:
            # A minimum pass rate ignores it, as the test would have ended at the failed verdict.
            return self._are_for_confirming
        return True


def _prepare_to_report(
    later_error: BaseException, item: pytest.Item, failures: list[AssertionError]
) -> None:
    """Shows the deferred failures beside the error that is reported in their place."""
    if is_failed_verdict(later_error):
        # This verdict was not deferred and has cut the test short, so nothing may excuse it.
        unmark_failed_verdict(later_error)
        item.add_report_section("call", "after a failed verdict", _ENDED_A_LOOP)
    _add_section(item, "earlier failed verdicts", failures)


def _add_section(item: pytest.Item, title: str, failures: list[AssertionError]) -> None:
    item.add_report_section("call", title, "\n\n".join(map(str, failures)))


def _unittest_expects_failure(item: pytest.Item) -> bool:
    function_and_class = (getattr(item, "obj", None), getattr(item, "cls", None))
    return any(
        getattr(owner, "__unittest_expecting_failure__", False) for owner in function_and_class
    )


@contextmanager
def _tracking_raises_blocks(open_blocks: list[object]) -> Iterator[None]:
    """Patches `pytest.raises` and `assertRaises`, so that `open_blocks` lists the open ones."""

    def track(block_type: Any) -> None:
        original_enter = block_type.__enter__
        original_exit = block_type.__exit__

        def enter_block(block: object) -> object:
            open_blocks.append(block)
            return original_enter(block)

        def exit_block(block: object, *exc_info: object) -> object:
            __tracebackhide__ = True
            open_blocks.remove(block)
            return original_exit(block, *exc_info)

        patch.setattr(block_type, "__enter__", enter_block)
        patch.setattr(block_type, "__exit__", exit_block)

    with pytest.MonkeyPatch.context() as patch:
        for block_type in _RAISES_BLOCK_TYPES:
            track(block_type)
        yield


def _with_current_traceback(error: AssertionError) -> AssertionError:
    """Gives the error the current stack, so that pytest shows the line of the test that failed."""
    traceback = None
    for frame, line_number in walk_stack(None):
        traceback = TracebackType(traceback, frame, frame.f_lasti, line_number)
    return error.with_traceback(traceback)
