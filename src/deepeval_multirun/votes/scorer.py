"""Defines `metric_scorer`, which lets DeepEval metrics judge the samples of a rate test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from deepeval_multirun.adapter import Case, Metric
from deepeval_multirun.adapter.case_checks import checked_case
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.current_trial import add_judgements
from deepeval_multirun.engine.settings import AllSettings, Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.votes.case import CaseVotes
from deepeval_multirun.votes.expectations import with_expectations
from deepeval_multirun.votes.metric import prepare_metrics
from deepeval_multirun.votes.prepared import VotingContext, check_one_decides, users_metrics_by_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

# The environment sets these for assertions. Here they would multiply the cost of every sample, or
# answer for it, so they count only as arguments.
_ARGUMENTS_ONLY = ("num_runs", "pass_threshold", "strategy", "judges", "labels", "cache")


def metric_scorer(
    metrics: Sequence[Metric], **settings: Unpack[AllSettings]
) -> Callable[[Case], bool]:
    """Returns a function that says whether a DeepEval test case passes all of `metrics`.

    Use it as the scorer of `assert_eval` or `run_case`, or call it inside a scorer of your own:

        is_relevant = metric_scorer([AnswerRelevancyMetric()])
        run_case("relevant", is_relevant, case)

    Each metric votes once, unless you pass `num_runs`, `judges` or `strategy="adaptive"` here.
    The other settings of `MultiRunEvaluator`, such as the rate limit, the budget and the retries,
    apply as usual. A cache is refused, since the samples of a rate must be independent.
    """
    if settings.get("cache"):
        raise ConfigError(
            "metric_scorer cannot take a cache: a rate's samples must be independent. Leave it out."
        )
    defaults: dict[str, Any] = {"enable_logging": False}
    if not settings.get("judges"):
        defaults["num_runs"] = 1
    given = {name: value for name, value in settings.items() if value is not None}
    voting = VotingContext(Settings.read(defaults | given, arguments_only=_ARGUMENTS_ONLY))
    prepared = prepare_metrics(metrics, voting, Calling.BY_MODE)
    check_one_decides(prepared)

    def judge(test_case: Case) -> bool:
        case = checked_case(test_case, users_metrics_by_name(prepared))
        votes = CaseVotes(case.name or "a sample", case, with_expectations(prepared, case))
        record = run_sync(votes.cast())
        # The votes are evidence for the sample that is being drawn, and no case in the summary.
        add_judgements(*(vote for series in record.series for vote in series.trials))
        result = MultiRunResult.from_record(record)
        votes.raise_if_no_verdict(result)
        return result.final_pass

    return judge
