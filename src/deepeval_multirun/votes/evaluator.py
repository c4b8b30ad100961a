"""Votes without assertions, on one case or on many."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from deepeval.dataset import EvaluationDataset

from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.settings import FurtherSettings, Settings
from deepeval_multirun.errors import keeping_results
from deepeval_multirun.recording import record
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.votes import Case, Metric
from deepeval_multirun.votes.batch import Batch
from deepeval_multirun.votes.cases import case_id, checked_case, checked_cases
from deepeval_multirun.votes.election import Election
from deepeval_multirun.votes.metric import voters_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

T = TypeVar("T")


class _Setting(Generic[T]):
    """Shows the setting of the same name, read-only."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, evaluator: MultiRunEvaluator | None, owner: type) -> T:
        return getattr(evaluator._limits.settings, self._name) if evaluator else self  # type: ignore[return-value]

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
    max_concurrency = _Setting[int]()
    max_rpm = _Setting[float | None]()
    max_requests = _Setting[int | None]()
    max_cost = _Setting[float | None]()
    max_retries = _Setting[int]()
    redis_url = _Setting[str | None]()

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
        self._limits = Limits(Settings.read({**first, **settings}))

    def evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        """The verdict on one case. Raises EvaluationError if there is none."""
        return run_sync(self.a_evaluate_test_case(test_case, metrics, test_case_id))

    async def a_evaluate_test_case(
        self, test_case: Case, metrics: Sequence[Metric], test_case_id: str | None = None
    ) -> MultiRunResult:
        voters = voters_for(metrics, self._limits)
        case = checked_case(test_case, voters)
        election = Election(case_id(case) if test_case_id is None else str(test_case_id), voters)
        await election.poll_all(case)
        return election.decided(record(election.result()))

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
            return run_sync(batch.run(self.max_concurrency))

    async def a_evaluate(
        self,
        test_cases: Iterable[Case] | EvaluationDataset,
        metrics: Sequence[Metric],
        *,
        results_path: PathLike | None = None,
    ) -> list[MultiRunResult]:
        batch = self._batch(test_cases, metrics, results_path)
        with keeping_results(batch.finished):
            return await batch.run(self.max_concurrency)

    def _batch(
        self, cases: Iterable[Case] | EvaluationDataset, metrics: object, path: PathLike | None
    ) -> Batch:
        voters = voters_for(metrics, self._limits)
        return Batch(checked_cases(cases, voters), voters, path)
