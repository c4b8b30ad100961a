"""Several outputs of an application for one golden: a tally whose trials are tallies of votes."""

from __future__ import annotations

import asyncio
import inspect
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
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
from deepeval_multirun.errors import MultiRunError, MultiRunWarning
from deepeval_multirun.gate.confirm import MOST_NAMED, Finding, Watch, confirmable
from deepeval_multirun.gate.notes import NOT_CONFIRMED
from deepeval_multirun.records import Record, Trial
from deepeval_multirun.stats.rules import Early, Fixed, Outcome
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.files import PathLike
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


def watch_for(path: PathLike | None) -> Watch | None:
    if path is None:
        return None
    if (watch := Watch(read_baseline(Path(path)) or {})).cases:
        return watch
    absent = f"There is no baseline {path} yet, so no failure was confirmed."
    warnings.warn(NOT_CONFIRMED if watch.size else absent, MultiRunWarning, stacklevel=4)
    return None


@dataclass(frozen=True)
class Sampling:
    app: App
    metrics: Sequence[PreparedMetric]
    rule: Fixed
    watch: Watch | None = None
    """The baseline to confirm failures against."""
    broken: set[str] = field(default_factory=set)

    async def run(
        self, id: str, golden: AnyGolden, first: bool, ended: Exception | None
    ) -> tuple[Record, Exception | None]:
        outputs = _Outputs(self, id, golden, first)
        outputs.stop = ended  # The application is not run for outputs that could not be judged.
        return await outputs.sample(), outputs.stop


class _Outputs:
    def __init__(self, sampling: Sampling, id: str, golden: AnyGolden, first: bool) -> None:
        self._app, self._metrics, self._rule = sampling.app, sampling.metrics, sampling.rule
        self._watch, self._broken = sampling.watch, sampling.broken
        self._id, self._golden, self._first = id, golden, first
        self._voting = self._metrics[0].voting
        self._ticket = ticket_for(self._metrics, outputs=1 if self._watch else self._rule.limit)
        self._judged: dict[str, asyncio.Future[Record]] = {}
        self.stop: Exception | None = None

    async def sample(self) -> Record:
        keys = breakdown_keys(self._metrics)
        series = tuple(m.blank_series(key) for m, key in zip(self._metrics, keys, strict=True))
        blank = replace(golden_record(self._id, self._golden), series=series)
        case = self._watch.partners(blank) if self._watch else {}
        try:
            if self.stop or not confirmable(case) or blank.advisory:
                numbers = () if self.stop else range(1, self._rule.limit + 1)
                record = self._record(blank, await together(map(self._output, numbers)), self._rule)
                is_new = self._watch and not case and record.outcome
                return replace(record, standing="NEW") if is_new else record
            return await self._confirm(blank)
        finally:
            self._ticket.give_back()

    async def _confirm(self, blank: Record) -> Record:
        """One output, and more only while another could settle a failure."""
        assert self._watch
        outputs: list[Record] = []
        finding = Finding(open=True)
        while finding.open and not (outputs and len(self._broken) >= MOST_NAMED):
            if isinstance(output := await self._output(len(outputs) + 1), str):
                record = self._record(blank, [*outputs, output], _one_of(len(outputs) + 1))
                return replace(record, outcome=None, error=record.error or output)
            outputs.append(output)
            case = self._watch.partners(replace(blank, series=outputs[0].series))
            finding = self._watch.stand(case, outputs)
        if finding.standing == "NEW":  # One of its metrics is, and failed.
            rest = await together(map(self._output, range(2, self._rule.limit + 1)))
            return finding.given_to(self._record(blank, [*outputs, *rest], self._rule))
        if finding.standing == "BROKEN":
            self._broken.add(self._id)
        return finding.given_to(self._record(blank, outputs, _one_of(len(outputs))))

    def _record(self, blank: Record, drawn: Sequence[Record | str], rule: Fixed | Early) -> Record:
        tags = (tag for each in (blank, *drawn) if isinstance(each, Record) for tag in each.tags)
        delayed = round(self._ticket.delayed, 3) or None
        made = replace(
            blank,
            origin=origin(self._voting.run.id),
            tags=tuple(dict.fromkeys(tags)),
            delayed=delayed,
        )
        return _over_outputs(made, drawn, rule, self.stop)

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


def as_one_case(outputs: Sequence[Record], rule: Fixed | Early) -> Record:
    """Of what the runs of a test judged. What differs between the runs is no part of the case."""
    first = outputs[0]
    blank = replace(
        first,
        case=first.case if len({each.case for each in outputs}) == 1 else None,
        variant=first.variant if len({each.variant for each in outputs}) == 1 else None,
        outcome=None,
        error=None,
        fingerprint=None,
        output=None,
        shown={},
        delayed=None,
    )
    numbered = [replace(o, id=str(CaseId(o.id, output=n))) for n, o in enumerate(outputs, start=1)]
    record = _over_outputs(blank, numbered, rule, None)
    if lost := next((each for each in outputs if each.outcome is None), None):
        return replace(record, outcome=None, error=lost.error, stopped=lost.stopped)
    return record


def _over_outputs(
    blank: Record, drawn: Sequence[Record | str], rule: Fixed | Early, stop: Exception | None
) -> Record:
    samples = tuple(each for each in drawn if isinstance(each, Record))
    # An output can have more than the metrics that were given, such as its expectations.
    metrics = {each.name: each for record in (blank, *samples) for each in record.series}
    series = []
    for name, metric in metrics.items():
        tally = Tally(rule)
        tally.add(_as_trial(output, name) for output in drawn)
        counted = tally.unfinished(()) if stop else tally.series()
        # A metric may call itself flaky on some outputs only.
        voted = [each for output in samples for each in output.series if each.name == name]
        agreeing = [each.advisory for each in voted if each.outcome is counted.outcome]
        advisory = all(agreeing) if agreeing else metric.advisory
        judge = next(filter(None, (each.judge for each in (metric, *voted))), None)
        blank_series = replace(metric, advisory=advisory, settled=False, note=None, judge=judge)
        series.append(with_counts(blank_series, counted))
    notes = tuple(dict.fromkeys(note for each in samples for note in each.notes))
    settings = samples[0].settings if samples else {}
    blank = replace(blank, notes=notes, settings=settings, samples=samples)
    record = with_verdict(blank, series, stop, "outputs")
    if isinstance(rule, Early):  # It stopped at a pass, so its counts are no measure of doubt.
        return replace(record, confident=all(each.confident for each in samples))
    if record.passed and (whole := sum(each.passed for each in samples)) < rule.needed:
        note = _SPREAD.format(one_line(record.id), whole, rule.limit)
        return replace(record, confident=False, notes=(*record.notes, note))
    return record


def _one_of(outputs: int) -> Early:
    return Early(limit=outputs, needed=1)


def _as_trial(output: Record | str, metric: str) -> Trial:
    """What one output says for one metric."""
    if isinstance(output, str):
        return Trial(error=output)
    if not (series := next((each for each in output.series if each.name == metric), None)):
        return Trial(error=f"it was not judged on {metric}")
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
