"""Casts the votes of all the metrics on one case, and sums them up in a `Record`.

Every way of voting comes through `CaseVotes`: an assertion, the evaluator, a wrapped metric and a
scorer. The votes of each single metric are cast by `series.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.adapter import AnyGolden, Case, runner_cache
from deepeval_multirun.adapter.cases import blank_record, input_fingerprint, tags_of, whole_case_key
from deepeval_multirun.analysis.label_matching import settling_labels
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import numbered_if_repeated, one_line
from deepeval_multirun.engine.case_limits import CaseLimits
from deepeval_multirun.engine.concurrency import run_together
from deepeval_multirun.engine.current_trial import add_judgements, current_trial, must_be_fresh
from deepeval_multirun.engine.run import new_origin
from deepeval_multirun.engine.tally import with_verdict
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.recording import record as put_in_summary
from deepeval_multirun.recording import running_test
from deepeval_multirun.records import Record, Series, VotingMode
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.case_state import CaseState, Draw
from deepeval_multirun.votes.expectations import PreparedExpectations
from deepeval_multirun.votes.prepared import (
    PreparedMetric,
    breakdown_keys,
    judges_in_use,
    limits_for,
)
from deepeval_multirun.votes.series import MetricVotes
from deepeval_multirun.votes.stored import record_loaded_from

__tracebackhide__ = True

VoteLimiter = Callable[[Record], Mapping[str, VotingMode]]
"""Takes a case's record before any vote, and names the metrics that need fewer than all votes."""

_EXPECTATIONS_NOT_VOTED_ON = (
    "Expectations are no part of these verdicts: beside a multirun(...) metric or on a trace, "
    "DeepEval judges and reports them by itself."
)


