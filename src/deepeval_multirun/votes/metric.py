"""Defines `multirun(metric)`, which wraps a metric in one that votes.

The wrapper is a real DeepEval metric, so DeepEval's runners, tables and totals keep working.
Assertions use the same wrapper to show DeepEval the votes that they have already cast.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from deepeval_multirun.adapter import (
    BaseConversationalMetric,
    BaseMetric,
    Case,
    Metric,
    VotingWrapperBase,
    runner_cache,
)
from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.internals import CACHE_COMPARED_ATTRIBUTE, RESULT_ATTRIBUTES
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.metrics import EXECUTION_OPTIONS, checked_metric
from deepeval_multirun.adapter.runner import Evaluation, hook_runners
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import AllSettings, Settings
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.explain import summarise
from deepeval_multirun.votes.finished_votes import FinishedVotes, VotesLookup, vote_ahead, vote_now
from deepeval_multirun.votes.prepared import PreparedMetric, VotingContext

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

# This is empty whenever no wrapper from `multirun` is alive.
_votings_of_live_wrappers: WeakSet[VotingContext] = WeakSet()


def multirun(metric: Metric, **settings: Unpack[AllSettings]) -> Any:
    """Wraps a DeepEval metric so that its judge votes several times whenever it is measured.

    The wrapper can go wherever a metric can: in `deepeval.evaluate`, in `assert_test` or on a span.
    It takes the settings of `MultiRunEvaluator`, and keeps them wherever it is used.

        deepeval.evaluate(cases, [multirun(AnswerRelevancyMetric(), num_runs=3)])

    After a measurement its `score` is the mean of the votes, and `is_successful()` is their
    verdict. The metric that you pass in is not changed.
    """
    voting = VotingContext(Settings.read(settings))
    inner = metric.metric if isinstance(metric, _VotingWrapper) else checked_metric(metric)
    _votings_of_live_wrappers.add(voting)
    hook_deepeval()
    return as_voting_metric(PreparedMetric(inner, voting, Calling.ASYNC))


def _delegated(name: str) -> Any:
    """Returns a property that reads the wrapper's own value, or else that of the wrapped metric."""

    def get(wrapper: _VotingWrapper) -> Any:
        return vars(wrapper).get(name, getattr(wrapper.metric, name, None))

    return property(get)


class _VotingWrapper(VotingWrapperBase):
    """A metric whose measurement is a series of votes by the metric that it wraps.

    If it has `finished`, the votes were cast in advance and it only looks them up.
    """

    threshold = _delegated("threshold")
    strict_mode = _delegated("strict_mode")
    flaky = _delegated("flaky")
    include_reason = _delegated("include_reason")
    requires_trace = _delegated("requires_trace")

    # DeepEval copies a metric by calling its constructor with the attributes of the same names.
    def __init__(
        self,
        metric: Metric,
        voting: VotingContext,
        judge: str | None,
        finished: VotesLookup | None = None,
    ) -> None:
        # Writing to `vars` bypasses `__setattr__`, which would pass these to the wrapped metric.
        vars(self).update(metric=metric, voting=voting, judge=judge, finished=finished)
        vars(self).update(runner_cache.never_matching_attributes(), evaluation_model=judge)

    if TYPE_CHECKING:
        metric: Metric
        voting: VotingContext
        judge: str | None
        finished: VotesLookup | None

    def __setattr__(self, name: str, value: object) -> None:
        """Passes a change such as `threshold = 0.8` on to a private copy of the wrapped metric."""
        if name in AllSettings.__annotations__:
            raise AttributeError(f"{name} is read-only; give it to multirun(...) to change it")
        if name not in (*RESULT_ATTRIBUTES, *EXECUTION_OPTIONS):
            vars(self)["metric"] = shallow_copy(self.metric)
            setattr(self.metric, name, value)
        if (
            name != CACHE_COMPARED_ATTRIBUTE
        ):  # This field keeps DeepEval's cache from answering for a wrapper.
            vars(self)[name] = value

    @property
    def __name__(self) -> str:
        return str(self.metric.__name__)

    def measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        """Lets the judge vote on the case, and returns the mean score."""
        if self.finished:
            return self.report(self.finished(test_case))
        calling = Calling.MEASURE if getattr(self, "async_mode", True) else Calling.SYNC
        return self.report(run_sync(vote_now(self.prepared(calling), test_case)))

    async def a_measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        """Does what `measure` does, from async code."""
        if self.finished:
            return self.report(self.finished(test_case))
        return self.report(await vote_now(self.prepared(Calling.ASYNC), test_case))

    def is_successful(self) -> bool | None:
        """Returns the verdict of the votes, or None for a metric that only gives a score.

        The mean score plays no part in the verdict.
        """
        if self.success is None and self.score is not None:
            return None
        return bool(self.success)

    def prepared(self, calling: Calling, caller: VotingContext | None = None) -> PreparedMetric:
        """Prepares the wrapped metric to vote under the wrapper's own settings.

        `caller` belongs to the assertion, evaluator or scorer that was given this wrapper. A panel
        that only the caller has would be silently ignored, so it is refused.
        """
        if caller and caller.panel and not self.voting.panel:
            names = [Judge(model).name for model in caller.panel]
            raise replace(caller.settings.as_given("judges"), value=names).refused(
                f"{self.__name__} is wrapped, and keeps its own settings. Give judges to its "
                "multirun(...), or pass the plain metric"
            )
        return PreparedMetric(self.metric, self.voting, calling, caller)

    def report(self, finished: FinishedVotes) -> float | None:
        """Sets the attributes from which DeepEval reads a result, and returns the score."""
        series = finished.series
        self.success: bool | None = None if series.score_only else series.outcome is Outcome.PASS
        vars(self)["flaky"] = series.advisory and not series.score_only
        self.error = finished.error  # Without it, DeepEval would cache "no verdict" as a failure.
        self.evaluation_cost = series.cost
        self.score = None if finished.exception else series.mean_score
        if finished.exception:
            raise finished.exception
        self.reason: str | None = summarise(series)
        self.verbose_logs: str | None = finished.verbose_logs
        return self.score


