"""The voting metric: a real DeepEval metric, so DeepEval's runs, tables and totals keep working."""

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
    Wrapper,
    runner_cache,
)
from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.internals import CACHED_FIELD, RESULTS
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.metrics import HOW_IT_RUNS, checked_metric
from deepeval_multirun.adapter.runner import Evaluation, hook_runners
from deepeval_multirun.core.checks import Given
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.settings import AllSettings, Settings
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.ahead import Finished, HandOver, vote_ahead, vote_now
from deepeval_multirun.votes.explain import summarise
from deepeval_multirun.votes.prepared import PreparedMetric, Voting

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

_in_use: WeakSet[Voting] = WeakSet()


def _mirrored(name: str) -> Any:
    return property(lambda self: vars(self).get(name, getattr(self.metric, name, None)))


class _VotingWrapper(Wrapper):
    threshold, strict_mode, flaky = map(_mirrored, ("threshold", "strict_mode", "flaky"))
    include_reason, requires_trace = map(_mirrored, ("include_reason", "requires_trace"))

    # DeepEval copies a metric by calling its constructor with the attributes of the same names.
    def __init__(
        self, metric: Metric, voting: Voting, judge: str | None, finished: HandOver | None = None
    ) -> None:
        vars(self).update(metric=metric, voting=voting, judge=judge, finished=finished)
        vars(self).update(runner_cache.never_matching(), evaluation_model=judge)

    if TYPE_CHECKING:
        metric: Metric
        voting: Voting
        judge: str | None
        finished: HandOver | None

    def __setattr__(self, name: str, value: object) -> None:
        """A change such as `threshold = 0.8` goes to our own copy of the user's metric."""
        if name in AllSettings.__annotations__:
            raise AttributeError(f"{name} is read-only; give it to multirun(...) to change it")
        if name not in (*RESULTS, *HOW_IT_RUNS):
            vars(self)["metric"] = shallow_copy(self.metric)
            setattr(self.metric, name, value)
        if name != CACHED_FIELD:
            vars(self)[name] = value

    def measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        if self.finished:
            return self.report(self.finished(test_case))
        calling = Calling.MEASURE if getattr(self, "async_mode", True) else Calling.SYNC
        return self.report(run_sync(vote_now(self.prepared(calling), test_case)))

    async def a_measure(self, test_case: Case, *args: Any, **kwargs: Any) -> Any:
        if self.finished:
            return self.report(self.finished(test_case))
        return self.report(await vote_now(self.prepared(Calling.ASYNC), test_case))

    def is_successful(self) -> bool | None:
        """The vote's verdict. The mean score plays no part in it."""
        return None if self.success is None and self.score is not None else bool(self.success)

    def prepared(self, calling: Calling, caller: Voting | None = None) -> PreparedMetric:
        if caller and caller.panel and not self.voting.panel:
            names = [Judge(model).name for model in caller.panel]
            raise replace(caller.settings.source("judges"), value=names).refused(
                f"{self.__name__} is wrapped, and keeps its own settings. Give judges to its "
                "multirun(...), or pass the plain metric"
            )
        return PreparedMetric(self.metric, self.voting, calling, caller)

    @property
    def __name__(self) -> str:
        return str(self.metric.__name__)

    def report(self, finished: Finished) -> float | None:
        """Show the votes as a metric's result."""
        series = finished.series
        self.success: bool | None = None if series.score_only else series.outcome is Outcome.PASS
        vars(self)["flaky"] = series.advisory and not series.score_only
        self.error = finished.error  # Or DeepEval would cache it as a failure.
        self.evaluation_cost = series.cost
        self.score = None if finished.raises else series.mean_score
        if finished.raises:
            raise finished.raises
        self.reason: str | None = summarise(series)
        self.verbose_logs: str | None = finished.logs
        return self.score


class VotingMetric(_VotingWrapper, BaseMetric):
    pass


class ConversationalVotingMetric(_VotingWrapper, BaseConversationalMetric):
    pass


class TwoKindVotingMetric(_VotingWrapper, BaseMetric, BaseConversationalMetric):  # type: ignore[misc]
    """DeepEval gives a metric with both base classes both kinds of case."""


def multirun(metric: Metric, **settings: Unpack[AllSettings]) -> Any:
    """`metric` as a voting metric, for `deepeval.evaluate` or anywhere else that takes a metric."""
    voting = Voting(Settings.read(settings))
    inner = metric.metric if isinstance(metric, _VotingWrapper) else checked_metric(metric)
    _in_use.add(voting)
    hook_deepeval()
    return as_metric(PreparedMetric(inner, voting, Calling.ASYNC))


def as_metric(prepared: PreparedMetric, finished: HandOver | None = None) -> Metric:
    arguments = prepared.original, prepared.voting, prepared.judge_names, finished
    if not isinstance(prepared.original, BaseConversationalMetric):
        return VotingMetric(*arguments)
    if not isinstance(prepared.original, BaseMetric):
        return ConversationalVotingMetric(*arguments)
    return TwoKindVotingMetric(*arguments)


def prepare(metrics: object, voting: Voting, calling: Calling) -> list[PreparedMetric]:
    """A metric that is wrapped already votes once, under the settings that it was wrapped with."""
    if not isinstance(metrics, Sequence) or isinstance(metrics, str) or not metrics:
        shown = type(metrics) if isinstance(metrics, Metric) else metrics
        raise Given("metrics", shown).refused("give a list of one or more metrics")
    return [
        each.prepared(calling, voting)
        if isinstance(each, _VotingWrapper)
        else PreparedMetric(checked_metric(each), voting, calling)
        for each in metrics
    ]


def hook_deepeval() -> None:
    hook_runners(_with_finished_votes, lambda: bool(_in_use))


async def _with_finished_votes(evaluation: Evaluation) -> list[Metric]:
    metrics = list(evaluation.metrics)
    live = {i: m for i, m in enumerate(metrics) if isinstance(m, _VotingWrapper) and not m.finished}
    prepared = {place: wrapper.prepared(evaluation.calling) for place, wrapper in live.items()}
    for place, hand_over in (await vote_ahead(evaluation, prepared)).items():
        # Without async, DeepEval makes no copies, and the user reads the last result on theirs.
        leave_on = live[place] if evaluation.calling is Calling.SYNC else None
        metrics[place] = as_metric(prepared[place], partial(_also_on, leave_on, hand_over))
    return metrics


def _also_on(wrapper: _VotingWrapper | None, hand_over: HandOver, case: Case) -> Finished:
    finished = hand_over(case)
    if wrapper:
        with suppress(Exception):  # Our copy raises it next.
            wrapper.report(finished)
    return finished
