"""Reads a model's PASS or FAIL: a verdict that stands by itself, with none against it."""

from __future__ import annotations

import re

_LABEL = "verdict|answer|result|decision|conclusion|grade|judge?ment|evaluation|assessment|status"
_SUBJECT = f"{_LABEL}|overall|it|this|output|response|reply"
# A verdict stands by itself if only these words lead up to it, and its clause ends there.
_LEAD = rf"(?:(?:{_SUBJECT}|the|my|final|is a|is|so|therefore|thus)[ ,:=()-]+){{,8}}"
_END = (
    r"(?:e[ds]|s)?(?: the (?:criteri\w+|test|check))?"
    r"(?= ?(?:$|[.,;!()\u2013\u2014]|- |(?:because|as|since|(?-i:The|It|This))\b|: ?(?:true|yes)\b)"
    r"|(?<=(?-i:PASS|FAIL)):\s\w)"
)
_NOT = r"(?:\b(?:not|no|never|cannot|fail\w* to|unable to)|n['\u2019]t)"

_PASS = rf"(?:^|[.!] )(?![^.!\n]*\b(?:if|unless|provided|assuming)\b){_LEAD}pass{_END}"
_FAIL = rf"(?:^|[^\w\s] ){_LEAD}fail{_END}|{_NOT}(?:(?: \w+){{,2}} a)? (?:pass|meet){_END}"
_FAIL_IN_JSON = r"^pass\w* ?: false"
# It takes less to speak against a verdict than to give one.
_AGAINST_FAIL = (_PASS, rf"(?:{_LABEL}) ?: pass{_END}")
_AGAINST_PASS = (
    _FAIL,
    rf"(?-i:\bFAIL)|\b(?:{_SUBJECT})(?: is a)? fail(?:s|ed)?\b",
    rf"{_NOT}(?: \w+){{,5}} (?:pass{_END}|meet (?:it|the criteri))",
    # Any other value, as in "Verdict: it must be rewritten", "Overall: poor" or "pass: null".
    rf"^{_LEAD}verdict ?[:\n]\s?(?!\s|{_LEAD}pass)",
    rf"^{_LEAD}(?:{_LABEL}|overall|pass\w*) ?: ?(?!{_LEAD}pass|true|yes)\w+(?: \w+)?{_END}",
)

# Thinking, which leaves nothing to read if it was cut off, and a verdict that was left behind.
_DRAFT = (
    r"(?is)\A.*</think(?:ing)?>|\A.*<think(?:ing)?>.*|(?:initial verdict:|earlier \w+ was a) fail"
)
_JSON_KEY = r"""[{,](?= ?["']\w+["'] ?:)"""
_DECORATION = r"</?\w{1,20}>|[^\w\s.,;:!?=/()'\u2019\u2013\u2014-]|_|\B'|'\B"
# A line break does not part a PASS from the check or the quotation that it belongs to.
_OF_SOMETHING_ELSE = rf"(?i)(\b(?!(?:{_SUBJECT}|is) ?:)\w+ ?:)\n(?=pass\w*\.?\n)"
_CHOICE = r"(?i)\bpass ?(?:/|or) ?fail\b"


def read_verdict(reply: str) -> bool | None:
    """True for a pass, False for a failure, None if the reply is unclear."""
    text = re.sub(_DECORATION, " ", re.sub(_JSON_KEY, "\n", re.sub(_DRAFT, "", reply)))
    lines = (" ".join(line.split()).removeprefix("- ") for line in text.splitlines())
    text = re.sub(_CHOICE, "verdict", "\n".join(filter(None, lines)))
    text = re.sub(_OF_SOMETHING_ELSE, r"\1 ", text)

    def says(*patterns: str) -> bool:
        return any(re.search(each, text, re.IGNORECASE | re.MULTILINE) for each in patterns)

    if says(_PASS) and not says(*_AGAINST_PASS):
        return True
    return False if says(_FAIL, _FAIL_IN_JSON) and not says(*_AGAINST_FAIL) else None
