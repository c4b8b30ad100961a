"""Reads any SDK's reply: its token counts, and a refusal or an error that came with status 200."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from deepeval_multirun.engine.faults import RefusalError

__tracebackhide__ = True

_STOP_REASONS_THAT_REFUSE = {
    "content_filter",  # OpenAI, and the gateways
    "refusal",  # Anthropic
    "SAFETY",  # Gemini
    "PROHIBITED_CONTENT",
    "BLOCKLIST",
    "SPII",
    "content_filtered",  # Bedrock
    "guardrail_intervened",
}


class _UsageFields(NamedTuple):
    """Where one provider's reply keeps its token counts."""

    holder: str
    input: str
    output: list[str]


_USAGE_FIELDS = (
    _UsageFields("usage", "prompt_tokens", ["completion_tokens"]),  # OpenAI, and the gateways
    _UsageFields("usage", "input_tokens", ["output_tokens"]),  # Anthropic
    _UsageFields(  # Gemini
        "usage_metadata", "prompt_token_count", ["candidates_token_count", "thoughts_token_count"]
    ),
    _UsageFields("usage", "inputTokens", ["outputTokens"]),  # Bedrock
)


class UpstreamError(Exception):
    """The provider behind a gateway failed, after the gateway had sent its status 200."""

    def __init__(self, error: object) -> None:
        code = _value_at(error, "code")
        self.status_code = code if isinstance(code, int) and 400 <= code < 600 else 502
        super().__init__(f"Error code: {self.status_code}, in a reply with status 200 - {error}")


def raise_for_body(reply: object) -> None:
    """Raises if a reply holds an error or a refusal, like `raise_for_status` for its body."""
    if error := error_in(reply):
        raise UpstreamError(error)
    if refusal := _refusal_in(reply):
        raise RefusalError(f"the judge refused to answer ({refusal})")


def error_in(reply: object) -> object:
    """Returns the error that a gateway put in a reply's body, if there is one."""
    return _value_at(reply, "error") or _value_at(reply, "choices", 0, "error")


def tokens_of(reply: object) -> tuple[int, int] | None:
    """Returns a reply's input and output tokens, or None if it reports none or only zeros."""
    for fields in _USAGE_FIELDS:
        if input_tokens := _value_at(reply, fields.holder, fields.input):
            outputs = [_value_at(reply, fields.holder, name) or 0 for name in fields.output]
            return input_tokens, sum(outputs)
    return None


def _refusal_in(reply: object) -> object:
    stated_refusal = (
        _value_at(reply, "choices", 0, "message", "refusal")  # OpenAI
        or _value_at(reply, "choices", 0, "message", "provider_specific_fields", "refusal")
        or _value_at(reply, "prompt_feedback", "block_reason", "value")  # Gemini
    )
    if stated_refusal:
        return stated_refusal
    stop_reason = (
        _value_at(reply, "choices", 0, "finish_reason")  # OpenAI
        or _value_at(reply, "stop_reason")  # Anthropic
        or _value_at(reply, "candidates", 0, "finish_reason", "value")  # Gemini
        or _value_at(reply, "stopReason")  # Bedrock
    )
    return stop_reason if stop_reason in _STOP_REASONS_THAT_REFUSE else None


def _value_at(value: Any, *path: str | int) -> Any:
    """Follows attributes, keys and indexes. Returns the text, number or dict there, or None."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        elif isinstance(value, Mapping):
            value = value.get(step)
        else:
            value = getattr(value, step, None)
    return value if isinstance(value, str | int | dict) else None
