"""Who a test is, in a form that outlasts its process and edits to its list of parameters."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

import pytest

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.pytest_plugin.repeats import parameters, repeat_of


@dataclass(frozen=True)
class TestIdentity:
    node_id: str
    path: str
    lasting_id: str
    """The node id, in which a parameter that pytest only numbered is named by what it asks.

    So `test_bot[golden3]` is `test_bot[golden~6d1318ff]` wherever that golden is in its list.
    """
    numbered: bool
    """The node id has a parameter's place in it, so it may have been another's before an edit."""
    question: str | None = None
    """A fingerprint of what its parameters ask, if they are goldens, test cases or plain data."""
    repeat: int | None = None
    """Which of pytest-repeat's repeats it is."""

    @classmethod
    def of(cls, item: pytest.Item, node_id: str) -> TestIdentity:
        """Must be taken before the test runs, since a test may change its parameters."""
        lasting_id = node_id
        questions = {name: _question(value) for name, value in sorted(parameters(item).items())}
        asked = {name: question for name, question in questions.items() if question}
        for name, question in asked.items():
            by_place = rf"(?<=[\[-]){re.escape(name)}\d+(?=[\]-])"
            lasting_id = re.sub(by_place, f"{name}~{fingerprint(question, 8)}", lasting_id)
        return cls(
            node_id=node_id,
            path=str(item.path),
            lasting_id=lasting_id,
            numbered=_is_numbered(item),
            question=fingerprint("\n".join(asked.values())) if asked else None,
            repeat=repeat_of(item),
        )


def _is_numbered(item: pytest.Item) -> bool:
    """Whether pytest numbered a parameter, or its user gave it an id that ends in its place."""
    indices = getattr(getattr(item, "callspec", None), "indices", {})
    for name, index in indices.items():
        by_pytest, by_user = rf"[\[-]{re.escape(name)}\d+", rf"\D({index}|{index + 1})"
        if re.search(rf"({by_pytest}|{by_user})[\]-]", item.name):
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
