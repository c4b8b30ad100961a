"""Puts a value into text that is the same in every process.

Baselines and labels store fingerprints of this text, so it must stay as it is for the same values.
"""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel, SecretStr

from deepeval_multirun.adapter import Metric, Wrapper, is_deepevals, leftovers
from deepeval_multirun.adapter.internals import RESULTS, with_media_named
from deepeval_multirun.adapter.project import (
    attributes_of,
    constants_of,
    function_in,
    is_projects,
    methods_of,
    names_in,
    variables_of,
)
from deepeval_multirun.core.fingerprint import fingerprint

PACKAGE_LEVELS = 3
_DEEPEST = 60
_DATA = (str, bytes, int, float, Mapping, list, tuple, set, frozenset, partial, MethodType)
_MEDIA_NAME = partial(fingerprint, digits=32)

Plain = Callable[[object], object]


class Description:
    """The project's objects count whole. An installed package's count by their public parts."""

    def __init__(self, value: object, *, hiding: re.Pattern[str] | None = None) -> None:
        """The values under names that match `hiding` are left out."""
        self.doubt: str | None = None
        """What a change could go unseen in."""
        self._hiding = hiding
        self._seen: dict[int, tuple[int, object]] = {}
        self.text = self._text(value)

    def key(self, digits: int = 64) -> str:
        return fingerprint(self.text, digits)

    def _text(self, value: object) -> str:
        return json.dumps(self._plain(value, 0, PACKAGE_LEVELS), sort_keys=True)

    def _plain(self, value: Any, depth: int, levels: int) -> object:
        """`levels` is how much further to look into installed packages' objects."""
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return with_media_named(value, _MEDIA_NAME)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, type) and issubclass(value, BaseModel):
            return _schema(value)
        if isinstance(value, (SecretStr, ModuleType, Iterator)):
            return self._sealed(value)
        if id(value) in self._seen:
            return ["as before", self._seen[id(value)][0]]
        if depth > _DEEPEST:
            return self._unreadable(value)
        self._seen[id(value)] = len(self._seen), value
        plain = partial(self._plain, depth=depth + 1, levels=levels)
        described: object
        try:
            if isinstance(value, Mapping):
                described = self._parts({_name(k, plain): v for k, v in list(value.items())}, plain)
            elif isinstance(value, list | tuple | deque):
                described = [plain(item) for item in self._items(value)]
            elif isinstance(value, set | frozenset):
                described = sorted(_name(item, plain) for item in list(value))
            else:
                return self._object(value, plain, levels)
        except Exception:  # Such as a proxy that is bound to nothing yet.
            return self._unreadable(value)
        del self._seen[id(value)]  # Two equal lists are alike, whether or not they are one.
        return described

    def _items(self, sequence: Any) -> list[object]:
        return list(sequence)

    def _parts(self, named: Mapping[str, object], plain: Plain) -> dict[str, object]:
        return {name: plain(named[name]) for name in sorted(named) if not self._hides(name)}

    def _hides(self, name: str) -> bool:
        return bool(self._hiding and self._hiding.search(name))

    def _sealed(self, value: object) -> object:
        return None

    def _unreadable(self, value: object) -> object:
        self.doubt = f"the content of a {type(value).__name__} cannot be read"
        return None

    def _object(self, value: Any, plain: Plain, levels: int) -> object:
        if isinstance(value, Wrapper):  # Its votes have settings and judges that are not seen here.
            self._unreadable(value)
            return plain(vars(value)["metric"])
        if isinstance(value, partial):
            return plain([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return plain([value.__func__, value.__self__])
        if function := self._function_in(value):
            own = self._is_own(function)
            return plain(self._function(function)) if own else function.__qualname__
        cls = value if isinstance(value, type) else type(value)
        attributes = {} if value is cls else attributes_of(value)
        if isinstance(value, Metric):  # One inside another may have been measured by itself.
            left = {*RESULTS, *leftovers.of(value)}
            attributes = {name: each for name, each in attributes.items() if name not in left}
        if classes := list(filter(self._is_own, reversed(cls.__mro__))):
            return plain([cls.__qualname__, *self._own(value, classes, attributes)])
        return self._installed(value, attributes, plain, levels)

    def _function_in(self, value: object) -> FunctionType | None:
        return function_in(value)

    def _is_own(self, thing: type | FunctionType) -> bool:
        return is_projects(thing.__module__)

    def _own(self, value: object, classes: list[type], attributes: dict[str, Any]) -> list[object]:
        if isinstance(value, DeepEvalBaseLLM):  # It may count its calls.
            return [value.get_model_name()]
        members = [
            constants_of(cls) | {f"{name}()": self._function(f) for name, f in methods_of(cls)}
            for cls in classes
        ]
        return [*members, attributes]

    def _function(self, function: FunctionType) -> object:
        try:
            source = _source(function.__code__, function.__code__.co_filename)
        except OSError:
            return function.__qualname__
        read = _that_matter(_first_values(function), names_in(function))
        return [source, function.__defaults__, function.__kwdefaults__, read]

    def _installed(self, value: Any, attributes: dict[str, Any], plain: Any, levels: int) -> object:
        cls = value if isinstance(value, type) else type(value)
        in_python = cls.__module__.partition(".")[0] in sys.stdlib_module_names
        levels -= 0 if is_deepevals(cls) else PACKAGE_LEVELS if in_python else 1
        return self._public(value, attributes, plain, levels)

    def _public(self, value: Any, attributes: dict[str, Any], plain: Any, levels: int) -> object:
        public = {k: v for k, v in attributes.items() if not k.startswith("_") and levels >= 0}
        if levels >= 0 and isinstance(getattr(type(value), "base_url", None), property):
            public["base_url"] = str(value.base_url)
        described = self._parts(public, partial(plain, levels=levels))
        if said := {name: each for name, each in described.items() if each is not None}:
            return [type(value).__qualname__, said]
        # A part that says nothing is left out, as a client gains many while it is used.
        printed = "" if attributes else repr(value)
        return printed if printed and " at 0x" not in printed else None


def _that_matter(values: Mapping[str, object], names: set[str]) -> dict[str, object]:
    """Data, and the project's own code. Of its modules, what is named."""
    kept: dict[str, object] = {}
    for name, value in values.items():
        if isinstance(value, ModuleType) and is_projects(value.__name__):
            named = {k: v for k, v in vars(value).items() if k in names}
            kept[name] = _that_matter(named, names - {name})
        elif isinstance(value, _DATA) or is_projects(getattr(value, "__module__", None)):
            kept[name] = value
    return kept


@lru_cache(maxsize=1024)
def _first_values(function: FunctionType) -> dict[str, object]:
    """As they were before it ran, since it may keep a count or a log in one."""
    values = variables_of(function).items()
    return {k: v.copy() if isinstance(v, list | dict | set) else v for k, v in values}


@lru_cache(maxsize=1024)
def _source(code: CodeType, file: str) -> str:
    """`file` tells apart two pieces of code that are equal but for their text."""
    return inspect.getsource(code)


def _name(key: object, plain: Plain) -> str:
    return key if type(key) is str else json.dumps(plain(key), sort_keys=True)


@lru_cache(maxsize=256)
def _schema(model: type[BaseModel]) -> str:
    try:
        return fingerprint(json.dumps(model.model_json_schema(), default=str), 32)
    except Exception:  # It has a field that JSON cannot hold.
        return repr(model.model_fields)
