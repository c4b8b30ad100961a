"""Copies a user's metric, so that each vote has its own.

The simple ways all fail: `deepcopy` raises on a client's lock, `copy.copy` shares lists and DAG
nodes, and calling the constructor again loses arguments that are kept under other names. So this
is a deep copy that shares what cannot or should not be copied: models, functions, and objects that
hold a lock or a socket.

It has two steps. A survey decides, once, which objects are copied and which are shared. Each copy
is then made from the innermost object outwards. Neither step recurses, so a long chain of objects
cannot exceed Python's recursion limit.
"""

from __future__ import annotations

import copy
import inspect
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from numbers import Number
from types import MethodType
from typing import Any, NamedTuple, TypeVar

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import Metric, VotingWrapperBase
from deepeval_multirun.adapter.internals import DAG_NODE_OPTIONS, is_model_of_any_kind
from deepeval_multirun.adapter.user_code import has_instance_dict, slot_descriptors

T = TypeVar("T")

CopiesById = dict[int, Any]
"""The copy of each object, by the id of the original. It has the form of `deepcopy`'s memo."""

_IMMUTABLE = (str, bytes, Number, Enum, type(None))
_SCALARS = {str, int, float, bool, type(None)}
_CONTAINERS = (list, tuple, set, frozenset, deque, dict)
_COPY_HOOKS = ("__deepcopy__", "__setstate__")


class _Child(NamedTuple):
    """An object that the survey is to look at next."""

    value: object
    belongs_to_metric: bool
    """Whether its holder is copied in any case, as a metric and a metric's lists are."""


_Survey = Generator[_Child, bool, bool]
"""The survey of one object. It yields each child, is sent whether that child can be copied, and
returns whether the object itself can. It is a generator so that the caller can keep the stack."""


class _Contents(NamedTuple):
    children: list[object] | None
    """What `deepcopy` would go on to copy, or None if it would fail on this object."""
    is_only_attributes: bool = False
    """Whether the object has no state but its `__dict__`, and no copying hooks."""


class Copier:
    """Surveys one metric, and then makes any number of copies of it."""

    def __init__(self, metric: Metric) -> None:
        self._to_copy: list[Any] = []
        """The objects that each copy gets its own of, innermost first."""
        self._only_attributes: set[int] = set()
        """The ids of those that are copied attribute by attribute."""
        self._shared_by_id: dict[int, Any] = {}
        self._survey_all(metric)

        self.shared = list(self._shared_by_id.values())
        """The objects that are not copied: models, functions, clients and the like."""
        self.judges = [value for value in self.shared if isinstance(value, DeepEvalBaseLLM)]
        self.metrics = [value for value in self._to_copy if isinstance(value, Metric)]
        """The metric itself, and the metrics inside it."""
        self.dag_nodes = [
            value for value in self._to_copy if DAG_NODE_OPTIONS in getattr(value, "__dict__", ())
        ]
        """The nodes of a DAG metric that choose among several options."""

    def copy(self, replace_judge: Callable[[DeepEvalBaseLLM], object]) -> CopiesById:
        """Makes one copy of the metric, with `replace_judge(judge)` in each judge's place."""
        copies = self._shared_by_id | {id(judge): replace_judge(judge) for judge in self.judges}
        # These are all created before any is filled, since they may refer to each other.
        for original in self._to_copy:
            if id(original) in self._only_attributes:
                copies[id(original)] = object.__new__(type(original))
        for original in self._to_copy:
            try:
                self._copy_one(original, copies)
            except Exception:  # It refuses to be copied. A metric still needs a score of its own.
                is_metric = isinstance(original, Metric)
                copies[id(original)] = shallow_copy(original) if is_metric else original
        return copies

    def _copy_one(self, original: Any, copies: CopiesById) -> None:
        if id(original) in self._only_attributes:
            duplicate: object = copies[id(original)]
            attributes = vars(duplicate)
            for name, value in vars(original).items():
                attributes[name] = (
                    value if type(value) in _SCALARS else copy.deepcopy(value, copies)
                )
        elif isinstance(
            original, VotingWrapperBase
        ):  # It copies the metric inside it for its own votes.
            copies[id(original)] = shallow_copy(original)
        else:
            copies[id(original)] = copy.deepcopy(original, copies)

    def _survey_all(self, metric: Metric) -> None:
        """Runs `_survey` on every object in the metric, depth first, on an explicit stack."""
        # This holds the objects too, so that Python cannot reuse an id during the survey.
        seen: dict[int, object] = {id(metric): metric}
        uncopyable: set[int] = set()
        stack: list[tuple[object, _Survey]] = [(metric, self._survey(metric, True))]
        can_be_copied: Any = None  # A new generator must be sent None.
        while stack:
            value, survey = stack[-1]
            try:
                child, belongs_to_metric = survey.send(can_be_copied)
            except StopIteration as finished:
                stack.pop()
                can_be_copied = finished.value
                if not can_be_copied:
                    uncopyable.add(id(value))
                continue
            if isinstance(child, _IMMUTABLE) or id(child) in seen:
                can_be_copied = id(child) not in uncopyable
            else:
                seen[id(child)] = child
                stack.append((child, self._survey(child, belongs_to_metric)))
                can_be_copied = None

    def _survey(self, value: Any, belongs_to_metric: bool) -> _Survey:
        """Decides whether one object is copied or shared.

        Returns False if the object is or holds something like a lock. Its holder is then shared as
        a whole, unless the holder belongs to a metric.
        """
        is_metric = isinstance(value, Metric)
        if isinstance(value, MethodType) and isinstance(value.__self__, Metric):
            return (yield _Child(value.__self__, belongs_to_metric))
        if not is_metric and (is_model_of_any_kind(value) or _is_shared_callable(value)):
            self._shared_by_id[id(value)] = value
            return True

        contents = _Contents([]) if isinstance(value, VotingWrapperBase) else _contents_of(value)
        children = contents.children or []
        is_container = isinstance(value, _CONTAINERS)
        # A metric's own list is copied even if a client is in it, but a client's list is not.
        if not is_container:
            belongs_to_metric = is_metric or _includes_a_judge(children)

        can_be_copied = contents.children is not None
        for child in children:
            child_can_be_copied = yield _Child(child, belongs_to_metric)
            if not child_can_be_copied and not belongs_to_metric:
                can_be_copied = False
                break

        if can_be_copied or is_metric:
            self._to_copy.append(value)
            if contents.is_only_attributes:
                self._only_attributes.add(id(value))
            return True
        if not is_container:
            self._shared_by_id[id(value)] = value
        return False


