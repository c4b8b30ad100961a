"""Formats text for messages and reports.

Text from users, applications and judges is untrusted: printed as it is, it could control a terminal
or a CI service. The first functions here make it safe. The others format counts, lists and prices.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile(
    "["
    "\x00-\x08\x0b-\x1f\x7f-\x9f"  # Control characters, except tab and newline.
    "\u202a-\u202e\u2066-\u2069"  # Overrides of the writing direction.
    "\ud800-\udfff\ufffe\uffff"  # What UTF-8 or XML cannot hold.
    "]"
)
# GitHub Actions obeys "::name" at the start of a line, even after spaces, and "##[name]" anywhere.
# Azure Pipelines obeys "##vso[", and TeamCity "##teamcity[". A match ends at the place where a
# backslash disarms the command.
_CI_COMMAND = re.compile(r"^[^\S\n]*(?=::)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str, limit: int) -> str:
    """Cuts the text after `limit` characters, and spells out its control characters as escapes."""
    if len(text) > limit:
        text = f"{text[:limit]}... ({len(text) - limit:,} more characters)"
    return _UNPRINTABLE.sub(_as_escape, text.replace("\r\n", "\n"))


def _as_escape(character: re.Match[str]) -> str:
    return ascii(character[0]).strip("'")


def for_terminal(text: str, limit: int) -> str:
    """Makes the text `printable`, and disarms any command that a CI service would obey in a log."""
    return _CI_COMMAND.sub(r"\g<0>\\", printable(text, limit))


def one_line(text: str, limit: int = 300) -> str:
    """Returns the text on a single line that is safe to print."""
    return for_terminal(" ".join(text.split()), limit)


def shortened(text: str, limit: int) -> str:
    """Leaves out the middle of a long text. The end stays, as it often holds the question."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half].rstrip()} [...] {text[-half:].lstrip()}"


def plural(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 case" or "1,200 cases"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def list_first_few(names: Sequence[str], shown: int = 5) -> str:
    """Lists the first few names and counts the rest, as in "a, b and 3 more"."""
    listed = ", ".join(one_line(name) for name in names[:shown])
    if len(names) > shown:
        return f"{listed} and {len(names) - shown:,} more"
    return listed


def dollars(cost: float | None) -> str:
    """Formats a price, with enough digits to compare two cheap judges on one output."""
    if cost is None:
        return "unknown"
    if cost == 0:
        return "$0"
    if cost < 0.000001:
        return "under $0.000001"
    if cost >= 1:
        return f"${cost:,.2f}"
    if cost >= 0.001:
        return f"${cost:.4f}"
    return f"${cost:.6f}"


def dollars_spent(known: float | None, unpriced_requests: int) -> str:
    """Formats the sum of the `known` costs, as a lower bound if some requests have no price."""
    if not unpriced_requests:
        return dollars(known)
    return f"at least {dollars(known)}" if known else dollars(None)


def numbered_if_repeated(names: Iterable[str]) -> list[str]:
    """Makes the names distinct by numbering those that repeat, as in "A" and "A #2"."""
    distinct_names = []
    taken = set()
    for name in names:
        candidate = name
        number = 1
        while candidate in taken:
            number += 1
            candidate = f"{name} #{number}"
        taken.add(candidate)
        distinct_names.append(candidate)
    return distinct_names
