"""Casts votes before DeepEval's runner measures a metric, and packs them for it to report.

The runner gives each measurement a deadline, which our waits for the rate limit and the budget
would use up. So the votes on all its cases are cast first, and the voting metrics that it then
measures (`metric.py`) only look up their `FinishedVotes`.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from deepeval_multirun.adapter import Case, runner_cache
from deepeval_multirun.adapter.case_checks import can_judge
from deepeval_multirun.adapter.runner import Evaluation
from deepeval_multirun.core.text import numbered_if_repeated
from deepeval_multirun.engine.concurrency import for_each
from deepeval_multirun.engine.permit import Spacing
from deepeval_multirun.engine.tally import no_verdict_message
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.votes.case import CaseVotes, case_id, publish_record
from deepeval_multirun.votes.prepared import PreparedMetric, judges_in_use
from deepeval_multirun.votes.progress import progress_bar
from deepeval_multirun.votes.series import MetricVotes

__tracebackhide__ = True


@dataclass(frozen=True)
class FinishedVotes:
    """The votes of one metric on one case, in the form in which DeepEval is to report them."""

    series: Series
    verbose_logs: str | None = None
    """The votes as text, which is how they get into DeepEval's own cache."""
    error: str | None = None
    """The reason why there is no verdict, if there is none."""
    exception: Exception | None = None
    """The exception that the metric must raise when DeepEval measures it, if any."""

    @classmethod
    def for_metric(
        cls,
        case: CaseVotes,
        votes: MetricVotes,
        *,
        raise_without_verdict: bool,
        may_be_cached: bool,
    ) -> FinishedVotes:
        """Packs the votes of one of the case's metrics.

        An error that stopped the votes is always raised. With `raise_without_verdict`, so is the
        lack of a verdict, unless the metric is advisory. With `may_be_cached`, the votes get the
        key by which a later run finds them in DeepEval's cache.
        """
        series = votes.series
        if votes.stopping_error:
            return cls(series, error=str(votes.stopping_error), exception=votes.stopping_error)
        if series.outcome is None:
            error = EvaluationError(
                no_verdict_message(f"{series.label} on {case.id!r}", series, "votes")
            )
            error.__cause__ = votes.last_error
            must_raise = raise_without_verdict and not series.advisory
            return cls(series, error=str(error), exception=error if must_raise else None)
        key = case.key_in_deepevals_cache(votes) if may_be_cached else None
        return cls(series, verbose_logs=runner_cache.votes_as_logs(series, key))


VotesLookup = Callable[[Case], FinishedVotes]
"""Returns the finished votes of one metric on the given case."""


async def vote_now(metric: PreparedMetric, case: Case) -> FinishedVotes:
    """Casts the votes of a metric whose case was not known in advance, such as one on a span."""
    votes = CaseVotes(case_id(case), case, [metric], keys=[metric.name])
    publish_record(await votes.cast())
    return FinishedVotes.for_metric(
        votes, votes.metrics[0], raise_without_verdict=True, may_be_cached=False
    )


async def vote_ahead(
    evaluation: Evaluation, metrics: Mapping[int, PreparedMetric]
) -> dict[int, VotesLookup]:
    """Casts the votes on all the cases of an evaluation, and returns a lookup for each metric.

    Both `metrics` and the lookups are keyed by position in the evaluation's list of metrics. Each
    case gets one record, however many of its metrics vote. DeepEval judges its expectations.
    """
    if not metrics:
        return {}
    votes = _EvaluationVotes(evaluation, metrics)
    await votes.cast()
    return {position: partial(votes.look_up, position) for position in metrics}


class _EvaluationVotes:
    """The votes on all the cases of one evaluation, cast under DeepEval's own options."""

    def __init__(self, evaluation: Evaluation, metrics: Mapping[int, PreparedMetric]) -> None:
        self._evaluation = evaluation
        self._metrics = metrics
        self._spacing = Spacing()
        self._finished: dict[tuple[int, int], FinishedVotes] = {}
        """The votes, by the position of the metric and the `id` of the case."""
        self._fatal: FinishedVotes | None = None
        """The first votes whose exception will end the evaluation. No case starts after them."""

    async def cast(self) -> None:
        # An object that is listed twice is voted on once.
        cases = {id(case): case for case in self._evaluation.cases}.values()
        with progress_bar(len(cases)) as advance_bar, judges_in_use(self._metrics.values()):
            await for_each(
                cases, partial(self._vote_on, advance_bar), self._evaluation.max_concurrent_cases
            )

    def look_up(self, position: int, case: Case) -> FinishedVotes:
        """Returns a metric's votes on a case, or the fatal error if that case never started."""
        finished = self._finished.get((position, id(case))) or self._fatal
        assert finished is not None
        return finished

    async def _vote_on(self, advance_bar: Callable[[Record], None], case: Case) -> None:
        evaluation = self._evaluation
        metrics = {
            position: metric
            for position, metric in self._metrics.items()
            if can_judge(metric.original, case)
        }
        if not metrics or self._fatal:
            return
        keys = numbered_if_repeated(metric.name for metric in metrics.values())
        votes = CaseVotes(case_id(case), case, list(metrics.values()), keys=keys)
        await self._wait_for_throttle()
        record = await votes.cast(
            skip_missing_params=evaluation.skip_missing,
            ignore_errors=evaluation.ignore_errors,
            use_deepevals_cache=evaluation.use_cache,
        )
        publish_record(record)
        advance_bar(record)

        for position, metric_votes in zip(metrics, votes.metrics, strict=True):
            finished = FinishedVotes.for_metric(
                votes,
                metric_votes,
                raise_without_verdict=True,
                may_be_cached=evaluation.writes_cache,
            )
            self._finished[position, id(case)] = finished
            if finished.exception and not evaluation.ignore_errors:
                was_skipped = metric_votes.series not in record.series
                if not was_skipped:
                    self._fatal = self._fatal or finished

    async def _wait_for_throttle(self) -> None:
        """Keeps the starts of the cases DeepEval's `throttle_value` apart."""
        async with self._spacing.lock:
            seconds_to_wait = self._spacing.next_start - time.monotonic()
            if seconds_to_wait > 0:
                await asyncio.sleep(seconds_to_wait)
            self._spacing.next_start = time.monotonic() + self._evaluation.seconds_between_cases
