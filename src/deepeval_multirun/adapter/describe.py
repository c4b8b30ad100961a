"""Puts what an object is into text that is the same in every process, to make keys from.

The project's own objects are described whole: their code and their attributes. An installed
package's are described by their public attributes. Keys and passwords are left out.
"""

from __future__ import annotations

import inspect
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel, SecretStr

from deepeval_multirun.adapter import Wrapper, code, is_deepevals
from deepeval_multirun.adapter.internals import with_media_named
from deepeval_multirun.core.fingerprint import fingerprint

SECRET_NAME = re.compile(
    r"api.?key|secret|password|credential|authorization|^_?(key|token)$"
    r"|(access|auth|session|bearer|api|ad).(token|key)",
    re.IGNORECASE,
)
# Of the environment variables and packages' objects that code reads, those that may change a reply.
_SETTING_NAME = re.compile(
    "model|deployment|url|endpoint|temp|top_?[pk]|seed|tokens|effort|prompt|system|instruction"
    "|rubric|config|setting|option|param|kwargs|client|llm|provider|engine|judge$",
    re.IGNORECASE,
)
_DATA = (str, bytes, int, float, Mapping, list, tuple, set, frozenset, partial, MethodType)
_DEEPEST = 60
_PACKAGE_LEVELS = 3


