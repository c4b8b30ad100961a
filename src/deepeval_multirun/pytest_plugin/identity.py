"""Identifies a test across processes, and across edits to its list of parameters.

pytest names a parameter that is not plain text or a number by its position, as in
`test_bot[golden3]`. Inserting a golden would then give every later test another's id. So each test
also gets a *lasting id*, in which a fingerprint of the parameter replaces its position:
`test_bot[golden~6d1318ff]`. The baseline stores that id, and a round finds its tests by it.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass
from itertools import islice
from typing import Any

import pytest

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import without_parameters
from deepeval_multirun.pytest_plugin.run_numbers import parameters_of, repeat_number

_LASTING_ID = pytest.StashKey[str]()
_XDIST_GROUP = re.compile(r"@[^\]:/]*$")
_MAX_LEAVES = 100
_MAX_LEAF_DEPTH = 4


@dataclass(frozen=True)
class TestIdentity:
    """All that is known about which test this is, in a form that can go to another process."""

    node_id: str
    path: str
    lasting_id: str
    is_numbered: bool
    """Whether the node id holds a parameter's position, and so may once have been another's."""
    question: str | None = None
    """A fingerprint of what its parameters ask, if they are goldens, test cases or plain data."""
    leaf_fingerprints: tuple[str, ...] = ()
    """For a numbered test, a fingerprint of each text and number inside its parameters."""
    repeat: int | None = None
    """Which of pytest-repeat's repeats it is."""

    @classmethod
    def of(cls, item: pytest.Item, node_id: str) -> TestIdentity:
        """Returns the item's identity. Call it before the test runs and can alter a parameter."""
        parameters = dict(sorted(parameters_of(item).items()))
        questions = [question for question in map(_question_in, parameters.values()) if question]
        is_numbered = _is_numbered(item)
        return cls(
            node_id=node_id,
            path=str(item.path),
            lasting_id=item.stash.get(_LASTING_ID, node_id),
            is_numbered=is_numbered,
            question=fingerprint("\n".join(questions)) if questions else None,
            leaf_fingerprints=_first_leaf_fingerprints(parameters) if is_numbered else (),
            repeat=repeat_number(item),
        )

    @property
    def id_without_repeat(self) -> str | None:
        """The lasting id without the "2-5" that pytest-repeat puts last. None if not a repeat."""
        if not self.repeat:
            return None
        return re.sub(rf"-?{self.repeat}-\d+\]$", "]", self.lasting_id).removesuffix("[]")


def without_xdist_group(node_id: str) -> str:
    """Returns the node id without the "@group" that xdist's loadgroup mode appends."""
    return _XDIST_GROUP.sub("", node_id)


def assign_lasting_ids(items: Sequence[pytest.Item]) -> dict[str, str]:
    """Gives the tests of one file or class their lasting ids, and returns those by node id.

    A parameter is named by what it asks. Parameters that ask the same are named by all that they
    hold, and tests whose parameters are equal in that too keep their node ids.
    """
    lasting_ids = {item.nodeid: item.nodeid for item in items}
    unassigned = list(items)
    for describe in (_describe_question, _describe_all_but_output):
        proposed_ids = {item: _id_with_fingerprints(item, describe) for item in unassigned}
        times_proposed = Counter(proposed_ids.values())
        unassigned = []
        for item, proposed_id in proposed_ids.items():
            if times_proposed[proposed_id] > 1:
                unassigned.append(item)
            else:
                item.stash[_LASTING_ID] = proposed_id
                lasting_ids[item.nodeid] = proposed_id
    return lasting_ids


def _id_with_fingerprints(item: pytest.Item, describe: Callable[[object], str | None]) -> str:
    """Returns the node id with a fingerprint of each numbered parameter's description."""
    node_id = item.nodeid
    for name, value in parameters_of(item).items():
        # Matches "golden3" in "[golden3]" and in "[a-golden3-b]".
        name_and_position = re.compile(rf"(?<=[\[-]){re.escape(name)}\d+(?=[\]-])")
        if name_and_position.search(node_id) and (description := describe(value)):
            node_id = name_and_position.sub(f"{name}~{fingerprint(description, 8)}", node_id)
    return node_id


def _describe_question(value: object) -> str | None:
    return _question_in(value) or _question_in(_attributes_of(value))


def _describe_all_but_output(value: object) -> str:
    attributes = _attributes_of(value) or {}
    others = {name: part for name, part in attributes.items() if name != "actual_output"}
    return " ".join(_first_leaf_fingerprints(others or value))


def _is_numbered(item: pytest.Item) -> bool:
    """Returns whether pytest numbered a parameter, or the user put its position in its id."""
    parameter_ids = item.name.removeprefix(without_parameters(item.name))
    positions = getattr(getattr(item, "callspec", None), "indices", {})
    for name, position in positions.items():
        numbered_by_pytest = rf"[\[-]{re.escape(name)}\d+"
        numbered_by_user = rf"\D0*({position}|{position + 1})"  # Counting from 0 or from 1.
        if re.search(rf"({numbered_by_pytest}|{numbered_by_user})\D", parameter_ids):
            return True
    return False


def _question_in(value: Any) -> str | None:
    """Returns the input or scenario of a golden or test case, or else plain data as JSON.

    Returns None for any other value, since only plain data reads the same in every session.
    """
    for name in ("input", "scenario"):
        text = getattr(value, name, None)
        if isinstance(text, str):
            return text
    with suppress(TypeError, ValueError):
        if is_dataclass(value) and not isinstance(value, type):
            value = asdict(value)
        if isinstance(value, dict | list | tuple):
            return json.dumps(value, sort_keys=True)
    return None


def _attributes_of(value: object) -> dict[str, object] | None:
    attributes = getattr(value, "__dict__", None)
    return attributes if attributes and isinstance(attributes, dict) else None


def _first_leaf_fingerprints(value: object) -> tuple[str, ...]:
    return tuple(islice(_leaf_fingerprints(value, path=""), _MAX_LEAVES))


def _leaf_fingerprints(value: object, path: str) -> Iterator[str]:
    """Yields a fingerprint of each text and number nested in the value, with the path to it."""
    if isinstance(value, str | int | float):
        yield fingerprint(f"{path} {value}", 8)
    elif path.count("/") < _MAX_LEAF_DEPTH:
        for name, part in _parts_of(value).items():
            yield from _leaf_fingerprints(part, f"{path}/{name}")


def _parts_of(value: object) -> dict[Any, object]:
    """Returns a sequence's items by index, a dict as it is, or an object's attributes."""
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    return _attributes_of(value) or {}
