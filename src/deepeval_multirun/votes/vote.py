"""One vote: a fresh copy of the metric is run on one output, with a stand-in for its judge.

The stand-in passes each call to `JudgeRequests`, which answers it from the cache or sends it under
the vote's `Permit`. A vote usually runs its metric once. It runs it again if the judge's reply
could not be read, if it had to stop for its permit, or if another process stored this vote first.
"""

from __future__ import annotations

import asyncio
from dataclasses import replace

from deepeval_multirun.adapter import MissingTestCaseParamsError
from deepeval_multirun.adapter.copies import changed_attributes
from deepeval_multirun.adapter.measure import Measurement
from deepeval_multirun.adapter.reply_validator import ReplyValidator
from deepeval_multirun.adapter.requests import JudgeRequests
from deepeval_multirun.adapter.vote_cache import VoteCache
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.breaker import FATAL_FAULT_WEIGHT
from deepeval_multirun.engine.current_trial import current_trial, inside_trial, must_be_fresh
from deepeval_multirun.engine.retries import with_retries
from deepeval_multirun.errors import JudgeUnavailableError
from deepeval_multirun.records import Trial
from deepeval_multirun.votes.cache_misses import explain_cache_miss
from deepeval_multirun.votes.case_state import CaseState
from deepeval_multirun.votes.prepared import PreparedMetric
from deepeval_multirun.votes.spending import MetricRun, VoteSpending

__tracebackhide__ = True

_SWALLOWED_AN_ERROR = (
    "{} gave a score though its judge had failed. Let the judge's error out of it."
)
_BYPASSED_THE_PANEL = (
    "{} gave a score without asking the panel. If it has another way to its judge, let it ask the "
    "DeepEvalBaseLLM in its own attribute."
)
_BYPASSED_THE_CACHE = (
    "{} ran afresh, as only a DeepEvalBaseLLM that a metric holds can be cached. If it has no "
    "judge, give it `needs_judge = False`."
)


