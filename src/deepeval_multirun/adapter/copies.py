"""Gives each vote its own copy of the user's metric.

`deepcopy` alone fails on a client's lock, `copy.copy` shares lists and DAG nodes, and calling the
constructor again loses arguments kept under other names. So this is a deep copy that goes around
what cannot or should not be copied: models, functions, and objects that hold a lock or a socket.
It works from the innermost part outwards, so that no chain is too long for it.
"""

from __future__ import annotations

import copy
import inspect
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from enum import Enum
from numbers import Number
from types import MemberDescriptorType, MethodType
from typing import Any, TypeVar

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import Metric, Wrapper
from deepeval_multirun.adapter.internals import NODE_OPTIONS

T = TypeVar("T")

_IMMUTABLE = (str, bytes, Number, Enum, type(None))
_ATOMS = {str, int, float, bool, type(None)}
_CONTAINERS = (list, tuple, set, frozenset, deque, dict)
_COPY_HOOKS = ("__deepcopy__", "__setstate__")

_Survey = Generator[tuple[object, bool], bool, bool]
"""Yields each part with whether a metric owns it, and is told whether that can be copied."""


class Copier:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._parts: list[Any] = []
        self._plain: set[int] = set()
        self._shared: dict[int, Any] = {}
        self._survey_all()
        self.shared = list(self._shared.values())
        self.judges = [each for each in self.shared if isinstance(each, DeepEvalBaseLLM)]
        self.metrics = [each for each in self._parts if isinstance(each, Metric)]
        """The metric itself, and those inside it."""
        self.nodes = [each for each in self._parts if NODE_OPTIONS in getattr(each, "__dict__", ())]

    def copy(self, stand_in: Callable[[DeepEvalBaseLLM], object]) -> dict[int, Any]:
        """The copy of each part by the original's id, with each judge replaced by its stand-in."""
        copies = self._shared | {id(judge): stand_in(judge) for judge in self.judges}
        for part in self._parts:  # These exist before they are filled, since they may form cycles.
            if id(part) in self._plain:
                copies[id(part)] = object.__new__(type(part))
        for part in self._parts:
            try:
                if id(part) in self._plain:
                    vars(copies[id(part)]).update(
                        (name, v if type(v) in _ATOMS else copy.deepcopy(v, copies))
                        for name, v in vars(part).items()
                    )
                elif isinstance(part, Wrapper):
                    copies[id(part)] = shallow_copy(part)
                else:
                    copies[id(part)] = copy.deepcopy(part, copies)
            except Exception:
                copies[id(part)] = shallow_copy(part) if isinstance(part, Metric) else part
        return copies

    def _survey_all(self) -> None:
        # Holds the objects too, so that no id is used again during the survey.
        seen: dict[int, tuple[object, bool]] = {id(self._metric): (self._metric, True)}
        stack = [(self._metric, self._survey(self._metric, owned=True))]
        answer: Any = None
        while stack:
            value, survey = stack[-1]
            try:
                part, owned = survey.send(answer)
            except StopIteration as finished:
                seen[id(value)] = value, (answer := finished.value)
                stack.pop()
                continue
            if isinstance(part, _IMMUTABLE) or id(part) in seen:
                answer = seen.get(id(part), (part, True))[1]
            else:
                seen[id(part)], answer = (part, True), None
                stack.append((part, self._survey(part, owned)))  # type: ignore[arg-type]

    def _survey(self, value: Any, owned: bool) -> _Survey:
        """Note whether copies share `value`. False if it ties its holder to a lock or the like."""
        if isinstance(value, MethodType) and isinstance(value.__self__, Metric):
            return (yield value.__self__, owned)
        if not isinstance(value, Metric) and (_is_model(value) or _is_function(value)):
            self._shared[id(value)] = value
            return True
        parts, plain = ([], False) if isinstance(value, Wrapper) else _parts(value)
        if not isinstance(value, _CONTAINERS):
            # A metric's own list is copied around a client in it; a client's list is not.
            owned = isinstance(value, Metric) or DeepEvalBaseLLM in _bases(parts or ())
        free = parts is not None
        for part in parts or ():
            free = (yield part, owned) and free
            if not (free or owned):
                break
        if free or (owned and parts is not None) or isinstance(value, Metric):
            self._parts.append(value)
            self._plain.update([id(value)] if plain else [])
            return True
        if not isinstance(value, _CONTAINERS):
            self._shared[id(value)] = value
        return False


def shallow_copy(original: T) -> T:
    """Unlike `copy.copy`, it runs none of the object's own code."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    for cls in type(original).__mro__:
        for slot in vars(cls).values() if "__slots__" in vars(cls) else ():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    slot.__set__(twin, slot.__get__(original))
    return twin


def _is_model(value: object) -> bool:
    return any(cls.__module__.startswith("deepeval.models.") for cls in type(value).__mro__)


def _is_function(value: object) -> bool:
    """Any callable, but for an object that holds a judge: that must get the vote's stand-in."""
    if not callable(value) or isinstance(value, type) or not type(value).__dictoffset__:
        return callable(value)
    return inspect.isroutine(value) or DeepEvalBaseLLM not in _bases(vars(value).values())


def _bases(values: Any) -> set[type]:
    return {cls for value in values for cls in type(value).__mro__}


def _parts(value: Any) -> tuple[list[object] | None, bool]:
    """What `deepcopy` would go on to copy, None where it would fail; and if it is just `vars`."""
    if isinstance(value, _CONTAINERS):
        return [*value, *(value.values() if isinstance(value, dict) else ())], False
    try:
        _, arguments, *rest = value.__reduce_ex__(4)
        hooked = any(hasattr(type(value), hook) for hook in _COPY_HOOKS)
        state, *items = rest or [None]
        if not hooked and arguments == (type(value),) and not any(items) and _is_vars(state, value):
            return list(vars(value).values()), True
        listed = [list(each) for each in items if isinstance(each, Iterator)]
        return [arguments, state, *listed], False
    except Exception:
        return None, False


def _is_vars(state: object, value: object) -> bool:
    attributes = vars(value) if type(value).__dictoffset__ else None
    given = state or {}
    return isinstance(given, dict) and attributes is not None and given.keys() == attributes.keys()
