"""Our errors. None is an AssertionError, so none can be mistaken for a failed test."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

__tracebackhide__ = True

_VERDICT = "multirun_verdict"


class MultiRunError(Exception):
    """The base of our errors. One that ends a batch carries the finished cases as `results`."""

    results: Sequence[Any] = ()


class ConfigError(MultiRunError, ValueError):
    """A setting, an argument or a file cannot be used."""


class EvaluationError(MultiRunError):
    """No verdict could be reached."""


class JudgeUnavailableError(EvaluationError):
    """A fault that every case would meet, such as a wrong key. It ends a batch."""


class BudgetExceededError(MultiRunError):
    """`max_requests` or `max_cost` is used up."""


class MultiRunWarning(UserWarning):
    """Something deserves a look, but the run goes on."""


class UnfinishedRunWarning(MultiRunWarning):
    """A results file is of a run that did not get to its end. Commands that decide refuse it."""


def failed_verdict(message: str) -> AssertionError:
    """A plain AssertionError, marked as that of a case that was judged and failed."""
    error = AssertionError(message)
    vars(error)[_VERDICT] = True
    return error


def is_failed_verdict(error: BaseException) -> bool:
    return _VERDICT in vars(error)


def forget_verdict(error: BaseException) -> None:
    """Makes it an ordinary assertion, which nothing excuses or forgives."""
    del vars(error)[_VERDICT]


@contextmanager
def keeping_results(finished: Callable[[], Sequence[object]]) -> Iterator[None]:
    """Whatever ends a batch, Ctrl-C included, leaves with the finished cases as its `results`."""
    try:
        yield
    except BaseException as error:
        vars(error)["results"] = finished()
        raise