class Vote:
    """One metric's vote on one output. `number` counts that metric's votes from 1."""

    def __init__(self, metric: PreparedMetric, state: CaseState, number: int) -> None:
        self._metric = metric
        self._state = state
        self._number = number
        self._member = metric.member_for_vote(number)
        self._permit = state.new_permit(metric, self._member)
        self._cache = self._open_cache()
        self._spending = VoteSpending(metric, self._member, self._permit)
        self.cause: BaseException | None = None
        """The error that left the vote without a result, if one did."""
        self.metric_attributes: dict[str, object] = {}
        """The attributes that the copy of the metric set on itself, such as its score."""

    async def cast(self) -> Trial:
        """Runs the vote. If it fails, the trial that is returned has an error and no result.

        An error that would stop the next vote too, such as a used-up budget, is raised instead.
        """
        permit = self._permit
        async with permit.held:
            is_cached = await self._load_from_cache()
            # Usually the first request that misses the cache starts the permit. Two kinds of metric
            # wait for it before they run: one that may send requests that pass no stand-in, and one
            # whose class the user wrote. Who wrote the judge makes no difference.
            if not is_cached and (
                self._metric.may_bypass_stand_ins or not self._metric.is_built_in
            ):
                await permit.start()
            try:
                result = await with_retries(self._attempt, permit, asyncio.sleep)
            except MissingTestCaseParamsError:
                raise
            except Exception as error:
                return self._as_missing_vote(error)
            trial = self.with_spending(result)
            if trial.requests and permit.breaker:
                permit.breaker.record_reply()
        if trial.requests:
            await self._note_why_the_cache_missed()
        return trial

    def with_spending(self, result: Trial) -> Trial:
        """Returns `result` with the judge's name, and with all that the vote has spent."""
        return replace(
            self._spending.total(),
            passed=result.passed,
            score=result.score,
            reason=self._metric.redact(result.reason) if result.reason else result.reason,
            error=result.error,
            judge=self._member.name,
        )

    def _open_cache(self) -> VoteCache | None:
        metric, state = self._metric, self._state
        if not metric.voting.cache or not self._member.judges or must_be_fresh():
            return None
        number = metric.number_among_same_judge(self._number)
        vote_id = f"{state.blank_record.case} {current_trial().vote_numbers} {number}"
        if not state.draw.is_first:  # A further output needs new votes, even if its text repeats.
            vote_id += f" draw ({state.draw.round}, {state.draw.output})"
        subject = (
            f"{state.blank_record.fingerprint} {metric.name} {metric.setup} {self._member.key}"
        )
        return VoteCache(
            metric.voting.cache, vote_id, subject, metric.redact, is_built_in=metric.is_built_in
        )

    async def _load_from_cache(self) -> bool:
        """Loads this vote's stored replies, and says whether there were any."""
        if self._cache is None:
            return False
        if await self._cache.load():
            return True
        # An identical case may be casting this same vote now. Wait for it, and pay only once.
        await self._permit.single_flight(self._cache.key)
        return await self._cache.load()

    async def _attempt(self) -> Trial:
        """Runs the metric, and stores the replies that it used.

        A failed request is retried by itself, so a second attempt means that the metric could not
        read a reply. That attempt must not be given the same reply from the cache.
        """
        is_first_attempt = not self._spending.has_runs
        result = await self._run_metric(read_cache=is_first_attempt)
        if self._cache is None:
            return result
        if not await self._cache.store():
            # Another process stored this vote first. Take its replies, so that both runs agree.
            await self._cache.load()
            result = await self._run_metric(read_cache=True)
        for note in sorted(self._cache.notes):
            self._state.add_note(note)
        return result

    async def _run_metric(self, *, read_cache: bool) -> Trial:
        """Runs the metric to its end, with a fresh copy if the first had to stop for the permit."""
        while True:
            result = await self._run_one_copy(read_cache=read_cache)
            if result is not None:
                return result
            await self._permit.start()

    async def _run_one_copy(self, *, read_cache: bool) -> Trial | None:
        """Returns None if the copy was stopped, because it could not wait for the permit."""
        metric, state = self._metric, self._state
        if self._cache:
            self._cache.begin_run(read=read_cache)
        validator = ReplyValidator(metric.families, state.case)
        requests = JudgeRequests(self._permit, self._cache, validator)
        state.log_vote(self._number, metric.settings.rule.limit)
        copy = metric.copy(lambda model: requests.stand_in(self._member.judges[id(model)]))
        attributes_before = dict(vars(copy))
        if metric.may_bypass_stand_ins and self._permit.started:
            await requests.count_in_advance()

        with inside_trial(
            vote_numbers=(*current_trial().vote_numbers, self._number),
            output_number=state.draw.output,
            budgets=self._permit.budgets,
            pause_deadline=requests.waiting_on_our_limits,
        ) as context:
            try:
                measurement = Measurement(copy, state.case, requests, metric.calling)
                result = await measurement.take(metric.deadline)
            except BaseException as error:
                self._spending.add(MetricRun(copy, requests, context.judgements, error))
                raise
            self._spending.add(MetricRun(copy, requests, context.judgements))
        if result is None:
            return None

        if metric.may_bypass_stand_ins and not requests.replies and not context.judgements:
            self._note_score_without_a_reply(requests)
        self.metric_attributes = changed_attributes(copy, attributes_before)
        return result

    def _as_missing_vote(self, error: Exception) -> Trial:
        """Returns a trial that holds `error`, and tells the breaker if the judge is to blame."""
        metric, breaker = self._metric, self._permit.breaker
        judge_name = self._member.name if metric.has_panel else f"of {metric.name}"
        try:
            loss = faults.TrialError.from_error(error, metric.redact, f"The judge {judge_name}")
        except JudgeUnavailableError as raised:
            is_newly_found = raised is not error  # Otherwise the breaker itself has raised it.
            if breaker and is_newly_found:
                breaker.record_failure(
                    FATAL_FAULT_WEIGHT, faults.describe_error(error, metric.redact)
                )
            raise
        self.cause = loss.cause
        trial = self.with_spending(Trial(error=loss.message))
        came_from_the_judge = faults.is_from_provider(error) or metric.is_built_in
        judge_is_to_blame = came_from_the_judge and not faults.is_about_the_input(error)
        if breaker and trial.requests and judge_is_to_blame:
            breaker.record_failure(trial.requests, loss.message)
        return trial

    def _note_score_without_a_reply(self, requests: JudgeRequests) -> None:
        """Warns of a user's metric that gave a score although no stand-in gave it a reply."""
        metric = self._metric
        if requests.last_failure:
            self._state.add_note(_SWALLOWED_AN_ERROR.format(metric.name))
        elif metric.has_panel:
            self._state.add_note(_BYPASSED_THE_PANEL.format(metric.name))
        elif metric.voting.cache:
            self._state.add_note(_BYPASSED_THE_CACHE.format(metric.name))

    async def _note_why_the_cache_missed(self) -> None:
        """Adds a note if this output had been judged before. Each judge's first vote does so."""
        is_judges_first_vote = self._number <= len(self._metric.members)
        if self._cache and self._state.draw.is_first and is_judges_first_vote:
            note = await explain_cache_miss(self._metric, self._member, self._state.blank_record)
            if note:
                self._state.add_note(note)
