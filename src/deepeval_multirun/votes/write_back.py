"""Writes the result of the votes back to the user's own metric object.

Votes run on copies of a metric. Where plain DeepEval measures the user's own object, users read
`metric.score` and `metric.reason` afterwards, so an assertion fills those in.
"""

from __future__ import annotations

from deepeval_multirun.adapter import Metric, VotingWrapperBase
from deepeval_multirun.adapter.metrics import save_original_results
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes.explain import summarise
from deepeval_multirun.votes.series import MetricVotes

# If these were written back, all the votes on the next case would share them.
_SET_AFRESH_BY_EACH_VOTE = ("evaluation_steps", "assessment_questions", "async_mode")


def write_result_to_metric(metric: Metric, votes: MetricVotes) -> None:
    """Gives `metric` the verdict, the mean score, and the details of one vote that agrees.

    The metric is left unchanged if there is no verdict.
    """
    series = votes.series
    if series.outcome is None:
        return
    save_original_results(metric)
    passed = None if series.score_only else series.outcome is Outcome.PASS
    agreeing = votes.agreeing_votes()
    if agreeing and not isinstance(metric, VotingWrapperBase):
        vote = agreeing[0]
        for name, value in vote.metric_attributes.items():
            if name not in _SET_AFRESH_BY_EACH_VOTE:
                vars(metric)[name] = value
        metric.score = series.mean_score
        metric.reason = vote.trial.reason
        metric.error = None
        if metric.is_successful() != passed:  # The mean is on the other side of the threshold.
            metric.score = vote.trial.score
    else:
        metric.score = series.mean_score
        metric.reason = summarise(series)
        metric.error = None
    metric.success = passed
    metric.evaluation_cost = series.cost
