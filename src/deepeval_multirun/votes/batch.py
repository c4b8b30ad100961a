"""Many cases, as fast as the limits allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from deepeval.errors import MissingTestCaseParamsError

from deepeval_multirun.engine.concurrency import for_each
from deepeval_multirun.errors import BudgetExceededError
from deepeval_multirun.recording import record
from deepeval_multirun.records import Record
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.storage.results_file import ResultsWriter
from deepeval_multirun.votes import Case
from deepeval_multirun.votes.cases import batch_ids
from deepeval_multirun.votes.election import Election
from deepeval_multirun.votes.progress import progress_bar
from deepeval_multirun.votes.voter import Voter

__tracebackhide__ = True


class Batch:
    def __init__(
        self, cases: Sequence[Case], voters: Sequence[Voter], path: PathLike | None
    ) -> None:
        self._cases, self._voters = cases, voters
        self._ids = batch_ids(cases)
        self._writer = None if path is None else ResultsWriter(path, "results_path")
        self._results: list[MultiRunResult | None] = [None] * len(cases)
        self._over_budget: BudgetExceededError | None = None

    def finished(self) -> list[MultiRunResult]:
        """In input order."""
        return [result for result in self._results if result is not None]

    async def run(self, at_once: int) -> list[MultiRunResult]:
        with progress_bar(len(self._cases)) as advance:
            await for_each(range(len(self._cases)), partial(self._evaluate, advance), at_once)
        if self._over_budget:
            raise self._over_budget
        if self._writer:
            self._writer.append()  # An empty batch must not leave an older run's file.
        return self.finished()

    async def _evaluate(self, advance: Callable[[Record], None], index: int) -> None:
        if self._over_budget:
            return
        election = Election(self._ids[index], self._voters)
        try:
            await election.poll_all(self._cases[index])
            result = election.result()
        except MissingTestCaseParamsError as error:
            result = election.result(error=f"{type(error).__name__}: {error}")
        except BudgetExceededError as error:
            self._over_budget = error  # Not raised yet: other cases may be fully paid for.
            return
        self._results[index] = record(result)
        finished = result.to_record()
        if self._writer:
            self._writer.append(finished)
        advance(finished)
