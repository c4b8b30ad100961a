"""Reads a model's PASS or FAIL from a verdict's place. In any doubt, it reads nothing."""

from __future__ import annotations

import json
import re

_VERDICT_FIELDS = {"pass", "passed", "verdict", "result"}
_REASON_FIELDS = {"reason", "reasoning", "explanation"}


def read_verdict(reply: str) -> bool | None:
    """True for a pass, False for a failure, None if the judge has to be asked what it meant."""
    after_thinking = re.split("</think>|</thinking>", reply.lower())[-1]
    lines = re.sub("[*#\ufeff]", "", after_thinking).splitlines()  # Without Markdown's emphasis.
    text = "\n".join(" ".join(line.split()) for line in lines if line.strip())
    try:  # As pairs, since a dict would hide a field that is given twice.
        fields = json.loads(text.strip("`").removeprefix("json"), object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        fields = None
    return _in_json(fields) if isinstance(fields, tuple) else _in_prose(text)


def _in_prose(text: str) -> bool | None:
    if re.search(r"<\w", text):  # A tag may open thinking that was cut off.
        return None
    text = re.sub(r"(final )?verdict:\s*(?=pass|fail)", "", text)  # The label adds nothing.
    opening, *reason = re.split("[.!:\n\N{EM DASH}]| - ", text, maxsplit=1)
    earlier, _, last_line = text.rpartition("\n")
    # Only after a full stop, or the line could be the end of a wrapped sentence or a quotation.
    closing = last_line.rstrip(".!") if earlier.endswith((".", "!")) else None
    words = re.findall(r"\w+", text)
    if "fail" in (opening.strip(), closing):
        return None if {"pass", "passes", "passed"}.intersection(words) else False
    in_place = closing == "pass" or (opening.strip() == "pass" and _is_plain("".join(reason)))
    unopposed = words.count("pass") == 1 and "fail" not in text and "verdict:" not in text
    return True if in_place and unopposed else None


def _is_plain(reason: str) -> bool:
    """Nothing, or one statement about the output. Anything more could take the pass back."""
    words = reason.replace("-", " ").removesuffix(".").split()
    doubts = [word for word in words if not word.isalnum() or word in ("no", "not", "if", "but")]
    return not words or (words[0] in ("it", "the") and not doubts)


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
