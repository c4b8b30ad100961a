"""DeepEval metrics as a scorer for rate tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from deepeval_multirun.adapter import Case, Metric
from deepeval_multirun.adapter.cases import checked_case
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.evidence import add_evidence
from deepeval_multirun.engine.settings import AllSettings, Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.votes.case import CaseVotes
from deepeval_multirun.votes.metric import prepare
from deepeval_multirun.votes.prepared import Voting, by_name, check_one_decides

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

# The environment sets these for assertions. Here they would multiply the cost of every sample.
_ONLY_IF_GIVEN = ("num_runs", "pass_threshold", "strategy", "judges", "labels", "cache")


def metric_scorer(
    metrics: Sequence[Metric], **settings: Unpack[AllSettings]
) -> Callable[[Case], bool]:
    """Gives `judge(test_case) -> bool`, under the limits and retries.

    Each metric votes once, unless `num_runs`, `judges` or `strategy="adaptive"` is given here.
    """
    if settings.get("cache"):
        raise ConfigError(
            "metric_scorer cannot take a cache: a rate's samples must be independent. Leave it out."
        )
    defaults: dict[str, Any] = {"enable_logging": False}
    defaults |= {} if settings.get("judges") else {"num_runs": 1}
    given = {name: value for name, value in settings.items() if value is not None}
    voting = Voting(Settings.read(defaults | given, _ONLY_IF_GIVEN))
    prepared = prepare(metrics, voting, Calling.BY_MODE)
    check_one_decides(prepared)

    def judge(test_case: Case) -> bool:
        case = checked_case(test_case, by_name(prepared))
        votes = CaseVotes(case.name or "a sample", case, prepared)
        record = run_sync(votes.cast())
        add_evidence(*(vote for series in record.series for vote in series.trials))
        return votes.decided(MultiRunResult.from_record(record)).final_pass

    return judge
