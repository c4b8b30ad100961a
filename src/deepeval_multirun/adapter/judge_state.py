"""Copies a judge's plain data, and detects which of a judge's attributes have changed.

`stand_in.py` uses both, so that a custom metric can change its judge's settings for one vote alone.

*Plain data* is what settings are kept in: small lists, dicts and sets, and objects that consist
only of their attributes. Everything else, such as a client, a lock or a model's weights, is shared
between a judge and its copies.
"""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel

from deepeval_multirun.adapter.copies import CopiesById, shallow_copy
from deepeval_multirun.adapter.user_code import has_instance_dict, is_users_module, slots_of

# Anything larger or deeper is a table or a log, and copying it for each request would be slow.
_MAX_ITEMS = 100
_MAX_DEPTH = 6
_CONTAINERS = (dict, list, deque, set)
_END_OF_ENTRIES = object()


def all_attributes(owner: object) -> dict[str, Any]:
    """Returns what an object holds in its slots and in its `__dict__`."""
    return slots_of(owner) | vars(owner)


def set_directly(owner: object, name: str, value: object) -> None:
    """Sets an attribute without running a property or a `__setattr__` of the user's."""
    if name in slots_of(owner):
        object.__setattr__(owner, name, value)
    else:
        vars(owner)[name] = value


def copy_judge(model: DeepEvalBaseLLM, attributes: Mapping[str, object]) -> DeepEvalBaseLLM:
    """Returns a judge of the same class as `model`, which holds copies of `attributes`."""
    duplicate = shallow_copy(model)
    vars(duplicate).clear()
    copies: CopiesById = {id(model): duplicate}
    for name, value in attributes.items():
        set_directly(duplicate, name, copy_plain_data(value, copies))
    return duplicate


def copy_plain_data(value: Any, copies: CopiesById, depth: int = 0) -> Any:
    """Copies the plain data in a value, shares the rest, and adds each new copy to `copies`.

    Whatever referred to an object that has a copy in `copies` refers to that copy in the result.
    """
    if id(value) in copies or depth > _MAX_DEPTH or not _is_plain_data(value):
        return _rebind(value, copies, depth)
    is_builtin = isinstance(value, (*_CONTAINERS, SimpleNamespace))
    duplicate = copy.copy(value) if is_builtin else shallow_copy(value)
    copies[id(value)] = duplicate
    for key, item in _entries(duplicate):
        item_copy = copy_plain_data(item, copies, depth + 1)
        if item_copy is item or isinstance(duplicate, set):  # A set keeps its original items.
            continue
        if isinstance(duplicate, dict | list | deque):
            duplicate[key] = item_copy
        else:
            set_directly(duplicate, key, item_copy)
    return duplicate


class ChangeTracker:
    """Detects changes to a judge's attributes, including changes inside their plain data."""

    def __init__(self, judge: object) -> None:
        self._judge = judge
        self._snapshot = self._take_snapshot()

    def take_changes(self) -> set[str]:
        """Returns the attributes that were set, deleted or changed inside since the last call."""
        before = self._snapshot
        after = self._take_snapshot()
        self._snapshot = after
        added_or_deleted = before.keys() ^ after.keys()
        kept = before.keys() & after.keys()
        changed = {name for name in kept if not _are_same_objects(before[name], after[name])}
        return changed | added_or_deleted

    def _take_snapshot(self) -> dict[str, list[object]]:
        return {
            name: list(_flatten(value, seen={id(self._judge)}))
            for name, value in all_attributes(self._judge).items()
        }


def _are_same_objects(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _flatten(value: object, seen: set[int], depth: int = 0) -> Iterator[object]:
    """Yields a value, and then every key and item inside its plain data."""
    yield value
    if id(value) not in seen and depth <= _MAX_DEPTH and _is_plain_data(value):
        seen.add(id(value))
        for key, item in _entries(value):
            yield key
            yield from _flatten(item, seen, depth + 1)
        yield _END_OF_ENTRIES


def _entries(plain_data: Any) -> list[tuple[Any, Any]]:
    """Returns each item with its index, its key or its attribute's name."""
    if isinstance(plain_data, list | deque | set):
        return list(enumerate(list(plain_data)))
    if isinstance(plain_data, dict):
        return list(plain_data.items())
    return list(all_attributes(plain_data).items())


def _is_plain_data(value: Any) -> bool:
    if isinstance(value, _CONTAINERS):
        return len(value) <= _MAX_ITEMS
    cls: Any = type(value)
    if cls is SimpleNamespace:
        return True
    if cls.__new__ is not object.__new__ or not has_instance_dict(value):
        return False
    if hasattr(cls, "__del__"):  # A copy might close what it shares with the original.
        return False
    if isinstance(value, DeepEvalBaseLLM | BaseModel) or dataclasses.is_dataclass(cls):
        return True
    if callable(value) or not is_users_module(cls.__module__):
        return False
    return bool(vars(value))  # An object without attributes may be a sentinel.


def _rebind(value: Any, copies: CopiesById, depth: int) -> Any:
    """Points a bound method, a partial or a closure at the copies of the objects that it holds.

    Otherwise a copied judge's callbacks would go on reading the original's settings. A value that
    holds nothing that was copied is returned as it is.
    """
    if id(value) in copies:
        return copies[id(value)]
    if depth > _MAX_DEPTH:
        return value
    if isinstance(value, MethodType):
        owner = _rebind(value.__self__, copies, depth + 1)
        if owner is not value.__self__:
            return MethodType(value.__func__, owner)
    elif type(value) is partial:
        originals = [value.func, *value.args]
        rebound = [_rebind(original, copies, depth + 1) for original in originals]
        if not _are_same_objects(rebound, originals):
            function, *arguments = rebound
            return partial(function, *arguments, **value.keywords)
    elif isinstance(value, FunctionType) and value.__closure__:
        cells = tuple(_rebind_cell(cell, copies, depth + 1) for cell in value.__closure__)
        if not _are_same_objects(cells, value.__closure__):
            return _with_closure(value, cells)
    return value


def _rebind_cell(cell: CellType, copies: CopiesById, depth: int) -> CellType:
    try:
        original = cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return cell
    rebound = _rebind(original, copies, depth)
    return cell if rebound is original else CellType(rebound)


def _with_closure(function: FunctionType, cells: tuple[CellType, ...]) -> FunctionType:
    duplicate = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, cells
    )
    duplicate.__kwdefaults__ = function.__kwdefaults__
    duplicate.__module__ = function.__module__
    vars(duplicate).update(vars(function))
    return duplicate