class Description:
    def __init__(self, value: object, *, entries: Iterable[str] = (), secrets: bool = True) -> None:
        """What the methods named in `entries` keep count of is state, and so is left out.

        With `secrets`, so are the values under names such as "api_key".
        """
        self.complete = True
        """False if a change could go unseen, as in code of the project's that has no source."""
        self._entries, self._secrets = tuple(entries), secrets
        self._packages: set[str] = set()
        """Of judges and metrics. Such a package is the project's, even where it is installed."""
        self._seen: dict[int, tuple[int, object]] = {}
        self.text = json.dumps(self._plain(value, 0, _PACKAGE_LEVELS), sort_keys=True)

    def key(self, digits: int = 64) -> str:
        return fingerprint(self.text, digits)

    def _plain(self, value: Any, depth: int, levels: int) -> object:
        """`levels` is how much further to look into installed packages' objects."""
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return with_media_named(value, partial(fingerprint, digits=32))
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, SecretStr | ModuleType | Iterator):
            return None
        if isinstance(value, type) and issubclass(value, BaseModel):
            return _schema(value)
        if id(value) in self._seen:
            return ["as before", self._seen[id(value)][0]]
        if depth > _DEEPEST:
            self.complete = False
            return None
        self._seen[id(value)] = len(self._seen), value
        plain = partial(self._plain, depth=depth + 1, levels=levels)
        described: object
        if isinstance(value, Mapping):
            described = self._parts({self._name(k, plain): v for k, v in value.items()}, plain)
        elif isinstance(value, list | tuple | deque):
            described = [plain(item) for item in value]
        elif isinstance(value, set | frozenset):
            described = sorted(self._name(item, plain) for item in value)
        else:
            try:
                return self._object(value, depth + 1, levels)
            except Exception:  # Such as a proxy that is bound to nothing yet.
                self.complete = False
                return None
        del self._seen[id(value)]  # Two equal lists are alike, whether or not they are one.
        return described

    def _name(self, key: object, plain: Any) -> str:
        return key if type(key) is str else json.dumps(plain(key), sort_keys=True)

    def _parts(self, named: Mapping[str, object], plain: Any) -> dict[str, object]:
        kept = (name for name in sorted(named) if not (self._secrets and SECRET_NAME.search(name)))
        return {name: plain(named[name]) for name in kept}

    def _object(self, value: Any, depth: int, levels: int) -> object:
        plain = partial(self._plain, depth=depth, levels=levels)
        if isinstance(value, Wrapper):  # Its votes have settings and judges that are not seen here.
            self.complete = False
            return plain(vars(value)["metric"])
        if isinstance(value, partial):
            return plain([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return plain([value.__func__, value.__self__])
        if function := _function_in(value):
            return plain(self._code(function)) if self._is_own(function) else function.__qualname__
        cls = value if isinstance(value, type) else type(value)
        attributes = {} if value is cls else _attributes(value)
        if classes := self._own_classes(cls):
            state = self._state(cls, classes)
            parts = [*map(self._members, reversed(classes)), attributes]
            kept = [{k: v for k, v in each.items() if k not in state} for each in parts]
            return plain([cls.__qualname__, *kept])
        levels -= 0 if is_deepevals(cls) else _PACKAGE_LEVELS if code.is_pythons(cls) else 1
        public = _public(value, attributes) if levels >= 0 else {}
        described = self._parts(public, partial(self._plain, depth=depth, levels=levels))
        if said := {name: each for name, each in described.items() if each is not None}:
            return [cls.__qualname__, said]
        # A part that says nothing is left out, as a client gains many while it is used.
        printed = "" if attributes else repr(value)
        return printed if printed and " at 0x" not in printed else None

    def _members(self, cls: type) -> dict[str, object]:
        """Its constants and its code, which is what its source comes to."""
        members = vars(cls).items()
        constants = {
            name: value
            for name, value in members
            if not (name.startswith(("__", "_abc")) or hasattr(type(value), "__get__"))
        }
        return constants | {f"{name}()": self._code(each) for name, each in code.functions_of(cls)}

    def _code(self, function: FunctionType) -> object:
        if (source := code.source_of(function)) is None:
            self.complete = False
            return function.__qualname__
        variables = {name: os.environ[name] for name in source.mentions if name in os.environ}
        read = {k: v for k, v in variables.items() if " " in v or _SETTING_NAME.search(k)}
        imported = {each.__name__: each for each in code.imported_inside(function, source)}
        outside = code.outside_values(function).items()
        read |= self._read(imported | {k: v for k, v in outside if k not in source.writes}, source)
        return [source.text, function.__defaults__, function.__kwdefaults__, read]

    def _read(
        self, values: Mapping[str, object], source: code.Source, within: tuple[object, ...] = ()
    ) -> dict[str, Any]:
        """Those that may change a reply. Of a module, that is what the source mentions."""
        read: dict[str, object] = {}
        for name, value in values.items():
            if isinstance(value, ModuleType):
                if self._is_own(value) and value not in within:
                    used = source.mentions - source.counts - source.assigns - source.writes
                    members = {k: v for k, v in vars(value).items() if k in used}
                    read[name] = self._read(members, source, (*within, value))
            elif isinstance(value, _DATA) or _SETTING_NAME.search(name) or self._is_own(value):
                read[name] = value
        return read

    def _is_own(self, thing: object) -> bool:
        if not isinstance(thing, ModuleType | type):
            thing = _function_in(thing) or type(thing)
        installed = code.is_installed(thing) and code.package_of(thing) not in self._packages
        return not (installed or code.package_of(thing) in ("deepeval", "deepeval_multirun"))

    def _own_classes(self, cls: type) -> list[type]:
        if not any(map(is_deepevals, cls.__mro__)):
            return list(filter(self._is_own, cls.__mro__))
        theirs = (each for each in cls.__mro__ if not (is_deepevals(each) or code.is_pythons(each)))
        classes = [each for each in theirs if not each.__module__.startswith("pydantic")]
        self._packages.update(map(code.package_of, classes[:1]))
        return classes

    def _state(self, cls: type, classes: list[type]) -> set[str]:
        sources = code.reached(classes, self._entries)
        given = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
        assigned = {name for each in sources for name in each.assigns}
        settings = {name for name in assigned if name.lstrip("_") in given}
        if not any(map(is_deepevals, cls.__mro__)):  # A helper, any of whose methods may be called.
            methods = {name for each in classes for name in vars(each)} - {"__init__"}
            sources = code.reached(classes, methods)
        return (assigned - settings).union(*(each.counts for each in sources))


def _function_in(value: object) -> FunctionType | None:
    """Without its decorators, such as `lru_cache`."""
    is_wrapper = not isinstance(value, type) and "__wrapped__" in _attributes(value)
    function = inspect.unwrap(value) if is_wrapper else value  # type: ignore[arg-type]
    return function if isinstance(function, FunctionType) else None


def _attributes(value: object) -> dict[str, object]:
    names = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    slots = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return slots | dict(getattr(value, "__dict__", ()) if type(value).__dictoffset__ else ())


def _public(value: object, attributes: Mapping[str, object]) -> dict[str, object]:
    public = {name: each for name, each in attributes.items() if not name.startswith("_")}
    if isinstance(getattr(type(value), "base_url", None), property):
        public["base_url"] = str(value.base_url)  # type: ignore[attr-defined]
    return public


@lru_cache(maxsize=256)
def _schema(model: type[BaseModel]) -> str:
    try:
        return fingerprint(json.dumps(model.model_json_schema(), default=str), 32)
    except Exception:  # It has a field that JSON cannot hold.
        return repr(model.model_fields)
