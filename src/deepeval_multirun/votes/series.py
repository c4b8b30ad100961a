"""All the votes of one metric on one case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from deepeval_multirun.adapter import MissingTestCaseParamsError
from deepeval_multirun.engine.concurrency import together
from deepeval_multirun.engine.tally import CascadeTally, Tally
from deepeval_multirun.engine.verdicts import with_counts
from deepeval_multirun.errors import JudgeUnavailableError, MultiRunError
from deepeval_multirun.records import Series, Trial, VotesNeeded
from deepeval_multirun.stats.rules import Cascade, Early, Fixed, Outcome
from deepeval_multirun.votes.open_case import OpenCase
from deepeval_multirun.votes.prepared import PreparedMetric
from deepeval_multirun.votes.vote import Vote

__tracebackhide__ = True


class MetricVotes:
    def __init__(self, metric: PreparedMetric, key: str) -> None:
        self.metric, self.series = metric, metric.blank_series(key)
        self.needed: VotesNeeded = "all"
        self.stop: Exception | None = None
        """What ended its votes before the rule did."""
        self.votes: list[Vote] = []
        self._down: list[JudgeUnavailableError] = []

    @property
    def cause(self) -> BaseException | None:
        """The error behind the last missing vote."""
        return next((vote.cause for vote in reversed(self.votes) if vote.cause), None)

    async def cast(self, case: OpenCase, *, go_on: bool) -> None:
        """Vote until the rule is satisfied, or the case is stopped."""
        settings = self.metric.settings
        rule, threshold = settings.rule, self.series.threshold
        if isinstance(rule, Fixed) and self.needed != "all":
            rule = Early(limit=rule.limit, needed=rule.needed)  # It gives the same verdicts.
        tally = Tally(rule)
        if isinstance(rule, Cascade) and threshold is not None:
            tally = CascadeTally(rule, threshold)

        async def cast(vote: Vote) -> Trial | None:
            try:
                return await vote.cast()
            except (MultiRunError, MissingTestCaseParamsError) as error:
                lost = vote.trial(Trial(error=str(error)))
                if self.metric.has_panel and _is_one_judges(error, case):
                    self._down.append(error)  # type: ignore[arg-type]
                    return lost
                self.stop = self.stop or error
                if not (go_on and isinstance(error, MissingTestCaseParamsError)):
                    case.stop = case.stop or error
                return lost if lost.requests else None

        waves = tally.waves()
        if self.needed in ("one", "one if it passes"):
            self.series = replace(self.series, screened=True)
            waves = chain([range(1, 2)], waves)
        for wave in waves:
            self.votes += (votes := [Vote(self.metric, case, number) for number in wave])
            trials = list(filter(None, await together(map(cast, votes))))
            if self.stop:
                self._finish(tally.unfinished(trials))
                return
            tally.add(trials)
            if outcome := self._at_first_sight(tally.trials):
                self._finish(replace(tally.series(), outcome=outcome))
                return
        self._finish(tally.series())
        too_few_left = settings.num_runs - len(self._down) < settings.pass_threshold
        if self.series.outcome is None and self._down and too_few_left:
            self.stop = self._down[-1]

    def _at_first_sight(self, trials: Sequence[Trial]) -> Outcome | None:
        """The outcome of a screened check, if its first vote is all that it needs."""
        if not (self.series.screened and len(trials) == 1):
            return None
        if trials[0].passed:
            return Outcome.PASS
        return Outcome.FAIL if trials[0].passed is False and self.needed == "one" else None

    def _finish(self, counted: Series) -> None:
        series = self.series
        passed = counted.outcome is Outcome.PASS
        pairs = zip(self.votes, counted.trials, strict=False)
        if deciding := [
            vote.left for vote, trial in pairs if trial.passed is passed and counted.outcome
        ]:
            # A metric may turn flaky, or write its own steps, as it measures.
            flaky = all(left.get("flaky", series.advisory) for left in deciding)
            criteria = series.criteria | self.metric.written_by_judge(deciding[0])
            series = replace(series, advisory=flaky, criteria=criteria)
        self.series = with_counts(series, counted)


def _is_one_judges(error: Exception, case: OpenCase) -> bool:
    return isinstance(error, JudgeUnavailableError) and error is not case.stop
