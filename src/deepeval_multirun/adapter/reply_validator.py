"""Finds replies that DeepEval's metrics would count although they make no sense.

DeepEval trusts its judge. GEval turns a score of 20 out of 10 into 2.0, and an empty list of
verdicts scores 1. Either would be a false pass, so such a reply is asked for again.

A *family* is one of DeepEval's metric packages, such as "faithfulness". It holds the metric and
the schemas of its replies.
"""

from __future__ import annotations

import re
from collections.abc import Set
from typing import Any, get_args

from deepeval.metrics.utils import trimAndLoadJson
from pydantic import BaseModel

from deepeval_multirun.adapter import Case, Metric, is_deepevals
from deepeval_multirun.adapter.copies import Copier
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.adapter.reply_codec import schema_in

_FAMILIES_SCORED_OUT_OF_TEN = {"g_eval", "conversational_g_eval", "multimodal_metrics"}
_FIELD_WITH_THE_CLAIMS = {
    "hallucination": "context",
    "contextual_precision": "retrieval_context",
    "contextual_recall": "expected_output",
}
"""These rule on a field of the case. Other families ask for verdicts only if they found claims."""
_FAMILY_THAT_LISTS_ONLY_FAULTS = "role_adherence"
_VERDICT_WORDS = {"yes", "no", "idk", "borderline"}
_ROUNDING_ERROR = 1e-9


def family_of(cls: type) -> str:
    """Returns the family of one of DeepEval's metrics or schemas, and "" for any other class."""
    family = cls.__module__.removeprefix("deepeval.metrics.").partition(".")[0]
    return family if is_deepevals(cls) else ""


class ReplyValidator:
    """Checks the replies in one run of a metric that belongs to, or holds, the given families."""

    def __init__(self, families: Set[str], case: Case) -> None:
        self._families = families
        self._case = case
        self._schema_by_prompt: dict[str, type[BaseModel]] = {}

    def remember_schema(self, request: Request) -> None:
        """Notes a prompt's schema, as a judge that takes none is sent the prompt again without."""
        if request.args and (schema := schema_in(request.arguments)):
            self._schema_by_prompt[str(request.args[0])] = schema

    def fault_in(self, request: Request, reply: Any) -> str | None:
        """Says what is wrong with a reply, or returns None if we know of nothing."""
        schema = self._schema_by_prompt.get(str(request.args[0])) if request.args else None
        if schema is None or family_of(schema) not in self._families:
            return None
        if isinstance(reply, tuple) and reply:
            reply = reply[0]  # The other item is its cost.
        try:
            values = dict(reply if isinstance(reply, BaseModel) else trimAndLoadJson(reply))
        except Exception:
            return None  # The metric will fail to read it too, and say so.
        return _number_off_the_scale(values, schema) or self._missing_verdict(values, schema)

    def _missing_verdict(self, values: dict[str, Any], schema: type[BaseModel]) -> str | None:
        family, fields = family_of(schema), schema.model_fields
        if "verdicts" in fields and family != _FAMILY_THAT_LISTS_ONLY_FAULTS:
            (verdict_schema,) = get_args(fields["verdicts"].annotation)
            verdicts = values["verdicts"] if isinstance(values.get("verdicts"), list) else []
            has_a_ruling = any(_is_a_verdict(verdict, verdict_schema) for verdict in verdicts)
            if self._has_claims(family) and not has_a_ruling:
                return "the judge ruled on none of the claims"
        elif "verdict" in fields and not _is_a_verdict(values, schema):
            return "the judge gave no verdict"
        return None

    def _has_claims(self, family: str) -> bool:
        if family not in _FIELD_WITH_THE_CLAIMS:
            return True
        return bool(getattr(self._case, _FIELD_WITH_THE_CLAIMS[family], None))


def score_off_the_scale(metric: Metric) -> str | None:
    """Says which of DeepEval's metrics, this one or one inside it, scored outside 0 to 1.

    It is called after the run, for what `fault_in` cannot see: only the metric knows the scale of
    its rubric, and a reply with log-probabilities has no schema.
    """
    # Look through the copy as it is now, since `measure` may have made an inner metric.
    metrics = [metric] if is_deepevals(type(metric)) else Copier(metric).metrics
    for each in metrics:
        if not (is_deepevals(each.measure) and is_deepevals(each.a_measure)):
            continue
        if each.score is None or family_of(type(each)) == "ragas":  # Its cosines can be below 0.
            continue
        if not -_ROUNDING_ERROR <= each.score <= 1 + _ROUNDING_ERROR:
            return (
                f"the judge's score of {each.score:g} is off the scale of {each.__name__}, 0 to 1"
            )
    return None


def _number_off_the_scale(values: dict[str, Any], schema: type[BaseModel]) -> str | None:
    highest = 10 if family_of(schema) in _FAMILIES_SCORED_OUT_OF_TEN else 1
    for name in ("score", "verdict"):
        if name not in schema.model_fields:
            continue
        value = values.get(name)
        for number in value if isinstance(value, list) else [value]:
            if isinstance(number, int | float) and not 0 <= number <= highest:
                return f"the judge gave {number:g}, which is off the scale of 0 to {highest}"
    return None


def _is_a_verdict(value: Any, schema: type[BaseModel]) -> bool:
    """Says whether DeepEval will count a verdict, or drop it silently for its first word."""
    field = schema.model_fields.get("verdict")
    if field is None or not isinstance(value, dict):
        return True
    allowed = {str(word) for word in get_args(field.annotation)}
    if not allowed or not allowed <= _VERDICT_WORDS:
        return True
    text = str(value.get("verdict")).strip().lower()
    first_word = re.split("[^a-z]", text, maxsplit=1)[0]
    return first_word in allowed or (first_word == "idk" and "borderline" in allowed)
