"""Votes for DeepEval's runner. They are cast first, so no wait of ours meets its deadline."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from deepeval_multirun.adapter import Case, runner_cache
from deepeval_multirun.adapter.cases import fits
from deepeval_multirun.adapter.runner import Evaluation
from deepeval_multirun.core.text import numbered
from deepeval_multirun.engine.concurrency import for_each
from deepeval_multirun.engine.tally import no_verdict
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.records import Series
from deepeval_multirun.votes.case import CaseVotes, hand_in
from deepeval_multirun.votes.ids import case_id
from deepeval_multirun.votes.prepared import PreparedMetric, judges_in_use
from deepeval_multirun.votes.progress import progress_bar
from deepeval_multirun.votes.series import MetricVotes

__tracebackhide__ = True


@dataclass(frozen=True)
class Finished:
    """One metric's votes on one case, as DeepEval is to show them."""

    series: Series
    logs: str | None = None
    error: str | None = None
    raises: Exception | None = None

    @classmethod
    def of(cls, case: CaseVotes, votes: MetricVotes, *, strict: bool, cached: bool) -> Finished:
        """With `strict`, having no verdict raises. With `cached`, DeepEval may store it."""
        series = votes.series
        if votes.stop:
            return cls(series, error=str(votes.stop), raises=votes.stop)
        if series.outcome is None:
            error = EvaluationError(no_verdict(f"{series.label} on {case.id!r}", series, "votes"))
            error.__cause__ = votes.cause
            raises = error if strict and not series.advisory else None
            return cls(series, error=str(error), raises=raises)
        key = case.key_in_deepevals_cache(votes) if cached else None
        return cls(series, runner_cache.to_logs(series, key))


HandOver = Callable[[Case], Finished]


async def vote_now(metric: PreparedMetric, case: Case) -> Finished:
    """For a voting metric that is called outside the runners that we can get ahead of."""
    votes = CaseVotes(case_id(case), case, [metric], keys=[metric.name], expected=())
    hand_in(await votes.cast())
    return Finished.of(votes, votes.metrics[0], strict=True, cached=False)


async def vote_ahead(
    evaluation: Evaluation, metrics: Mapping[int, PreparedMetric]
) -> dict[int, HandOver]:
    """One record a case, however many of its metrics vote. DeepEval judges its expectations."""
    if not metrics:
        return {}
    finished: dict[tuple[int, int], Finished] = {}
    fatal: list[Finished] = []
    throttle = asyncio.Lock()
    cases = {id(case): case for case in evaluation.cases}

    async def vote(case: Case) -> None:
        fitting = {place: each for place, each in metrics.items() if fits(each.original, case)}
        if not fitting or fatal:
            return
        keys = numbered(each.name for each in fitting.values())
        votes = CaseVotes(case_id(case), case, list(fitting.values()), keys=keys, expected=())
        async with throttle:
            if evaluation.seconds_between_cases and case is not evaluation.cases[0]:
                await asyncio.sleep(evaluation.seconds_between_cases)
        record = await votes.cast(
            skip_missing=evaluation.skip_missing,
            go_on=evaluation.ignore_errors,
            deepevals_cache=evaluation.use_cache,
        )
        hand_in(record)
        advance(record)
        for place, each in zip(fitting, votes.metrics, strict=True):
            done = Finished.of(votes, each, strict=True, cached=evaluation.writes_cache)
            finished[place, id(case)] = done
            if done.raises and not evaluation.ignore_errors and each.series in record.series:
                fatal.append(done)  # DeepEval will end there, so the rest would be wasted.

    with progress_bar(len(cases)) as advance, judges_in_use(metrics.values()):
        await for_each(cases.values(), vote, evaluation.at_once)

    def hand_over(place: int, case: Case) -> Finished:
        return finished.get((place, id(case))) or fatal[0]

    return {place: partial(hand_over, place) for place in metrics}
