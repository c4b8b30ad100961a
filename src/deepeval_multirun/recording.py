"""Hands results to the pytest test that is running, if there is one.

The plugin imports this in every pytest run, so it imports next to nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from deepeval_multirun.errors import failed_verdict

if TYPE_CHECKING:
    from deepeval_multirun.records import Notice, Record, Series, VotesNeeded
    from deepeval_multirun.results import Result

Recorded = TypeVar("Recorded", bound="Result | Iterable[Result]")


class RunningTest:
    """What the library needs of the test that is running."""

    def __init__(
        self,
        node_id: str,
        receive: Callable[[Result | Notice], None],
        resampled: Callable[[], bool],
        defer: Callable[[Result, AssertionError], bool] = lambda *_: False,
        round: int = 1,
        decided_votes: Callable[[Record, Series], Series | None] = lambda *_: None,
    ) -> None:
        self.node_id, self.receive = node_id, receive
        self.resampled = resampled
        """Says whether this is one of several runs, none of which a cache may answer."""
        self.defer = defer
        """May take a case's failure, to raise it when the test has ended."""
        self.round = round
        """Which run of the test this is, where failures are confirmed."""
        self.decided_votes = decided_votes
        """Gives the earlier votes of a metric on a case, if that check needs no further output."""
        self.votes_needed: Callable[[Record], Mapping[str, VotesNeeded]] = lambda _: {}
        """Names the metrics of a case that need fewer than all their votes, before any is cast."""
        self._numbers: dict[str, int] = {}

    def number_of(self, question: str) -> int:
        """From 1, among the test's unnamed cases."""
        return self._numbers.setdefault(question, len(self._numbers) + 1)


# Not a context variable: the threads that a test starts belong to it too.
_running: list[RunningTest] = []


def running_test() -> RunningTest | None:
    return _running[-1] if _running else None


@contextmanager
def running(test: RunningTest) -> Iterator[None]:
    _running.append(test)
    try:
        yield
    finally:
        _running.remove(test)


_shared_setups: list[None] = []


@contextmanager
def shared_setup() -> Iterator[None]:
    """Marks the set-up of a fixture that outlives the running test."""
    _shared_setups.append(None)
    try:
        yield
    finally:
        _shared_setups.pop()


def is_shared_setup() -> bool:
    """Whether what is made now belongs to no one test, as at import or in a shared fixture."""
    return bool(_shared_setups or not _running)


def record(result: Recorded) -> Recorded:
    """Put one result, or a list of them, in the pytest summary and files. Returns what it got."""
    from deepeval_multirun.results import as_list

    results = as_list(result)
    if test := running_test():
        for each in results:
            test.receive(each)
    return result


def fail(result: Result, message: str) -> None:
    """Fails the test for a case that was judged and failed: at once, unless it is to go on."""
    __tracebackhide__ = True
    error = failed_verdict(message)
    if not ((test := running_test()) and test.defer(result, error)):
        raise error


def notify(text: str) -> None:
    """Put a note in the pytest summary and files. One that is made twice is shown once."""
    from deepeval_multirun.records import Notice

    if test := running_test():
        test.receive(Notice(text))
