"""Finds the nonsense that DeepEval's metrics would count: a score off the scale, or no verdicts."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import Any, get_args

from deepeval.metrics.utils import trimAndLoadJson
from pydantic import BaseModel

from deepeval_multirun.adapter import Case, Metric, is_deepevals
from deepeval_multirun.adapter.copies import Copier
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.adapter.replies import schema_in

_OUT_OF_TEN = {"g_eval", "conversational_g_eval", "multimodal_metrics"}
# These take their claims from the case. The others ask for no verdicts unless they found claims.
_CLAIMS = {
    "hallucination": "context",
    "contextual_precision": "retrieval_context",
    "contextual_recall": "expected_output",
}
_LISTS_ONLY_FAULTS = "role_adherence"
_WORDS = {"yes", "no", "idk", "borderline"}


def family_of(cls: type) -> str:
    """Such as "faithfulness", for that metric and for the schemas of its replies."""
    family = cls.__module__.removeprefix("deepeval.metrics.").partition(".")[0]
    return family if is_deepevals(cls) else ""


class Sense:
    """Of the replies in one run of a metric that is, or holds, those `families`."""

    def __init__(self, families: Set[str], case: Case) -> None:
        self._families, self._case = families, case
        self._schemas: dict[str, type[BaseModel]] = {}

    def note(self, request: Request) -> None:
        """A judge that takes no schema is sent the same prompt again without it."""
        if request.args and (schema := schema_in(request.arguments)):
            self._schemas[str(request.args[0])] = schema

    def fault_in(self, request: Request, reply: Any) -> str | None:
        schema = self._schemas.get(str(request.args[0])) if request.args else None
        if schema is None or family_of(schema) not in self._families:
            return None
        reply = reply[0] if isinstance(reply, tuple) and reply else reply
        try:
            said = dict(reply if isinstance(reply, BaseModel) else trimAndLoadJson(reply))
        except Exception:  # The metric will say so.
            return None
        family, fields = family_of(schema), schema.model_fields
        top = 10 if family in _OUT_OF_TEN else 1
        for name in {"score", "verdict"} & fields.keys():
            numbers = said[name] if isinstance(said.get(name), list) else [said.get(name)]
            if off := [
                each for each in numbers if isinstance(each, int | float) and not 0 <= each <= top
            ]:
                return f"the judge gave {off[0]:g}, which is off the scale of 0 to {top}"
        if "verdicts" in fields and family != _LISTS_ONLY_FAULTS:
            has_claims = family not in _CLAIMS or getattr(self._case, _CLAIMS[family], None)
            (item,) = get_args(fields["verdicts"].annotation)
            listed = said["verdicts"] if isinstance(said.get("verdicts"), list) else []
            if has_claims and not any(_is_a_verdict(each, item) for each in listed):
                return "the judge ruled on none of the claims"
        elif "verdict" in fields and not _is_a_verdict(said, schema):
            return "the judge gave no verdict"
        return None


def off_scale(metric: Metric) -> str | None:
    """After a run. Only the metric knows a rubric's scale, and weighted replies have no schema."""
    for each in [metric] if is_deepevals(type(metric)) else Copier(metric).metrics:
        theirs = is_deepevals(each.measure) and is_deepevals(each.a_measure)
        measured = theirs and family_of(type(each)) != "ragas"  # Its cosines can be below 0.
        if measured and each.score is not None and not -1e-9 <= each.score <= 1 + 1e-9:
            return (
                f"the judge's score of {each.score:g} is off the scale of {each.__name__}, 0 to 1"
            )
    return None


def _is_a_verdict(said: Any, schema: type[BaseModel]) -> bool:
    """DeepEval reads its first word, and silently drops one that is not among the schema's."""
    field = schema.model_fields.get("verdict")
    allowed = {str(each) for each in get_args(field and field.annotation)}
    if not isinstance(said, dict) or not allowed or not allowed <= _WORDS:
        return True
    word = re.sub(r"(?s)[^a-z].*", "", str(said.get("verdict")).strip().lower())
    return word in allowed or (word == "idk" and "borderline" in allowed)
