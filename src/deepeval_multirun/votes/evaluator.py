"""Defines `MultiRunEvaluator`, which lets the judge vote and returns results without asserting.

This file checks the arguments. The work is done by `case.py` for one case, by `batch.py` for many,
and by `evaluate_app.py` for an application.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from deepeval_multirun.adapter import AnyGolden, Case, EvaluationDataset, Metric
from deepeval_multirun.adapter.case_checks import checked_case, checked_cases, checked_goldens
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import FurtherSettings, Settings
from deepeval_multirun.errors import attach_results_on_error
from deepeval_multirun.gate.must_pass import MustPass, names_in
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.stats.rules import Fixed
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.votes.batch import Batch, batch_ids, vote_on_case
from deepeval_multirun.votes.case import CaseVotes, case_id, publish_record
from deepeval_multirun.votes.evaluate_app import App, AppEvaluation, open_baseline, output_rule
from deepeval_multirun.votes.expectations import with_expectations
from deepeval_multirun.votes.metric import prepare_metrics
from deepeval_multirun.votes.prepared import (
    PreparedMetric,
    VotingContext,
    check_one_decides,
    users_metrics_by_name,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

T = TypeVar("T")


class _ReadOnlySetting(Generic[T]):
    """An attribute of an evaluator that shows the setting of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, evaluator: MultiRunEvaluator | None, owner: type) -> T:
        if evaluator is None:  # It was read from the class, as `help()` does.
            return self  # type: ignore[return-value]
        value: T = getattr(evaluator._voting.settings, self._name)
        return value

    def __set__(self, evaluator: MultiRunEvaluator, value: object) -> None:
        raise AttributeError(
            f"{self._name} is read-only; make a new MultiRunEvaluator to change it"
        )


