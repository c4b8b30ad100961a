"""Knows keys and passwords by their names and shapes, and hides them.

A name means different things in an environment, in a judge's options and in a case's data, so each
has its own pattern.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

HIDDEN = "[hidden]"

SECRET_OPTION = re.compile(
    r"api.?key|secret|password|credential|authorization|^_?(key|token)$"
    r"|(access|auth|session|bearer|api|ad).(token|key)",
    re.IGNORECASE,
)
"""An option of a metric or a judge that might be a secret. Baselines depend on what it matches."""

_SECRET_FIELD = re.compile(
    r"((api|access|private|secret).?keys?|secrets?|passw(or)?d\w*|credentials?|authorization"
    r"|cookies?|(^|access|api|auth|bearer|id|refresh|session).?token)\W*$",
    re.IGNORECASE,
)
"""A field of a case's data that is hidden. A bare "key" or "page_token" is ordinary data there."""

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$|BEARER_TOKEN", re.IGNORECASE)
_SECRET_SHAPES = (
    r"\b(?:sk-|xai-|gsk_|AIza)[\w*-]{20,}",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    # A URL's user and password, but not its host and port with an address somewhere after them.
    r"""(?<=://)[^\s/:@"'<>]{0,99}:(?!\d{1,5}[,;?#&)\]}|])[^\s/"'<>]{1,199}(?=@)""",
)
# Shorter values are stand-ins such as "none", and hiding them would mangle ordinary words.
_SHORTEST_SECRET = 8


def redactor(secrets: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that hides `secrets`, the environment's keys, and whatever looks like a key."""
    known = [*secrets, *(os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name))]
    literals = [re.escape(secret) for secret in known if len(secret) >= _SHORTEST_SECRET]
    pattern = re.compile("|".join([*sorted(literals, key=len, reverse=True), *_SECRET_SHAPES]))
    return lambda text: pattern.sub(HIDDEN, text)


def with_secret_fields_hidden(data: Any) -> Any:
    """Hides what stands under a secret's name, in a dictionary or in a pair such as a header.

    It looks at this level alone, and gives back the very same object if there is nothing to hide.
    """
    if isinstance(data, dict) and any(_is_secret(*field) for field in data.items()):
        return {name: HIDDEN if _is_secret(name, value) else value for name, value in data.items()}
    if isinstance(data, list | tuple) and len(data) == 2 and _is_secret(*data):
        return [data[0], HIDDEN]
    return data


def _is_secret(name: object, value: object) -> bool:
    could_be_one = value is not None and not isinstance(value, bool)
    return could_be_one and isinstance(name, str) and bool(_SECRET_FIELD.search(name))
