"""Turns a judge's reply into JSON for the cache, and back.

A reply is stored only if it would come back the same. The JSON is an object with one key, which
says what kind of reply it holds.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from openai.types.chat import ChatCompletion
from pydantic import BaseModel

_MISSING_FEATURE_ERRORS = {"TypeError": TypeError, "AttributeError": AttributeError}
"""How a judge tells DeepEval that it takes no schema, or that it gives no log-probabilities."""


def encode(reply: object, arguments: Iterable[object], *, scores_only: bool) -> dict[str, Any]:
    """Returns the JSON for a reply to a call with these arguments.

    It raises ValueError or TypeError for a reply that cannot be stored. With `scores_only`, it
    keeps only the log-probabilities of numbers, which are all that GEval reads.
    """
    if isinstance(reply, tuple) and len(reply) == 2 and isinstance(reply[1], int | float | None):
        content, cost = reply
        cost_of_replay = None if cost is None else 0.0
        return {"with_cost": [encode(content, arguments, scores_only=scores_only), cost_of_replay]}
    if isinstance(reply, BaseModel) and type(reply) is schema_in(arguments):
        encoded = {"schema": reply.model_dump_json(by_alias=True, warnings=False)}
    elif isinstance(reply, BaseModel) and "choices" in type(reply).model_fields:
        # Any SDK's completion comes back as OpenAI's, which only DeepEval's own metrics accept.
        if not scores_only and not isinstance(reply, ChatCompletion):
            raise TypeError(type(reply).__name__)
        return {"completion": _completion_fields(reply, scores_only)}
    else:
        encoded = {"json": json.loads(json.dumps(reply))}
    decoded = decode(encoded, arguments)
    if decoded != reply or type(decoded) is not type(reply):
        raise ValueError(type(reply).__name__)
    return encoded


def encode_missing_feature(error: Exception) -> dict[str, str] | None:
    """Returns the JSON for an error that says that the judge lacks a feature, and else None."""
    for name, error_class in _MISSING_FEATURE_ERRORS.items():
        if isinstance(error, error_class):
            return {"raises": name}
    return None


def decode(encoded: dict[str, Any], arguments: Iterable[object]) -> object:
    """Returns the stored reply or error. A reply that came with a cost now costs 0."""
    match encoded:
        case {"with_cost": [content, cost]}:
            return decode(content, arguments), cost
        case {"schema": text} if schema := schema_in(arguments):
            return schema.model_validate_json(text)
        case {"completion": fields}:
            return ChatCompletion.model_construct(**fields)
        case {"raises": name}:
            return _MISSING_FEATURE_ERRORS[name]("as the judge said before")
    return encoded["json"]


def schema_in(arguments: Iterable[object]) -> type[BaseModel] | None:
    """Finds the pydantic class that a call asks the judge to fill in."""
    for argument in arguments:
        if isinstance(argument, type) and issubclass(argument, BaseModel):
            return argument
    return None


def _completion_fields(completion: BaseModel, scores_only: bool) -> dict[str, Any]:
    fields = completion.model_dump(mode="json", exclude_none=True, warnings=False)
    if scores_only:
        for choice in fields["choices"]:
            logprobs = choice.get("logprobs") or {}
            if tokens := logprobs.get("content"):
                logprobs["content"] = [token for token in tokens if _has_a_digit(token["token"])]
    return fields


def _has_a_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)
