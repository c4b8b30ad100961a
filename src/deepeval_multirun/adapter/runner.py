"""Hooks into DeepEval's runner, which is the code behind `assert_test` and `evaluate`.

There are two hooks. With `--multirun`, every call of DeepEval's `assert_test` goes to ours. And if
the runner is given a `multirun(...)` metric, its votes are cast before the runner starts, so that
the time they wait on our limits does not count towards DeepEval's deadline for a case.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from types import FunctionType
from typing import Any

from deepeval.evaluate import assert_test

from deepeval_multirun.adapter import Case, Metric, VotingWrapperBase, internals
from deepeval_multirun.adapter.internals import EVALUATE_MODULE, EXECUTE_MODULE
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.recording import notify

__tracebackhide__ = True

_HOOKED_MARK = "multirun_hooked"
_ONE_VOTE_NOTE = (
    "--multirun does not reach {}, so their judge voted once. Wrap each in multirun(...) to add "
    "votes. To have failures excused by confirming too, give the metrics to assert_test."
)


@dataclass(frozen=True)
class Evaluation:
    """What DeepEval's runner has been asked to do, in one call."""

    cases: Sequence[Case]
    metrics: Sequence[Metric]
    calling: Calling
    max_concurrent_cases: int
    """How many cases may be judged at the same time."""
    seconds_between_cases: float
    ignore_errors: bool
    skip_missing: bool
    """Whether a metric is skipped for a case that lacks one of its fields."""
    use_cache: bool
    """Whether DeepEval's own cache is read."""
    writes_cache: bool


VoteAhead = Callable[[Evaluation], Awaitable[list[Metric]]]
"""Casts an evaluation's votes, and returns the metrics that the runner is to use instead."""


def _copy_function(function: Any) -> Callable[..., None]:
    duplicate = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    duplicate.__kwdefaults__ = function.__kwdefaults__
    return duplicate


plain_assert_test = _copy_function(assert_test)
"""DeepEval's `assert_test` with its original code, even under `--multirun`."""


@contextmanager
def assert_test_redirected() -> Iterator[None]:
    """Sends every call of DeepEval's `assert_test` to `multirun_assert_test`, inside the block.

    It swaps the function's code and not its name, so that it also reaches earlier imports.
    """
    assert_test.__code__ = _call_multirun_assert_test.__code__
    try:
        yield
    finally:
        assert_test.__code__ = plain_assert_test.__code__


def _call_multirun_assert_test(*args: Any, **kwargs: Any) -> None:
    # This code runs with DeepEval's globals, so it must import all that it needs by itself.
    __tracebackhide__ = True
    from deepeval_multirun import multirun_assert_test

    multirun_assert_test(*args, **kwargs)


def hook_runners(vote_ahead: VoteAhead, wrappers_exist: Callable[[], bool]) -> None:
    """Makes DeepEval's runner call `vote_ahead` first. Only the first call in a process acts.

    An evaluation without a `multirun(...)` metric is left untouched. `wrappers_exist` returns
    whether the process has any such metric.
    """
    sync_name, async_name = internals.EXECUTORS
    execute = getattr(EVALUATE_MODULE, sync_name)
    a_execute = getattr(EVALUATE_MODULE, async_name)
    if getattr(execute, _HOOKED_MARK, False):
        return

    @wraps(execute)
    def hooked_execute(*args: Any, **kwargs: Any) -> Any:
        call = _ExecutorCall(execute, args, kwargs)
        if call.has_wrappers:
            run_sync(call.cast_votes(vote_ahead))
        return call.proceed()

    @wraps(a_execute)
    async def hooked_a_execute(*args: Any, **kwargs: Any) -> Any:
        call = _ExecutorCall(a_execute, args, kwargs)
        if call.has_wrappers:
            await call.cast_votes(vote_ahead)
        return await call.proceed()

    setattr(hooked_execute, _HOOKED_MARK, True)
    setattr(EVALUATE_MODULE, sync_name, hooked_execute)
    setattr(EVALUATE_MODULE, async_name, hooked_a_execute)
    for name in internals.ITERATORS:
        iterate = getattr(EXECUTE_MODULE, name)
        setattr(EXECUTE_MODULE, name, _without_deadline(iterate, wrappers_exist))


class _ExecutorCall:
    """An intercepted call of one of DeepEval's executors, whose arguments can still be changed."""

    def __init__(self, execute: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._execute = execute
        self._bound = inspect.signature(execute).bind(*args, **kwargs)
        self._bound.apply_defaults()
        metrics = self._bound.arguments["metrics"] or ()
        self.has_wrappers = any(isinstance(metric, VotingWrapperBase) for metric in metrics)
        from_assert_test = self._bound.arguments.get(internals.FROM_ASSERT_TEST)
        if not from_assert_test and not _are_all_wrappers(metrics):
            _note_single_vote("the metrics of deepeval.evaluate")

    async def cast_votes(self, vote_ahead: VoteAhead) -> None:
        """Casts the votes, and replaces the call's metrics with ones that only report them."""
        arguments = self._bound.arguments
        async_config = arguments.get("async_config")  # Only the async executor takes one.
        evaluation = Evaluation(
            cases=arguments["test_cases"],
            metrics=arguments["metrics"],
            calling=Calling.ASYNC if async_config else Calling.SYNC,
            max_concurrent_cases=async_config.max_concurrent if async_config else 1,
            seconds_between_cases=async_config.throttle_value if async_config else 0,
            ignore_errors=arguments["error_config"].ignore_errors,
            skip_missing=arguments["error_config"].skip_on_missing_params,
            use_cache=arguments["cache_config"].use_cache,
            writes_cache=arguments["cache_config"].write_cache,
        )
        arguments["metrics"] = await vote_ahead(evaluation)
        if async_config and _are_all_wrappers(arguments["metrics"]):
            # No request is left to send, so DeepEval need not pause between cases again.
            arguments["async_config"] = replace(async_config, throttle_value=0)

    def proceed(self) -> Any:
        return self._execute(*self._bound.args, **self._bound.kwargs)


def _without_deadline(iterate: Any, wrappers_exist: Callable[[], bool]) -> Any:
    """Wraps a generator behind `evals_iterator`, to lift DeepEval's deadline while it runs.

    Votes cannot be cast ahead there, since the cases do not exist until the runner makes them.
    """

    @wraps(iterate)
    def hooked_iterate(*args: Any, **kwargs: Any) -> Iterator[object]:
        _note_single_vote("the metrics of evals_iterator and its spans")
        with internals.runners_deadline_lifted() if wrappers_exist() else nullcontext():
            yield from iterate(*args, **kwargs)

    return hooked_iterate


def note_span_metrics(*, has_own_metrics: bool) -> None:
    """Under `--multirun`, notes that the plain metrics on a trace and its spans vote only once.

    `has_own_metrics` says whether the assertion has metrics of its own. If it has none, it can only
    be there for metrics on spans, so the note is given even if none of those can be seen.
    """
    metrics = list(internals.span_metrics())
    has_unseen_metrics = not metrics and not has_own_metrics
    if has_unseen_metrics or not _are_all_wrappers(metrics):
        _note_single_vote("the metrics on spans and traces")


def _are_all_wrappers(metrics: Iterable[object]) -> bool:
    return all(isinstance(metric, VotingWrapperBase) for metric in metrics)


def _note_single_vote(which_metrics: str) -> None:
    """Tells a user of `--multirun` that the option does not reach these metrics."""
    is_multirun_on = assert_test.__code__ is _call_multirun_assert_test.__code__
    if is_multirun_on:
        notify(_ONE_VOTE_NOTE.format(which_metrics))
