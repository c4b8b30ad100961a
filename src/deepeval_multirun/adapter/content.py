"""Describes a value for the cache: by its whole content, or else with a doubt."""

from __future__ import annotations

import json
import linecache
import os
import pickle
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import internals, is_deepevals, project
from deepeval_multirun.adapter.describe import PACKAGE_LEVELS, Description, Plain
from deepeval_multirun.core.fingerprint import fingerprint

_CREDENTIAL = re.compile(
    r"(^|[_-])(api[_-]?key|password|authorization|credentials|client_secret|secret_key"
    r"|(access|auth|session|bearer|api|ad)[_-]token(_provider)?|access_key(_id)?)$",
    re.IGNORECASE,
)
"""The names that can mean nothing else."""
# Locks, loops, pools, connections, loggers and dice, which say nothing to a model.
_MACHINERY = {"thread", "threading", "asyncio", "concurrent", "multiprocessing", "queue"}
_MACHINERY |= {"socket", "ssl", "urllib3", "httpcore", "logging", "random"}
# What OpenAI's and Anthropic's clients add to each request.
_SENT_BY_A_CLIENT = ("_custom_headers", "_custom_query")
_MOST_BYTES, _BYTES_AN_OBJECT = 50_000_000, 1_000
_CACHED_FUNCTION = type(cache(print))

Lengths = dict[int, tuple[list[object], int]]
"""Each list with its length, by its id. Holding the list keeps that id its own."""


@dataclass(frozen=True)
class Part:
    place: tuple[int, str]
    """Where the value lives in this process."""
    digest: str
    doubt: str | None = None
    described: object = None
    """The JSON behind the digest."""
    lengths: Lengths = field(default_factory=dict)


