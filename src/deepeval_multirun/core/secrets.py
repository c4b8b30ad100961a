"""Recognises API keys and passwords by their names and shapes, and hides them.

The same name can be a secret in one place and ordinary data in another. So there is one pattern for
a judge's options, one for a test case's data, and one for environment variables.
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
"""Matches the name of a metric's or a judge's option that might hold a secret.

Such options are left out of fingerprints, so a change here would change what baselines store.
"""

_SECRET_FIELD = re.compile(
    r"((api|access|private|secret).?keys?|secrets?|passw(or)?d\w*|credentials?|authorization"
    r"|cookies?|(^|access|api|auth|bearer|id|refresh|session).?token)\W*$",
    re.IGNORECASE,
)
"""Matches the name of a secret in a test case's data, where "key" and "page_token" are not one."""

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$|BEARER_TOKEN", re.IGNORECASE)
"""Matches the name of an environment variable that holds a secret."""

_SECRET_SHAPES = (
    # An API key that starts with a well-known provider's prefix.
    r"\b(?:sk-|xai-|gsk_|AIza)[\w*-]{20,}",
    # The token in an Authorization header.
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    # The "user:password" in a URL, but not a "host:port" with an email address somewhere after it.
    r"""(?<=://)[^\s/:@"'<>]{0,99}:(?!\d{1,5}[,;?#&)\]}|])[^\s/"'<>]{1,199}(?=@)""",
)

# Shorter values are placeholders such as "none", and hiding them would mangle ordinary words.
_MIN_SECRET_LENGTH = 8


def redactor(secrets: Iterable[str] = ()) -> Callable[[str], str]:
    """Returns a function that hides the secrets in a text.

    It hides `secrets`, the values of secret environment variables, and anything shaped like a key.
    """
    from_environment = [os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)]
    known = [*secrets, *from_environment]
    literals = [re.escape(secret) for secret in known if len(secret) >= _MIN_SECRET_LENGTH]
    # The longest comes first, so that a secret which starts with another is hidden whole.
    literals.sort(key=len, reverse=True)
    pattern = re.compile("|".join([*literals, *_SECRET_SHAPES]))
    return lambda text: pattern.sub(HIDDEN, text)


def with_secret_fields_hidden(data: Any) -> Any:
    """Hides the values that have a secret's name, in a dictionary or in a (name, value) pair.

    It does not look inside nested values. If there is nothing to hide it returns `data` itself, so
    callers can tell with `is`.
    """
    if isinstance(data, dict) and any(_is_secret(name, value) for name, value in data.items()):
        return {name: HIDDEN if _is_secret(name, value) else value for name, value in data.items()}
    if isinstance(data, list | tuple) and len(data) == 2:
        name, value = data
        if _is_secret(name, value):
            return [name, HIDDEN]
    return data


def _is_secret(name: object, value: object) -> bool:
    if value is None or isinstance(value, bool):
        return False
    return isinstance(name, str) and bool(_SECRET_FIELD.search(name))
