"""Runs an application several times on each golden, for `MultiRunEvaluator.evaluate_app`.

There are two levels of counting. The judge's votes give each output a verdict (`case.py`), and the
verdicts of the outputs decide the golden. Without a baseline a golden gets a fixed number of
outputs. With one, it gets a single output, and more only to confirm a failure.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from deepeval_multirun.adapter import AnyGolden
from deepeval_multirun.adapter.case_checks import case_from_output, checked_case
from deepeval_multirun.adapter.cases import golden_record
from deepeval_multirun.core.checks import MAX_RUNS, UserValue
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.engine.concurrency import run_in_thread, run_together
from deepeval_multirun.engine.faults import describe_error
from deepeval_multirun.engine.loops import borrowed_event_loop
from deepeval_multirun.engine.run import new_origin
from deepeval_multirun.errors import MultiRunError, MultiRunWarning
from deepeval_multirun.gate.drawing import (
    checks_to_draw,
    only_needs_a_verdict,
    rules_for_new_entries,
    votes_when_screening,
)
from deepeval_multirun.gate.index import BaselineCheck, BaselineIndex
from deepeval_multirun.gate.must_pass import MustPass
from deepeval_multirun.gate.notes import CANNOT_CONFIRM_NOTE
from deepeval_multirun.gate.outputs import OutputRule, sum_up_outputs
from deepeval_multirun.gate.saving import SaveMode
from deepeval_multirun.gate.standing import MAX_BROKEN_CASES, classify
from deepeval_multirun.records import Record, VotingMode
from deepeval_multirun.stats.rules import Fixed
from deepeval_multirun.storage.baseline import read_baseline
from deepeval_multirun.storage.files import PathLike
from deepeval_multirun.votes.batch import BatchState, JobResult
from deepeval_multirun.votes.case import CaseVotes, VoteLimiter
from deepeval_multirun.votes.expectations import with_expectations
from deepeval_multirun.votes.prepared import (
    PreparedMetric,
    breakdown_keys,
    limits_for,
    users_metrics_by_name,
)

__tracebackhide__ = True

App = Callable[[Any], Any]
"""The user's application: a plain or async function from a golden to text or a test case."""

_DrawnOutput = Record | str
"""The record of the votes on one output, or the reason why that output is missing."""


def output_rule(samples: object, min_passes: object) -> Fixed:
    """Checks two arguments of `evaluate_app`, and returns the rule that a golden must meet."""
    limit = UserValue("samples", samples).count(maximum=MAX_RUNS)
    if min_passes is None:
        min_passes = max(1, limit - 1)
    given = UserValue("min_passes", min_passes)
    needed = given.count()
    if needed > limit:
        raise given.refused(f"it is more than samples={limit}; lower it, or ask for more samples")
    return Fixed(limit=limit, needed=needed)


def open_baseline(path: PathLike | None) -> BaselineIndex | None:
    """Reads the baseline to confirm failures against. Warns and returns None if it cannot serve."""
    if path is None:
        return None
    index = BaselineIndex(read_baseline(Path(path)) or {})
    if index.can_confirm:
        return index
    if index.case_count:
        problem = CANNOT_CONFIRM_NOTE
    else:
        problem = f"There is no baseline {path} yet, so no failure was confirmed."
    advice = f"To confirm next time, call save_baseline(results, {str(path)!r})."
    warnings.warn(f"{problem} {advice}", MultiRunWarning, stacklevel=4)
    return None


