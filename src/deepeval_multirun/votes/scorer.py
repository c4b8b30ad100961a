"""DeepEval metrics as a scorer for rate tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from deepeval_multirun.engine.concurrency import run_sync
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.settings import FurtherSettings, Settings
from deepeval_multirun.rates.evidence import add_evidence
from deepeval_multirun.votes import Case, Metric
from deepeval_multirun.votes.cases import checked_case
from deepeval_multirun.votes.election import Election
from deepeval_multirun.votes.metric import voters_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

__tracebackhide__ = True

_ONE_VOTE = {"num_runs": 1, "pass_threshold": 1, "strategy": "fixed", "enable_logging": False}


def metric_scorer(
    metrics: Sequence[Metric], **settings: Unpack[FurtherSettings]
) -> Callable[[Case], bool]:
    """Gives `judge(test_case) -> bool`: one vote of each metric, under the limits and retries."""
    voters = voters_for(metrics, Limits(Settings.read({**settings, **_ONE_VOTE})))

    def judge(test_case: Case) -> bool:
        case = checked_case(test_case, voters)
        election = Election(case.name or "a sample", voters)
        run_sync(election.poll_all(case))
        result = election.result()
        for series in result.to_record().series:
            for vote in series.trials:
                add_evidence(vote, series.judge)
        return election.decided(result).final_pass

    return judge
