"""Records to and from plain JSON values."""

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

# Ids, names and enums are left alone: changed, they would pair with nothing or not be read back.
_FREE_TEXT = {"input", "output", "shown", "reason", "error", "last_error", "note", "notes", "text"}
_FREE_TEXT |= {"criteria", "why", "fields", "pictures"}

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_plain(value: object) -> Any:
    """Without the fields that are None, and with any key in free text hidden."""
    redact = redactor()

    def plain(value: object, text: bool) -> Any:
        if isinstance(value, Outcome):
            return value.value
        if isinstance(value, str):
            return redact(value) if text else value
        if isinstance(value, tuple | list):
            return [plain(each, text) for each in value]
        if isinstance(value, dict):
            return {name: plain(each, text) for name, each in value.items()}
        if is_dataclass(value):
            named = ((field.name, getattr(value, field.name)) for field in fields(value))
            return {name: plain(v, name in _FREE_TEXT) for name, v in named if v is not None}
        return value

    return plain(value, False)


def from_plain(kind: type[T], plain: object) -> T:
    """Raises a ValueError that names the first field at fault."""
    try:
        value: T = _adapter(kind).validate_python(plain)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise ValueError(one_line(f"{where}: {problem}" if where else problem)) from None
    return value


def check_version(version: object, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f'"version" is {one_line(repr(version))}, not a format version')
    if version > newest:
        raise NewerVersionError(
            f"has format version {version}, newer than the version {newest} that this release "
            "reads. Upgrade deepeval-multirun."
        )


class NewerVersionError(Exception):
    """The file is not damaged; a later release wrote it."""
