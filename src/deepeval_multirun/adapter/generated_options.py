"""Tells the options that a metric generated for itself from those that its user gave.

If GEval is given no `evaluation_steps`, its `measure` has the judge write some, and keeps them in
the same attribute. Other metrics do so with `assessment_questions` and `task`. Such values are not
part of the metric's identity, and each vote must generate its own.

Importing this module patches the DeepEval methods that generate steps and questions, so that the
lists they return are marked.
"""

from __future__ import annotations

import inspect
from functools import wraps
from typing import Any

from deepeval.metrics import ConversationalGEval, GEval, SummarizationMetric

_GENERATED_LISTS = {
    GEval: "evaluation_steps",
    ConversationalGEval: "evaluation_steps",
    SummarizationMetric: "assessment_questions",
}


class _GeneratedList(list[str]):
    """Marks steps or questions that the judge wrote."""


def generated_option_names(metric: object) -> list[str]:
    """Returns the names of the options that the user left as None for the metric to fill in."""
    attributes = vars(metric)
    names = []
    if attributes.get("_is_task_provided") is False:
        names.append("task")
    for name in _GENERATED_LISTS.values():
        if type(attributes.get(name)) is _GeneratedList:
            names.append(name)
    return names


def _with_marked_result(generate: Any, option: str) -> Any:
    """Wraps one of DeepEval's methods, so that it returns a newly generated list as marked."""

    def mark(metric: object, result: Any) -> Any:
        # The method returns the user's own list if there is one.
        is_new = type(result) is list and result is not getattr(metric, option)
        return _GeneratedList(result) if is_new else result

    async def async_wrapper(metric: object, *args: Any, **kwargs: Any) -> Any:
        return mark(metric, await generate(metric, *args, **kwargs))

    def sync_wrapper(metric: object, *args: Any, **kwargs: Any) -> Any:
        return mark(metric, generate(metric, *args, **kwargs))

    wrapper = async_wrapper if inspect.iscoroutinefunction(generate) else sync_wrapper
    return wraps(generate)(wrapper)


def _patch_deepeval() -> None:
    for cls, option in _GENERATED_LISTS.items():
        for method in (f"_generate_{option}", f"_a_generate_{option}"):
            if method in vars(cls):
                setattr(cls, method, _with_marked_result(getattr(cls, method), option))


_patch_deepeval()
