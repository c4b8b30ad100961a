"""Finds a test of the first round again among those that a new process has collected.

A list of parameters that is made at import may come in any order, and may hold the outputs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from deepeval_multirun.core.ids import family_of
from deepeval_multirun.pytest_plugin.identity import TestIdentity

Item = TypeVar("Item")


def find_again(
    wanted: Sequence[TestIdentity], here: Mapping[Item, TestIdentity]
) -> dict[Item, int]:
    """Gives each item that is one of the wanted tests, with that test's place in `wanted`."""
    by_clue: defaultdict[tuple[str, ...], list[Item]] = defaultdict(list)
    for item, test in here.items():
        for clue in _clues(test):
            by_clue[clue].append(item)

    found: dict[Item, int] = {}
    for place, test in enumerate(wanted):
        # A clue that several tests share tells none of them apart.
        sharing = (by_clue.get(clue, []) for clue in _clues(test))
        candidates = [items[0] for items in sharing if len(items) == 1 and items[0] not in found]
        likeness = {item: _likeness(test, here[item]) for item in candidates}
        closest = [item for item, each in likeness.items() if each == max(likeness.values())]
        if len(closest) == 1:
            found[closest[0]] = place
    return found


def _clues(test: TestIdentity) -> set[tuple[str, ...]]:
    traits = {(family_of(test.node_id), trait) for trait in test.traits}
    return {("lasting id", test.lasting_id), ("node id", test.node_id), *traits}


def _likeness(one: TestIdentity, other: TestIdentity) -> tuple[bool, int, bool]:
    """What a test asks counts most, then what its parameters hold, and its place least."""
    asks_the_same = one.lasting_id == other.lasting_id != other.node_id
    return asks_the_same, len(set(one.traits) & set(other.traits)), one.node_id == other.node_id
