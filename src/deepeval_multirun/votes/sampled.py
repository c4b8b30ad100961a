"""Several outputs of an application for one golden: a tally whose trials are tallies of votes."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from deepeval_multirun.adapter import AnyGolden
from deepeval_multirun.adapter.cases import case_from, checked_case, golden_record
from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import some_of
from deepeval_multirun.engine.concurrency import in_thread, together
from deepeval_multirun.engine.faults import describe
from deepeval_multirun.engine.loops import lent_loop
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.errors import MultiRunError, MultiRunWarning
from deepeval_multirun.gate.index import BaselineIndex, Check
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.notes import NOT_CONFIRMED
from deepeval_multirun.gate.outputs import OutputRule, summed_up
from deepeval_multirun.gate.saving import Saving, checks_to_draw, rules_for_lines
from deepeval_multirun.gate.standing import MOST_NAMED, classify
from deepeval_multirun.gate.votes_needed import at_first_sight, only_needs_a_verdict
from deepeval_multirun.records import Record, VotesNeeded
from deepeval_multirun.stats.rules import Fixed
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.votes.case import CaseVotes
from deepeval_multirun.votes.prepared import PreparedMetric, breakdown_keys, by_name, ticket_for

__tracebackhide__ = True

App = Callable[[Any], Any]


def rule_for(samples: object, min_passes: object) -> Fixed:
    limit = Given("samples", samples).count(most=MAX_RUNS)
    given = Given("min_passes", max(1, limit - 1) if min_passes is None else min_passes)
    if (needed := given.count()) > limit:
        raise given.refused(f"it is more than samples={limit}; lower it, or ask for more samples")
    return Fixed(limit=limit, needed=needed)


def index_for(path: PathLike | None) -> BaselineIndex | None:
    """The baseline to confirm failures against, or None with a warning if it cannot serve."""
    if path is None:
        return None
    if (index := BaselineIndex(read_baseline(Path(path)) or {})).can_confirm:
        return index
    absent = f"There is no baseline {path} yet, so no failure was confirmed."
    advice = f" To confirm next time, call save_baseline(results, {str(path)!r})."
    problem = NOT_CONFIRMED if index.case_count else absent
    warnings.warn(problem + advice, MultiRunWarning, stacklevel=4)
    return None


@dataclass(frozen=True)
class Sampling:
    """What the goldens of one call of `evaluate_app` share."""

    app: App
    metrics: Sequence[PreparedMetric]
    rule: Fixed
    baseline: BaselineIndex | None
    must_pass: MustPass
    screen: bool
    broken: set[str] = field(default_factory=set)
    """The ids of the cases that were found broken so far."""

    async def run(
        self, id: str, golden: AnyGolden, first: bool, ended: Exception | None
    ) -> tuple[Record, Exception | None]:
        outputs = _Outputs(self, id, golden, first)
        outputs.stop = ended  # The application is not run for outputs that could not be judged.
        return self.must_pass.enforce(await outputs.draw()), outputs.stop

    def refuse_unknown_names(self, goldens: Sequence[AnyGolden]) -> None:
        """Checks the names in `must_pass` before anything is spent."""
        blanks = (self.blank_record("", golden) for golden in goldens)
        self.must_pass.refuse_unknown(blanks, self.baseline.lines.values() if self.baseline else ())

    def blank_record(self, id: str, golden: AnyGolden) -> Record:
        keys = breakdown_keys(self.metrics)
        series = (metric.blank_series(key) for metric, key in zip(self.metrics, keys, strict=True))
        return replace(golden_record(id, golden), series=tuple(series))


class _Outputs:
    """Draws and judges the outputs for one golden."""

    def __init__(self, sampling: Sampling, id: str, golden: AnyGolden, first: bool) -> None:
        self._app, self._metrics, self._rule = sampling.app, sampling.metrics, sampling.rule
        self._sampling, self._baseline, self._broken = sampling, sampling.baseline, sampling.broken
        self._id, self._golden, self._first = id, golden, first
        self._voting = self._metrics[0].voting
        self._ticket = ticket_for(self._metrics, outputs=1 if self._baseline else self._rule.limit)
        self.stop: Exception | None = None

    async def draw(self) -> Record:
        blank = self._sampling.blank_record(self._id, self._golden)
        checks = self._baseline.find(blank) if self._baseline else {}
        can_confirm = any(check.line.confirmable for check in checks.values())
        try:
            if self._baseline and can_confirm and not self.stop:
                return await self._confirm(blank, self._baseline)
            record = await self._sample(blank)
        finally:
            self._ticket.give_back()
        is_new = self._baseline and not checks and record.outcome
        return replace(record, standing="NEW") if is_new else record

    async def _sample(self, blank: Record) -> Record:
        """Draws a fixed number of outputs, all at once."""
        numbers = () if self.stop else range(1, self._rule.limit + 1)
        outputs = await together(map(self._output, numbers))
        judged = (each for each in (blank, *outputs) if isinstance(each, Record))
        checks = {series.name: self._rule for each in judged for series in each.series}
        return self._record(blank, outputs, checks)

    async def _confirm(self, blank: Record, baseline: BaselineIndex) -> Record:
        """Draws one output, and more only while another could settle a failure.

        In a pytest run that saves its baseline, it also draws the outputs that the new lines need.
        """
        outputs: list[Record] = []
        undecided: frozenset[str] | None = None
        checks: dict[str, Check] = {}
        saving = Saving(self._voting.run.saving) if self._voting.run.saving else None

        def with_goldens_tags(output: Record) -> Record:
            tags = tuple(dict.fromkeys((*blank.tags, *output.tags)))
            return self._sampling.must_pass.enforce(replace(output, tags=tags))

        def votes_needed(output: Record) -> Mapping[str, VotesNeeded]:
            if outputs:
                confirmed = (name for name in checks if only_needs_a_verdict(checks[name], saving))
                return dict.fromkeys(confirmed, "until settled")
            if not self._sampling.screen:
                return {}
            found = baseline.find(replace(blank, series=output.series))
            must_pass = MustPass([*self._sampling.must_pass.names, *self._voting.run.must_pass])
            return at_first_sight(with_goldens_tags(output), found, saving, must_pass)

        while True:
            output = await self._output(len(outputs) + 1, undecided, votes_needed)
            if isinstance(output, str):
                record = self._record(blank, [*outputs, output], {})
                return replace(record, outcome=None, error=record.error or output)
            outputs.append(with_goldens_tags(output))
            # The first output may have a check that the golden lacks, such as its expectations.
            checks = baseline.find(replace(blank, series=outputs[0].series))
            finding = classify(checks, outputs, self._rule)
            undecided = checks_to_draw(outputs, checks, self._rule.limit, saving)
            if len(self._broken) < MOST_NAMED:
                undecided |= finding.undecided
            if not undecided:
                break
        if finding.standing == "BROKEN":
            self._broken.add(self._id)
        rules = {**finding.rules, **rules_for_lines(outputs, checks, self._rule.limit, saving)}
        return finding.applied_to(self._record(blank, outputs, rules))

    def _record(
        self, blank: Record, outputs: Sequence[Record | str], rules: Mapping[str, OutputRule]
    ) -> Record:
        tags = (tag for each in (blank, *outputs) if isinstance(each, Record) for tag in each.tags)
        made = replace(
            blank,
            origin=origin(self._voting.run.id),
            drawn="evaluate_app",
            tags=tuple(dict.fromkeys(tags)),
            delayed=round(self._ticket.delayed, 3) or None,
        )
        return summed_up(made, outputs, rules, self.stop)

    async def _output(
        self,
        number: int,
        only: Collection[str] | None = None,
        votes_needed: Callable[[Record], Mapping[str, VotesNeeded]] = lambda _: {},
    ) -> Record | str:
        """The votes on one output, by all metrics or `only` some; or why there is no output."""
        try:
            returned = await self._call_app()
        except MultiRunError:
            raise
        except Exception as error:
            return f"the app raised {describe(error, self._metrics[0].redact)}"
        case = checked_case(case_from(self._golden, returned), by_name(self._metrics))
        id = str(CaseId(self._id, output=number))
        votes = CaseVotes(id, case, self._metrics, ticket=self._ticket, output=number, only=only)
        if not votes.metrics:
            return f"the app gave a case that could not be judged on {some_of(sorted(only or ()))}"
        votes.open.insists = self._first
        votes.limit_votes(votes_needed)
        record = await votes.cast()
        if isinstance(votes.stop, MultiRunError):
            self.stop = self.stop or votes.stop
        return record

    async def _call_app(self) -> object:
        def call() -> object:
            with lent_loop():
                return self._app(self._golden)

        async with self._ticket.queue(self._voting.settings.max_concurrency, "app"):
            is_async = inspect.iscoroutinefunction(self._app)
            returned = self._app(self._golden) if is_async else await in_thread(call)
            return await returned if isinstance(returned, Awaitable) else returned
