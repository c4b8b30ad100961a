"""Reads an SDK's reply: its tokens, and any refusal or error that came with status 200."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from deepeval_multirun.engine.faults import RefusalError

__tracebackhide__ = True

T = TypeVar("T")

_REFUSED = {
    "content_filter",  # OpenAI, and the gateways
    "refusal",  # Anthropic
    *("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII"),  # Gemini
    *("content_filtered", "guardrail_intervened"),  # Bedrock
}
_TOKENS = (
    ("usage", "prompt_tokens", ["completion_tokens"]),  # OpenAI, and the gateways
    ("usage", "input_tokens", ["output_tokens"]),  # Anthropic
    ("usage_metadata", "prompt_token_count", ["candidates_token_count", "thoughts_token_count"]),
    ("usage", "inputTokens", ["outputTokens"]),  # Bedrock
)


class UpstreamError(Exception):
    """A gateway had sent its 200 when the provider behind it failed."""

    def __init__(self, error: object) -> None:
        code = _at(error, "code")
        self.status_code = code if isinstance(code, int) and 400 <= code < 600 else 502
        super().__init__(f"Error code: {self.status_code}, in a reply with status 200 - {error}")


def raise_for_body(reply: T) -> T:
    if error := error_in(reply):
        raise UpstreamError(error)
    stop = (
        _at(reply, "choices", 0, "finish_reason")
        or _at(reply, "stop_reason")
        or _at(reply, "candidates", 0, "finish_reason", "value")
        or _at(reply, "stopReason")
    )
    if why := (
        _at(reply, "choices", 0, "message", "refusal")
        or _at(reply, "choices", 0, "message", "provider_specific_fields", "refusal")  # LiteLLM
        or _at(reply, "prompt_feedback", "block_reason", "value")
        or (stop in _REFUSED and stop)
    ):
        raise RefusalError(f"the judge refused to answer ({why})")
    return reply


def error_in(reply: object) -> object:
    return _at(reply, "error") or _at(reply, "choices", 0, "error")


def tokens_of(reply: object) -> tuple[int, int] | None:
    """In and out. None if it reports none, as some endpoints do with zeros."""
    for usage, sent, received in _TOKENS:
        if tokens_in := _at(reply, usage, sent):
            return tokens_in, sum(_at(reply, usage, name) or 0 for name in received)
    return None


def _at(value: Any, *path: str | int) -> Any:
    """The text, number or JSON object at the end of the path, if there is one."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value if isinstance(value, str | int | dict) else None
