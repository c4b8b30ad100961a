"""One vote: from the cache if it can be, else from its judge, under the limits and retries."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from dataclasses import replace

from deepeval_multirun.adapter import Metric, MissingTestCaseParamsError, prices
from deepeval_multirun.adapter.measure import Measurement
from deepeval_multirun.adapter.replay import Replay
from deepeval_multirun.adapter.requests import NotCachedError, Requests
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.breaker import CERTAIN, Breaker
from deepeval_multirun.engine.concurrency import off_loop
from deepeval_multirun.engine.evidence import Evidence, around, collecting, must_be_fresh
from deepeval_multirun.engine.limits import JudgeLimits
from deepeval_multirun.engine.spacing import Spacing
from deepeval_multirun.errors import JudgeUnavailableError
from deepeval_multirun.records import Trial, known_total
from deepeval_multirun.votes.open_case import OpenCase
from deepeval_multirun.votes.prepared import PreparedMetric

__tracebackhide__ = True


class Vote:
    def __init__(self, metric: PreparedMetric, case: OpenCase, number: int) -> None:
        self._metric, self._case, self._number = metric, case, number
        self._limits = case.budget.limits[metric.voting]
        self.seat = metric.in_turn[(number - 1) % len(metric.in_turn)]
        self._spent: list[Trial] = []
        self.cause: BaseException | None = None
        """The error behind it, if it is missing."""
        self.left: dict[str, object] = {}
        """The attributes that the metric set on itself."""

    async def cast(self, spacing: Spacing) -> Trial:
        """A missing vote is a trial with an error. Raises what would stop the next vote too."""
        replay = self._replay()
        if replay and (vote := await self._from_cache(replay)):
            return vote
        await self._case.budget.set_aside()
        # The same vote may be in flight for an identical case. It is paid for once.
        async with self._metric.voting.run.slots(replay.key).hold(1) if replay else nullcontext():
            if replay and (vote := await self._from_cache(replay)):
                return vote
            try:
                async with AsyncExitStack() as held:
                    async with spacing.turn():
                        await self._take_a_slot(held)
                    if self._case.stop:
                        raise self._case.stop
                    return await self._from_judge(replay)
            finally:
                if not any(each.requests for each in self._spent) or self._case.stop:
                    spacing.waive()

    def trial(self, said: Trial) -> Trial:
        """What was said, with all that the vote's tries spent."""
        spent, redact = Trial.spending(self._spent), self._metric.redact
        reason = said.reason and redact(said.reason)
        read = replace(spent, passed=said.passed, score=said.score, reason=reason)
        return replace(read, error=said.error, judge=self.seat.name)

    def _replay(self) -> Replay | None:
        metric, blank = self._metric, self._case.blank
        if not metric.voting.cache or not self.seat.judges or must_be_fresh():
            return None
        rounds, place = divmod(self._number - 1, len(metric.in_turn))
        alike = [each.key == self.seat.key for each in metric.in_turn]
        # Counted for each judge, so that a panel can gain a member or change its order.
        number = rounds * sum(alike) + sum(alike[:place]) + 1
        vote = f"{blank.case} {around().votes} {number}"
        subject = f"{blank.fingerprint} {metric.name} {metric.setup} {self.seat.key}"
        return Replay(metric.voting.cache, vote, subject, metric.redact, built_in=metric.built_in)

    async def _from_cache(self, replay: Replay) -> Trial | None:
        """With no delay, slot or budget, since nothing may be sent."""
        if await off_loop(replay.cache.blocks, replay.load):
            replay.start(reading=True)
            with suppress(NotCachedError, Exception):  # The next try meets any real error again.
                return self.trial(await self._try(None, replay))
            self._spent = [replace(each, cached=0, saved=None) for each in self._spent]
        return None

    async def _take_a_slot(self, held: AsyncExitStack) -> None:
        most, others = self._metric.settings.max_concurrency, len(self._metric.in_turn) - 1
        if others:  # A judge that is told to wait must not sit in every slot.
            own = self._limits.queue(max(most - others, 1), "votes", self.seat.account)
            await held.enter_async_context(own)
        # Inner votes in a bare thread do not know that they are inside, and wait for plain slots.
        kind = "outer votes" if self._metric.votes_inside else "votes"
        await held.enter_async_context(self._limits.queue(most, kind))

    async def _from_judge(self, replay: Replay | None) -> Trial:
        """A failed request is retried by itself. An unusable reply starts the vote afresh."""
        metric = self._metric
        breaker = self._case.breaker(metric, self.seat)
        asks = self.seat.judges or metric.may_ask_unseen
        async with breaker.vote() if asks else nullcontext(False) as probing:
            account = self.seat.account if metric.has_panel else ""
            limits = JudgeLimits(
                self._limits, account, 0 if probing else metric.settings.max_retries
            )
            retries = limits.retries()
            while True:
                if replay:
                    replay.start(reading=not retries.made)
                try:
                    vote = self.trial(await self._try(limits, replay))
                    break
                except MissingTestCaseParamsError:
                    raise
                except Exception as error:
                    if (wait := retries.wait_after(error)) is None:
                        return self._lost(error, breaker)
                await asyncio.sleep(wait)
            if vote.requests:
                breaker.replied()
            return vote

    def _lost(self, error: Exception, breaker: Breaker) -> Trial:
        metric, requests = self._metric, sum(each.requests for each in self._spent)
        judge = self.seat.name if metric.has_panel else f"of {metric.name}"
        the_judges = faults.is_from_provider(error) or (metric.built_in and requests)
        counts = the_judges and not faults.is_about_the_input(error)
        try:
            loss = faults.Loss.of(error, metric.redact, f"The judge {judge}")
        except JudgeUnavailableError as fatal:
            if fatal is not error:
                breaker.failed(CERTAIN, faults.describe(error, metric.redact))
            raise
        if counts and requests:
            breaker.failed(requests, loss.message)
        self.cause = loss.cause
        return self.trial(Trial(error=loss.message))

    async def _try(self, limits: JudgeLimits | None, replay: Replay | None) -> Trial:
        metric, requests = self._metric, Requests(limits, replay)
        self._case.starting(self._number, metric.settings.rule.limit)
        copy = metric.copy(lambda model: requests.stand_in(self.seat.judges[id(model)]))
        before = dict(vars(copy))
        if metric.may_ask_unseen and limits:
            await requests.prepay()
        measurement = Measurement(copy, self._case.case, requests, metric.calling, self._alone)
        votes, budgets = (*around().votes, self._number), tuple(self._limits.shares)
        with collecting(votes=votes, budgets=budgets, busy=requests.held_up) as inner:
            try:
                said = await measurement.take(metric.deadline)
            finally:
                priced = self._count(copy, requests, inner)
        if replay:
            await off_loop(replay.cache.blocks, replay.keep)
            self._case.notes.update(dict.fromkeys(sorted(replay.notes)))
        if metric.may_ask_unseen and not (requests.replies or inner.judgements):
            self._note_no_reply(requests)
        if not priced and (capped := self._limits.budgets("max_cost")):
            judge = next(iter(self.seat.judges.values()), None)
            raise prices.unknown_price(metric, judge, capped[0].settings)
        self.left = {name: v for name, v in vars(copy).items() if before.get(name, self) is not v}
        return said

    def _note_no_reply(self, requests: Requests) -> None:
        """The metric gave a score, though no judge that we can see had answered."""
        metric = self._metric
        if requests.failure:
            self._case.notes[_SWALLOWED.format(metric.name)] = None
        elif metric.has_panel:
            self._case.notes[_NO_PANEL.format(metric.name)] = None
        elif metric.voting.cache:
            self._case.notes[_UNSEEN.format(metric.name)] = None

    def _count(self, copy: Metric, requests: Requests, inner: Evidence) -> bool:
        """Note what a try spent. False if it asked a judge at a price that is not known."""
        sent = requests.sent - (requests.prepaid and bool(inner.judgements or requests.savings))
        cost = known_total(requests.costs)
        if not self._metric.built_in and not inner.judgements:
            stated = prices.of_metric(copy)
            # 0 beside a reply is what DeepEval's sums give for a price that it does not know.
            cost = stated if stated or not requests.costs else cost
        if not sent and (requests.savings or not inner.judgements):
            cost = 0.0 if requests.savings or cost is None else cost
        cached, saved = len(requests.savings), known_total(requests.savings)
        own = Trial(requests=sent, cost=cost, cached=cached, saved=saved)
        self._spent += [own, *inner.judgements]
        if sent:
            self._limits.charge_vote(cost)
        return cost is not None or not sent

    def _alone(self) -> AbstractAsyncContextManager[None]:
        """Unless its user asks for more by name, a metric with async off gets one thread."""
        asked = self._metric.settings.source("max_concurrency")
        most = self._metric.settings.max_concurrency if asked.source == "argument" else 1
        return self._limits.queue(most, "threads")


_SWALLOWED = "{} gave a score though its judge had failed. Let the judge's error out of it."
_NO_PANEL = (
    "{} gave a score without asking the panel. If it has another way to its judge, let it ask the "
    "DeepEvalBaseLLM in its own attribute."
)
_UNSEEN = (
    "{} ran afresh, as only a DeepEvalBaseLLM that a metric holds can be cached. If it has no "
    "judge, give it `needs_judge = False`."
)