def shallow_copy(original: T) -> T:
    """Returns a shallow copy. Unlike `copy.copy`, it runs none of the object's own code."""
    duplicate = object.__new__(type(original))
    vars(duplicate).update(vars(original))
    for slot in slot_descriptors(type(original)):
        with suppress(AttributeError):  # The slot is empty.
            slot.__set__(duplicate, slot.__get__(original))
    return duplicate


def changed_attributes(value: object, attributes_before: Mapping[str, object]) -> dict[str, Any]:
    """Returns the attributes of `value` that are new, or that now refer to another object."""
    return {
        name: attribute
        for name, attribute in vars(value).items()
        if name not in attributes_before or attributes_before[name] is not attribute
    }


def _is_shared_callable(value: object) -> bool:
    """Callables are shared, except an object that holds a judge: it needs the vote's stand-in."""
    if not callable(value):
        return False
    if isinstance(value, type) or not has_instance_dict(value) or inspect.isroutine(value):
        return True
    return not _includes_a_judge(vars(value).values())


def _includes_a_judge(values: Iterable[object]) -> bool:
    # Unlike `isinstance`, this runs no code of a proxy or of a mock.
    return any(DeepEvalBaseLLM in type(value).__mro__ for value in values)


def _contents_of(value: Any) -> _Contents:
    """Finds what `deepcopy` would copy inside an object, by the pickle protocol that it uses."""
    if isinstance(value, dict):
        return _Contents([*value, *value.values()])
    if isinstance(value, _CONTAINERS):
        return _Contents(list(value))
    try:
        _constructor, arguments, *rest = value.__reduce_ex__(4)
        state, *item_iterators = rest or [None]
        has_hooks = any(hasattr(type(value), hook) for hook in _COPY_HOOKS)
        is_ordinary = not has_hooks and arguments == (type(value),) and not any(item_iterators)
        if is_ordinary and _is_instance_dict(state, value):
            return _Contents(list(vars(value).values()), is_only_attributes=True)
        items = [list(iterator) for iterator in item_iterators if isinstance(iterator, Iterator)]
        return _Contents([arguments, state, *items])
    except Exception:  # It cannot be pickled, as a lock or a socket cannot.
        return _Contents(None)


def _is_instance_dict(state: object, value: object) -> bool:
    """Returns whether the state that pickle would save has just the object's attributes."""
    state = state or {}
    if not isinstance(state, dict) or not has_instance_dict(value):
        return False
    return state.keys() == vars(value).keys()
