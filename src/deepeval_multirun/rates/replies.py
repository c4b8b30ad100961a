"""Reads a model's PASS or FAIL from a verdict's place. In any doubt, it reads nothing."""

from __future__ import annotations

import json
import re

_VERDICT = r"(?:(?:final )?verdict:\s*)?(?P<word>pass|fail)"
_OPENING_WORD = re.compile(_VERDICT + r"(?:[.!:\n]| - | ?\N{EM DASH}|$)\s*(?P<reason>.*)", re.S)
# After a full stop, or the line could be the end of a wrapped sentence or of a quotation.
_LAST_LINE = re.compile(r".*[.!]\n" + _VERDICT + r"[.!]?(?P<reason>)", re.S)
# One statement about the output. In anything more, the judge could be taking its pass back.
_PLAIN_REASON = re.compile(r"(?:it|the)(?: (?!not?\b)[\w-]+)+\.?")

_VERDICT_FIELDS = {"pass", "passed", "verdict", "result"}
_REASON_FIELDS = {"reason", "reasoning", "explanation"}


def read_verdict(reply: str) -> bool | None:
    """True for a pass, False for a failure, None if the reply is unclear."""
    after_thinking = re.split(r"</think(?:ing)?>", reply.lower())[-1]
    lines = re.sub(r"[*#\ufeff]", "", after_thinking).splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines if line.strip())
    try:  # As pairs, since a dict would hide a field that is given twice.
        fields = json.loads(text.strip("`").removeprefix("json"), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        fields = None
    return _in_json(fields) if isinstance(fields, tuple) else _in_prose(text)


def _in_prose(text: str) -> bool | None:
    found = _LAST_LINE.fullmatch(text) or _OPENING_WORD.fullmatch(text)
    if not found or re.search(r"<\w", text):  # A tag may open thinking that was cut off.
        return None
    if found["word"] == "fail":
        return None if re.search(r"\bpass(?:es|ed)?\b", text) else False
    alone = len(re.findall(r"\bverdict:\s*\w*|\bpass\b|\bfail", text)) == 1
    plain = not found["reason"] or _PLAIN_REASON.fullmatch(found["reason"])
    return True if alone and plain else None


def _in_json(fields: tuple[tuple[str, object], ...]) -> bool | None:
    said = {str(value).lower() for name, value in fields if name in _VERDICT_FIELDS}
    if said and said <= {"fail", "false"}:
        return False
    others_agree = all(name in _VERDICT_FIELDS or _agrees(name, value) for name, value in fields)
    return True if said and said <= {"pass", "true"} and others_agree else None


def _agrees(name: str, value: object) -> bool:
    """Any other field, such as "correct" or "errors", could speak against a pass."""
    if name == "score":
        return isinstance(value, int | float) and value > 0
    return name in _REASON_FIELDS and isinstance(value, str) and "fail" not in value