@dataclass(frozen=True)
class AppEvaluation:
    """The arguments and the state that all the goldens of one call of `evaluate_app` share."""

    app: App
    metrics: Sequence[PreparedMetric]
    rule: Fixed
    baseline: BaselineIndex | None
    must_pass: MustPass
    screen: bool
    broken_ids: set[str] = field(default_factory=set)
    """The ids of the goldens that have been found broken so far."""

    async def run_golden(self, id: str, golden: AnyGolden, batch: BatchState) -> JobResult:
        """Runs the batch's job for one golden."""
        outputs = _GoldenOutputs(self, id, golden, batch)
        record = await outputs.draw()
        return JobResult(self.must_pass.enforce(record), outputs.stopping_error)

    def check_must_pass_names(self, goldens: Sequence[AnyGolden]) -> None:
        """Raises ConfigError if a name in `must_pass` matches no metric and no tag."""
        records = (self.blank_record("", golden) for golden in goldens)
        entries = self.baseline.entries.values() if self.baseline else ()
        self.must_pass.refuse_unknown(records, entries)

    def blank_record(self, id: str, golden: AnyGolden) -> Record:
        """Returns the record of a golden before any output, with an empty series per metric."""
        keys = breakdown_keys(self.metrics)
        series = (metric.blank_series(key) for metric, key in zip(self.metrics, keys, strict=True))
        record = golden_record(id, golden, self.metrics[0].redact)
        return replace(record, series=tuple(series))


