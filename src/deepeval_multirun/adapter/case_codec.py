"""Turns a test case into JSON for the results file, and back into an equal case.

Only DeepEval's own classes and a few of Python's are ever made from a file. A case that holds any
other object is stored as far as reports need it, and its `loss` says why it cannot be rebuilt.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Set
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
from deepeval_multirun.core.stored_case import TYPE_KEY, Loss, StoredCase, field_as_text

FIELD_LIMIT = 50_000
"""The most characters that a record keeps of each field other than the input and the output."""

_KEPT_IN_THE_RECORD = ("input", "actual_output")
_MAX_DEPTH = 50
_MAX_INTEGER = 10**100
# Each of these is stored as {"$type": its name, "value": its text}.
_TYPES_STORED_AS_TEXT = {
    datetime: "datetime",
    date: "date",
    Decimal: "Decimal",
    UUID: "UUID",
    type(Path()): "Path",
    float: "float",  # Only for infinity and NaN, which JSON lacks.
}
# What rebuilds an object from its "value", by the name in its "$type".
_CONSTRUCTORS: dict[str, Callable[[Any], object]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
    "Path": Path,
    "float": float,
    "tuple": tuple,
    "set": set,
    "dict": dict,
}


class _NotStorableError(Exception):
    """The value could not be rebuilt from JSON."""


def to_stored(
    case: Case,
    redact: Callable[[str], str],
    also_read: Set[str],
    fallback_texts: Mapping[str, Callable[[], str]],
) -> StoredCase:
    """Encodes a test case, with its secrets hidden.

    `fallback_texts` has a function for each field that reports show. If the field cannot be stored
    exactly, the text that this function returns is stored in its place.
    """
    encoder = _Encoder(redact)
    fields = {}
    for name, value in _constructor_arguments(case).items():
        try:
            encoded = encoder.encode_field(value)
        except _NotStorableError:
            encoder.loss = "object"
        else:
            if name in _KEPT_IN_THE_RECORD:  # It was encoded only to find secrets and pictures.
                continue
            if len(field_as_text(encoded)) <= FIELD_LIMIT:
                fields[name] = encoded
                continue
            encoder.loss = "cut"
        if name in fallback_texts:
            fields[name] = fallback_texts[name]()

    if type(case) not in (LLMTestCase, ConversationalTestCase):
        encoder.loss = "object"
    simple_private = {}
    for name, value in internals.private_attributes(case).items():
        if isinstance(value, str | int):
            simple_private[name] = value
        elif value:  # The only other private attributes are those of a trace.
            encoder.loss = "trace"
    if "trace" in fallback_texts:
        fields["trace"] = fallback_texts["trace"]()
    return StoredCase(
        kind="LLMTestCase" if isinstance(case, LLMTestCase) else "ConversationalTestCase",
        fields=fields,
        private=simple_private or None,
        also_read=tuple(sorted(also_read)) or None,
        pictures=encoder.pictures or None,
        loss=encoder.loss,
    )


def from_stored(stored: StoredCase, input: str | None, output: str | None) -> Case:
    """Rebuilds a test case. Raises whatever DeepEval raises for fields that it does not accept."""
    fields = _decode(stored.fields)
    case: Case
    if stored.kind == "LLMTestCase":
        case = LLMTestCase(input=str(input), actual_output=output, **fields)
    else:
        case = ConversationalTestCase(**fields)
    private = internals.private_attributes(case)
    for name, value in (stored.private or {}).items():
        if name in private:
            private[name] = value
    return case


class _Encoder:
    """Encodes the fields of one case, and notes its pictures and what was lost."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self.pictures: dict[str, str] = {}
        self.loss: Loss | None = None

    def encode_field(self, value: Any, depth: int = 0) -> Any:
        """Encodes a field of a case or of one of its parts. Raises _NotStorableError."""
        # `_encode` might take two tags, or two passages of context, for a secret's name and value.
        if isinstance(value, list):
            return self._encode_items(value, depth)
        return self._encode(value, depth)

    def _encode_items(self, items: Iterable[object], depth: int) -> list[Any]:
        return [self._encode(item, depth + 1) for item in items]

    def _encode(self, value: Any, depth: int) -> Any:
        without_secrets = with_secret_fields_hidden(value)
        if without_secrets is not value:
            value = without_secrets
            self.loss = "hidden"
        if depth > _MAX_DEPTH or isinstance(value, Enum):
            raise _NotStorableError

        cls = type(value)
        if isinstance(value, str):
            return self._encode_text(value)
        if value is None or (cls in (bool, int) and abs(value) < _MAX_INTEGER):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        if isinstance(value, list):
            return self._encode_items(value, depth)
        if isinstance(value, dict):
            return self._encode_dict(value, depth)
        if cls in (tuple, set):
            return {TYPE_KEY: cls.__name__, "value": self._encode_items(value, depth)}
        if cls in _TYPES_STORED_AS_TEXT:
            return {TYPE_KEY: _TYPES_STORED_AS_TEXT[cls], "value": self._hide_secrets(str(value))}
        return self._encode_part_of_case(value, depth)

    def _encode_dict(self, mapping: dict[Any, Any], depth: int) -> dict[str, Any]:
        """Encodes a dict as a JSON object if its keys allow that, or else as a list of pairs."""
        if all(isinstance(key, str) for key in mapping) and TYPE_KEY not in mapping:
            keys = self._encode_items(mapping, depth)
            values = self._encode_items(mapping.values(), depth)
            return dict(zip(keys, values, strict=True))
        pairs = [[key, value] for key, value in mapping.items()]
        return {TYPE_KEY: "dict", "value": self._encode_items(pairs, depth)}

    def _encode_part_of_case(self, part: object, depth: int) -> dict[str, Any]:
        """Encodes one of DeepEval's objects, such as a Turn or a ToolCall."""
        class_name = _stored_name_of(type(part))
        if class_name is None:
            raise _NotStorableError
        encoded = {TYPE_KEY: class_name}
        for name, value in _constructor_arguments(part).items():
            encoded[name] = self.encode_field(value, depth + 1)
        return encoded

    def _encode_text(self, text: str) -> str:
        for picture_id, url in internals.pictures_in(text).items():
            self.pictures[picture_id] = self._hide_secrets(url)
        return self._hide_secrets(text)

    def _hide_secrets(self, text: str) -> str:
        redacted = self._redact(text)
        if redacted != text:
            self.loss = "hidden"
        return redacted


