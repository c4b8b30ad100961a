"""`--multirun`: makes DeepEval's own `assert_test` vote."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from deepeval.evaluate import assert_test

__tracebackhide__ = True


def _twin(function: Any) -> Callable[..., None]:
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


plain_assert_test = _twin(assert_test)
"""DeepEval's function as it is without the takeover."""


@contextmanager
def every_assert_test_voting() -> Iterator[None]:
    """Swaps the function's code and not its name, so that every import of it follows."""
    assert_test.__code__ = _vote_instead.__code__
    try:
        yield
    finally:
        assert_test.__code__ = plain_assert_test.__code__


def _vote_instead(*args: Any, **kwargs: Any) -> None:
    # This runs with DeepEval's globals, so it names nothing of ours but what it imports.
    __tracebackhide__ = True
    from deepeval_multirun import multirun_assert_test

    multirun_assert_test(*args, **kwargs)
