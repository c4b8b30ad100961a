"""Converts records, and the other dataclasses that are stored, to and from plain JSON values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.stats.rules import Outcome

T = TypeVar("T")

# Secrets are hidden only in these fields. An id or a name that was changed would no longer match
# another run's, and a changed enum value could not be read back.
_FREE_TEXT_FIELDS = {
    "criteria",
    "error",
    "fields",
    "input",
    "last_error",
    "note",
    "notes",
    "output",
    "pictures",
    "reason",
    "shown",
    "text",
    "why",
}

# Building a validator is slow, so each type's is cached.
_validator_for: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class NewerVersionError(Exception):
    """A later release wrote the file, which is not damaged.

    The message has no subject, so that the caller can put the file's name before it.
    """


def to_plain(value: object) -> Any:
    """Returns a value as plain JSON values, with the secrets in its free text hidden.

    The fields of a dataclass that are None are left out.
    """
    redact = redactor()

    def convert(value: object, is_free_text: bool) -> Any:
        if isinstance(value, Outcome):
            return value.value
        if isinstance(value, str):
            return redact(value) if is_free_text else value
        if isinstance(value, tuple | list):
            return [convert(item, is_free_text) for item in value]
        if isinstance(value, dict):
            return {name: convert(item, is_free_text) for name, item in value.items()}
        if is_dataclass(value):
            plain = {}
            for field in fields(value):
                item = getattr(value, field.name)
                if item is not None:
                    plain[field.name] = convert(item, field.name in _FREE_TEXT_FIELDS)
            return plain
        return value

    return convert(value, is_free_text=False)


def from_plain(kind: type[T], plain: object) -> T:
    """Builds a `kind` from plain JSON values, or raises a ValueError that names a bad field."""
    try:
        value: T = _validator_for(kind).validate_python(plain)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(str(part) for part in first_error["loc"])
        problem = first_error["msg"].removeprefix("Value error, ").rstrip(".")
        raise ValueError(one_line(f"{location}: {problem}" if location else problem)) from None
    return value


def check_version(version: object, newest: int) -> None:
    """Raises a ValueError for a malformed version, and a NewerVersionError for one too new."""
    if type(version) is not int or version < 1:  # `isinstance` would accept a bool.
        raise ValueError(f'"version" is {one_line(repr(version))}, not a format version')
    if version > newest:
        raise NewerVersionError(
            f"has format version {version}, newer than the version {newest} that this release "
            "reads. Upgrade deepeval-multirun."
        )
