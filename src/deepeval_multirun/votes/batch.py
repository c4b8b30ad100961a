"""Many cases, as fast as the limits allow."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial

from deepeval_multirun.adapter import Case
from deepeval_multirun.analysis.panel import log_advice
from deepeval_multirun.engine.concurrency import for_each
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.engine.verdicts import GAVE_OUT
from deepeval_multirun.errors import BudgetExceededError, MultiRunError
from deepeval_multirun.records import Record
from deepeval_multirun.results import MultiRunResult, to_records
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.storage.results_writer import ResultsWriter
from deepeval_multirun.votes.case import CaseVotes, hand_in
from deepeval_multirun.votes.prepared import PreparedMetric, judges_in_use
from deepeval_multirun.votes.progress import progress_bar

__tracebackhide__ = True

Job = Callable[[bool, Exception | None], Awaitable[tuple[Record, Exception | None]]]
"""Is told whether it is the first, and what ended an earlier one. Gives its record and its end."""


class Batch:
    def __init__(
        self,
        jobs: Sequence[Job],
        metrics: Sequence[PreparedMetric],
        settings: Settings,
        path: PathLike | None,
    ) -> None:
        self._metrics = metrics
        self._jobs, self._settings, self._path = jobs, settings, path
        self._results: list[MultiRunResult | None] = [None] * len(jobs)
        self._ended: Exception | None = None

    def finished(self) -> list[MultiRunResult]:
        """In input order."""
        return [result for result in self._results if result is not None]

    async def run(self) -> list[MultiRunResult]:
        """After the budget or the judge gives out, each case left still gets a record."""
        with ExitStack() as held:
            held.enter_context(judges_in_use(self._metrics))
            writer = None
            if self._path is not None:
                writer = held.enter_context(ResultsWriter(self._path, "results_path"))
            advance = held.enter_context(progress_bar(len(self._jobs)))
            hearers = [advance, writer.append] if writer else [advance]
            at_once = self._settings.max_concurrency
            await for_each(range(len(self._jobs)), partial(self._run_one, hearers), at_once)
            if self._ended:
                raise self._ended
            if writer:
                writer.finish()
            if writer and not self._jobs:
                writer.withdraw()
        log_advice(to_records(self.finished()))
        return self.finished()

    async def _run_one(self, hearers: Sequence[Callable[[Record], None]], index: int) -> None:
        record, stop = await self._jobs[index](index == 0, self._ended)
        if isinstance(stop, MultiRunError) and not isinstance(stop, GAVE_OUT):
            raise stop
        result = hand_in(record)
        if record.stopped:
            self._ended = self._ended or stop
        else:
            self._results[index] = result
        for hear in hearers:
            hear(record)


async def vote_on(
    id: str, case: Case, metrics: Sequence[PreparedMetric], first: bool, ended: Exception | None
) -> tuple[Record, Exception | None]:
    votes = CaseVotes(id, case, metrics)
    votes.open.insists = first
    # A budget that is used up refuses requests by itself, and lets what is free go on.
    votes.open.stop = None if isinstance(ended, BudgetExceededError) else ended
    return await votes.cast(), votes.stop
