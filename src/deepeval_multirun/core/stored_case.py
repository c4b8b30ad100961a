"""A DeepEval test case as a results file stores it, and the text that reports show for it.

`adapter/case_codec.py` converts between DeepEval's test cases and `StoredCase`. This module does
not import DeepEval, so results can be read and reported without it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

TYPE_KEY = "$type"
"""The key under which a JSON object names the class that it stands for."""

USAGE_FIELDS = frozenset(
    ("token_cost", "input_token_count", "output_token_count", "completion_time", "latency_ms")
)
"""The fields of a test case that measure what making the output took."""

FIELDS_NOT_FINGERPRINTED = USAGE_FIELDS | {
    "name",
    "comments",
    "tags",
    "metadata",
    "additional_metadata",
    "custom_column_key_values",
    "flaky",
    "multimodal",
    "user_id",
    "call_recording_path",
    "expectations",
    "expected_labels",
}
"""The fields that are left out of an output's fingerprint, unless a metric is seen to read them."""

Loss = Literal[
    "hidden",  # A secret in it was hidden.
    "cut",  # A field was too long to store whole.
    "trace",  # It has a trace, which is not stored as an object.
    "object",  # It holds, or is, an object of a class that cannot be stored.
]
"""Why a stored case cannot be restored exactly."""


class Dialogue(NamedTuple):
    """A conversation, in the form of a record's input and output."""

    input: str
    """The turns before the assistant's last reply, one on each line."""
    output: str | None
    """That reply. None if the conversation does not end with one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredCase:
    """A test case as JSON, without its `input` and `actual_output`, which its record holds."""

    kind: Literal["LLMTestCase", "ConversationalTestCase"]
    fields: dict[str, Any]
    """The fields of the test case that differ from their defaults."""
    private: dict[str, str | int] | None = field(default=None, compare=False)
    """DeepEval's private attributes, without which a restored case would not equal the original."""
    also_read: tuple[str, ...] | None = None
    """The fields that are in the output's fingerprint only because a metric read them."""
    pictures: dict[str, str] | None = None
    """The path or URL of each picture, by the id in the placeholder that the text has for it."""
    loss: Loss | None = None
    """None if the test case can be restored exactly."""

    def shown(self) -> dict[str, str]:
        """Returns the text of each field that a judge could see beside the input and the output."""
        unseen = FIELDS_NOT_FINGERPRINTED - set(self.also_read or ())
        texts = {}
        for name, value in self.fields.items():
            if name in unseen:
                continue
            # Each turn of a conversation has such fields of its own.
            texts[name] = (
                field_as_text(value, left_out=unseen) if name == "turns" else field_as_text(value)
            )
        return texts

    def dialogue(self) -> Dialogue | None:
        """Returns a conversation's input and output. None unless it is one, and is stored whole."""
        turns = self.fields.get("turns")
        if self.loss or not isinstance(turns, list):
            return None
        return as_dialogue((turn["role"], turn["content"]) for turn in turns)


def as_dialogue(turns: Iterable[tuple[str, str]]) -> Dialogue:
    """Splits a conversation, given as each turn's role and content, into an input and an output."""
    earlier_turns = list(turns)
    reply = None
    if earlier_turns:
        last_role, last_content = earlier_turns[-1]
        if last_role == "assistant":
            reply = last_content
            earlier_turns.pop()
    transcript = "\n".join(f"{role}: {content}" for role, content in earlier_turns)
    return Dialogue(transcript, reply)


def field_as_text(stored: Any, left_out: Set[str] = frozenset()) -> str:
    """Returns one stored field as text. If it is a list, its items lose the fields `left_out`."""
    value = _without_types(stored)
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        if all(isinstance(item, str) for item in value):
            return "\n\n".join(value)
        if left_out:
            value = [_without_fields(item, left_out) for item in value]
    return json.dumps(value, ensure_ascii=False, indent=1)


def _without_fields(item: dict[str, Any], left_out: Set[str]) -> dict[str, Any]:
    return {name: value for name, value in item.items() if name not in left_out}


def _without_types(stored: Any) -> Any:
    """Returns a stored value without the class names in it, which a reader has no use for."""
    if isinstance(stored, list):
        return [_without_types(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if stored.get(TYPE_KEY) == "RetrievedContextData":  # This is how DeepEval shows it to a judge.
        return f"{stored['source']}: {stored['context']}"
    if stored.keys() == {TYPE_KEY, "value"}:  # It wraps one value, such as a date or a set.
        return _without_types(stored["value"])
    return {name: _without_types(value) for name, value in stored.items() if name != TYPE_KEY}
