"""Makes users' and judges' text safe to show and to store."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$|BEARER_TOKEN", re.IGNORECASE)
_SECRET_SHAPES = (
    r"\b(?:sk-|xai-|gsk_|AIza)[\w*-]{20,}",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    # A URL's user and password, but not its host and port with an address somewhere after them.
    r"""(?<=://)[^\s/:@"'<>]{0,99}:(?!\d{1,5}[,;?#&)\]}|])[^\s/"'<>]{1,199}(?=@)""",
)
# Shorter values are stand-ins such as "none", and hiding them would mangle ordinary words.
_SHORTEST_SECRET = 8
# Control characters but tab and newline, direction overrides, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def redactor(secrets: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that hides `secrets`, the environment's keys, and whatever looks like a key."""
    known = [*secrets, *(os.environ[name] for name in os.environ if _SECRET_NAME.search(name))]
    literals = [re.escape(secret) for secret in known if len(secret) >= _SHORTEST_SECRET]
    pattern = re.compile("|".join([*sorted(literals, key=len, reverse=True), *_SECRET_SHAPES]))
    return lambda text: pattern.sub("[hidden]", text)


def printable(text: str, limit: int) -> str:
    """At most about `limit` characters, with terminal escapes and the like spelled out."""
    if len(text) > limit:
        text = f"{text[:limit]}... ({len(text) - limit:,} more characters)"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    return printable(" ".join(text.split()), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], shown: int = 5) -> str:
    """Such as "a, b and 3 more"."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(one_line, names[:shown])) + more


def dollars(cost: float | None) -> str:
    if not cost:
        return "unknown" if cost is None else "$0"
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}" if cost >= 0.0001 else "under $0.0001"


def numbered(names: Iterable[str]) -> list[str]:
    """Makes the names distinct, as in "A" and "A #2"."""
    distinct: dict[str, None] = {}
    for name in names:
        key, number = name, 1
        while key in distinct:
            key = f"{name} #{(number := number + 1)}"
        distinct[key] = None
    return list(distinct)