class CaseVotes:
    """The votes of several metrics on one case. Make one, and await `cast` for its record."""

    def __init__(
        self,
        id: str,
        case: Case,
        metrics: Sequence[PreparedMetric],
        *,
        is_named: bool = False,
        keys: Sequence[str] = (),
        golden: AnyGolden | None = None,
        output_number: int | None = None,
        only_keys: Collection[str] | None = None,
        limits: CaseLimits | None = None,
    ) -> None:
        """Gives the case its identity. No judge is asked yet.

        `is_named` says that the user chose `id`. `keys` replaces the usual names of the metrics in
        the record. `golden` is the one that the case was made from, whose tags the record gets too.

        The rest is for `evaluate_app`. `output_number` says which of the golden's outputs this is,
        from 1. `only_keys` names the metrics that are to judge it, if not all are. `limits`
        are shared by the golden's outputs, and the caller must release their reservation.
        """
        self.metrics: list[MetricVotes] = []
        for metric, key in zip(
            metrics, numbered_if_repeated(keys or _default_keys(metrics)), strict=True
        ):
            if only_keys is None or key in only_keys:
                self.metrics.append(MetricVotes(metric, key))
        self.stopping_error: Exception | None = None
        """The error that left the case unfinished, if one did."""
        self._voting = metrics[0].voting
        self._owns_limits = limits is None

        test = running_test()
        outer_trial = current_trial()
        is_part_of_another_case = output_number is not None or outer_trial.inside_a_trial
        self._test = None if is_part_of_another_case else test
        """The running pytest test, if this is one of the cases that the test reports."""

        earlier = record_loaded_from(case) if output_number is None else None
        blank = _record_before_votes(id, case, metrics, earlier, is_named=is_named)
        if golden is not None:
            tags = (*tags_of(golden, redactor()), *blank.tags)
            blank = replace(blank, tags=tuple(dict.fromkeys(tags)))
        self.id = blank.id

        round_number = test.run_number if test else 1
        self.state = CaseState(
            case,
            blank,
            limits or limits_for(metrics),
            Draw(round_number, output_number or outer_trial.output_number),
            logs=self._voting.settings.enable_logging,
        )
        if _omits_expectations(metrics, case) and not outer_trial.inside_a_trial:
            self.state.add_note(_EXPECTATIONS_NOT_VOTED_ON)

    async def cast(
        self,
        *,
        skip_missing_params: bool = False,
        ignore_errors: bool = False,
        use_deepevals_cache: bool = False,
    ) -> Record:
        """Casts the votes that are needed, for all the metrics at once, and returns the record.

        An error that ends the votes, such as a budget that is used up, is not raised. It is put in
        the record and in `stopping_error`.

        The three options are DeepEval's. Normally a metric that needs a field which the case lacks
        stops the other metrics too. With `ignore_errors` the others go on. With
        `skip_missing_params` they go on, and that metric is left out of the record.
        """
        self.state.log("Starting multi-run evaluation for %s", one_line(self.id))
        self._avoid_needless_votes(use_deepevals_cache)
        await self._cast_undecided(isolate_missing_params=ignore_errors or skip_missing_params)

        reported = self.metrics
        if skip_missing_params:
            reported = [votes for votes in reported if not votes.lacks_params]
        self.stopping_error = next(
            (votes.stopping_error for votes in reported if votes.stopping_error), None
        )
        record = self._final_record([votes.series for votes in reported])
        self._log_outcome(record)
        return record

    def limit_votes(self, limiter: VoteLimiter) -> None:
        """Asks `limiter` how many votes each metric needs. Call this before `cast`."""
        needed = limiter(self._draft_record())
        for votes in self.metrics:
            votes.voting_mode = needed.get(votes.series.name, "all")

    def raise_if_no_verdict(self, result: MultiRunResult) -> None:
        """Raises the error that kept `result`, the result of these votes, from a verdict."""
        if self.stopping_error:
            raise self.stopping_error
        if result.error:
            first_undecided = self._undecided_metrics()[0]
            raise EvaluationError(result.error) from first_undecided.last_error

    def key_in_deepevals_cache(self, votes: MetricVotes) -> str | None:
        """Returns the key for one metric's votes in DeepEval's own cache.

        Returns None if the votes must not be reused: the metric or a judge cannot be identified,
        the votes are not a full set, or the output is a further sample of its case.
        """
        metric = votes.metric
        identities = [metric.deepeval_cache_key]
        for member in metric.members:
            for judge in member.judges.values():
                identities.append(None if judge.identity.detect_change() else judge.key)
        is_full_set = votes.voting_mode == "all" and not votes.series.settled
        if None in identities or not is_full_set or not self.state.draw.is_first:
            return None
        subject = (identities, metric.settings.rule, whole_case_key(self.state.case))
        return fingerprint(repr(subject), 64)

    def _avoid_needless_votes(self, use_deepevals_cache: bool) -> None:
        """Takes the verdicts that need no judge, and limits the votes of the other metrics."""
        # An output that is judged again tests the judge, so a label must not answer for it.
        if not self.state.blank_record.judged_again:
            self._settle_by_labels()
        if self._test:
            # In a further round of confirming, a check that is decided keeps its earlier votes.
            for votes in self.metrics:
                if earlier := self._test.decided_votes(self.state.blank_record, votes.series):
                    votes.reuse(earlier)
            self.limit_votes(self._test.votes_needed)
        if use_deepevals_cache and not must_be_fresh():
            self._take_from_deepevals_cache()

    def _settle_by_labels(self) -> None:
        """Gives each metric that a person has labelled on this output the label's verdict."""
        draft = self._draft_record()
        for votes in self.metrics:
            labels = votes.metric.voting.labels
            if labels is None:
                continue
            labels_by_key, notes = settling_labels(labels, draft)
            self.state.notes.update(dict.fromkeys(notes))
            if label := labels_by_key.get(votes.series.name):
                outcome = Outcome.PASS if label.passed else Outcome.FAIL
                votes.series = replace(
                    votes.series, outcome=outcome, settled=True, note=label.note, judge=None
                )

    def _take_from_deepevals_cache(self) -> None:
        for votes in self.metrics:
            key = self.key_in_deepevals_cache(votes)
            if key is None:
                continue
            if cached := runner_cache.cached_votes(self.state.case, key):
                votes.reuse(cached)

    async def _cast_undecided(self, *, isolate_missing_params: bool) -> None:
        try:
            # If this case is judged inside another vote, that vote is busy and has not stalled.
            with (
                current_trial().pause_deadline(),
                judges_in_use(votes.metric for votes in self.metrics),
            ):
                await run_together(
                    votes.cast(self.state, isolate_missing_params=isolate_missing_params)
                    for votes in self._undecided_metrics()
                )
        finally:
            if self._owns_limits:
                self.state.limits.reservation.release()

    def _undecided_metrics(self) -> list[MetricVotes]:
        return [votes for votes in self.metrics if votes.series.outcome is None]

    def _draft_record(self) -> Record:
        """Returns the record with each metric's series as it stands, and no verdict."""
        return replace(
            self.state.blank_record, series=tuple(votes.series for votes in self.metrics)
        )

    def _final_record(self, series: list[Series]) -> Record:
        settings = self._voting.settings.printable_values()
        # The delay of a shared limits goes in the record of the golden.
        delayed = round(self.state.limits.seconds_delayed, 3) if self._owns_limits else 0
        record = replace(
            self.state.blank_record,
            origin=new_origin(self._voting.run.id),
            delayed=delayed or None,
            notes=tuple(self.state.notes),
            settings={name: value for name, value in settings.items() if value is not None},
        )
        some_skipped = len(series) < len(self.metrics)
        return with_verdict(record, series, self.stopping_error, "votes", some_skipped=some_skipped)

    def _log_outcome(self, record: Record) -> None:
        id = one_line(record.id)
        if record.error:
            self.state.log("Could not evaluate %s: %s", id, record.error)
            return
        confidence = "high" if record.confident else "low"
        self.state.log(
            "Completed evaluation for %s: Pass=%s, Confidence=%s", id, record.passed, confidence
        )


