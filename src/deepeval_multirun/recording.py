"""Hands results to the pytest test that is running, if there is one.

This is the only link between the library and its pytest plugin. The plugin installs a
`RunningTest` for each test, and votes and rates call `record`, `fail_test` and `notify` without
knowing whether pytest is there.

The plugin imports this module in every pytest session. To keep that cheap, the modules that define
results and records are imported inside the functions that need them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from deepeval_multirun.errors import failed_verdict

if TYPE_CHECKING:
    from deepeval_multirun.records import Notice, Record, Series, VotingMode
    from deepeval_multirun.results import Result

Recorded = TypeVar("Recorded", bound="Result | Iterable[Result]")


class RunningTest:
    """The running test as the library sees it: an id, and callbacks into the plugin."""

    def __init__(
        self,
        node_id: str,
        receive: Callable[[Result | Notice], None],
        needs_fresh_votes: Callable[[], bool],
        defer: Callable[[Result, AssertionError], bool] = lambda *_: False,
    ) -> None:
        self.node_id = node_id
        self.receive = receive
        """Takes a result or a notice for the summary and the files."""
        self.needs_fresh_votes = needs_fresh_votes
        """Returns whether this is one of several independent runs, which no cache may answer."""
        self.defer = defer
        """Offers the plugin a failed verdict to raise later. Returns whether the test may go on."""

        # Only confirming replaces the next three.
        self.run_number = 1
        """Which run of the test this is."""
        self.decided_votes: Callable[[Record, Series], Series | None] = lambda *_: None
        """Returns a metric's earlier votes on a case, if that check needs no further output."""
        self.votes_needed: Callable[[Record], Mapping[str, VotingMode]] = lambda _: {}
        """Returns how many votes each metric of a case needs. One that is left out needs all."""

        self._case_numbers: dict[str, int] = {}

    def case_number(self, question: str) -> int:
        """Returns the number of the unnamed case that asks this, counting from 1 in the test."""
        return self._case_numbers.setdefault(question, len(self._case_numbers) + 1)


# A stack, and not a context variable, because the threads that a test starts belong to it too.
_running: list[RunningTest] = []

# One item for each shared fixture that is being set up. Appending and popping are thread-safe.
_shared_setups: list[None] = []


def running_test() -> RunningTest | None:
    return _running[-1] if _running else None


@contextmanager
def as_running_test(test: RunningTest) -> Iterator[None]:
    """Makes `test` the running test for the length of the block. Such blocks may be nested."""
    _running.append(test)
    try:
        yield
    finally:
        _running.remove(test)


@contextmanager
def shared_setup() -> Iterator[None]:
    """Marks the setup of a fixture that outlives the running test."""
    _shared_setups.append(None)
    try:
        yield
    finally:
        _shared_setups.pop()


def is_shared_setup() -> bool:
    """Returns whether the caller works for no single test, as at import or in a shared fixture."""
    return bool(_shared_setups) or not _running


def record(result: Recorded) -> Recorded:
    """Puts one result, or a list of them, in the pytest summary and files. Returns its argument."""
    from deepeval_multirun.results import as_result_list

    results = as_result_list(result)
    if test := running_test():
        for one_result in results:
            test.receive(one_result)
    return result


def fail_test(result: Result, message: str) -> None:
    """Fails the test for a case that was judged and failed.

    Raises an AssertionError, unless the plugin defers it until the test has ended.
    """
    __tracebackhide__ = True
    error = failed_verdict(message)
    test = running_test()
    is_deferred = test is not None and test.defer(result, error)
    if not is_deferred:
        raise error


def notify(text: str) -> None:
    """Puts a notice in the pytest summary and files. The same text is shown only once."""
    from deepeval_multirun.records import Notice

    if test := running_test():
        test.receive(Notice(text))