def _decode(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return [_decode(item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    fields = {name: _decode(value) for name, value in encoded.items() if name != TYPE_KEY}
    if TYPE_KEY not in encoded:
        return fields
    type_name = encoded[TYPE_KEY]
    if type_name in _CONSTRUCTORS:
        return _CONSTRUCTORS[type_name](fields["value"])
    return _class_named(type_name)(**fields)


def _stored_name_of(cls: type) -> str | None:
    """Returns the name that a file has for a part of a case, or None for any other class."""
    name = f"mcp.{cls.__name__}" if cls.__module__.startswith("mcp") else cls.__name__
    try:
        return name if _class_named(name) is cls else None
    except (ImportError, ValueError):
        return None


@cache
def _class_named(name: str) -> type:
    """Returns the class with a stored name such as "Turn" or "mcp.Tool", or raises ValueError.

    It looks only among the data classes of DeepEval's cases and of the MCP calls in them, so that a
    file cannot have any other code run.
    """
    package, _, class_name = name.rpartition(".")
    if package:
        module = "mcp.types"
    else:
        module = internals.UNEXPORTED_CASE_PARTS.get(name, "deepeval.test_case")
    cls = getattr(import_module(module), class_name, None)
    if isinstance(cls, type) and (issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls)):
        return cls
    raise ValueError(f"{name} is no part of a test case")


def _constructor_arguments(part: Any) -> dict[str, Any]:
    """Returns the arguments that make a case, or a part of one, except those at their default."""
    if isinstance(part, BaseModel):
        defaults = {name: field.default for name, field in type(part).model_fields.items()}
    else:
        defaults = {field.name: field.default for field in dataclasses.fields(part) if field.init}
    arguments = {}
    for name, default in defaults.items():
        value = getattr(part, name)
        if value is default:
            continue
        # The class rebuilds an enum or a URL from its text.
        if isinstance(default, Enum) or isinstance(value, AnyUrl):
            value = getattr(value, "value", str(value))
        arguments[name] = value
    if arguments.get("url"):  # Audio reads its file again, which keeps the results small.
        arguments.pop("dataBase64", None)
    return arguments
