"""Adds up what a vote spends, charges it to the budgets, and keeps `max_cost` truthful.

A cost that cannot be seen is unknown, never 0. `max_cost` cannot count such a cost, so it stops the
run with an error rather than go on as a limit that could never be reached.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from deepeval_multirun.adapter import Metric, MissingTestCaseParamsError, prices
from deepeval_multirun.adapter.requests import JudgeRequests
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.permit import Permit
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError, ConfigError, MultiRunError
from deepeval_multirun.records import Trial, sum_of_known_costs
from deepeval_multirun.votes.prepared import PanelMember, PreparedMetric

__tracebackhide__ = True


@dataclass(frozen=True)
class MetricRun:
    """One run of a copy of the metric, once it has ended."""

    copy: Metric
    requests: JudgeRequests
    inner_judgements: list[Trial]
    """The votes that the metric cast itself, and its calls of a `make_judge` judge."""
    error: BaseException | None = None

    @property
    def was_cut_short(self) -> bool:
        return self.error is not None or self.requests.needs_permit

    @property
    def was_cancelled_or_out_of_budget(self) -> bool:
        is_an_interrupt = self.error is not None and not isinstance(self.error, Exception)
        return is_an_interrupt or isinstance(self.error, BudgetExceededError)


@dataclass(frozen=True)
class _RunCost:
    own: Trial
    """The requests and the cost of the metric itself."""
    inner: list[Trial]
    """Those of its inner judgements. The votes among them have charged the budgets already."""
    is_known: bool
    """False if a judge answered at a cost that we cannot see."""


class VoteSpending:
    """What one vote has spent, over all the runs of its metric."""

    def __init__(self, metric: PreparedMetric, member: PanelMember, permit: Permit) -> None:
        self._metric = metric
        self._member = member
        self._permit = permit
        self._parts: list[Trial] = []

    @property
    def has_runs(self) -> bool:
        return bool(self._parts)

    def total(self) -> Trial:
        """Returns a trial that holds only the totals: requests, cost and what the cache saved."""
        return Trial.spending(self._parts)

    def add(self, run: MetricRun) -> None:
        """Adds and charges one run. Under `max_cost`, raises if too much is of unknown cost."""
        cost = _cost_of(run, self._metric)
        # An earlier run's result was thrown away, so its cached replies saved nothing.
        self._parts = [replace(part, cached=0, saved=None) for part in self._parts]
        self._parts += [cost.own, *cost.inner]
        if cost.own.requests or cost.own.cost:
            self._permit.charge(cost.own.cost)
        was_free = cost.is_known and not cost.own.cost
        if not was_free and not run.was_cancelled_or_out_of_budget:
            self._check_that_max_cost_can_count(run, is_priced=cost.is_known)

    def _check_that_max_cost_can_count(self, run: MetricRun, *, is_priced: bool) -> None:
        budgets = self._permit.budgets_named("max_cost")
        unpriced_are_rare = [budget.count_try(is_priced=is_priced) for budget in budgets]
        if is_priced or not budgets:
            return
        # A failure of unknown cost may be a one-off. But if a good reply has no price, none will.
        bill = run.requests.bill
        only_failures_are_unpriced = None in bill.wasted and None not in bill.delivered
        if (run.was_cut_short or only_failures_are_unpriced) and all(unpriced_are_rare):
            return
        for budget in budgets:
            budget.refuse_further_votes(self._unknown_cost_error(run, budget.settings))
        raise self._unknown_cost_error(run, budgets[0].settings) from None

    def _unknown_cost_error(self, run: MetricRun, settings: Settings) -> ConfigError:
        metric = self._metric
        reason = run.requests.bill.why_unknown
        if reason is None and not metric.is_built_in:
            reason = run.error  # A custom metric that failed never came to state its cost.
        if reason is None:
            judge = next(iter(self._member.judges.values()), None)
            return prices.unknown_price_error(metric, judge, settings)
        if isinstance(reason, BaseException):
            described = faults.describe_error(reason, metric.redact)
            reason = f"it ended in an error that holds no usage ({described})"
        return prices.unknown_cost_error(metric, reason, settings)


def _cost_of(run: MetricRun, metric: PreparedMetric) -> _RunCost:
    """Works out a run's cost from its requests, or from what a custom metric says that it spent."""
    requests, bill, inner = run.requests, run.requests.bill, run.inner_judgements
    sent = requests.sent
    if requests.has_spare_admission and (inner or requests.cached_costs):
        sent -= 1  # The request that was counted in advance is explained by those answers.

    # Inner votes name their judge or their cost. The calls of a `make_judge` judge do neither.
    has_inner_votes = any(each.judge or each.cost is not None for each in inner)
    stated_cost = None if metric.is_built_in or has_inner_votes else prices.cost_stated_by(run.copy)
    # A stated 0 beside a reply is not believed: DeepEval's sums give 0 for an unknown price.
    if stated_cost or (stated_cost == 0 and not bill.delivered):
        bill.delivered = [stated_cost]
        inner = [replace(each, cost=0.0) for each in inner]  # The stated cost includes these.
    elif sent and bill.is_empty:
        _bill_an_unseen_request(run, metric)

    costs = bill.delivered + bill.wasted
    unpriced = min(costs.count(None) + bill.unanswered, sent)
    cost = sum_of_known_costs(costs) or (None if unpriced else 0.0)
    if not sent and requests.cached_costs:
        cost = 0.0  # Whatever cost the metric states, the cache has saved it.
    saved = None if None in requests.cached_costs else sum_of_known_costs(requests.cached_costs)
    own = Trial(
        requests=sent, cost=cost, unpriced=unpriced, cached=len(requests.cached_costs), saved=saved
    )
    inner_is_unpriced = not has_inner_votes and any(each.unpriced_requests for each in inner)
    return _RunCost(own, inner, is_known=None not in costs and not inner_is_unpriced)


def _bill_an_unseen_request(run: MetricRun, metric: PreparedMetric) -> None:
    """Bills a request that passed no stand-in, for a metric that states no cost."""
    bill = run.requests.bill
    if not run.was_cut_short:
        bill.delivered.append(None)
        return
    is_no_requests_fault = isinstance(run.error, MissingTestCaseParamsError | MultiRunError)
    if run.error is not None and metric.may_bypass_stand_ins and not is_no_requests_fault:
        bill.add_failures(None, [run.error])
