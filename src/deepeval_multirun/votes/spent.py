"""What one run of a metric spent, from its requests and from what a custom metric says."""

from __future__ import annotations

from dataclasses import dataclass, replace

from deepeval_multirun.adapter import Metric, MissingTestCaseParamsError, prices
from deepeval_multirun.adapter.bill import Bill
from deepeval_multirun.adapter.requests import MustStartFirst, Requests
from deepeval_multirun.errors import MultiRunError
from deepeval_multirun.records import Trial, known_total
from deepeval_multirun.votes.prepared import PreparedMetric

_NOT_A_REQUESTS_FAULT = (MissingTestCaseParamsError, MultiRunError, MustStartFirst)


@dataclass(frozen=True)
class Spent:
    own: Trial
    inside: list[Trial]
    """The judgements made inside the metric. Votes among them have charged the budget."""
    is_known: bool
    """False if a judge answered at a cost that we cannot see."""


def spent_by(
    metric: PreparedMetric,
    copy: Metric,
    requests: Requests,
    inside: list[Trial],
    error: BaseException | None,
) -> Spent:
    """`copy` has run, and `error` is what it raised, if anything."""
    bill = requests.bill
    sent = requests.sent - (requests.unused and bool(inside or requests.savings))
    votes_inside = any(each.judge or each.cost is not None for each in inside)
    stated = None if metric.built_in or votes_inside else prices.of_metric(copy)
    # 0 beside a reply is what DeepEval's sums give for a price that it does not know.
    if stated or (stated == 0 and not bill.delivered):
        bill.delivered = [stated]
        inside = [replace(each, cost=0.0) for each in inside]  # Those of `make_judge`.
    elif sent and not (bill.delivered or bill.wasted or bill.unanswered):
        _add_unseen_request(bill, metric, error)

    costs = bill.delivered + bill.wasted
    unknown = costs.count(None)
    unpriced = min(unknown + bill.unanswered, sent)
    cost = known_total(costs) or (None if unpriced else 0.0)
    if not sent and requests.savings:  # What the metric states, the cache has saved.
        cost = 0.0
    saved = None if None in requests.savings else known_total(requests.savings)
    own = Trial(
        requests=sent, cost=cost, unpriced=unpriced, cached=len(requests.savings), saved=saved
    )
    unknown_inside = not votes_inside and any(each.unpriced_requests for each in inside)
    return Spent(own, inside, is_known=not (unknown or unknown_inside))


def _add_unseen_request(bill: Bill, metric: PreparedMetric, error: BaseException | None) -> None:
    """For a metric whose request passed no stand-in, and that states no cost."""
    if error is None:
        bill.delivered.append(None)
    elif metric.may_ask_unseen and not isinstance(error, _NOT_A_REQUESTS_FAULT):
        bill.add_failures(None, [error])
