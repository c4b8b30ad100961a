"""Gives each vote its own copy of the user's metric.

`deepcopy` alone fails on a client's lock, `copy.copy` shares lists and DAG nodes, and calling the
constructor again loses arguments kept under other names. So this is a deep copy that goes around
what cannot or should not be copied: models, functions, and objects that hold a lock or a socket.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from numbers import Number
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.votes import Metric

_IMMUTABLE = (str, bytes, Number, Enum, type(None))
_CONTAINERS = (list, tuple, set, frozenset, deque, dict)


class Blueprint:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._shared: dict[int, Any] = {}
        # Holds the objects too, so that no id is used again during the survey.
        self._seen: dict[int, tuple[object, bool]] = {}
        self._survey(metric, owned=True)
        self._seen.clear()
        self.judges = [each for each in self._shared.values() if isinstance(each, DeepEvalBaseLLM)]

    def build(self, stand_in: Callable[[DeepEvalBaseLLM], DeepEvalBaseLLM]) -> Metric:
        """A fresh copy, with each judge model replaced by its stand-in."""
        memo = self._shared | {id(judge): stand_in(judge) for judge in self.judges}
        metric = copy.deepcopy(self._metric, memo)
        metric.error, metric.skipped = None, False
        return metric

    def _survey(self, value: object, owned: bool) -> bool:
        """Note what copies must share. False if `value` ties its holder to a lock or the like."""
        if isinstance(value, _IMMUTABLE):
            return True
        if id(value) not in self._seen:
            self._seen[id(value)] = value, True
            self._seen[id(value)] = value, self._survey_parts(value, owned)
        return self._seen[id(value)][1]

    def _survey_parts(self, value: object, owned: bool) -> bool:
        if isinstance(value, Metric):
            self._survey(vars(value), owned=True)
            return True
        if isinstance(getattr(value, "__self__", None), Metric):
            return self._survey(value.__self__, owned)  # type: ignore[attr-defined]
        if _is_model(value) or callable(value):
            self._shared[id(value)] = value
            return True
        if isinstance(value, _CONTAINERS):
            items = [*value, *value.values()] if isinstance(value, dict) else value
            verdicts: Iterable[bool] = (self._survey(item, owned) for item in items)
            # A metric's own list is copied around a client in it; a client's list is not.
            return all(list(verdicts) if owned else verdicts)
        parts = _parts(value)
        if parts is None or not self._survey(parts, owned=False):
            self._shared[id(value)] = value
            return False
        return True


def _is_model(value: object) -> bool:
    return any(cls.__module__.startswith("deepeval.models.") for cls in type(value).__mro__)


def _parts(value: object) -> list[object] | None:
    """What `deepcopy` would go on to copy; None where it would fail."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
