"""Several outputs of an application for one golden: a tally whose trials are tallies of votes."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from deepeval_multirun.adapter import AnyGolden, Case
from deepeval_multirun.adapter.cases import case_from, checked_case, everything, golden_record
from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import in_thread, together
from deepeval_multirun.engine.faults import describe
from deepeval_multirun.engine.loops import lent_loop
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import Fixed, Outcome
from deepeval_multirun.votes.case import CaseVotes, with_verdict
from deepeval_multirun.votes.prepared import PreparedMetric, breakdown_keys, by_name, ticket_for
from deepeval_multirun.votes.series import with_counts

__tracebackhide__ = True

App = Callable[[Any], Any]

_SPREAD = "{} passed each metric often enough, but only {} of its {} outputs passed them all."


def rule_for(samples: object, min_passes: object) -> Fixed:
    limit = Given("samples", samples).count(most=MAX_RUNS)
    given = Given("min_passes", max(1, limit - 1) if min_passes is None else min_passes)
    if (needed := given.count()) > limit:
        raise given.refused(f"it is more than samples={limit}; lower it, or ask for more samples")
    return Fixed(limit=limit, needed=needed)


@dataclass(frozen=True)
class Sampling:
    app: App
    metrics: Sequence[PreparedMetric]
    rule: Fixed

    async def run(
        self, id: str, golden: AnyGolden, first: bool, ended: Exception | None
    ) -> tuple[Record, Exception | None]:
        outputs = _Outputs(self, id, golden, first)
        outputs.stop = ended  # The application is not run for outputs that could not be judged.
        return await outputs.sample(), outputs.stop


class _Outputs:
    def __init__(self, sampling: Sampling, id: str, golden: AnyGolden, first: bool) -> None:
        self._app, self._metrics, self._rule = sampling.app, sampling.metrics, sampling.rule
        self._id, self._golden, self._first = id, golden, first
        self._voting = self._metrics[0].voting
        self._ticket = ticket_for(self._metrics, outputs=self._rule.limit)
        self._judged: dict[str, asyncio.Future[Record]] = {}
        self.stop: Exception | None = None

    async def sample(self) -> Record:
        tallies = [Tally(self._rule) for _ in self._metrics]
        drawn: list[Record | str] = []
        try:
            for wave in () if self.stop else tallies[0].waves():
                drawn += (outputs := await together(map(self._output, wave)))
                for index, tally in enumerate(tallies):
                    tally.add(_as_trial(output, index) for output in outputs)
        finally:
            self._ticket.give_back()
        keys = breakdown_keys(self._metrics)
        series = [
            with_counts(metric.blank_series(key), t.unfinished(()) if self.stop else t.series())
            for metric, key, t in zip(self._metrics, keys, tallies, strict=True)
        ]
        samples = tuple(each for each in drawn if isinstance(each, Record))
        blank = replace(
            golden_record(self._id, self._golden),
            origin=origin(self._voting.run.id),
            notes=tuple(dict.fromkeys(note for each in samples for note in each.notes)),
            settings=samples[0].settings if samples else {},
            samples=samples,
        )
        record = with_verdict(blank, series, self.stop, "outputs")
        if record.passed and (whole := sum(each.passed for each in samples)) < self._rule.needed:
            note = _SPREAD.format(one_line(self._id), whole, self._rule.limit)
            return replace(record, confident=False, notes=(*record.notes, note))
        return record

    async def _output(self, number: int) -> Record | str:
        """The votes on one output, or why there is none."""
        try:
            returned = await self._call_app()
        except MultiRunError:
            raise
        except Exception as error:
            return f"the app raised {describe(error, self._metrics[0].redact)}"
        case = checked_case(case_from(self._golden, returned), by_name(self._metrics))
        return await self._vote_once(str(CaseId(self._id, output=number)), case)

    async def _call_app(self) -> object:
        def call() -> object:
            with lent_loop():
                return self._app(self._golden)

        async with self._ticket.queue(self._voting.settings.max_concurrency, "app"):
            is_async = inspect.iscoroutinefunction(self._app)
            returned = self._app(self._golden) if is_async else await in_thread(call)
            return await returned if isinstance(returned, Awaitable) else returned

    async def _vote_once(self, id: str, case: Case) -> Record:
        votes = CaseVotes(id, case, self._metrics, ticket=self._ticket)
        known = all(metric.built_in for metric in self._metrics)
        key = str(votes.open.blank.fingerprint) if known else everything(case)
        if key in self._judged:
            return _repeated(id, await asyncio.shield(self._judged[key]))
        judged = self._judged[key] = asyncio.get_running_loop().create_future()
        votes.open.insists = self._first
        judged.set_result(record := await votes.cast())
        if isinstance(votes.stop, MultiRunError):
            self.stop = self.stop or votes.stop
        return record


def _as_trial(output: Record | str, index: int) -> Trial:
    """What one output says for one metric."""
    if isinstance(output, str):
        return Trial(error=output)
    series: Series = output.series[index]
    spent = replace(Trial.spending(series.trials), judge=series.judge)
    if series.outcome is None:
        return replace(spent, error=output.error or "its votes gave no verdict")
    passed = None if series.score_only else series.outcome is Outcome.PASS
    reason = next(iter(series.reasons(passed)), series.note)
    return replace(spent, passed=passed, score=series.mean_score, reason=reason)


def _repeated(id: str, record: Record) -> Record:
    """An output that was judged already has the same votes, and spent nothing on them."""
    free = partial(replace, cost=0.0, requests=0, cached=0, saved=None)
    series = (replace(each, trials=tuple(map(free, each.trials))) for each in record.series)
    return replace(record, id=id, series=tuple(series))
