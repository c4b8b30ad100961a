"""Turns a test case into JSON, and back into an equal case.

Only DeepEval's own classes and a few of Python's are made from a file. A case that holds any other
object is kept as far as reports need it, and is marked as one that cannot be made again.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import UUID

from deepeval.test_case import ConversationalTestCase, LLMTestCase
from pydantic import AnyUrl, BaseModel

from deepeval_multirun.adapter import Case, internals
from deepeval_multirun.core.secrets import with_secret_fields_hidden
from deepeval_multirun.core.stored_case import TYPE, Loss, StoredCase, as_shown

FIELD_LIMIT = 50_000
"""The characters that a record keeps of each field beside the input and the output."""
IN_THE_RECORD = ("input", "actual_output")

_DEEPEST = 50
_LONGEST_NUMBER = 10**100
# Each of these is stored as {"$type": its name, "value": its text or its items}.
_KEPT_AS_TEXT = {
    datetime: "datetime",
    date: "date",
    Decimal: "Decimal",
    UUID: "UUID",
    type(Path()): "Path",
    float: "float",  # Only for infinity and NaN, which JSON lacks.
}
_FROM_VALUE: dict[str, Callable[[Any], object]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    **{kind.__name__: kind for kind in (Decimal, UUID, Path, float, tuple, set, dict)},
}


class _NotStorableError(Exception):
    """The value could not be made again from JSON."""


def to_stored(
    case: Case,
    redact: Callable[[str], str],
    also_read: Set[str],
    as_text: Mapping[str, Callable[[], str]],
) -> StoredCase:
    """`as_text` gives the text of each field that reports show, for one that cannot be kept."""
    encoder, fields = _Encoder(redact), {}
    for name, value in _fields_of(case).items():
        try:
            stored = encoder.encode_field(value)
        except _NotStorableError:
            encoder.loss = "object"
        else:
            if name in IN_THE_RECORD:
                continue
            if len(as_shown(stored)) <= FIELD_LIMIT:
                fields[name] = stored
                continue
            encoder.loss = "cut"
        if name in as_text:
            fields[name] = as_text[name]()

    private = internals.private_attributes(case)
    marks = {name: value for name, value in private.items() if isinstance(value, str | int)}
    if type(case) not in (LLMTestCase, ConversationalTestCase):
        encoder.loss = "object"
    if any(private[name] for name in private.keys() - marks.keys()):  # Only a trace is no mark.
        encoder.loss = "trace"
    if "trace" in as_text:
        fields["trace"] = as_text["trace"]()
    return StoredCase(
        kind="LLMTestCase" if isinstance(case, LLMTestCase) else "ConversationalTestCase",
        fields=fields,
        private=marks or None,
        also_read=tuple(sorted(also_read)) or None,
        pictures=encoder.pictures or None,
        loss=encoder.loss,
    )


def from_stored(stored: StoredCase, input: str | None, output: str | None) -> Case:
    """Raises whatever DeepEval does for fields that it will not take."""
    fields = _decode(stored.fields)
    case: Case
    if stored.kind == "LLMTestCase":
        case = LLMTestCase(input=str(input), actual_output=output, **fields)
    else:
        case = ConversationalTestCase(**fields)
    private = internals.private_attributes(case)
    private.update({name: v for name, v in (stored.private or {}).items() if name in private})
    return case


class _Encoder:
    """Encodes the fields of one case, and notes its pictures and what was lost."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self.pictures: dict[str, str] = {}
        self.loss: Loss | None = None

    def encode_field(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, list):  # Two tags, or two passages of context, are no name and value.
            return [self._encode(each, depth + 1) for each in value]
        return self._encode(value, depth)

    def _encode(self, value: Any, depth: int) -> Any:
        def items(values: Any) -> list[Any]:
            return [self._encode(each, depth + 1) for each in values]

        if (hidden := with_secret_fields_hidden(value)) is not value:
            value, self.loss = hidden, "hidden"
        kind = type(value)
        if depth > _DEEPEST or isinstance(value, Enum):
            raise _NotStorableError
        if isinstance(value, str):
            return self._text(value)
        if value is None or (kind in (bool, int) and abs(value) < _LONGEST_NUMBER):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        if isinstance(value, list):
            return items(value)
        if isinstance(value, dict):
            if all(isinstance(name, str) for name in value) and TYPE not in value:
                return dict(zip(items(value), items(value.values()), strict=True))
            return {TYPE: "dict", "value": items(map(list, value.items()))}
        if kind in (tuple, set):
            return {TYPE: kind.__name__, "value": items(value)}
        if kind in _KEPT_AS_TEXT:
            return {TYPE: _KEPT_AS_TEXT[kind], "value": self._hidden(str(value))}
        if name := _name_of(kind):
            fields = _fields_of(value).items()
            return {TYPE: name} | {key: self.encode_field(each, depth + 1) for key, each in fields}
        raise _NotStorableError

    def _text(self, text: str) -> str:
        self.pictures |= {id: self._hidden(url) for id, url in internals.pictures_in(text).items()}
        return self._hidden(text)

    def _hidden(self, text: str) -> str:
        if (hidden := self._redact(text)) != text:
            self.loss = "hidden"
        return hidden


def _decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [_decode(each) for each in stored]
    if not isinstance(stored, dict):
        return stored
    fields = {name: _decode(each) for name, each in stored.items() if name != TYPE}
    if TYPE not in stored:
        return fields
    if stored[TYPE] in _FROM_VALUE:
        return _FROM_VALUE[stored[TYPE]](fields["value"])
    return _class_named(stored[TYPE])(**fields)


def _name_of(kind: type) -> str | None:
    """The name that a file has for a part of a case, such as "Turn". None for any other class."""
    name = f"mcp.{kind.__name__}" if kind.__module__.startswith("mcp") else kind.__name__
    with suppress(ImportError, ValueError):
        return name if _class_named(name) is kind else None
    return None


@cache
def _class_named(name: str) -> type:
    """Looks only among the data classes of DeepEval's cases, and of the MCP calls in them."""
    package, _, plain = name.rpartition(".")
    module = "mcp.types" if package else internals.HOMES.get(name, "deepeval.test_case")
    found = getattr(import_module(module), plain, None)
    if isinstance(found, type) and (
        issubclass(found, BaseModel) or dataclasses.is_dataclass(found)
    ):
        return found
    raise ValueError(f"{name} is no part of a test case")


def _fields_of(part: Any) -> dict[str, Any]:
    """The arguments that make a case, or a part of one, without those that have their default."""
    if isinstance(part, BaseModel):
        defaults = {name: field.default for name, field in type(part).model_fields.items()}
    else:
        defaults = {field.name: field.default for field in dataclasses.fields(part) if field.init}
    fields = {}
    for name, default in defaults.items():
        if (value := getattr(part, name)) is not default:
            fields[name] = value
            # The class makes these again from their text.
            if isinstance(default, Enum) or isinstance(value, AnyUrl):
                fields[name] = getattr(value, "value", str(value))
    if fields.get("url"):  # Audio reads its file again, which keeps the results small.
        fields.pop("dataBase64", None)
    return fields
