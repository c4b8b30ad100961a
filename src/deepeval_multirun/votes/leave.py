"""Leaves the result on the user's own metric, for the places where plain DeepEval does."""

from __future__ import annotations

from deepeval_multirun.adapter import Metric, Wrapper
from deepeval_multirun.adapter.metrics import about_to_leave_result
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.explain import summarise
from deepeval_multirun.votes.series import MetricVotes

# Left on the metric, these would be shared by all the votes of the next case.
_MADE_BY_EACH_VOTE = ("evaluation_steps", "assessment_questions", "async_mode")


def leave_result(metric: Metric, votes: MetricVotes) -> None:
    """The verdict and the mean score, with the details of one vote that agrees with it."""
    series = votes.series
    if series.outcome is None:
        return
    about_to_leave_result(metric)
    passed = None if series.score_only else series.outcome is Outcome.PASS
    pairs = zip(votes.votes, series.trials, strict=False)
    agreeing = [(vote.left, t) for vote, t in pairs if t.passed is passed and t.error is None]
    if agreeing and not isinstance(metric, Wrapper):
        left, trial = agreeing[0]
        vars(metric).update({k: v for k, v in left.items() if k not in _MADE_BY_EACH_VOTE})
        metric.score, metric.reason, metric.error = series.mean_score, trial.reason, None
        if metric.is_successful() != passed:  # The mean is on the other side of the threshold.
            metric.score = trial.score
    else:
        metric.score, metric.reason, metric.error = series.mean_score, summarise(series), None
    metric.success, metric.evaluation_cost = passed, series.cost
