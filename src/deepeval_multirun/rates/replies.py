"""Reads PASS or FAIL from a model's reply. In doubt it reads nothing, and never a pass."""

from __future__ import annotations

import re

_NEGATION = (
    r"(?:\b(?:not|no|never|cannot|without|hardly|fails? to|failed to|unable to)|n['\u2019]t)"
)
_WORD = r"(?P<negated>(?:does |did )?(?:not|no) (?:an? )?)?(?P<word>pass|fail)(?:ed|es|s)?"
# What may follow a verdict: the end of a clause, but not as in "Pass: no" or "pass-through".
_END = r"(?! ?: ?(?:no|false|0)\b)(?= ?(?:$|[.,;:!()}\u2013\u2014]|- |because\b|as\b|since\b))"
_LABEL = "(?:verdict|answer|result|decision|conclusion|grade|judge?ment|evaluation|assessment)"
_LABELLED = rf"{_LABEL}(?: ?[:=-]\s?| is:? )(?:an? )?"
_FLAGS = re.IGNORECASE | re.MULTILINE

# From the plainest way of giving a verdict to the loosest. The first that occurs decides.
_EXPLICIT = (
    re.compile(rf"\b(?:final|overall) {_LABELLED}{_WORD}{_END}", _FLAGS),
    re.compile(rf"(?:\b{_LABELLED}|^){_WORD}{_END}", _FLAGS),
)
_IN_PROSE = re.compile(
    r"\b(?:(?P<word>PASS|FAIL)(?:ED|ES|S)?\b"
    r"|(?i:(?:it|this|output|response|answer) (?P<verb>pass|fail)(?:es|s|ed)(?: the \w+)?(?=\.|$))"
    r"|(?<=[.:] )(?i:(?P<last>pass|fail))\.?\Z)",
    re.MULTILINE,
)
_NEGATED = re.compile(rf"{_NEGATION}(?: \w+){{0,5}}? (pass|fail)", re.IGNORECASE)
_RETRACTION = re.compile(r"\bFAIL\W*\Z")
_HEDGE = re.compile(r"\b(?:if|whether|unless|might|maybe|could|almost|unclear|unsure)\b|\?", re.I)

# Thinking that was cut off leaves nothing to read.
_THINKING = re.compile(r"\A.*</think(?:ing)?>|\A.*<think(?:ing)?>.*", re.DOTALL)
_BOTH = re.compile(r"\bpass ?(?:/|\||or|nor|and) ?fail\b|\bfail ?(?:/|\||or) ?pass\b", re.I)
_DECORATION = re.compile(r"</?\w{1,20}>|[^\w\s.,;:!?=/|()}'\u2019\u2013\u2014-]|_|(?<!\w)'|'(?!\w)")


def read_verdict(reply: str) -> bool | None:
    """True for a pass, False for a failure, None if the reply is unclear."""
    text = _plain(reply)
    for pattern in _EXPLICIT:
        if found := list(pattern.finditer(text)):
            verdict = _agreed({_verdict(match) for match in found})
            afterwards = text[found[-1].end() :]
            taken_back = verdict and (
                "pass" in _negated(afterwards) or _RETRACTION.search(afterwards)
            )
            return None if taken_back else verdict
    negated = _negated(text)
    if _HEDGE.search(text) or "fail" in negated:
        return None
    if "pass" in negated:
        return False
    words = ("".join(groups) for groups in _IN_PROSE.findall(text))
    return _agreed({word.lower() == "pass" for word in words})


def _plain(reply: str) -> str:
    text = _DECORATION.sub(" ", _THINKING.sub("", reply))
    lines = (" ".join(line.split()).removeprefix("- ") for line in text.splitlines())
    return _BOTH.sub("verdict", "\n".join(filter(None, lines)))


def _verdict(match: re.Match[str]) -> bool | None:
    passed = match["word"].lower() == "pass"
    if match["negated"]:
        return False if passed else None
    return passed


def _negated(text: str) -> set[str]:
    return {word.lower() for word in _NEGATED.findall(text)}


def _agreed(verdicts: set[bool | None]) -> bool | None:
    return verdicts.pop() if len(verdicts) == 1 else None
