"""The drop-in for `deepeval.assert_test`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from deepeval.errors import MissingTestCaseParamsError
from deepeval.utils import should_skip_on_missing_params

from deepeval_multirun.engine.concurrency import run_sync, together
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import MultiRunError, failed_verdict
from deepeval_multirun.recording import record, running_test
from deepeval_multirun.results import ConfidenceLevel, MultiRunResult
from deepeval_multirun.votes import Case, Metric
from deepeval_multirun.votes.cache import cached_votes
from deepeval_multirun.votes.cases import case_id, checked_case
from deepeval_multirun.votes.election import Election
from deepeval_multirun.votes.explain import explain_failure
from deepeval_multirun.votes.metric import voters_for, voting_metric
from deepeval_multirun.votes.takeover import plain_assert_test

__tracebackhide__ = True

_SIGNATURE = inspect.signature(plain_assert_test)


def multirun_assert_test(
    test_case: Case | None = None,
    metrics: Sequence[Metric] | None = None,
    *args: Any,
    **kwargs: Any,
) -> MultiRunResult:
    """`deepeval.assert_test`, with the judge voting on each metric.

    Takes that function's arguments, then any setting by keyword. Raises AssertionError if the
    case fails, and a MultiRunError if there is no verdict.
    """
    theirs = {name: kwargs.pop(name) for name in list(kwargs) if name in _SIGNATURE.parameters}
    arguments = _SIGNATURE.bind(test_case, metrics, *args, **theirs).arguments
    try:
        return _assert(arguments, kwargs)
    except (AssertionError, MultiRunError, MissingTestCaseParamsError) as error:
        # The frames between here and there are asyncio's and DeepEval's, and tell a user nothing.
        raise error.with_traceback(None) from error.__cause__


def _assert(arguments: dict[str, Any], settings: dict[str, Any]) -> MultiRunResult:
    case, golden = arguments["test_case"], arguments.get("golden")
    run_async = arguments.get("run_async", True)
    limits = Limits(Settings.read(settings if run_async else {"max_concurrency": 1, **settings}))
    other_checks = bool(arguments.get("classifiers") or getattr(case, "expectations", None))
    if not arguments["metrics"] and (golden or other_checks):
        plain_assert_test(**arguments)
        return MultiRunResult(_id(case), True, 0, 0, ConfidenceLevel.LOW)

    voters = voters_for(
        arguments["metrics"], limits, run_async=run_async, must_decide=not (golden or other_checks)
    )
    traced = case is None and golden is not None
    election = Election(_id(case if traced else checked_case(case, voters)), voters)
    voting = [voting_metric(voter, partial(election.poll, i)) for i, voter in enumerate(voters)]
    if not traced:
        # Voting first keeps our waits outside DeepEval's deadline. It then gets the same votes.
        run_sync(together(_vote_ahead(election, i, each, case) for i, each in enumerate(voting)))
    failure = _failure_of(arguments | {"metrics": voting})
    result = election.decided(record(election.result()))
    if failure is None:
        return result
    if result.final_pass:
        raise AssertionError(failure)
    explained = explain_failure(result.to_record())
    raise failed_verdict(f"{explained}\nDeepEval reports: {failure}" if other_checks else explained)


async def _vote_ahead(election: Election, index: int, voting: Metric, case: Case) -> None:
    if cached := cached_votes(voting, case):
        election.adopt(index, cached)
    try:
        await election.poll(index, case)
    except MissingTestCaseParamsError:
        if not should_skip_on_missing_params():  # If so, DeepEval meets it again and skips.
            raise


def _failure_of(arguments: dict[str, Any]) -> str | None:
    try:
        plain_assert_test(**arguments)
    except AssertionError as error:
        return str(error)
    return None


def _id(case: Case | None) -> str:
    if case is not None:
        return case_id(case)
    return test.case_id("golden") if (test := running_test()) else "golden"
