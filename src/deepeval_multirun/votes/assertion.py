"""Defines `multirun_assert_test`, the drop-in replacement for `deepeval.assert_test`.

An assertion has three steps. First the judge votes on the case (`case.py`). Then DeepEval's own
`assert_test` runs with metrics that only report those votes, so that its tables and its other
checks work as usual. Last, the verdict and DeepEval's result together decide the test.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from deepeval_multirun.adapter import AnyGolden, Case, Metric, MissingTestCaseParamsError, internals
from deepeval_multirun.adapter.case_checks import checked_case
from deepeval_multirun.adapter.failed_checks import counting_failed_checks
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.runner import note_span_metrics, plain_assert_test
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import for_terminal
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.recording import fail_test
from deepeval_multirun.records import Record
from deepeval_multirun.results import ConfidenceLevel, MultiRunResult
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.case import CaseVotes, case_id, publish_record
from deepeval_multirun.votes.expectations import prepare_expectations
from deepeval_multirun.votes.explain import explain_failure
from deepeval_multirun.votes.finished_votes import FinishedVotes
from deepeval_multirun.votes.metric import as_voting_metric, prepare_metrics
from deepeval_multirun.votes.prepared import (
    PreparedMetric,
    VotingContext,
    check_one_decides,
    users_metrics_by_name,
)
from deepeval_multirun.votes.write_back import write_result_to_metric

__tracebackhide__ = True

_ASSERT_TEST_SIGNATURE = inspect.signature(plain_assert_test)
_MESSAGE_LIMIT = 5_000
_OTHER_CHECK_FAILED = (
    "A check with no votes failed too, such as a classifier or a metric on a span."
)


def multirun_assert_test(
    test_case: Case | None = None,
    metrics: Sequence[Metric] | None = None,
    *args: Any,
    **kwargs: Any,
) -> MultiRunResult:
    """Asserts that a test case passes its metrics, with the judge voting several times on each.

    This replaces `deepeval.assert_test` and takes the same arguments. Any setting of
    `MultiRunEvaluator` can be added by keyword. By default a metric passes with three votes of
    five, and the case passes when all its metrics do.

        multirun_assert_test(case, [AnswerRelevancyMetric()], strategy="early")

    Returns the result, with the votes of each metric in its `metrics_breakdown`. Raises
    AssertionError if the case fails, and a MultiRunError if no verdict could be reached.
    """
    deepeval_kwargs = {}
    settings = {}
    for name, value in kwargs.items():
        if name in _ASSERT_TEST_SIGNATURE.parameters:
            deepeval_kwargs[name] = value
        else:
            settings[name] = value
    arguments = _ASSERT_TEST_SIGNATURE.bind(test_case, metrics, *args, **deepeval_kwargs).arguments
    try:
        return _vote_and_assert(arguments, VotingContext(Settings.read(settings)))
    except (AssertionError, MultiRunError, MissingTestCaseParamsError) as error:
        # The dropped frames are asyncio's and DeepEval's, and would tell a user nothing.
        raise error.with_traceback(None) from error.__cause__


def _vote_and_assert(arguments: dict[str, Any], voting: VotingContext) -> MultiRunResult:
    """Runs one assertion. `arguments` are those of `deepeval.assert_test`, by name."""
    case = arguments["test_case"]
    given_metrics = arguments["metrics"]
    golden = arguments.get("golden")
    # Given only a golden, DeepEval makes the case from the trace that the application left.
    judges_a_trace = case is None and golden is not None
    if judges_a_trace:
        calling = Calling.MEASURE
        note_span_metrics(has_own_metrics=bool(given_metrics))
    else:
        calling = Calling.ASYNC if arguments.get("run_async", True) else Calling.SYNC

    expectations = prepare_expectations(case, voting, calling)
    has_other_checks = bool(golden or arguments.get("classifiers") or expectations)
    if has_other_checks and not given_metrics:
        metrics = []
    else:
        metrics = prepare_metrics(given_metrics, voting, calling)
    if not has_other_checks:
        check_one_decides(metrics)
    if not metrics and not expectations:  # There is nothing to vote on.
        plain_assert_test(**arguments)
        return _result_without_votes(case_id(case), passed=True)

    assertion = _Assertion(
        metrics=[*metrics, *expectations],
        users_metrics=dict(zip(metrics, given_metrics or [], strict=True)),
        traced_golden=golden if judges_a_trace else None,
    )
    if not judges_a_trace:  # The case of a trace does not exist yet, and gets its votes later.
        assertion.vote_once(checked_case(case, users_metrics_by_name(metrics)))

    arguments["metrics"] = assertion.metrics_for_deepeval()
    if expectations:  # They have their votes, so DeepEval must not judge them again.
        arguments["test_case"] = case.model_copy(update={"expectations": None})
    with counting_failed_checks() as failed_checks:
        deepeval_failure = _run_deepevals_assertion(arguments)
    return assertion.conclude(deepeval_failure, failed_checks.count)


@dataclass
class _Assertion:
    """Holds the votes of one assertion, shows them to DeepEval, and decides the test."""

    metrics: Sequence[PreparedMetric]
    """All that is voted on: the user's metrics, and then the case's expectations."""
    users_metrics: Mapping[PreparedMetric, Metric]
    """The object that the user passed for each metric, which may be a `multirun(...)` wrapper."""
    traced_golden: AnyGolden | None
    """The golden whose trace is judged. It is None if the user gave a test case."""
    _votes: CaseVotes | None = None
    _result: MultiRunResult | None = None

    def vote_once(self, case: Case) -> CaseVotes:
        """Casts the votes of all the metrics on the first call, and returns them on every call."""
        if self._votes is not None:
            return self._votes
        golden = self.traced_golden
        votes = CaseVotes(case_id(None if golden else case), case, self.metrics, golden=golden)
        record = run_sync(
            votes.cast(
                skip_missing_params=internals.should_skip_on_missing_params(),
                use_deepevals_cache=internals.should_use_cache() and not golden,
            )
        )
        self._result = publish_record(record)
        self._votes = votes
        if votes.stopping_error:
            raise votes.stopping_error
        self._write_back(votes)
        return votes

    def metrics_for_deepeval(self) -> list[Metric]:
        """Returns metrics that report this assertion's votes when DeepEval measures them."""
        return [
            as_voting_metric(metric, partial(self._finished_votes, index))
            for index, metric in enumerate(self.metrics)
        ]

    def conclude(self, deepeval_failure: str | None, failed_checks: int | None) -> MultiRunResult:
        """Returns the result, or fails the test.

        `deepeval_failure` is the message of DeepEval's own assertion, if that failed.
        `failed_checks` is how many checks failed in it, or None if that is not known.
        """
        if self._votes is None or self._result is None:
            # The trace had an error, so DeepEval measured nothing.
            if deepeval_failure:
                raise AssertionError(deepeval_failure)
            return _result_without_votes(case_id(None), passed=False)

        result = self._result
        self._votes.raise_if_no_verdict(result)
        record = result.to_record()
        if result.final_pass or record.skipped or record.advisory:
            if deepeval_failure:
                raise AssertionError(deepeval_failure)
            return result

        message = explain_failure(record)
        if deepeval_failure:
            if failed_checks is None or failed_checks > _count_metrics_not_passed(record):
                # Confirming may excuse a failed verdict, but never a check that had no votes.
                raise AssertionError(
                    f"{_OTHER_CHECK_FAILED} DeepEval reports: {deepeval_failure}\n{message}"
                )
            message += f"\nDeepEval reports: {deepeval_failure}"
        fail_test(
            result, message
        )  # This returns if the plugin puts the failure off to the test's end.
        return result

    def _finished_votes(self, index: int, case: Case) -> FinishedVotes:
        votes = self.vote_once(case)
        return FinishedVotes.for_metric(
            votes,
            votes.metrics[index],
            raise_without_verdict=False,  # `conclude` decides that, from all the metrics.
            may_be_cached=internals.get_is_running_deepeval(),
        )

    def _write_back(self, votes: CaseVotes) -> None:
        """Puts each result on the user's own metric, wherever plain DeepEval would."""
        for metric_votes in votes.metrics:
            metric = metric_votes.metric
            deepeval_measures_a_copy = metric.calling is Calling.ASYNC
            if metric in self.users_metrics and not deepeval_measures_a_copy:
                write_result_to_metric(self.users_metrics[metric], metric_votes)


def _run_deepevals_assertion(arguments: dict[str, Any]) -> str | None:
    """Runs `deepeval.assert_test`, and returns its message, made safe to print, if it fails."""
    try:
        plain_assert_test(**arguments)
    except AssertionError as error:
        redact = redactor()
        return for_terminal(redact(str(error)), _MESSAGE_LIMIT)
    return None


def _count_metrics_not_passed(record: Record) -> int:
    """Counts the metrics that DeepEval sees as failed checks. Advisory ones are not among them."""
    deciding = [series for series in record.series if not series.advisory]
    return len([series for series in deciding if series.outcome is not Outcome.PASS])


def _result_without_votes(id: str, *, passed: bool) -> MultiRunResult:
    return MultiRunResult(id, passed, 0, 0, ConfidenceLevel.LOW)
