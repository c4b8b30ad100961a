"""The drop-in for `deepeval.assert_test`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from deepeval_multirun.adapter import Case, Metric, MissingTestCaseParamsError, internals
from deepeval_multirun.adapter.cases import checked_case, tags_of
from deepeval_multirun.adapter.failed_checks import counting_failed_checks
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.runner import note_span_metrics, plain_assert_test
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import for_terminal
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.recording import fail
from deepeval_multirun.results import ConfidenceLevel, MultiRunResult
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.ahead import Finished
from deepeval_multirun.votes.case import CaseVotes, hand_in
from deepeval_multirun.votes.expectations import expectations_of
from deepeval_multirun.votes.explain import explain_failure
from deepeval_multirun.votes.ids import case_id
from deepeval_multirun.votes.leave import leave_result
from deepeval_multirun.votes.metric import as_metric, prepare
from deepeval_multirun.votes.prepared import PreparedMetric, Voting, by_name, check_one_decides

__tracebackhide__ = True

_SIGNATURE = inspect.signature(plain_assert_test)
_MESSAGE_LIMIT = 5_000
_NOT_ONLY_VOTES = "A check with no votes failed too, such as a classifier or a metric on a span."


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
        return _assert(arguments, Voting(Settings.read(kwargs)))
    except (AssertionError, MultiRunError, MissingTestCaseParamsError) as error:
        # The frames between here and there are asyncio's and DeepEval's, and tell a user nothing.
        raise error.with_traceback(None) from error.__cause__


def _assert(arguments: dict[str, Any], voting: Voting) -> MultiRunResult:
    case, golden = arguments["test_case"], arguments.get("golden")
    calling = Calling.ASYNC if arguments.get("run_async", True) else Calling.SYNC
    expected = expectations_of(case, voting, calling, {})
    other_checks = golden or arguments.get("classifiers") or expected
    if traced := case is None and golden is not None:
        note_span_metrics(known=bool(arguments["metrics"]))
    if (alone := other_checks and not arguments["metrics"]) and not expected:
        plain_assert_test(**arguments)
        return MultiRunResult(case_id(case), True, 0, 0, ConfidenceLevel.LOW)

    calling = Calling.MEASURE if traced else calling
    metrics = [] if alone else prepare(arguments["metrics"], voting, calling)
    if not other_checks:
        check_one_decides(metrics)
    assertion = _Assertion(
        metrics, expected, arguments["metrics"] or [], golden if traced else None
    )
    if not traced:  # A trace's case does not exist until DeepEval makes it.
        assertion.vote(checked_case(case, by_name(metrics)))
    if expected:  # Or DeepEval would judge them once more.
        arguments["test_case"] = case.model_copy(update={"expectations": None})
    numbered = enumerate([*metrics, *expected])
    finished = [as_metric(each, partial(assertion.finished, i)) for i, each in numbered]
    with counting_failed_checks() as failed_checks:
        failure = _failure_of(arguments | {"metrics": finished})
    return assertion.conclude(failure, failed_checks.count)


@dataclass
class _Assertion:
    _metrics: list[PreparedMetric]
    _expected: list[PreparedMetric]
    _given: list[Metric]
    _golden: Any
    _voted: tuple[CaseVotes, MultiRunResult] | None = None

    def vote(self, case: Case) -> CaseVotes:
        """Once, however often it is asked for."""
        if self._voted is None:
            id = case_id(None if self._golden else case)
            tags = tags_of(self._golden, redactor()) if self._golden else None
            votes = CaseVotes(id, case, self._metrics, expected=self._expected, tags=tags)
            cache = internals.should_use_cache() and not self._golden
            skip_missing = internals.should_skip_on_missing_params()
            record = run_sync(votes.cast(skip_missing=skip_missing, deepevals_cache=cache))
            self._voted = votes, hand_in(record)
            if votes.stop:
                raise votes.stop
            for given, each in zip(self._given, votes.metrics, strict=False):
                if each.metric.calling is not Calling.ASYNC:  # There DeepEval measures a copy.
                    leave_result(given, each)
        return self._voted[0]

    def finished(self, index: int, case: Case) -> Finished:
        votes, cached = self.vote(case), internals.get_is_running_deepeval()
        return Finished.of(votes, votes.metrics[index], strict=False, cached=cached)

    def conclude(self, failure: str | None, failed_checks: int | None) -> MultiRunResult:
        """Takes DeepEval's own message, if it found a failure, and its count of failed checks."""
        if self._voted is None:  # The trace had an error, so DeepEval measured nothing.
            if failure:
                raise AssertionError(failure)
            return MultiRunResult(case_id(None), False, 0, 0, ConfidenceLevel.LOW)
        votes, result = self._voted
        record = votes.decided(result).to_record()
        if result.final_pass or record.skipped or record.advisory:
            if failure:
                raise AssertionError(failure)
            return result
        explained = explain_failure(record)
        ours = sum(each.outcome is not Outcome.PASS and not each.advisory for each in record.series)
        if failure and (failed_checks is None or failed_checks > ours):
            # Only what we voted on can be excused.
            raise AssertionError(f"{_NOT_ONLY_VOTES} DeepEval reports: {failure}\n{explained}")
        fail(result, f"{explained}\nDeepEval reports: {failure}" if failure else explained)
        return result


def _failure_of(arguments: dict[str, Any]) -> str | None:
    try:
        plain_assert_test(**arguments)
    except AssertionError as error:
        return for_terminal(redactor()(str(error)), _MESSAGE_LIMIT)
    return None
