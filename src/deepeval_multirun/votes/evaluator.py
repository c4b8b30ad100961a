"""Votes without assertions, on one case or on many."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from deepeval_multirun.adapter import AnyGolden, Case, EvaluationDataset, Metric
from deepeval_multirun.adapter.cases import checked_case, checked_cases, checked_goldens
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.core.checks import Given
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import FurtherSettings, Settings
from deepeval_multirun.errors import keeping_results
from deepeval_multirun.gate.must_pass import MustPass, names_in
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.stats.rules import Fixed
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.votes.batch import Batch, vote_on
from deepeval_multirun.votes.case import CaseVotes, hand_in
from deepeval_multirun.votes.expectations import expectations_beside
from deepeval_multirun.votes.ids import batch_ids, case_id
from deepeval_multirun.votes.metric import prepare
from deepeval_multirun.votes.prepared import PreparedMetric, Voting, by_name, check_one_decides
from deepeval_multirun.votes.sampled import App, Sampling, index_for, rule_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

T = TypeVar("T")
C = TypeVar("C", bound=Case | AnyGolden)


class _Setting(Generic[T]):
    """Shows the setting of the same name, read-only."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, evaluator: MultiRunEvaluator | None, owner: type) -> T:
        return getattr(evaluator._voting.settings, self._name) if evaluator else self  # type: ignore[return-value]

    def __set__(self, evaluator: MultiRunEvaluator, value: object) -> None:
        raise AttributeError(
            f"{self._name} is read-only; make a new MultiRunEvaluator to change it"
        )


class MultiRunEvaluator:
    """Lets the judge vote. A setting left out comes from the environment or its default."""

    num_runs = _Setting[int]()
    pass_threshold = _Setting[int]()
    enable_logging = _Setting[bool]()
    rate_limit_delay = _Setting[float]()
    strategy = _Setting[str]()
    max_runs = _Setting[int]()
    margin = _Setting[float]()
    max_concurrency = _Setting[int]()
    max_rpm = _Setting[float | None]()
    max_requests = _Setting[int | None]()
    max_cost = _Setting[float | None]()
    max_retries = _Setting[int]()
    redis_url = _Setting[str | None]()
    cache = _Setting[str | Path | None]()
    cache_days = _Setting[float]()
    judges = _Setting[tuple[Any, ...]]()
    labels = _Setting[Any]()

    def __init__(
        self,
        num_runs: int | None = None,
        pass_threshold: int | None = None,
        enable_logging: bool | None = None,
        rate_limit_delay: float | None = None,
        **settings: Unpack[FurtherSettings],
    ) -> None:
        first = {
            "num_runs": num_runs,
            "pass_threshold": pass_threshold,
            "enable_logging": enable_logging,
            "rate_limit_delay": rate_limit_delay,
        }
        self._voting = Voting(Settings.read({**first, **settings}))

    def evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        """The verdict on one case. Raises EvaluationError if there is none."""
        return run_sync(self.a_evaluate_test_case(test_case, metrics, test_case_id))

    async def a_evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        prepared = self._prepared(metrics)
        case, named = checked_case(test_case, by_name(prepared)), test_case_id is not None
        votes = CaseVotes(
            str(test_case_id) if named else case_id(case), case, prepared, named=named
        )
        return votes.decided(hand_in(await votes.cast()))

    def evaluate(
        self,
        test_cases: Iterable[Case] | EvaluationDataset,
        metrics: Sequence[Metric],
        *,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        """The results in input order, each also written to `results_path` as it finishes.

        A case with no verdict gets its `error`. Whatever ends the batch, Ctrl-C included, carries
        the finished cases as `.results`.
        """
        batch = self._batch(test_cases, metrics, results_path)
        with keeping_results(batch.finished):
            return run_sync(batch.run())

    async def a_evaluate(
        self,
        test_cases: Iterable[Case] | EvaluationDataset,
        metrics: Sequence[Metric],
        *,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        batch = self._batch(test_cases, metrics, results_path)
        with keeping_results(batch.finished):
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
        """Like `evaluate`, on `samples` outputs of `app(golden)` for each golden.

        The breakdowns count outputs, of which `min_passes` must pass: by default all but one.
        A golden that is in the `baseline` gets one output, and more only to confirm a failure.
        `must_pass` names metrics or tags for which one failed output fails the case.
        With `screen`, a check of the baseline passes on its first vote, if that vote passes.
        """
        rule = rule_for(samples, min_passes)
        batch = self._app_batch(
            app, goldens, metrics, rule, baseline, must_pass, screen, results_path
        )
        with keeping_results(batch.finished):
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
        rule = rule_for(samples, min_passes)
        batch = self._app_batch(
            app, goldens, metrics, rule, baseline, must_pass, screen, results_path
        )
        with keeping_results(batch.finished):
            return await batch.run()

    def _prepared(self, metrics: object) -> list[PreparedMetric]:
        prepared = prepare(metrics, self._voting, Calling.BY_MODE)
        check_one_decides(prepared)
        return prepared

    def _batch(self, given: object, metrics: object, path: PathLike | None) -> Batch:
        prepared = self._prepared(metrics)
        cases = checked_cases(given, by_name(prepared))
        jobs = [partial(vote_on, id, case, prepared) for id, case in _with_ids(cases, prepared)]
        return Batch(jobs, prepared, self._voting.settings, path)

    def _app_batch(
        self,
        app: App,
        given: object,
        metrics: object,
        rule: Fixed,
        baseline: PathLike | None,
        must_pass: Sequence[str],
        screen: bool,
        path: PathLike | None,
    ) -> Batch:
        if not callable(app):
            raise Given("app", type(app)).refused("give a function that takes a golden")
        if (screen := Given("screen", screen).flag()) and baseline is None:
            raise Given("screen", screen).refused(
                "only the checks of a baseline are screened; give baseline=, or leave it out"
            )
        never_forgiven = MustPass(list(names_in(Given("must_pass", must_pass))))
        sampling = Sampling(
            app, self._prepared(metrics), rule, index_for(baseline), never_forgiven, screen
        )
        goldens = checked_goldens(given, by_name(sampling.metrics))
        sampling.refuse_unknown_names(goldens)
        jobs = [partial(sampling.run, *each) for each in _with_ids(goldens, sampling.metrics)]
        return Batch(jobs, sampling.metrics, self._voting.settings, path)


def _with_ids(cases: Sequence[C], metrics: Sequence[PreparedMetric]) -> Iterable[tuple[str, C]]:
    for case in cases:  # A judge that cannot be made is refused before anything is spent.
        expectations_beside(metrics[0], case)
    return zip(batch_ids(cases), cases, strict=True)
