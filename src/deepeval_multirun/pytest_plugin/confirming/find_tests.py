"""Finds the held tests among the tests that a round's new process has collected.

The node id is not enough. A list of parameters that is made at import may come in another order in
each process, and may hold the application's outputs, which differ too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import pytest

from deepeval_multirun.core.ids import without_parameter_numbers
from deepeval_multirun.pytest_plugin.identity import TestIdentity


class _Similarity(NamedTuple):
    """How alike two tests are. Tuples compare in order, so the first field counts most."""

    asks_the_same: bool
    shared_parameter_values: int
    has_same_node_id: bool


def find_tests(
    wanted: Sequence[TestIdentity], collected: Mapping[pytest.Item, TestIdentity]
) -> dict[pytest.Item, int]:
    """Returns each collected item that is a wanted test, with that test's index in `wanted`.

    A wanted test is left out if no item matches it, or if several match it equally well.
    """
    items_by_key: defaultdict[Hashable, list[pytest.Item]] = defaultdict(list)
    for item, identity in collected.items():
        for key in _lookup_keys(identity):
            items_by_key[key].append(item)

    found: dict[pytest.Item, int] = {}
    for index, identity in enumerate(wanted):
        candidates: dict[pytest.Item, _Similarity] = {}
        for key in _lookup_keys(identity):
            items = items_by_key.get(key, [])
            # A key that several tests share tells none of them apart.
            if len(items) == 1 and items[0] not in found and items[0] not in candidates:
                candidates[items[0]] = _similarity(identity, collected[items[0]])
        highest = max(candidates.values(), default=None)
        best_items = [item for item, similarity in candidates.items() if similarity == highest]
        if len(best_items) == 1:
            found[best_items[0]] = index
    return found


def _lookup_keys(identity: TestIdentity) -> set[Hashable]:
    """Returns all that a test could be recognized by: its ids, and each value in its parameters."""
    keys: set[Hashable] = {("lasting id", identity.lasting_id), ("node id", identity.node_id)}
    keys.update(
        (without_parameter_numbers(identity.node_id), leaf) for leaf in identity.leaf_fingerprints
    )
    return keys


def _similarity(wanted: TestIdentity, candidate: TestIdentity) -> _Similarity:
    id_holds_a_fingerprint = candidate.lasting_id != candidate.node_id
    shared_leaves = set(wanted.leaf_fingerprints) & set(candidate.leaf_fingerprints)
    return _Similarity(
        asks_the_same=id_holds_a_fingerprint and wanted.lasting_id == candidate.lasting_id,
        shared_parameter_values=len(shared_leaves),
        has_same_node_id=wanted.node_id == candidate.node_id,
    )
