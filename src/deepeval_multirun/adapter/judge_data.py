"""Copies a judge together with its plain data, and tells which attributes have changed since.

Plain data is what settings are kept in: small lists, dicts and sets, and objects that are only
their attributes. All else, such as a client, a lock or a model's weights, is shared.
"""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel

from deepeval_multirun.adapter.copies import shallow_copy
from deepeval_multirun.adapter.project import is_projects, slots_of

# Beyond these it is a table or a log, and copying it for each request would be slow.
_MOST_ITEMS, _DEEPEST = 100, 6
_CONTAINERS = (dict, list, deque, set)
_END = object()

Copies = dict[int, Any]
"""The copy of each value, by the original's id."""


def attributes(holder: object) -> dict[str, Any]:
    return slots_of(holder) | vars(holder)


def put(holder: object, name: str, value: object) -> None:
    """Sets an attribute without running a property or a `__setattr__` of the user's."""
    if name in slots_of(holder):
        object.__setattr__(holder, name, value)
    else:
        vars(holder)[name] = value


def copied(value: Any, copies: Copies, depth: int = 0) -> Any:
    """Its plain data is copied. Whatever referred to a value in `copies` refers to the copy."""
    if id(value) in copies or depth > _DEEPEST or not _is_plain(value):
        return _rebound(value, copies, depth)
    is_builtin = isinstance(value, (*_CONTAINERS, SimpleNamespace))
    twin = copies[id(value)] = copy.copy(value) if is_builtin else shallow_copy(value)
    store: Any = operator.setitem if isinstance(twin, _CONTAINERS) else put
    for key, part in _entries(twin):
        if (new := copied(part, copies, depth + 1)) is not part and not isinstance(twin, set):
            store(twin, key, new)
    return twin


class Snapshot:
    """How a judge's attributes stand, down through their plain data."""

    def __init__(self, judge: object) -> None:
        self._judge = judge
        self._contents = self._read()

    def take_changes(self) -> set[str]:
        """The attributes that have been set, deleted or changed inside since the last look."""
        before, now = self._contents, self._read()
        self._contents = now
        in_both = before.keys() & now.keys()
        differing = {name for name in in_both if not _are_identical(before[name], now[name])}
        return differing | (before.keys() ^ now.keys())

    def _read(self) -> dict[str, list[object]]:
        held = attributes(self._judge).items()
        return {name: list(_contents(value, {id(self._judge)})) for name, value in held}


def _are_identical(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _contents(value: object, seen: set[int], depth: int = 0) -> Iterator[object]:
    yield value
    if id(value) not in seen and depth <= _DEEPEST and _is_plain(value):
        seen.add(id(value))
        for key, part in _entries(value):
            yield key
            yield from _contents(part, seen, depth + 1)
        yield _END


def _entries(plain: Any) -> list[tuple[Any, Any]]:
    if isinstance(plain, list | deque | set):
        return list(enumerate(list(plain)))
    return list((plain if isinstance(plain, dict) else attributes(plain)).items())


def _is_plain(value: Any) -> bool:
    if isinstance(value, _CONTAINERS):
        return len(value) <= _MOST_ITEMS
    cls: Any = type(value)
    # The copy of an object with a `__del__` might close what it shares with the original.
    if cls.__new__ is not object.__new__ or not cls.__dictoffset__ or hasattr(cls, "__del__"):
        return cls is SimpleNamespace
    is_data = isinstance(value, DeepEvalBaseLLM | BaseModel) or dataclasses.is_dataclass(cls)
    is_users = is_projects(cls.__module__) and not callable(value)
    return is_data or (is_users and bool(vars(value)))  # An empty one may be a sentinel.


def _rebound(value: Any, copies: Copies, depth: int) -> Any:
    """A method or a closure of a judge would otherwise go on reading the original's settings."""
    if id(value) in copies or depth > _DEEPEST:
        return copies.get(id(value), value)
    rebound = partial(_rebound, copies=copies, depth=depth + 1)
    if isinstance(value, MethodType):
        owner = rebound(value.__self__)
        return value if owner is value.__self__ else MethodType(value.__func__, owner)
    if type(value) is partial:
        function, *arguments = new = [rebound(each) for each in (value.func, *value.args)]
        if not _are_identical(new, [value.func, *value.args]):
            return partial(function, *arguments, **value.keywords)
    if isinstance(value, FunctionType) and value.__closure__:
        cells = list(value.__closure__)
        for place, cell in enumerate(cells):
            with suppress(ValueError):  # Not assigned yet.
                if (content := rebound(cell.cell_contents)) is not cell.cell_contents:
                    cells[place] = CellType(content)
        if not _are_identical(list(cells), list(value.__closure__)):
            return _with_closure(value, tuple(cells))
    return value


def _with_closure(function: FunctionType, cells: tuple[CellType, ...]) -> FunctionType:
    twin = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, cells
    )
    twin.__kwdefaults__, twin.__module__ = function.__kwdefaults__, function.__module__
    vars(twin).update(vars(function))
    return twin
