"""Counts the checks that fail in one call of DeepEval's `assert_test`.

DeepEval raises a single error for all of them. From the count, an assertion can tell whether
anything failed beside the metrics that voted, such as a classifier or a metric on a span.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from deepeval_multirun.adapter import internals


class FailedChecks:
    """The result of `counting_failed_checks`, which is filled in while its block runs."""

    count: int | None = None
    """How many metrics, classifiers and metrics on spans failed. None if DeepEval did not say."""


_current_counter: ContextVar[FailedChecks | None] = ContextVar("failed_checks", default=None)


@contextmanager
def counting_failed_checks() -> Iterator[FailedChecks]:
    """Counts the failed checks of the case that DeepEval judges inside the block."""
    _patch_deepeval()
    counter = FailedChecks()
    token = _current_counter.set(counter)
    try:
        yield counter
    finally:
        _current_counter.reset(token)


@cache
def _patch_deepeval() -> None:
    """Wraps, once, the function that makes a case's result. Only it sees all the case's checks."""
    name = internals.RESULT_FACTORY
    for module in internals.runner_modules_with(name):
        setattr(module, name, _with_counting(getattr(module, name)))


def _with_counting(make_result: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make_result)
    def make_result_and_count(api_test_case: Any, *args: Any, **kwargs: Any) -> Any:
        result = make_result(api_test_case, *args, **kwargs)
        if counter := _current_counter.get():
            checks = internals.check_results(api_test_case, result)
            counter.count = len([check for check in checks if _fails_its_case(check)])
        return result

    return make_result_and_count


def _fails_its_case(check: Any) -> bool:
    return check.success is False and not getattr(check, "flaky", False)
