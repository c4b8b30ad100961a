"""Our hooks in DeepEval's own runners: `--multirun`, and votes cast ahead of their deadline."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from types import FunctionType
from typing import Any

from deepeval.evaluate import assert_test

from deepeval_multirun.adapter import Case, Metric, Wrapper, internals
from deepeval_multirun.adapter.internals import EXECUTE, RUNNER
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.recording import notify

__tracebackhide__ = True

_HOOKED = "multirun_hooked"
_ONE_VOTE = "--multirun does not reach {}, so their judge voted once. Wrap each in multirun(...)."


@dataclass(frozen=True)
class Evaluation:
    """What DeepEval's runner is about to do."""

    cases: Sequence[Case]
    metrics: Sequence[Metric]
    calling: Calling
    at_once: int
    seconds_between_cases: float
    ignore_errors: bool
    skip_missing: bool
    use_cache: bool
    writes_cache: bool


VoteAhead = Callable[[Evaluation], Awaitable[list[Metric]]]
"""Gives the metrics for the runner to go on with."""


def _twin(function: Any) -> Callable[..., None]:
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


plain_assert_test = _twin(assert_test)
"""DeepEval's function as it is without `--multirun`."""


@contextmanager
def every_assert_test_voting() -> Iterator[None]:
    """Swaps the function's code and not its name, so that every import of it follows."""
    assert_test.__code__ = _vote_instead.__code__
    try:
        yield
    finally:
        assert_test.__code__ = plain_assert_test.__code__


def hook_runners(vote_ahead: VoteAhead, wrappers_exist: Callable[[], bool]) -> None:
    """Once for the process. An evaluation with no metric of ours goes through untouched."""
    execute, a_execute = (getattr(RUNNER, name) for name in internals.EXECUTORS)
    if getattr(execute, _HOOKED, False):
        return

    @wraps(execute)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        call = _Call(execute, args, kwargs)
        if call.has_wrappers:
            run_sync(call.vote_ahead(vote_ahead))
        return call.go_on()

    @wraps(a_execute)
    async def a_hooked(*args: Any, **kwargs: Any) -> Any:
        call = _Call(a_execute, args, kwargs)
        if call.has_wrappers:
            await call.vote_ahead(vote_ahead)
        return await call.go_on()

    vars(hooked)[_HOOKED] = True
    vars(RUNNER).update(zip(internals.EXECUTORS, (hooked, a_hooked), strict=True))
    for name in internals.ITERATORS:
        setattr(EXECUTE, name, _hooked_iterator(getattr(EXECUTE, name), wrappers_exist))


def note_span_metrics(*, known: bool) -> None:
    """Unless the assertion has metrics of its own, it can only be there for those on spans."""
    metrics = list(internals.span_metrics()) or ([] if known else [None])
    _note_one_vote("the metrics on spans and traces", metrics)


class _Call:
    def __init__(self, execute: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._execute, self._bound = execute, inspect.signature(execute).bind(*args, **kwargs)
        self._bound.apply_defaults()
        self._given = self._bound.arguments
        metrics = self._given["metrics"] or ()
        self.has_wrappers = any(isinstance(each, Wrapper) for each in metrics)
        if not self._given.get(internals.FROM_ASSERT_TEST):
            _note_one_vote("the metrics of deepeval.evaluate", metrics)

    async def vote_ahead(self, vote_ahead: VoteAhead) -> None:
        given, pace = self._given, self._given.get("async_config")
        evaluation = Evaluation(
            cases=given["test_cases"],
            metrics=given["metrics"],
            calling=Calling.ASYNC if pace else Calling.SYNC,
            at_once=pace.max_concurrent if pace else 1,
            seconds_between_cases=pace.throttle_value if pace else 0,
            ignore_errors=given["error_config"].ignore_errors,
            skip_missing=given["error_config"].skip_on_missing_params,
            use_cache=given["cache_config"].use_cache,
            writes_cache=given["cache_config"].write_cache,
        )
        given["metrics"] = await vote_ahead(evaluation)
        if pace and all(isinstance(each, Wrapper) for each in given["metrics"]):
            given["async_config"] = replace(pace, throttle_value=0)

    def go_on(self) -> Any:
        return self._execute(*self._bound.args, **self._bound.kwargs)


def _hooked_iterator(iterate: Any, wrappers_exist: Callable[[], bool]) -> Any:
    """There the cases do not exist until the runner makes them, so we cannot vote ahead."""

    @wraps(iterate)
    def hooked(*args: Any, **kwargs: Any) -> Iterator[object]:
        _note_one_vote("the metrics of evals_iterator and its spans", [None])
        with internals.runners_deadline_lifted() if wrappers_exist() else nullcontext():
            yield from iterate(*args, **kwargs)

    return hooked


def _note_one_vote(which: str, metrics: Iterable[object]) -> None:
    voting_everywhere = assert_test.__code__ is _vote_instead.__code__
    if voting_everywhere and not all(isinstance(each, Wrapper) for each in metrics):
        notify(_ONE_VOTE.format(which))


def _vote_instead(*args: Any, **kwargs: Any) -> None:
    # This runs with DeepEval's globals, so it names nothing of ours but what it imports.
    __tracebackhide__ = True
    from deepeval_multirun import multirun_assert_test

    multirun_assert_test(*args, **kwargs)
