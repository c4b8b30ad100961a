"""Runs tests again, round after round, until none of their checks is undecided."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from deepeval_multirun.gate.standing import MOST_NAMED
from deepeval_multirun.pytest_plugin.confirming.held_test import HeldTest
from deepeval_multirun.pytest_plugin.confirming.sample import Sample

Round = Callable[[int, Sequence[HeldTest]], Sequence[Sample]]
"""Is given the round's number and its tests, and gives one more run of each."""


def run_rounds(tests: Sequence[HeldTest], run_round: Round, broken_elsewhere: int) -> None:
    """`broken_elsewhere` counts the cases of other tests that were found broken already."""
    number = 1
    while chosen := due(tests, broken_elsewhere):
        number += 1
        for test, sample in zip(chosen, run_round(number, chosen), strict=True):
            test.add(sample)


def due(tests: Sequence[HeldTest], broken_elsewhere: int) -> list[HeldTest]:
    """The tests of the next round.

    If everything has broken, ten cases say so as well as a thousand. So ten tests are confirmed at
    a time, and one more for each that turned out not to be broken. A baseline needs them all.
    """
    waiting = [test for test in tests if test.undecided()]
    broken = broken_elsewhere + sum(test.broken_cases for test in tests)
    cleared = sum(not test.broken_cases for test in tests) - len(waiting)
    room = MOST_NAMED - broken + max(cleared, 0) if broken < MOST_NAMED else 0
    confirming = [test for test in waiting if not test.is_sampling]
    return [test for test in waiting if test.is_sampling] or confirming[:room]
