"""The errors and warnings that this library raises.

None of the error classes is an AssertionError, so none can be mistaken for a failed test. A case
that was judged and failed raises a plain AssertionError, which `failed_verdict` makes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

__tracebackhide__ = True

_VERDICT_MARK = "multirun_verdict"
"""The attribute that marks an AssertionError as a failed verdict."""


class MultiRunError(Exception):
    """The base class of this library's errors."""

    results: Sequence[Any] = ()
    """If the error ended a batch, the results of the cases that had finished."""


class ConfigError(MultiRunError, ValueError):
    """A setting, an argument or a file cannot be used."""


class EvaluationError(MultiRunError):
    """No verdict could be reached."""


class JudgeUnavailableError(EvaluationError):
    """The judge has a fault that every case would meet, such as a wrong key. It ends a batch."""


class BudgetExceededError(MultiRunError):
    """`max_requests` or `max_cost` is used up."""


class MultiRunWarning(UserWarning):
    """Something deserves a look, but the run goes on."""


class UnfinishedRunWarning(MultiRunWarning):
    """A results file comes from a run that did not finish.

    The commands that base a decision on results, such as `gate`, treat this warning as an error.
    """


def failed_verdict(message: str) -> AssertionError:
    """Returns the AssertionError for a case that was judged and failed.

    It carries a mark, by which the pytest plugin tells it from the test's own assertions.
    """
    error = AssertionError(message)
    vars(error)[_VERDICT_MARK] = True
    return error


def is_failed_verdict(error: BaseException) -> bool:
    return _VERDICT_MARK in vars(error)


def unmark_failed_verdict(error: BaseException) -> None:
    """Removes the mark of `failed_verdict`, so that the error fails its test like any other."""
    del vars(error)[_VERDICT_MARK]


@contextmanager
def attach_results_on_error(finished: Callable[[], Sequence[object]]) -> Iterator[None]:
    """Attaches a batch's finished cases, as `results`, to any exception that ends the batch.

    That includes KeyboardInterrupt, so that Ctrl-C loses nothing that was paid for.
    """
    try:
        yield
    except BaseException as error:
        vars(error)["results"] = finished()
        raise