class _GoldenOutputs:
    """Draws and judges the outputs for one golden."""

    def __init__(
        self, evaluation: AppEvaluation, id: str, golden: AnyGolden, batch: BatchState
    ) -> None:
        self._evaluation = evaluation
        self._golden = golden
        self._is_first_job = batch.is_first_job
        self._voting = evaluation.metrics[0].voting
        self._blank = evaluation.blank_record(id, golden)
        expected_outputs = 1 if evaluation.baseline else evaluation.rule.limit
        self._limits = limits_for(evaluation.metrics, outputs=expected_outputs)
        self.stopping_error = batch.stopping_error
        """The error that stopped the batch or this golden's votes, if one did."""

    async def draw(self) -> Record:
        """Draws and judges as many outputs as the golden needs, and returns its record."""
        baseline = self._evaluation.baseline
        checks = baseline.find(self._blank) if baseline else {}
        can_confirm = any(check.entry.confirmable for check in checks.values())
        try:
            if baseline and can_confirm and not self.stopping_error:
                return await self._draw_until_decided(baseline)
            record = await self._draw_fixed_number()
        finally:
            self._limits.reservation.release()
        if baseline and not checks and record.outcome is not None:
            return replace(record, standing="NEW")
        return record

    async def _draw_fixed_number(self) -> Record:
        """Draws `samples` outputs, all at once."""
        rule = self._evaluation.rule
        # The application is not run for outputs that could not be judged.
        numbers = () if self.stopping_error else range(1, rule.limit + 1)
        outputs = await run_together(self._draw_output(number) for number in numbers)
        records = [self._blank, *_judged(outputs)]
        rules = {series.name: rule for record in records for series in record.series}
        return self._sum_up(outputs, rules)

    async def _draw_until_decided(self, baseline: BaselineIndex) -> Record:
        """Draws one output, and more only while another could settle a failure.

        In a pytest run that saves its baseline, it also draws the outputs that new entries need.
        """
        evaluation = self._evaluation
        samples = evaluation.rule.limit
        saving = SaveMode(self._voting.run.saving) if self._voting.run.saving else None
        outputs: list[Record] = []
        checks_to_judge: frozenset[str] | None = None  # All of them judge the first output.
        limiter: VoteLimiter = partial(self._votes_for_first_output, baseline, saving)

        while True:
            output = await self._draw_output(len(outputs) + 1, checks_to_judge, limiter)
            if isinstance(output, str):
                record = self._sum_up([*outputs, output], {})
                return replace(record, outcome=None, error=record.error or output)
            outputs.append(evaluation.must_pass.enforce(output))

            # The first output may have a check that the golden lacks, such as its expectations.
            checks = baseline.find(replace(self._blank, series=outputs[0].series))
            finding = classify(checks, outputs, evaluation.rule)
            checks_to_judge = checks_to_draw(outputs, checks, samples, saving)
            # Once enough goldens are known to be broken, further failures are not confirmed.
            if len(evaluation.broken_ids) < MAX_BROKEN_CASES:
                checks_to_judge |= finding.undecided
            if not checks_to_judge:
                break
            limiter = partial(_votes_for_further_output, checks, saving)

        if finding.standing == "BROKEN":
            evaluation.broken_ids.add(self._blank.id)
        rules = {**finding.rules, **rules_for_new_entries(outputs, checks, samples, saving)}
        return finding.applied_to(self._sum_up(outputs, rules))

    def _votes_for_first_output(
        self, baseline: BaselineIndex, saving: SaveMode | None, output: Record
    ) -> Mapping[str, VotingMode]:
        """Names the checks that screening may decide with a single vote."""
        evaluation = self._evaluation
        if not evaluation.screen:
            return {}
        checks = baseline.find(replace(self._blank, series=output.series))
        all_must_pass = MustPass([*evaluation.must_pass.names, *self._voting.run.must_pass])
        return votes_when_screening(
            evaluation.must_pass.enforce(output), checks, saving, all_must_pass
        )

    def _sum_up(self, outputs: Sequence[_DrawnOutput], rules: Mapping[str, OutputRule]) -> Record:
        """Returns the golden's record, in which the trials of each check are the outputs."""
        tags = (tag for record in (self._blank, *_judged(outputs)) for tag in record.tags)
        record = replace(
            self._blank,
            origin=new_origin(self._voting.run.id),
            drawn="evaluate_app",
            tags=tuple(dict.fromkeys(tags)),
            delayed=round(self._limits.seconds_delayed, 3) or None,
        )
        return sum_up_outputs(record, outputs, rules, self.stopping_error)

    async def _draw_output(
        self,
        number: int,
        only_keys: Collection[str] | None = None,
        limiter: VoteLimiter | None = None,
    ) -> _DrawnOutput:
        """Runs the application once, and lets all the metrics, or those in `only_keys`, vote."""
        metrics = self._evaluation.metrics
        try:
            returned = await self._call_app()
        except MultiRunError:
            raise
        except Exception as error:
            return f"the app raised {describe_error(error, metrics[0].redact)}"
        case = checked_case(
            case_from_output(self._golden, returned), users_metrics_by_name(metrics)
        )
        votes = CaseVotes(
            str(CaseId(self._blank.id, output=number)),
            case,
            with_expectations(metrics, case),
            golden=self._golden,
            output_number=number,
            only_keys=only_keys,
            limits=self._limits,
        )
        if not votes.metrics:
            wanted = list_first_few(sorted(only_keys or ()))
            return f"the app gave a case that could not be judged on {wanted}"
        votes.state.always_probes = self._is_first_job
        if limiter:
            votes.limit_votes(limiter)
        record = await votes.cast()
        if isinstance(votes.stopping_error, MultiRunError):
            self.stopping_error = self.stopping_error or votes.stopping_error
        return record

    async def _call_app(self) -> object:
        """Calls the application within `max_concurrency`. A plain function runs in a thread."""
        app = self._evaluation.app

        def call_with_event_loop() -> object:
            with borrowed_event_loop():
                return app(self._golden)

        async with self._limits.slot(self._voting.settings.max_concurrency, "app"):
            if inspect.iscoroutinefunction(app):
                returned: object = app(self._golden)
            else:
                returned = await run_in_thread(call_with_event_loop)
            return await returned if isinstance(returned, Awaitable) else returned


def _votes_for_further_output(
    checks: Mapping[str, BaselineCheck], saving: SaveMode | None, _output: Record
) -> Mapping[str, VotingMode]:
    """Names the checks whose votes may stop early, since only their verdict is used."""
    return {
        name: "until certain"
        for name, check in checks.items()
        if only_needs_a_verdict(check, saving)
    }


def _judged(outputs: Sequence[_DrawnOutput]) -> list[Record]:
    return [output for output in outputs if isinstance(output, Record)]
