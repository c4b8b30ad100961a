"""Casts the votes of one metric on one case, until its stopping rule gives a verdict.

`case.py` makes a `MetricVotes` for each metric. That asks a `Tally` for the next wave of votes,
casts them at once (`vote.py`), and repeats. The result is the metric's `Series`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from deepeval_multirun.adapter import MissingTestCaseParamsError
from deepeval_multirun.engine.concurrency import run_together
from deepeval_multirun.engine.tally import CascadeTally, Tally, with_counts
from deepeval_multirun.errors import JudgeUnavailableError, MultiRunError
from deepeval_multirun.records import Series, Trial, VotingMode
from deepeval_multirun.stats.rules import Cascade, Early, Fixed, Outcome
from deepeval_multirun.votes.case_state import CaseState
from deepeval_multirun.votes.prepared import PreparedMetric
from deepeval_multirun.votes.vote import Vote

__tracebackhide__ = True


class AgreeingVote(NamedTuple):
    """A vote that is on the same side as its metric's verdict."""

    trial: Trial
    metric_attributes: Mapping[str, object]
    """The attributes that the vote's copy of the metric set on itself as it measured."""


class MetricVotes:
    """The votes of one metric on one case. After `cast`, `series` holds them and their verdict."""

    def __init__(self, metric: PreparedMetric, key: str) -> None:
        self.metric = metric
        self.series = metric.blank_series(key)
        self.voting_mode: VotingMode = "all"
        self.stopping_error: Exception | None = None
        """The error that ended the votes before the rule did, if there was one."""
        self._votes: list[Vote] = []
        self._unavailable_judge_errors: list[JudgeUnavailableError] = []
        """The error of each vote that is missing because one judge of a panel is unavailable."""

    @property
    def last_error(self) -> BaseException | None:
        """The error behind the last missing vote, if a vote is missing."""
        return next((vote.cause for vote in reversed(self._votes) if vote.cause), None)

    @property
    def lacks_params(self) -> bool:
        """Whether the votes ended because the case lacks a field that the metric needs."""
        return isinstance(self.stopping_error, MissingTestCaseParamsError)

    async def cast(self, state: CaseState, *, isolate_missing_params: bool) -> None:
        """Casts waves of votes until the rule needs no more, or an error stops the case.

        With `isolate_missing_params`, a field that the case lacks stops only this metric.
        """
        tally = self._new_tally()
        waves: Iterator[range] = tally.waves()
        if self.voting_mode in ("one", "one if it passes"):
            # Screening casts the first vote alone, since it may be the only one needed.
            self.series = replace(self.series, screened=True)
            waves = chain([range(1, 2)], waves)

        for wave in waves:
            votes = [Vote(self.metric, state, number) for number in wave]
            self._votes += votes
            results = await run_together(
                self._cast_one(vote, state, isolate_missing_params) for vote in votes
            )
            trials = [trial for trial in results if trial is not None]
            if self.stopping_error:
                self._finish(tally.unfinished_series(trials))
                return
            tally.add(trials)
            if outcome := self._screening_outcome(tally.trials):
                self._finish(replace(tally.series(), outcome=outcome))
                return

        self._finish(tally.series())
        if self.series.outcome is None and self._has_too_few_judges_left():
            self.stopping_error = self._unavailable_judge_errors[-1]

    def reuse(self, earlier: Series) -> None:
        """Takes earlier votes in place of new ones. The metric keeps its present name."""
        self.series = replace(earlier, name=self.series.name, title=self.series.title)

    def agreeing_votes(self) -> list[AgreeingVote]:
        """Returns the votes cast here that agree with the verdict, in the order of their numbers.

        For a metric that only gives a score, these are all the votes that gave one.
        """
        series = self.series
        if series.outcome is None:
            return []
        verdict = None if series.score_only else series.outcome is Outcome.PASS
        # A series that was reused has trials, but no votes were cast for it here.
        pairs = zip(self._votes, series.trials, strict=False)
        return [
            AgreeingVote(trial, vote.metric_attributes)
            for vote, trial in pairs
            if trial.passed is verdict and trial.error is None
        ]

    def _new_tally(self) -> Tally:
        rule = self.metric.settings.rule
        threshold = self.series.threshold
        if isinstance(rule, Cascade) and threshold is not None:
            return CascadeTally(rule, threshold)
        if isinstance(rule, Fixed) and self.voting_mode != "all":
            # Only the verdict is wanted, and stopping early always gives the same one.
            return Tally(Early(limit=rule.limit, needed=rule.needed))
        return Tally(rule)

    async def _cast_one(
        self, vote: Vote, state: CaseState, isolate_missing_params: bool
    ) -> Trial | None:
        """Casts one vote. Returns None if it was stopped before it sent any request."""
        try:
            return await vote.cast()
        except (MultiRunError, MissingTestCaseParamsError) as error:
            missing_vote = vote.with_spending(Trial(error=str(error)))
            is_the_cases_error = error is state.stopping_error
            if (
                isinstance(error, JudgeUnavailableError)
                and self.metric.has_panel
                and not is_the_cases_error
            ):
                # The panel's other judges may still reach a verdict.
                self._unavailable_judge_errors.append(error)
                return missing_vote

            self.stopping_error = self.stopping_error or error
            is_isolated = isolate_missing_params and isinstance(error, MissingTestCaseParamsError)
            if not is_isolated:
                state.stopping_error = state.stopping_error or error
            return missing_vote if missing_vote.requests else None

    def _screening_outcome(self, trials: Sequence[Trial]) -> Outcome | None:
        """Returns the outcome of a screened check, if its first vote is all that it needs."""
        if not self.series.screened or len(trials) != 1:
            return None
        first_vote = trials[0]
        if first_vote.passed:
            return Outcome.PASS
        if first_vote.passed is False and self.voting_mode == "one":
            return Outcome.FAIL
        return None

    def _has_too_few_judges_left(self) -> bool:
        """Returns whether so much of the panel is unavailable that no case could pass."""
        if not self._unavailable_judge_errors:
            return False
        settings = self.metric.settings
        possible_votes = settings.num_runs - len(self._unavailable_judge_errors)
        return possible_votes < settings.pass_threshold

    def _finish(self, counted: Series) -> None:
        """Copies the tally's counts into `series`, with what the metric decided as it measured."""
        self.series = with_counts(self.series, counted)
        agreeing = self.agreeing_votes()
        if not agreeing or self.series.score_only:
            return
        # A metric may mark itself flaky, or write its own evaluation steps, as it measures.
        was_flaky = self.series.advisory
        is_flaky = all(vote.metric_attributes.get("flaky", was_flaky) for vote in agreeing)
        written_criteria = self.metric.written_by_judge(agreeing[0].metric_attributes)
        self.series = replace(
            self.series, advisory=is_flaky, criteria=self.series.criteria | written_criteria
        )
