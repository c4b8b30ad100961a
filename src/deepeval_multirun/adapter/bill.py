"""Lists what each request in one run of a metric cost, whether or not its reply could be used."""

from __future__ import annotations

from dataclasses import dataclass, field

from deepeval_multirun.adapter import prices
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.adapter.providers import was_not_sent
from deepeval_multirun.adapter.providers.sdk_replies import error_in, tokens_of
from deepeval_multirun.engine import faults

_NO_TOKENS = "the endpoint reported no tokens"


@dataclass
class Bill:
    """The costs of a run's requests, in dollars. A cost is None where it is not known."""

    delivered: list[float | None] = field(default_factory=list)
    """The cost of each reply that the metric was given."""
    wasted: list[float | None] = field(default_factory=list)
    """The cost of every other request that was answered. One that was turned away costs 0."""
    unanswered: int = 0
    """How many requests may or may not have been billed, as after a timeout."""
    why_unknown: BaseException | str | None = None
    """Why a cost is not known, if the reason is other than a model that has no price."""

    @property
    def is_empty(self) -> bool:
        return not (self.delivered or self.wasted or self.unanswered)

    def add_reply(
        self, judge: Judge, reply: object, sdk_outcomes: list[object], *, usable: bool
    ) -> float | None:
        """Adds a call that returned `reply`, and returns the cost of that reply.

        `sdk_outcomes` has the SDK's reply or error for each request that the call was seen to send.
        `reply` came from the last, so any before it were failures.
        """
        self.add_failures(judge, sdk_outcomes[:-1])
        cost = prices.cost_of_reply(judge, reply)
        if usable:
            self.delivered.append(cost)
        else:
            self.wasted.append(cost)
        if cost is None and sdk_outcomes and not tokens_of(sdk_outcomes[-1]):
            self.why_unknown = _NO_TOKENS
        return cost

    def add_failures(self, judge: Judge | None, sdk_outcomes: list[object]) -> None:
        """Adds failed requests, each given as an error or as a reply that could not be read."""
        for outcome in sdk_outcomes:
            if isinstance(outcome, BaseException):
                self._add_error(judge, outcome)
            else:
                self._add_unreadable_reply(judge, outcome)

    def _add_error(self, judge: Judge | None, error: BaseException) -> None:
        if reply := _reply_attached_to(error):
            self._add_unreadable_reply(judge, reply)
        elif (judge and prices.is_free(judge)) or _was_not_billed(error):
            self.wasted.append(0.0)
        elif faults.got_no_answer(error):
            self.unanswered += 1
        else:
            self.wasted.append(None)
            self.why_unknown = error

    def _add_unreadable_reply(self, judge: Judge | None, reply: object) -> None:
        if error_in(reply) and not tokens_of(reply):  # That is how a gateway turns a request away.
            self.wasted.append(0.0)
            return
        cost = prices.cost_of_sdk_reply(judge, reply) if judge else None
        self.wasted.append(cost)
        if cost is not None:
            return
        if not tokens_of(reply):
            self.why_unknown = _NO_TOKENS
        elif not (judge and judge.is_native):
            self.why_unknown = "it was cut off or refused, and no price is known for its tokens"


def _reply_attached_to(error: BaseException) -> object:
    """Finds the reply that OpenAI's SDK attaches when it raises for a cut-off or filtered one."""
    for link in faults.error_chain(error):
        if reply := getattr(link, "completion", None):
            return reply
    return None


def _was_not_billed(error: BaseException) -> bool:
    """Says whether the request was turned away or never sent. Providers bill for neither."""
    never_sent = isinstance(error, Exception) and was_not_sent(error)
    return never_sent or faults.was_rejected(error)