class VotingMetric(_VotingWrapper, BaseMetric):
    """The wrapper for a metric that judges single-turn cases."""


class ConversationalVotingMetric(_VotingWrapper, BaseConversationalMetric):
    """The wrapper for a metric that judges conversations."""


class TwoKindVotingMetric(_VotingWrapper, BaseMetric, BaseConversationalMetric):  # type: ignore[misc]
    """The wrapper for a metric with both base classes, which DeepEval gives both kinds of case."""


def as_voting_metric(prepared: PreparedMetric, lookup: VotesLookup | None = None) -> Metric:
    """Wraps a metric in the class that takes the same kinds of case as the metric does."""
    arguments = (prepared.original, prepared.voting, prepared.judge_names, lookup)
    if not isinstance(prepared.original, BaseConversationalMetric):
        return VotingMetric(*arguments)
    if not isinstance(prepared.original, BaseMetric):
        return ConversationalVotingMetric(*arguments)
    return TwoKindVotingMetric(*arguments)


def prepare_metrics(
    metrics: object, voting: VotingContext, calling: Calling
) -> list[PreparedMetric]:
    """Checks a user's list of metrics, and prepares each one to vote.

    A metric from `multirun` is unwrapped, so it casts one series of votes, under its own settings.
    """
    if not isinstance(metrics, Sequence) or isinstance(metrics, str) or not metrics:
        shown = type(metrics) if isinstance(metrics, Metric) else metrics
        raise UserValue("metrics", shown).refused("give a list of one or more metrics")
    prepared = []
    for metric in metrics:
        if isinstance(metric, _VotingWrapper):
            prepared.append(metric.prepared(calling, voting))
        else:
            prepared.append(PreparedMetric(checked_metric(metric), voting, calling))
    return prepared


def hook_deepeval() -> None:
    """Makes DeepEval's runners cast the votes of wrapped metrics before they start to measure."""
    hook_runners(_metrics_with_finished_votes, lambda: bool(_votings_of_live_wrappers))


async def _metrics_with_finished_votes(evaluation: Evaluation) -> list[Metric]:
    """Casts the votes, and returns the evaluation's metrics with wrappers that only report them."""
    metrics = list(evaluation.metrics)
    wrappers: dict[int, _VotingWrapper] = {}
    prepared: dict[int, PreparedMetric] = {}
    for position, metric in enumerate(metrics):
        if isinstance(metric, _VotingWrapper) and not metric.finished:
            wrappers[position] = metric
            prepared[position] = metric.prepared(evaluation.calling)

    lookups = await vote_ahead(evaluation, prepared)
    for position, lookup in lookups.items():
        if evaluation.calling is Calling.SYNC:
            # DeepEval makes no copies here, so users read the last result on their own wrapper.
            lookup = partial(_look_up_and_report, wrappers[position], lookup)
        metrics[position] = as_voting_metric(prepared[position], lookup)
    return metrics


def _look_up_and_report(wrapper: _VotingWrapper, lookup: VotesLookup, case: Case) -> FinishedVotes:
    """Looks up the votes on a case, and also shows them on the user's own wrapper."""
    finished = lookup(case)
    with suppress(Exception):  # The wrapper that DeepEval is measuring raises the same error next.
        wrapper.report(finished)
    return finished
