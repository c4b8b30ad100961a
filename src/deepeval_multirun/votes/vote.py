"""One vote: a copy of the metric, run with a stand-in for its judge."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from deepeval_multirun.adapter import Metric, MissingTestCaseParamsError, prices
from deepeval_multirun.adapter.measure import Measurement
from deepeval_multirun.adapter.replay import Replay
from deepeval_multirun.adapter.requests import MustStartFirst, Requests
from deepeval_multirun.adapter.sense import Sense
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.breaker import CERTAIN
from deepeval_multirun.engine.evidence import Evidence, around, collecting, must_be_fresh
from deepeval_multirun.engine.retries import retried
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import BudgetExceededError, ConfigError, JudgeUnavailableError
from deepeval_multirun.records import Trial
from deepeval_multirun.votes.open_case import OpenCase
from deepeval_multirun.votes.paid_again import why_paid_again
from deepeval_multirun.votes.prepared import PreparedMetric
from deepeval_multirun.votes.spent import spent_by

__tracebackhide__ = True

_SWALLOWED = "{} gave a score though its judge had failed. Let the judge's error out of it."
_NO_PANEL = (
    "{} gave a score without asking the panel. If it has another way to its judge, let it ask the "
    "DeepEvalBaseLLM in its own attribute."
)
_UNSEEN = (
    "{} ran afresh, as only a DeepEvalBaseLLM that a metric holds can be cached. If it has no "
    "judge, give it `needs_judge = False`."
)


class Vote:
    def __init__(self, metric: PreparedMetric, case: OpenCase, number: int) -> None:
        self._metric, self._case, self._number = metric, case, number
        self.seat = metric.in_turn[(number - 1) % len(metric.in_turn)]
        self._permit, self._replay = case.permit(metric, self.seat), self._open_replay()
        self._spent: list[Trial] = []
        self.cause: BaseException | None = None
        """The error behind it, if it is missing."""
        self.left: dict[str, object] = {}
        """The attributes that the metric set on itself."""

    async def cast(self) -> Trial:
        """A missing vote is a trial with an error. Raises what would stop the next vote too."""
        metric, permit = self._metric, self._permit
        async with permit.held:
            # Otherwise the first request that misses the cache starts the permit.
            if not await self._is_cached() and (metric.may_ask_unseen or not metric.built_in):
                await permit.start()
            try:
                vote = self.trial(await retried(self._try, permit, asyncio.sleep))
            except MissingTestCaseParamsError:
                raise
            except Exception as error:
                return self._lost(error)
            if vote.requests and permit.breaker:
                permit.breaker.replied()
        is_judges_first = self._case.is_first_draw and self._number <= len(metric.in_turn)
        if vote.requests and self._replay and is_judges_first:
            self._note(*await why_paid_again(metric, self.seat, self._case.blank))
        return vote

    def trial(self, said: Trial) -> Trial:
        """What was said, with all that the vote's tries spent."""
        reason = said.reason and self._metric.redact(said.reason)
        spent, judge = Trial.spending(self._spent), self.seat.name
        return replace(
            spent,
            passed=said.passed,
            score=said.score,
            reason=reason,
            error=said.error,
            judge=judge,
        )

    def _open_replay(self) -> Replay | None:
        metric, blank = self._metric, self._case.blank
        if not metric.voting.cache or not self.seat.judges or must_be_fresh():
            return None
        rounds, place = divmod(self._number - 1, len(metric.in_turn))
        alike = [each.key == self.seat.key for each in metric.in_turn]
        # Counted for each judge, so that a panel can gain a member or change its order.
        number = rounds * sum(alike) + sum(alike[:place]) + 1
        vote = f"{blank.case} {around().votes} {number}"
        if not self._case.is_first_draw:  # An output that comes again needs votes of its own.
            vote += f" draw {self._case.draw}"
        subject = f"{blank.fingerprint} {metric.name} {metric.setup} {self.seat.key}"
        return Replay(metric.voting.cache, vote, subject, metric.redact, built_in=metric.built_in)

    async def _is_cached(self) -> bool:
        """The same vote may be in flight for an identical case. It is paid for once."""
        if not (replay := self._replay) or await replay.load():
            return bool(replay)
        await self._permit.be_the_only(replay.key)
        return await replay.load()

    async def _try(self) -> Trial:
        """A failed request is retried by itself. Only an unreadable vote comes here again."""
        if replay := self._replay:
            replay.trusted = not self._spent
        try:
            said = await self._measure()
        except MustStartFirst:
            await self._permit.start()
            said = await self._measure()
        if replay and not await replay.keep():  # Another run was first, and its vote stands.
            await replay.load()
            said = await self._measure()
        self._note(*sorted(replay.notes) if replay else ())
        return said

    async def _measure(self) -> Trial:
        metric, permit, case = self._metric, self._permit, self._case.case
        requests = Requests(permit, self._replay, Sense(metric.families, case))
        self._case.starting(self._number, metric.settings.rule.limit)
        copy = metric.copy(lambda model: requests.stand_in(self.seat.judges[id(model)]))
        before, votes = dict(vars(copy)), (*around().votes, self._number)
        if metric.may_ask_unseen and permit.started:
            await requests.count_one()
        _, output = self._case.draw
        with collecting(
            votes=votes, output=output, budgets=permit.budgets, busy=requests.held_up
        ) as inner:
            try:
                measurement = Measurement(copy, case, requests, metric.calling)
                said = await measurement.take(metric.deadline)
            except BaseException as error:
                self._count(copy, requests, inner, error)
                raise
            self._count(copy, requests, inner, None)
        unanswered = metric.may_ask_unseen and not (requests.replies or inner.judgements)
        if unanswered and (requests.failure or metric.has_panel or metric.voting.cache):
            unseen = _NO_PANEL if metric.has_panel else _UNSEEN
            self._note((_SWALLOWED if requests.failure else unseen).format(metric.name))
        self.left = {name: v for name, v in vars(copy).items() if before.get(name, self) is not v}
        return said

    def _count(
        self, copy: Metric, requests: Requests, inner: Evidence, error: BaseException | None
    ) -> None:
        """Note what a run spent. Under `max_cost`, raise if too much of that is not known."""
        spent = spent_by(self._metric, copy, requests, inner.judgements, error)
        self._spent = [replace(each, cached=0, saved=None) for each in self._spent]  # Not used.
        self._spent += [spent.own, *spent.inside]
        if spent.own.requests or spent.own.cost:
            self._permit.charge(spent.own.cost)
        capped = [each for each in self._permit.budgets if each.name == "max_cost"]
        was_stopped = isinstance(error, BudgetExceededError) or not isinstance(
            error, Exception | None
        )
        was_free = spent.is_known and not spent.own.cost
        if was_stopped or was_free or not capped:
            return
        are_rare = [budget.count_try(is_priced=spent.is_known) for budget in capped]
        # A failure may be a mishap, but a good reply with no price means that none will have one.
        bill = requests.bill
        is_a_mishap = error is not None or (None in bill.wasted and None not in bill.delivered)
        if not (spent.is_known or (is_a_mishap and all(are_rare))):
            # A custom metric that fails may not have come to state its cost.
            why = bill.unseen or (None if self._metric.built_in else error)
            for budget in capped:
                budget.lose_count(self._unknown_cost(why, budget.settings))
            raise self._unknown_cost(why, capped[0].settings) from None

    def _unknown_cost(self, why: BaseException | str | None, settings: Settings) -> ConfigError:
        metric, judge = self._metric, next(iter(self.seat.judges.values()), None)
        if why is None:
            return prices.unknown_price(metric, judge, settings)
        if isinstance(why, BaseException):
            why = (
                f"it ended in an error that holds no usage ({faults.describe(why, metric.redact)})"
            )
        return prices.unseen_cost(metric, why, settings)

    def _lost(self, error: Exception) -> Trial:
        metric, breaker = self._metric, self._permit.breaker
        requests = sum(each.requests for each in self._spent)
        judge = self.seat.name if metric.has_panel else f"of {metric.name}"
        try:
            loss = faults.Loss.of(error, metric.redact, f"The judge {judge}")
        except JudgeUnavailableError as fatal:
            if breaker and fatal is not error:
                breaker.failed(CERTAIN, faults.describe(error, metric.redact))
            raise
        the_judges = faults.is_from_provider(error) or metric.built_in
        if breaker and requests and the_judges and not faults.is_about_the_input(error):
            breaker.failed(requests, loss.message)
        self.cause = loss.cause
        return self.trial(Trial(error=loss.message))

    def _note(self, *notes: str) -> None:
        self._case.notes.update(dict.fromkeys(notes))