def case_id(case: Case | None) -> str:
    """Returns the id of a single case. Pass None for a golden whose trace is judged.

    The id is the case's name if it has one. Otherwise it is the node id of the running test, with
    a number from the test's second case on. Outside a test it is a fingerprint of the input.
    """
    if case is not None and case.name:
        return case.name
    standalone_id = str(CaseId("golden") if case is None else CaseId("", input_fingerprint(case)))
    test = running_test()
    # A case inside a trial gets no record, so it must not use up one of the test's numbers.
    if test is None or current_trial().inside_a_trial:
        return standalone_id
    return str(CaseId(test.node_id).nth("number", test.case_number(standalone_id)))


def publish_record(record: Record) -> MultiRunResult:
    """Sends a finished case to the pytest summary and reports, and returns its result.

    A case that was judged inside a sample or another vote is added to the evidence of that trial
    instead.
    """
    result = MultiRunResult.from_record(record)
    if not current_trial().inside_a_trial:
        return put_in_summary(result)
    add_judgements(*(vote for series in record.series for vote in series.trials))
    return result


def _default_keys(metrics: Sequence[PreparedMetric]) -> list[str]:
    """Returns each metric's name in the record. Expectations come last, under their own name."""
    ordinary = [metric for metric in metrics if not isinstance(metric, PreparedExpectations)]
    expectations = metrics[len(ordinary) :]
    return [*breakdown_keys(ordinary), *(metric.name for metric in expectations)]


def _omits_expectations(metrics: Sequence[PreparedMetric], case: Case) -> bool:
    has_expectations = bool(getattr(case, "expectations", None))
    return has_expectations and not isinstance(metrics[-1], PreparedExpectations)


def _record_before_votes(
    id: str,
    case: Case,
    metrics: Sequence[PreparedMetric],
    earlier: Record | None,
    *,
    is_named: bool,
) -> Record:
    """Returns a record with the case's identity and text, and no series yet.

    `earlier` is the record that `load_cases` made the case from, if it did.
    """

    def redact(text: str) -> str:
        for metric in metrics:
            text = metric.redact(text)
        return text

    if earlier is not None and earlier.test_case is not None:
        # The case keeps its id and fingerprint, whatever these metrics read, so labels find it.
        if not is_named:
            id = earlier.id
            is_named = earlier.named
        fields_read = set(earlier.test_case.also_read or ())
        blank = replace(blank_record(id, case, redact, fields_read), judged_again=True)
    else:
        fields_read = {name for metric in metrics for name in metric.extra_fields}
        blank = blank_record(id, case, redact, fields_read)
    return replace(blank, named=is_named or blank.named)
