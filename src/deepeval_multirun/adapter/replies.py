"""A judge's reply as JSON, and back. What would not come back the same is not stored."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from openai.types.chat import ChatCompletion
from pydantic import BaseModel

PROBES = {"TypeError": TypeError, "AttributeError": AttributeError}
"""How a judge tells DeepEval that it takes no schema, or gives no log-probabilities."""


def encode(reply: object, arguments: Iterable[object], *, scores_only: bool) -> dict[str, Any]:
    """Raises ValueError or TypeError for a reply that cannot be stored.

    With `scores_only`, only the log-probabilities of numbers are kept, which is all GEval reads.
    """
    if isinstance(reply, tuple) and len(reply) == 2 and isinstance(reply[1], int | float | None):
        paid = None if reply[1] is None else 0.0
        return {"with_cost": [encode(reply[0], arguments, scores_only=scores_only), paid]}
    if isinstance(reply, BaseModel) and type(reply) is schema_in(arguments):
        stored = {"schema": reply.model_dump_json(by_alias=True, warnings=False)}
    elif isinstance(reply, BaseModel) and "choices" in type(reply).model_fields:
        if not (scores_only or isinstance(reply, ChatCompletion)):
            raise TypeError(type(reply).__name__)
        return {"completion": _completion(reply, scores_only)}
    else:
        stored = {"json": json.loads(json.dumps(reply))}
    if (again := decode(stored, arguments)) != reply or type(again) is not type(reply):
        raise ValueError(type(reply).__name__)
    return stored


def decode(stored: dict[str, Any], arguments: Iterable[object]) -> object:
    """A reply that had a cost comes back with a cost of 0. An error is returned, not raised."""
    match stored:
        case {"with_cost": [reply, paid]}:
            return decode(reply, arguments), paid
        case {"schema": text} if schema := schema_in(arguments):
            return schema.model_validate_json(text)
        case {"completion": fields}:
            return ChatCompletion.model_construct(**fields)
        case {"raises": name}:
            return PROBES[name]("as the judge said before")
    return stored["json"]


def schema_in(arguments: Iterable[object]) -> type[BaseModel] | None:
    classes = (each for each in arguments if isinstance(each, type))
    return next((each for each in classes if issubclass(each, BaseModel)), None)


def _completion(reply: BaseModel, scores_only: bool) -> dict[str, Any]:
    fields = reply.model_dump(mode="json", exclude_none=True, warnings=False)
    for choice in fields["choices"] if scores_only else ():
        if tokens := (choice.get("logprobs") or {}).get("content"):
            numbers = [each for each in tokens if any(map(str.isdigit, each["token"]))]
            choice["logprobs"]["content"] = numbers
    return fields
