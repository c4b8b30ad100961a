"""Reads PASS or FAIL from a model's reply, for `make_judge`.

A verdict counts only in one of three places: as the opening word, as the last line, or in a JSON
field. If anything else in the reply could contradict it, the reply is unclear and the model is
asked again. A wrong pass is the worse mistake, so a pass is read more strictly than a failure.
"""

from __future__ import annotations

import json
import re

_VERDICT_FIELDS = {"pass", "passed", "verdict", "result"}
_REASON_FIELDS = {"reason", "reasoning", "explanation"}
_WORDS_FOR_PASS = {"pass", "passes", "passed"}
_WORDS_OF_DOUBT = {"no", "not", "if", "but"}

_JsonFields = tuple[tuple[str, object], ...]
"""The names and values of a JSON object. A dict would hide a field that is given twice."""


def read_verdict(reply: str) -> bool | None:
    """Returns True for a pass, False for a failure, and None if the reply is unclear."""
    text = _normalised(reply)
    fields = _as_json_object(text)
    if fields is not None:
        return _verdict_in_json(fields)
    return _verdict_in_prose(text)


def _normalised(reply: str) -> str:
    """Returns the reply in lower case, without its thinking, Markdown emphasis or extra space."""
    after_thinking = re.split("</think>|</thinking>", reply.lower())[-1]
    lines = re.sub("[*#\ufeff]", "", after_thinking).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


def _as_json_object(text: str) -> _JsonFields | None:
    """Returns the fields if the text is one JSON object, with or without a code fence around it."""
    unfenced = text.strip("`").removeprefix("json")
    try:
        parsed = json.loads(unfenced, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, tuple) else None


def _verdict_in_prose(text: str) -> bool | None:
    if re.search(r"<\w", text):  # A tag may open thinking that was cut off.
        return None
    text = re.sub(r"(final )?verdict:\s*(?=pass|fail)", "", text)  # This prefix adds nothing.
    first_clause, *rest = re.split("[.!:\n\N{EM DASH}]| - ", text, maxsplit=1)
    opening = first_clause.strip()
    reason = "".join(rest)
    closing = _closing_line(text)
    words = re.findall(r"\w+", text)

    if "fail" in (opening, closing):
        mentions_a_pass = not _WORDS_FOR_PASS.isdisjoint(words)
        return None if mentions_a_pass else False
    says_pass = closing == "pass" or (opening == "pass" and _is_plain_reason(reason))
    is_unopposed = words.count("pass") == 1 and "fail" not in text and "verdict:" not in text
    return True if says_pass and is_unopposed else None


def _closing_line(text: str) -> str | None:
    """Returns the last line without its final punctuation, if a sentence ends just before it.

    Any other last line could be the end of a wrapped sentence or of a quotation.
    """
    earlier, _, last_line = text.rpartition("\n")
    return last_line.rstrip(".!") if earlier.endswith((".", "!")) else None


def _is_plain_reason(reason: str) -> bool:
    """Returns whether what follows an opening PASS is empty, or one statement about the output.

    Anything more, such as further punctuation or a "but", could take the pass back.
    """
    words = reason.replace("-", " ").removesuffix(".").split()
    if not words:
        return True
    has_doubt = any(not word.isalnum() or word in _WORDS_OF_DOUBT for word in words)
    return words[0] in ("it", "the") and not has_doubt


def _verdict_in_json(fields: _JsonFields) -> bool | None:
    verdicts = {str(value).lower() for name, value in fields if name in _VERDICT_FIELDS}
    if not verdicts:
        return None
    if verdicts <= {"fail", "false"}:
        return False
    other_fields = [(name, value) for name, value in fields if name not in _VERDICT_FIELDS]
    others_agree = all(_is_consistent_with_a_pass(name, value) for name, value in other_fields)
    return True if verdicts <= {"pass", "true"} and others_agree else None


def _is_consistent_with_a_pass(name: str, value: object) -> bool:
    """Accepts only a positive score, or a reason that does not mention failing.

    Any other field, such as "correct" or "errors", could speak against a pass.
    """
    if name == "score":
        return isinstance(value, int | float) and value > 0
    return name in _REASON_FIELDS and isinstance(value, str) and "fail" not in value
