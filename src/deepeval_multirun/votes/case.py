"""All the metrics' votes on one case, from the first log line to the record."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from deepeval_multirun.adapter import Case, MissingTestCaseParamsError, runner_cache
from deepeval_multirun.adapter.cases import blank_record, everything
from deepeval_multirun.analysis.labels import settling
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import numbered, one_line
from deepeval_multirun.engine.budget import Ticket
from deepeval_multirun.engine.concurrency import together
from deepeval_multirun.engine.evidence import add_evidence, around, must_be_fresh
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.engine.verdicts import with_verdict
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.recording import record as put_in_summary
from deepeval_multirun.recording import running_test
from deepeval_multirun.records import Record, Series, VotesNeeded
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.expectations import expectations_beside
from deepeval_multirun.votes.open_case import OpenCase
from deepeval_multirun.votes.prepared import (
    PreparedMetric,
    breakdown_keys,
    judges_in_use,
    ticket_for,
)
from deepeval_multirun.votes.series import MetricVotes
from deepeval_multirun.votes.stored import loaded_from

__tracebackhide__ = True

_NOT_VOTED = (
    "Expectations are no part of these verdicts: beside a multirun(...) metric or on a trace, "
    "DeepEval judges and reports them by itself."
)


class CaseVotes:
    def __init__(
        self,
        id: str,
        case: Case,
        metrics: Sequence[PreparedMetric],
        *,
        keys: Sequence[str] = (),
        expected: Sequence[PreparedMetric] | None = None,
        named: bool = False,
        ticket: Ticket | None = None,
        output: int | None = None,
        only: Collection[str] | None = None,
        tags: tuple[str, ...] | None = None,
    ) -> None:
        """Whoever gives a `ticket` gives it back. `expected` replaces the case's expectations.

        `evaluate_app` says which `output` of its golden this is, and may name the `only` metrics
        that are to judge it. `tags` replace those of the case.
        """
        expected = expectations_beside(metrics[0], case) if expected is None else expected
        keys = numbered([*(keys or breakdown_keys(metrics)), *(each.name for each in expected)])
        pairs = zip(metrics := [*metrics, *expected], keys, strict=True)
        self.metrics = [MetricVotes(m, key) for m, key in pairs if only is None or key in only]
        test = running_test()
        self._test = None if output or around().inside_a_trial else test
        """The running test, if this case is one of its own."""
        draw = (test.round if test else 1, output or around().output)
        self._voting, self._owns_ticket = metrics[0].voting, ticket is None
        read = {name for metric in metrics for name in metric.extra_fields}
        redact = partial(_redacted, metrics)
        if not output and (earlier := loaded_from(case)) and earlier.test_case:
            # It keeps its id and its fingerprint, whatever these metrics read, so labels find it.
            id, named = (id, True) if named else (earlier.id, earlier.named)
            blank = blank_record(id, case, redact, set(earlier.test_case.also_read or ()))
            blank = replace(blank, judged_again=True)
        else:
            blank = blank_record(id, case, redact, read)
        self.id = id
        blank = replace(
            blank, named=named or blank.named, tags=blank.tags if tags is None else tags
        )
        logs = self._voting.settings.enable_logging
        self.open = OpenCase(case, blank, ticket or ticket_for(metrics), draw, logs=logs)
        if getattr(case, "expectations", None) and not expected and not around().inside_a_trial:
            self.open.notes[_NOT_VOTED] = None
        self.stop: Exception | None = None
        """What left it unfinished."""

    async def cast(
        self, *, skip_missing: bool = False, go_on: bool = False, deepevals_cache: bool = False
    ) -> Record:
        """A metric that lacks a field stops the others, unless we are to skip it or to go on."""
        self.open.log("Starting multi-run evaluation for %s", one_line(self.open.blank.id))
        if not self.open.blank.judged_again:  # There it is the judge's own verdict that is wanted.
            self._settle_by_labels()
        self._carry_over_decided_checks()
        if self._test:
            self.limit_votes(self._test.votes_needed)
        if deepevals_cache and not must_be_fresh():
            self._take_from_deepevals_cache()
        try:
            undecided = (each for each in self.metrics if each.series.outcome is None)
            with around().busy(), judges_in_use(each.metric for each in self.metrics):
                await together(m.cast(self.open, go_on=go_on or skip_missing) for m in undecided)
        finally:
            if self._owns_ticket:
                self.open.ticket.give_back()
        kept = [each for each in self.metrics if not (skip_missing and _lacks_a_field(each))]
        self.stop = next((each.stop for each in kept if each.stop), None)
        return self._logged(self._record([each.series for each in kept]))

    def limit_votes(self, votes_needed: Callable[[Record], Mapping[str, VotesNeeded]]) -> None:
        """Shows `votes_needed` the case before any vote, and spends no more than it answers."""
        needed = votes_needed(self._draft())
        for votes in self.metrics:
            votes.needed = needed.get(votes.series.name, "all")

    def decided(self, result: MultiRunResult) -> MultiRunResult:
        """`result`, or the reason that it has no verdict."""
        if self.stop:
            raise self.stop
        if result.error:
            undecided = (each for each in self.metrics if each.series.outcome is None)
            raise EvaluationError(result.error) from next(undecided).cause
        return result

    def key_in_deepevals_cache(self, votes: MetricVotes) -> str | None:
        """None where the votes must not be served again."""
        metric = votes.metric
        judges = (judge for seat in metric.in_turn for judge in seat.judges.values())
        parts = [metric.key, *(None if each.known_by.change() else each.key for each in judges)]
        is_whole = votes.needed == "all" and not votes.series.settled
        if None in parts or not (is_whole and self.open.is_first_draw):
            return None
        return fingerprint(repr((parts, metric.settings.rule, everything(self.open.case))), 64)

    def _draft(self) -> Record:
        return replace(self.open.blank, series=tuple(each.series for each in self.metrics))

    def _settle_by_labels(self) -> None:
        draft = self._draft()
        for votes in self.metrics:
            if (labels := votes.metric.voting.labels) is None:
                continue
            deciding, notes = settling(labels, draft)
            self.open.notes.update(dict.fromkeys(notes))
            if label := deciding.get(votes.series.name):
                outcome = Outcome.PASS if label.passed else Outcome.FAIL
                settled = replace(votes.series, outcome=outcome, settled=True, note=label.note)
                votes.series = replace(settled, judge=None)

    def _carry_over_decided_checks(self) -> None:
        """In a further round of confirming, a check that is decided keeps its earlier votes."""
        for votes in self.metrics:
            if self._test and (earlier := self._test.decided_votes(self.open.blank, votes.series)):
                votes.series = replace(earlier, name=votes.series.name, title=votes.series.title)

    def _take_from_deepevals_cache(self) -> None:
        for votes in self.metrics:
            key = self.key_in_deepevals_cache(votes)
            if key and (cached := runner_cache.cached_votes(self.open.case, key)):
                votes.series = replace(cached, name=votes.series.name, title=votes.series.title)

    def _record(self, series: list[Series]) -> Record:
        settings = self._voting.settings.shareable()
        blank = replace(
            self.open.blank,
            origin=origin(self._voting.run.id),
            delayed=(self._owns_ticket and round(self.open.ticket.delayed, 3)) or None,
            notes=tuple(self.open.notes),
            settings={name: value for name, value in settings.items() if value is not None},
        )
        return with_verdict(
            blank, series, self.stop, "votes", skipping=len(series) < len(self.metrics)
        )

    def _logged(self, record: Record) -> Record:
        id, confidence = one_line(record.id), "high" if record.confident else "low"
        if record.error:
            self.open.log("Could not evaluate %s: %s", id, record.error)
        else:
            done = id, record.passed, confidence
            self.open.log("Completed evaluation for %s: Pass=%s, Confidence=%s", *done)
        return record


def hand_in(record: Record) -> MultiRunResult:
    """To the pytest summary; or, inside a sample or another vote, to that trial's evidence."""
    result = MultiRunResult.from_record(record)
    if not around().inside_a_trial:
        return put_in_summary(result)
    add_evidence(*(vote for series in record.series for vote in series.trials))
    return result


def _redacted(metrics: Sequence[PreparedMetric], text: str) -> str:
    for metric in metrics:
        text = metric.redact(text)
    return text


def _lacks_a_field(votes: MetricVotes) -> bool:
    return isinstance(votes.stop, MissingTestCaseParamsError)
