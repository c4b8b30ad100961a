"""The voting metric: a real DeepEval metric, so DeepEval's runs, tables and totals keep working."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from deepeval.config.settings import get_settings
from deepeval.metrics import BaseConversationalMetric, BaseMetric

from deepeval_multirun.core.checks import Given
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.settings import AllSettings, Settings
from deepeval_multirun.engine.tally import no_verdict
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.recording import record
from deepeval_multirun.records import Series
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes import Case, Metric, cache
from deepeval_multirun.votes.cases import case_id
from deepeval_multirun.votes.election import Election
from deepeval_multirun.votes.explain import summarise
from deepeval_multirun.votes.voter import Voter

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

Decide = Callable[[Case], Awaitable[Series]]

_MIRRORED = ("strict_mode", "include_reason", "evaluation_model", "requires_trace")
_A_WEEK = 7 * 24 * 3600.0


class _Voting:
    # DeepEval copies a metric by calling its constructor with the attributes of the same names.
    def __init__(self, voter: Voter, decide: Decide) -> None:
        self.voter, self.decide = voter, decide
        vars(self).update(
            {name: getattr(voter.metric, name, None) for name in _MIRRORED},
            threshold=voter.threshold,
            flaky=voter.flaky,
            # A field of the cache's key that we have no other use for.
            assessment_questions=[cache.cache_key(voter)],
        )

    def measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        return run_sync(self.a_measure(test_case))

    async def a_measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        self.success: bool | None = False
        try:
            series = await self.decide(test_case)
        except Exception as error:
            self.error: str | None = str(error)  # Or DeepEval would cache it as a failure.
            raise
        self.error = None if series.outcome else no_verdict(self.voter.name, series, "votes")
        self.success = None if series.score_only else series.outcome is Outcome.PASS
        self.score = series.mean_score
        self.reason: str | None = summarise(series)
        self.evaluation_cost = series.cost
        self.verbose_logs: str | None = cache.to_logs(series)
        return self.score

    def is_successful(self) -> bool | None:
        """The vote's verdict. The mean score plays no part in it."""
        return self.success

    @property
    def __name__(self) -> str:
        return str(self.voter.metric.__name__)


class VotingMetric(_Voting, BaseMetric):
    pass


class ConversationalVotingMetric(_Voting, BaseConversationalMetric):
    pass


def multirun(metric: Metric, **settings: Unpack[AllSettings]) -> Any:
    """`metric` as a voting metric, for `deepeval.evaluate` or anywhere else that takes a metric."""
    limits = Limits(Settings.read(settings))
    voter = Voter(_checked(unwrapped(metric)), limits)
    if limits.settings.max_rpm:
        _lift_deadline_per_case()

    async def decide(case: Case) -> Series:
        election = Election(case_id(case), [voter], keys=[voter.name])
        series = await election.poll(0, case)
        election.decided(record(election.result()))
        return series

    return voting_metric(voter, decide)


def voting_metric(voter: Voter, decide: Decide) -> VotingMetric | ConversationalVotingMetric:
    if isinstance(voter.metric, BaseConversationalMetric):
        return ConversationalVotingMetric(voter, decide)
    return VotingMetric(voter, decide)


def voters_for(
    metrics: object, limits: Limits, *, run_async: bool = True, must_decide: bool = True
) -> list[Voter]:
    """A metric that is wrapped already votes once, under the settings that it was wrapped with."""
    if not isinstance(metrics, Sequence) or isinstance(metrics, str) or not metrics:
        shown = type(metrics) if isinstance(metrics, Metric) else metrics
        raise Given("metrics", shown).refused("give a list of one or more metrics")
    voters = [
        each.voter
        if isinstance(each, _Voting)
        else Voter(_checked(each), limits, run_async=run_async)
        for each in metrics
    ]
    if must_decide and all(voter.flaky or voter.threshold is None for voter in voters):
        raise ConfigError(
            f"No metric could decide a case ({', '.join(voter.name for voter in voters)}): give at "
            "least one a threshold, and do not mark it flaky."
        )
    return voters


def unwrapped(metric: Any) -> Any:
    return metric.voter.metric if isinstance(metric, _Voting) else metric


def _checked(metric: object) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type):
        raise Given("metric", metric).refused(
            f"give an instance, {metric.__name__}(...), not the class"
        )
    raise Given("metric", metric).refused("give a DeepEval BaseMetric or BaseConversationalMetric")


def _lift_deadline_per_case() -> None:
    """DeepEval would count waiting on `max_rpm` against it. Requests keep their timeout."""
    settings = get_settings()
    per_request = settings.DEEPEVAL_PER_ATTEMPT_TIMEOUT_SECONDS
    with settings.edit(persist=False):
        settings.DEEPEVAL_PER_ATTEMPT_TIMEOUT_SECONDS_OVERRIDE = per_request or None
        settings.DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE = _A_WEEK
