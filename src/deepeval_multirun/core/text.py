"""Makes users' and judges' text safe to show, and words counts and prices."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

# Control characters but tab and newline, direction overrides, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Matches up to the backslash's place. GitHub obeys "::name" at the start of a line, even after
# spaces, and "##[name]" anywhere; Azure Pipelines "##vso[", and TeamCity "##teamcity[".
_CI_COMMAND = re.compile(r"^[^\S\n]*(?=::)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str, limit: int) -> str:
    """At most about `limit` characters, with terminal escapes and the like spelled out."""
    if len(text) > limit:
        text = f"{text[:limit]}... ({len(text) - limit:,} more characters)"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def for_terminal(text: str, limit: int) -> str:
    """Like `printable`, and with a backslash in whatever a CI service would obey in its log."""
    return _CI_COMMAND.sub(r"\g<0>\\", printable(text, limit))


def one_line(text: str, limit: int = 300) -> str:
    return for_terminal(" ".join(text.split()), limit)


def shortened(text: str, limit: int) -> str:
    """Leaves out the middle of a long text, since an input often ends with its question."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2].rstrip()} [...] {text[-(limit // 2) :].lstrip()}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], shown: int = 5) -> str:
    """Such as "a, b and 3 more"."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(one_line, names[:shown])) + more


def dollars(cost: float | None) -> str:
    """A price, with digits enough to compare what two cheap judges take for one output."""
    if not cost:
        return "unknown" if cost is None else "$0"
    if cost < 0.000001:
        return "under $0.000001"
    decimals = 2 if cost >= 1 else 4 if cost >= 0.001 else 6
    return f"${cost:,.{decimals}f}"


def dollars_spent(known: float | None, unpriced_requests: int) -> str:
    """The sum of the costs that are known, which is not all if some requests have no price."""
    if unpriced_requests:
        return f"at least {dollars(known)}" if known else dollars(None)
    return dollars(known)


def numbered(names: Iterable[str]) -> list[str]:
    """Makes the names distinct, as in "A" and "A #2"."""
    distinct: dict[str, None] = {}
    for name in names:
        key, number = name, 1
        while key in distinct:
            key = f"{name} #{(number := number + 1)}"
        distinct[key] = None
    return list(distinct)
