"""Runs tests again, round after round, until none of their checks is undecided."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest

Round = Callable[[int, Sequence[HeldTest]], None]
"""Is given the round's number and its tests, and adds one more run to each."""


def run_rounds(tests: Sequence[HeldTest], run_round: Round, most_broken: int) -> None:
    """Confirming stops once `most_broken` cases are broken."""
    number = 1
    while chosen := due(tests, most_broken):
        number += 1
        run_round(number, chosen)


def due(tests: Sequence[HeldTest], most_broken: int) -> list[HeldTest]:
    """The tests of the next round.

    If everything has broken, ten cases say so as well as a thousand. So only so many tests are
    confirmed at a time, and one more for each that turned out not to be broken. A test that owes
    outputs to a baseline is always run.
    """
    waiting = [test for test in tests if test.undecided()]
    room = max(most_broken - sum(test.broken_cases for test in tests), 0)
    if room:
        room += sum(not (test.broken_cases or test.undecided()) for test in tests)
    confirming = set([test for test in waiting if not test.is_sampling][:room])
    return [test for test in waiting if test.is_sampling or test in confirming]