class Content(Description):
    """The project's code brings `parts`: each variable that it uses, and each of its files."""

    def __init__(
        self,
        value: object,
        *,
        judge: object = None,
        held: Mapping[str, Any] = {},
        only_up_to: Lengths | None = None,
    ) -> None:
        """`held` are a judge's attributes. Only in a judge is anything left out.

        The lists in `only_up_to` are read as far as they went then, however long they are now.
        """
        self._only_up_to = only_up_to or {}
        self._lengths: Lengths = {}
        self.parts: dict[str, Part] = {}
        self._judge, self._size = judge, 0
        self._unread: list[tuple[str, object, Mapping[str, object]]] = [("self", judge, held)]
        self._labels: dict[object, str] = {}
        self._modules: dict[ModuleType, None] = {}
        self._names: set[str] = set()
        self._files: set[Path] = set()
        super().__init__(value, hiding=None if judge is None else _CREDENTIAL)
        self.itself = Part((0, ""), self.text, self.doubt)
        if self._labels or self._modules:
            self._read_parts()
            self.text += str(sorted((label, part.digest) for label, part in self.parts.items()))
            self.doubt = first_doubt(self.itself, *self.parts.values())

    def _read_parts(self) -> None:
        while self._unread:
            for label, holder, values in self._unread:  # It grows meanwhile.
                for name, value in values.items():
                    self._add(f"{label}.{name}", holder, name, value)
            spaces = [(each.__name__, each, vars(each)) for each in self._modules]
            spaces.append(("environ", os.environ, os.environ))  # type: ignore[arg-type]
            named = [(label, holder, self._named(label, all_)) for label, holder, all_ in spaces]
            self._unread = [space for space in named if space[2]]
        by_name = defaultdict(list)
        for file, digest in project.with_imports(self._files).items():
            by_name[file.name].append(digest)
        self.parts |= {n: Part((0, n), fingerprint(str(sorted(d)))) for n, d in by_name.items()}

    def _named(self, label: str, values: Mapping[str, object]) -> dict[str, object]:
        """Those that the code names, and that have not been read yet."""
        names = (name for name in sorted(self._names.intersection(values)) if not self._hides(name))
        return {name: values[name] for name in names if f"{label}.{name}" not in self.parts}

    def _add(self, label: str, holder: object, name: str, value: object) -> None:
        if label not in self.parts and not self._hides(name):
            self.doubt, self._seen, self._size, self._lengths = None, {}, 0, {}
            described = self._plain(None if value is os.environ else value, 0, PACKAGE_LEVELS)
            digest = fingerprint(json.dumps(described, sort_keys=True), 32)
            self._names.update([value] if isinstance(value, str) else [])  # A variable's name?
            immutable = isinstance(value, str | bytes | int | float | tuple | None)
            place = id(holder if immutable else value), name
            self.parts[label] = Part(place, digest, self.doubt, described, self._lengths)

    def _items(self, sequence: Any) -> list[object]:
        if not isinstance(sequence, list):
            return list(sequence)
        _, length = self._only_up_to.get(id(sequence), (sequence, len(sequence)))
        self._lengths[id(sequence)] = sequence, length
        return sequence[:length]

    def _is_own(self, thing: Any) -> bool:
        """An installed judge's package counts as the project's."""
        module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        if isinstance(thing, FunctionType):  # A decorator gives its wrapper another's module.
            module = thing.__globals__.get("__name__", "made by exec")
        return project.is_projects(module, type(self._judge).__module__.split(".")[:1])

    def _sealed(self, value: object) -> object:
        if not isinstance(value, ModuleType):
            # A judge's secret is a credential, and its iterator is used up by its calls.
            return self._pickled(value) if self._judge is None else None
        if self._is_own(value):
            self._modules[value] = None
            self._files.add(Path(vars(value).get("__file__") or ""))
        return value.__name__

    def _object(self, value: Any, plain: Plain, levels: int) -> object:
        self._grow(_BYTES_AN_OBJECT)
        if isinstance(value, FunctionType) and self._is_own(value):
            return plain(self._function(value))
        if isinstance(value, FunctionType | _CACHED_FUNCTION) and hasattr(value, "__wrapped__"):
            return plain(value.__wrapped__)
        if isinstance(value, BuiltinMethodType):
            return plain([value.__name__, value.__self__])
        if isinstance(value, ContextVar):
            return plain(value.get(None))
        return super()._object(value, plain, levels)

    def _function_in(self, value: object) -> FunctionType | None:
        """An object that wraps a function may hold settings of its own, and so is read whole."""
        return value if isinstance(value, FunctionType) else None

    def _own(self, value: object, classes: list[type], attributes: dict[str, Any]) -> list[object]:
        for cls in classes:
            if cls not in self._labels:
                self._unread.append((self._label(cls), cls, project.members_of(cls)))
                self._sealed(sys.modules.get(cls.__module__, sys))
        labels = [self._labels[cls] for cls in classes]
        if isinstance(value, type):
            return [labels]
        inside = None if _is_its_attributes(value) else self._pickled(value)
        return [labels, project.slots_of(value) | attributes, inside]

    def _function(self, function: FunctionType) -> object:
        """Its bytecode counts too, as its file may have been edited since it was loaded."""
        code, space = function.__code__, function.__globals__
        if function not in self._labels:
            defaults = {"defaults": [function.__defaults__, function.__kwdefaults__]}
            variables = project.variables_of(function)
            enclosed = {name: variables.pop(name) for name in code.co_freevars if name in variables}
            self._unread.append((self._label(function), function, enclosed | defaults))
            self._unread.append((str(space.get("__name__")), space, variables))
            self._names |= project.names_in(function)
            self._files.add(Path(code.co_filename))
            for module in project.loaded_imports(function):  # The others count by their files.
                self._sealed(module)
        if not linecache.getlines(code.co_filename):
            self.doubt = f"the source of {function.__qualname__} cannot be read"
        return [self._labels[function], *map(_steps, project.nested(code))]

    def _label(self, code: type | FunctionType) -> str:
        alike = sum(each.rstrip("'") == code.__qualname__ for each in self._labels.values())
        return self._labels.setdefault(code, code.__qualname__ + "'" * alike)

    def _installed(self, value: Any, attributes: dict[str, Any], plain: Any, levels: int) -> object:
        cls = type(value)
        if isinstance(value, DeepEvalBaseLLM):  # Not the judge itself, whose key adds the private.
            private = {} if value is self._judge else internals.private_settings(value)
            attributes = internals.settings_of(value) | {k[1:]: v for k, v in private.items()}
        if isinstance(value, type) or is_deepevals(cls):
            return self._public(value, attributes, plain, levels)
        if cls.__module__.partition(".")[0].lstrip("_") in _MACHINERY:
            return None
        is_client = self._judge is not None and isinstance(getattr(cls, "base_url", 0), property)
        if is_client or levels < PACKAGE_LEVELS:
            sent = {name[1:]: attributes.get(name) or None for name in _SENT_BY_A_CLIENT}
            return self._public(value, attributes | sent, plain, levels - 1)
        whole = project.slots_of(value) | attributes
        if not (whole and _is_its_attributes(value)):
            return self._pickled(value)
        return [cls.__qualname__, plain({k: v for k, v in whole.items() if v is not None})]

    def _pickled(self, value: object) -> object:
        digest = sha256()

        def write(data: Any) -> None:
            self._grow(memoryview(data).nbytes)
            digest.update(data)

        with suppress(Exception):
            pickle.dump(value, SimpleNamespace(write=write), protocol=4)
            return digest.hexdigest()
        return self._unreadable(value)

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > _MOST_BYTES:
            raise OverflowError


def first_doubt(*parts: Part) -> str | None:
    return next((part.doubt for part in parts if part.doubt), None)


def _steps(code: CodeType) -> object:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return [code.co_code.hex(), code.co_names, constants]


def _is_its_attributes(value: object) -> bool:
    """Unlike an array or a date, it keeps nothing beside them."""
    hooks = ("__reduce__", "__reduce_ex__")
    plain = all(getattr(type(value), hook) is getattr(object, hook) for hook in hooks)
    return plain or isinstance(value, SimpleNamespace)
