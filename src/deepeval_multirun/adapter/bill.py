"""What the requests of one run of a metric cost, whether or not their replies could be used."""

from __future__ import annotations

from dataclasses import dataclass, field

from deepeval_multirun.adapter import prices
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.providers import was_not_sent
from deepeval_multirun.adapter.providers.bodies import error_in, tokens_of
from deepeval_multirun.engine import faults

_NO_TOKENS = "the endpoint reported no tokens"


@dataclass
class Bill:
    """A cost is None where it is not known."""

    delivered: list[float | None] = field(default_factory=list)
    """Of each reply that the metric was given."""
    wasted: list[float | None] = field(default_factory=list)
    """Of each other request that was answered. One that was turned away costs 0."""
    unanswered: int = 0
    """The requests that may or may not have been billed, such as after a timeout."""
    unseen: BaseException | str | None = None
    """Why a cost is not known, where that is not for want of a price."""

    def add_reply(
        self, judge: Judge, reply: object, outcomes: list[object], *, usable: bool
    ) -> float | None:
        """Gives its cost. Of the SDK's `outcomes`, the last is the one that `reply` came from."""
        self.add_failures(judge, outcomes[:-1])
        cost = prices.of_reply(judge, reply)
        (self.delivered if usable else self.wasted).append(cost)
        if cost is None and outcomes and not tokens_of(outcomes[-1]):
            self.unseen = _NO_TOKENS
        return cost

    def add_failures(self, judge: Judge | None, outcomes: list[object]) -> None:
        """Each is an error, or an SDK's reply that DeepEval could not read."""
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                self._add_error(judge, outcome)
            else:
                self._add_unread(judge, outcome)

    def _add_error(self, judge: Judge | None, error: BaseException) -> None:
        # OpenAI's SDK raises for a reply that was cut off or filtered, and attaches that reply.
        carried = (getattr(link, "completion", None) for link in faults.causes(error))
        if reply := next(filter(None, carried), None):
            self._add_unread(judge, reply)
        elif (judge and prices.is_free(judge)) or _is_unbilled(error):
            self.wasted.append(0.0)
        elif faults.got_no_answer(error):
            self.unanswered += 1
        else:
            self.wasted.append(None)
            self.unseen = error

    def _add_unread(self, judge: Judge | None, reply: object) -> None:
        if error_in(reply) and not tokens_of(reply):  # A gateway's way to turn a request away.
            self.wasted.append(0.0)
            return
        self.wasted.append(cost := prices.of_sdks_reply(judge, reply) if judge else None)
        if cost is None and not tokens_of(reply):
            self.unseen = _NO_TOKENS
        elif cost is None and not (judge and judge.native):
            self.unseen = "it was cut off or refused, and no price is known for its tokens"


def _is_unbilled(error: BaseException) -> bool:
    """It was turned away, or never sent, as when the judge gives no log-probabilities."""
    not_sent = isinstance(error, Exception) and was_not_sent(error)
    return not_sent or faults.was_turned_away(error)
