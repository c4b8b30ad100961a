"""A test case as results keep it, and the text that reports show of it.

`adapter/case_codec.py` makes one from DeepEval's test case, and makes that case again.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import Any, Literal

TYPE = "$type"
"""The key under which a JSON object names the class that it stands for."""
MEASURES = frozenset(
    ("token_cost", "input_token_count", "output_token_count", "completion_time", "latency_ms")
)
NOT_THE_OUTPUT = MEASURES | {
    *("name", "comments", "tags", "metadata", "additional_metadata", "custom_column_key_values"),
    *("flaky", "multimodal", "user_id", "call_recording_path", "expectations", "expected_labels"),
}
"""The fields that are in no fingerprint, unless a metric is seen to read them."""

Loss = Literal["hidden", "cut", "trace", "object"]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredCase:
    """All of a test case but its `input` and `actual_output`, which its record has."""

    kind: Literal["LLMTestCase", "ConversationalTestCase"]
    fields: dict[str, Any]
    """Those that do not have their default, as JSON."""
    private: dict[str, str | int] | None = field(default=None, compare=False)
    """DeepEval's own marks on the case, without which it would not equal the original."""
    also_read: tuple[str, ...] | None = None
    """The fields that are in its fingerprint only because a metric read them."""
    pictures: dict[str, str] | None = None
    """The path or address of each picture, by the id in its placeholder."""
    loss: Loss | None = None
    """Why the case cannot be made again exactly, if it cannot."""

    def shown(self) -> dict[str, str]:
        """What a judge could see beside the input and the output, as text."""
        left_out = NOT_THE_OUTPUT - set(self.also_read or ())
        return {
            name: as_shown(value, left_out if name == "turns" else frozenset())
            for name, value in self.fields.items()
            if name not in left_out
        }

    def dialogue(self) -> tuple[str, str | None] | None:
        """A conversation's input and output, if its turns were kept whole."""
        turns = self.fields.get("turns")
        if self.loss or not isinstance(turns, list):
            return None
        return as_dialogue((turn["role"], turn["content"]) for turn in turns)


def as_dialogue(turns: Iterable[tuple[str, str]]) -> tuple[str, str | None]:
    """From each turn's role and content: all up to the last reply, and that reply."""
    listed = list(turns)
    reply = listed.pop()[1] if listed and listed[-1][0] == "assistant" else None
    return "\n".join(f"{role}: {content}" for role, content in listed), reply


def as_shown(stored: Any, left_out: Set[str] = frozenset()) -> str:
    """One stored field as text. The items of a list lose their fields that are `left_out`."""
    value = _without_types(stored)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n\n".join(value)
    if isinstance(value, list) and left_out:
        value = [{k: v for k, v in each.items() if k not in left_out} for each in value]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def _without_types(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_types(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get(TYPE) == "RetrievedContextData":  # As DeepEval shows it to a judge.
        return f"{value['source']}: {value['context']}"
    if value.keys() == {TYPE, "value"}:
        return _without_types(value["value"])
    return {name: _without_types(each) for name, each in value.items() if name != TYPE}
