"""Who a test is, in a form that outlasts its process and edits to its list of parameters."""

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
from deepeval_multirun.core.ids import function_of
from deepeval_multirun.pytest_plugin.repeats import parameters, repeat_of

_LASTING_ID = pytest.StashKey[str]()
_XDIST_GROUP = re.compile(r"@[^\]:/]*$")
_MOST_TRAITS, _DEEPEST_TRAIT = 100, 4


@dataclass(frozen=True)
class TestIdentity:
    node_id: str
    path: str
    lasting_id: str
    numbered: bool
    """The node id has a parameter's place in it, so it may have been another's before an edit."""
    question: str | None = None
    """A fingerprint of what its parameters ask, if they are goldens, test cases or plain data."""
    traits: tuple[str, ...] = ()
    """A fingerprint of each text and number in its parameters, if it is numbered."""
    repeat: int | None = None
    """Which of pytest-repeat's repeats it is."""

    @classmethod
    def of(cls, item: pytest.Item, node_id: str) -> TestIdentity:
        """Must be taken before the test runs, since a test may change its parameters."""
        values = dict(sorted(parameters(item).items()))
        asked = [question for question in map(_question, values.values()) if question]
        numbered = _is_numbered(item)
        traits = islice(_traits(values, ""), _MOST_TRAITS) if numbered else ()
        return cls(
            node_id=node_id,
            path=str(item.path),
            lasting_id=item.stash.get(_LASTING_ID, node_id),
            numbered=numbered,
            question=fingerprint("\n".join(asked)) if asked else None,
            traits=tuple(traits),
            repeat=repeat_of(item),
        )

    @property
    def unrepeated_id(self) -> str | None:
        """The lasting id without the "2-5" that pytest-repeat puts last, if it is a repeat."""
        if not self.repeat:
            return None
        return re.sub(rf"-?{self.repeat}-\d+\]$", "]", self.lasting_id).removesuffix("[]")


def give_lasting_ids(items: Sequence[pytest.Item]) -> dict[str, str]:
    """Gives the tests of one file or class their lasting ids, and returns those by node id.

    In a lasting id, a parameter that pytest only numbered is named by what it asks. So
    `test_bot[golden3]` is `test_bot[golden~6d1318ff]` wherever that golden is in its list. Goldens
    that ask the same are named by all that they hold, and true twins keep their numbers.
    """
    lasting = {item.nodeid: item.nodeid for item in items}
    unnamed = items
    for describe in (_what_it_asks, _all_but_its_output):
        ids = {item: _named_by(describe, item) for item in unnamed}
        times = Counter(ids.values())
        unnamed = [item for item, id in ids.items() if times[id] > 1]
        for item in ids.keys() - unnamed:
            item.stash[_LASTING_ID] = lasting[item.nodeid] = ids[item]
    return lasting


def _named_by(describe: Callable[[object], str | None], item: pytest.Item) -> str:
    node_id = item.nodeid
    for name, value in parameters(item).items():
        by_place = re.compile(rf"(?<=[\[-]){re.escape(name)}\d+(?=[\]-])")
        if by_place.search(node_id) and (description := describe(value)):
            node_id = by_place.sub(f"{name}~{fingerprint(description, 8)}", node_id)
    return node_id


def _what_it_asks(value: object) -> str | None:
    return _question(value) or _question(_fields(value))


def _all_but_its_output(value: object) -> str:
    given = {name: part for name, part in (_fields(value) or {}).items() if name != "actual_output"}
    return " ".join(islice(_traits(given or value, ""), _MOST_TRAITS))


def without_group(node_id: str) -> str:
    """Takes off the "@group" that xdist's loadgroup mode appends."""
    return _XDIST_GROUP.sub("", node_id)


def _is_numbered(item: pytest.Item) -> bool:
    """Whether pytest numbered a parameter, or its user gave it an id with its place in it."""
    ids = item.name.removeprefix(function_of(item.name))
    for name, index in getattr(getattr(item, "callspec", None), "indices", {}).items():
        by_pytest, by_user = rf"[\[-]{re.escape(name)}\d+", rf"\D0*({index}|{index + 1})"
        if re.search(rf"({by_pytest}|{by_user})\D", ids):
            return True
    return False


def _question(value: Any) -> str | None:
    for name in ("input", "scenario"):
        if isinstance(text := getattr(value, name, None), str):
            return text
    with suppress(TypeError, ValueError):  # Only plain data reads the same in every run.
        if is_dataclass(value) and not isinstance(value, type):
            value = asdict(value)
        if isinstance(value, dict | list | tuple):
            return json.dumps(value, sort_keys=True)
    return None


def _fields(value: object) -> dict[str, object] | None:
    fields = getattr(value, "__dict__", None)
    return fields if fields and isinstance(fields, dict) else None


def _traits(value: object, path: str) -> Iterator[str]:
    if isinstance(value, str | int | float):
        yield fingerprint(f"{path} {value}", 8)
    elif path.count("/") < _DEEPEST_TRAIT:
        parts = dict(enumerate(value)) if isinstance(value, list | tuple) else value
        for name, part in (parts if isinstance(parts, dict) else _fields(value) or {}).items():
            yield from _traits(part, f"{path}/{name}")
