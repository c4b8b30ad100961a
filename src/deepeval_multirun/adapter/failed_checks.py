"""Counts the checks that DeepEval's `assert_test` failed, which it raises as one error."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from deepeval_multirun.adapter import internals

_watcher: ContextVar[FailedChecks | None] = ContextVar("failed_checks", default=None)


class FailedChecks:
    count: int | None = None
    """The metrics, classifiers and metrics on spans that failed. None if DeepEval did not say."""


@contextmanager
def counting_failed_checks() -> Iterator[FailedChecks]:
    _hook_deepevals_results()
    token = _watcher.set(failed := FailedChecks())
    try:
        yield failed
    finally:
        _watcher.reset(token)


@cache
def _hook_deepevals_results() -> None:
    """Where DeepEval makes a case's result is the one place that sees all of its checks."""
    for module in internals.modules_with(internals.MAKES_RESULT):
        hooked = _counting(getattr(module, internals.MAKES_RESULT))
        setattr(module, internals.MAKES_RESULT, hooked)


def _counting(make_result: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(make_result)
    def hooked(api_test_case: Any, *args: Any, **kwargs: Any) -> Any:
        result = make_result(api_test_case, *args, **kwargs)
        if failed := _watcher.get():
            failed.count = sum(map(_fails_its_case, internals.checks_in(api_test_case, result)))
        return result

    return hooked


def _fails_its_case(check: Any) -> bool:
    return check.success is False and not getattr(check, "flaky", False)