class MultiRunEvaluator:
    """Evaluates test cases with a judge that votes several times, and returns the results.

        evaluator = MultiRunEvaluator(num_runs=5, strategy="early")
        results = evaluator.evaluate(cases, [AnswerRelevancyMetric()])

    A setting that is left out comes from its environment variable, such as MULTIRUN_NUM_RUNS, from
    pytest's options, or from its default. Each can be read back as an attribute.

    num_runs          The votes for each metric: 5, or one for each of the `judges`.
    pass_threshold    The passing votes that a metric needs: by default the majority.
    strategy          When to stop voting: "fixed" (the default), "early", "adaptive" or "cascade".
    max_runs          The most votes that "adaptive" takes: 21.
    judges            A panel of models that vote in turn, in place of each metric's own judge.
    margin            How near the threshold a score must be for "cascade" to ask on: 0.15.
    labels            People's verdicts, which decide their outputs with no vote: a path, or what
                      `load_labels` returns.
    cache             A file's path or a Redis URL, where the judge's replies are kept.
    cache_days        How long a reply is kept: 14.
    rate_limit_delay  The seconds between the starts of one case's votes: 1.
    max_concurrency   The most votes in flight in one process: 10.
    max_rpm           The most requests a minute. With `redis_url`, machines share this limit.
    max_requests      A budget in requests.
    max_cost          A budget in US dollars.
    max_retries       The further tries after a transient fault: 3.
    enable_logging    Whether progress goes to the logger "deepeval_multirun": True.
    """

    num_runs = _ReadOnlySetting[int]()
    pass_threshold = _ReadOnlySetting[int]()
    enable_logging = _ReadOnlySetting[bool]()
    rate_limit_delay = _ReadOnlySetting[float]()
    strategy = _ReadOnlySetting[str]()
    max_runs = _ReadOnlySetting[int]()
    margin = _ReadOnlySetting[float]()
    max_concurrency = _ReadOnlySetting[int]()
    max_rpm = _ReadOnlySetting[float | None]()
    max_requests = _ReadOnlySetting[int | None]()
    max_cost = _ReadOnlySetting[float | None]()
    max_retries = _ReadOnlySetting[int]()
    redis_url = _ReadOnlySetting[str | None]()
    cache = _ReadOnlySetting[str | Path | None]()
    cache_days = _ReadOnlySetting[float]()
    judges = _ReadOnlySetting[tuple[Any, ...]]()
    labels = _ReadOnlySetting[Any]()

    def __init__(
        self,
        num_runs: int | None = None,
        pass_threshold: int | None = None,
        enable_logging: bool | None = None,
        rate_limit_delay: float | None = None,
        **settings: Unpack[FurtherSettings],
    ) -> None:
        arguments = {
            "num_runs": num_runs,
            "pass_threshold": pass_threshold,
            "enable_logging": enable_logging,
            "rate_limit_delay": rate_limit_delay,
            **settings,
        }
        self._voting = VotingContext(Settings.read(arguments))

    def evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        """Lets the judge vote on one case, and returns the result, whether it passes or fails.

        `test_case_id` names the case in results and baselines. Raises EvaluationError if errors
        leave the case without a verdict.
        """
        return run_sync(self.a_evaluate_test_case(test_case, metrics, test_case_id))

    async def a_evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        """Does what `evaluate_test_case` does, from async code."""
        prepared = self._prepare(metrics)
        case = checked_case(test_case, users_metrics_by_name(prepared))
        is_named = test_case_id is not None
        id = str(test_case_id) if is_named else case_id(case)
        votes = CaseVotes(id, case, with_expectations(prepared, case), is_named=is_named)
        result = publish_record(await votes.cast())
        votes.raise_if_no_verdict(result)
        return result

    def evaluate(
        self,
        test_cases: Iterable[Case] | EvaluationDataset,
        metrics: Sequence[Metric],
        *,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        """Lets the judge vote on many cases at once, and returns their results in input order.

        With `results_path`, each result is also written to that file as soon as it is ready.

        A case with no verdict does not end the batch: its result has an `error`. An exception
        that does end it, such as BudgetExceededError or KeyboardInterrupt, carries the results of
        the finished cases as `.results`.
        """
        batch = self._batch_of_cases(test_cases, metrics, results_path)
        with attach_results_on_error(batch.finished_results):
            return run_sync(batch.run())

    async def a_evaluate(
        self,
        test_cases: Iterable[Case] | EvaluationDataset,
        metrics: Sequence[Metric],
        *,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        """Does what `evaluate` does, from async code."""
        batch = self._batch_of_cases(test_cases, metrics, results_path)
        with attach_results_on_error(batch.finished_results):
            return await batch.run()

    def evaluate_app(
        self,
        app: App,
        goldens: Iterable[AnyGolden] | EvaluationDataset,
        metrics: Sequence[Metric],
        samples: int = 5,
        min_passes: int | None = None,
        *,
        baseline: PathLike | None = None,
        must_pass: Sequence[str] = (),
        screen: bool = False,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        """Runs your application several times on each golden, and returns one result per golden.

        `app(golden)` may be plain or async, and returns the output as text or as a test case. It is
        called `samples` times, and the judge votes on each output. A metric passes if at least
        `min_passes` of the outputs pass it, by default all but one. The counts in a result's
        `metrics_breakdown` are therefore of outputs, and not of votes.

        `baseline` is the path of a file from `save_baseline`. A golden that is in it gets one
        output, and more only to confirm a failure. With `screen`, a check that is in the baseline
        passes on its first vote, if that vote passes.

        `must_pass` names metrics or tags for which a single failed output fails the golden.
        `results_path` and errors work as in `evaluate`.
        """
        rule = output_rule(samples, min_passes)
        batch = self._batch_of_goldens(
            app, goldens, metrics, rule, baseline, must_pass, screen, results_path
        )
        with attach_results_on_error(batch.finished_results):
            return run_sync(batch.run())

    async def a_evaluate_app(
        self,
        app: App,
        goldens: Iterable[AnyGolden] | EvaluationDataset,
        metrics: Sequence[Metric],
        samples: int = 5,
        min_passes: int | None = None,
        *,
        baseline: PathLike | None = None,
        must_pass: Sequence[str] = (),
        screen: bool = False,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        """Does what `evaluate_app` does, from async code."""
        rule = output_rule(samples, min_passes)
        batch = self._batch_of_goldens(
            app, goldens, metrics, rule, baseline, must_pass, screen, results_path
        )
        with attach_results_on_error(batch.finished_results):
            return await batch.run()

    def _prepare(self, metrics: object) -> list[PreparedMetric]:
        prepared = prepare_metrics(metrics, self._voting, Calling.BY_MODE)
        check_one_decides(prepared)
        return prepared

    def _batch_of_cases(
        self, test_cases: object, metrics: object, results_path: PathLike | None
    ) -> Batch:
        """Checks the arguments of `evaluate`, before anything is spent, and returns its batch."""
        prepared = self._prepare(metrics)
        cases = checked_cases(test_cases, users_metrics_by_name(prepared))
        _check_expectations(cases, prepared)
        jobs = [
            partial(vote_on_case, id, case, prepared)
            for id, case in zip(batch_ids(cases), cases, strict=True)
        ]
        return Batch(jobs, prepared, self._voting.settings, results_path)

    def _batch_of_goldens(
        self,
        app: App,
        given_goldens: object,
        metrics: object,
        rule: Fixed,
        baseline: PathLike | None,
        must_pass: Sequence[str],
        screen: bool,
        results_path: PathLike | None,
    ) -> Batch:
        """Checks the arguments of `evaluate_app`, before anything is spent, and returns a batch."""
        if not callable(app):
            raise UserValue("app", type(app)).refused("give a function that takes a golden")
        screen = UserValue("screen", screen).flag()
        if screen and baseline is None:
            raise UserValue("screen", screen).refused(
                "only the checks of a baseline are screened; give baseline=, or leave it out"
            )
        must_pass_names = list(names_in(UserValue("must_pass", must_pass)))
        prepared = self._prepare(metrics)
        evaluation = AppEvaluation(
            app, prepared, rule, open_baseline(baseline), MustPass(must_pass_names), screen
        )
        goldens = checked_goldens(given_goldens, users_metrics_by_name(prepared))
        evaluation.check_must_pass_names(goldens)
        _check_expectations(goldens, prepared)
        jobs = [
            partial(evaluation.run_golden, id, golden)
            for id, golden in zip(batch_ids(goldens), goldens, strict=True)
        ]
        return Batch(jobs, prepared, self._voting.settings, results_path)


def _check_expectations(
    cases: Sequence[Case | AnyGolden], metrics: Sequence[PreparedMetric]
) -> None:
    """Makes the judges of the cases' expectations, so that one that cannot be made raises now."""
    for case in cases:
        with_expectations(metrics, case)
