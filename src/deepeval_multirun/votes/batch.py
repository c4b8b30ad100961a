"""Runs many cases as fast as the limits allow, for `MultiRunEvaluator`.

Each case is one `Job`. The batch runs the jobs, publishes their records as they finish, and keeps
the results in input order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from deepeval_multirun.adapter import AnyGolden, Case
from deepeval_multirun.adapter.cases import input_fingerprint
from deepeval_multirun.analysis.panel import log_identical_votes_advice
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.engine.concurrency import for_each
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.engine.tally import RUN_STOPPING_ERRORS
from deepeval_multirun.errors import BudgetExceededError, MultiRunError
from deepeval_multirun.recording import running_test
from deepeval_multirun.records import Record
from deepeval_multirun.results import MultiRunResult, to_records
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.storage.results_writer import ResultsWriter
from deepeval_multirun.votes.case import CaseVotes, publish_record
from deepeval_multirun.votes.expectations import with_expectations
from deepeval_multirun.votes.prepared import PreparedMetric, judges_in_use
from deepeval_multirun.votes.progress import progress_bar

__tracebackhide__ = True


class BatchState(NamedTuple):
    """What a job is told about its batch when it starts."""

    is_first_job: bool
    """The first job tries a judge even if earlier cases of the run found that judge to be down."""
    stopping_error: Exception | None
    """The error of an earlier job whose budget was used up or whose judge was unavailable."""


class JobResult(NamedTuple):
    record: Record
    stopping_error: Exception | None
    """The error that left the case unfinished, if one did."""


Job = Callable[[BatchState], Awaitable[JobResult]]


class Batch:
    """The jobs of one call of `evaluate` or `evaluate_app`, and their results so far."""

    def __init__(
        self,
        jobs: Sequence[Job],
        metrics: Sequence[PreparedMetric],
        settings: Settings,
        results_path: PathLike | None,
    ) -> None:
        self._jobs = jobs
        self._metrics = metrics
        self._settings = settings
        self._results_path = results_path
        self._results: list[MultiRunResult | None] = [None] * len(jobs)
        self._stopping_error: Exception | None = None

    def finished_results(self) -> list[MultiRunResult]:
        """Returns the results of the cases that have finished so far, in input order."""
        return [result for result in self._results if result is not None]

    async def run(self) -> list[MultiRunResult]:
        """Runs all the jobs, and returns their results in input order.

        If the budget is used up or the judge is unavailable, the remaining jobs still run, so that
        every case gets a record. The error is raised after the last of them.
        """
        with ExitStack() as stack:
            stack.enter_context(judges_in_use(self._metrics))
            writer = None
            if self._results_path is not None:
                writer = stack.enter_context(ResultsWriter(self._results_path, "results_path"))
            advance_bar = stack.enter_context(progress_bar(len(self._jobs)))

            run_job = partial(self._run_job, advance_bar, writer)
            await for_each(range(len(self._jobs)), run_job, self._settings.max_concurrency)
            if self._stopping_error:
                raise self._stopping_error
            if writer:
                writer.finish()
                if not self._jobs:
                    writer.withdraw()
        log_identical_votes_advice(to_records(self.finished_results()))
        return self.finished_results()

    async def _run_job(
        self, advance_bar: Callable[[Record], None], writer: ResultsWriter | None, index: int
    ) -> None:
        job = self._jobs[index]
        record, error = await job(
            BatchState(is_first_job=index == 0, stopping_error=self._stopping_error)
        )
        if isinstance(error, MultiRunError) and not isinstance(error, RUN_STOPPING_ERRORS):
            raise error  # An error such as a bad setting ends the batch at once.
        result = publish_record(record)
        if record.stopped:
            self._stopping_error = self._stopping_error or error
        else:
            self._results[index] = result
        advance_bar(record)
        if writer:
            writer.append(record)


async def vote_on_case(
    id: str, case: Case, metrics: Sequence[PreparedMetric], batch: BatchState
) -> JobResult:
    """Runs the job for one test case of `evaluate`."""
    votes = CaseVotes(id, case, with_expectations(metrics, case))
    votes.state.always_probes = batch.is_first_job
    # A budget that is used up refuses requests by itself, and lets free votes go on.
    if not isinstance(batch.stopping_error, BudgetExceededError):
        votes.state.stopping_error = batch.stopping_error
    record = await votes.cast()
    return JobResult(record, votes.stopping_error)


def batch_ids(cases: Sequence[Case | AnyGolden]) -> list[str]:
    """Returns an id for each case: its name, or else one made from a fingerprint of its input.

    Unlike positions, these ids stay with their cases when a dataset is reordered or grows.
    """
    test = running_test()
    test_id = test.node_id if test else ""
    times_seen: Counter[str] = Counter()
    ids = []
    for case in cases:
        if case.name:
            ids.append(case.name)
            continue
        input_key = input_fingerprint(case)
        times_seen[input_key] += 1
        id = CaseId(test_id, input_key).nth("number", times_seen[input_key])
        ids.append(str(id))
    return ids
