"""Tells the steps, questions or task that a plain `measure` left on a metric from the user's."""

from __future__ import annotations

import inspect
from functools import wraps
from typing import Any

from deepeval.metrics import ConversationalGEval, GEval, SummarizationMetric

_WRITTEN = {
    GEval: "evaluation_steps",
    ConversationalGEval: "evaluation_steps",
    SummarizationMetric: "assessment_questions",
}


class _Written(list[str]):
    """By the judge. DeepEval keeps these under the same name as the user's, so we mark them."""


def of(metric: object) -> list[str]:
    """The names of the attributes that its user had left as None."""
    attributes = vars(metric)
    task = ["task"] if attributes.get("_is_task_provided") is False else []
    return task + [name for name in _WRITTEN.values() if type(attributes.get(name)) is _Written]


def _marking(write: Any, name: str) -> Any:
    def marked(metric: object, written: Any) -> Any:
        is_new = type(written) is list and written is not getattr(metric, name)
        return _Written(written) if is_new else written

    async def a_write(metric: object, *args: Any, **kwargs: Any) -> Any:
        return marked(metric, await write(metric, *args, **kwargs))

    def sync_write(metric: object, *args: Any, **kwargs: Any) -> Any:
        return marked(metric, write(metric, *args, **kwargs))

    return wraps(write)(a_write if inspect.iscoroutinefunction(write) else sync_write)


for _cls, _name in _WRITTEN.items():
    for _method in vars(_cls).keys() & {f"_generate_{_name}", f"_a_generate_{_name}"}:
        setattr(_cls, _method, _marking(getattr(_cls, _method), _name))
