"""Describes a value for the cache: by its whole content, or else with a doubt."""

from __future__ import annotations

import linecache
import os
import pickle
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from deepeval_multirun.adapter import is_deepevals, project
from deepeval_multirun.adapter.describe import PACKAGE_LEVELS, Description
from deepeval_multirun.core.fingerprint import fingerprint

CREDENTIAL = re.compile(
    r"(^|[_-])(api[_-]?key|password|authorization|credentials|client_secret|secret_key"
    r"|(access|auth|session|bearer|api|ad)[_-]token(_provider)?|access_key(_id)?)$",
    re.IGNORECASE,
)
"""The names that can mean nothing else."""
# Locks, loops, pools and loggers, which only run things.
_MACHINERY = {"_thread", "threading", "asyncio", "concurrent", "multiprocessing", "logging"}
_MACHINERY |= {"queue", "_queue", "_contextvars", "_asyncio"}
_MOST_BYTES = 50_000_000
# What OpenAI's and Anthropic's clients add to each request.
_SENT_BY_A_CLIENT = ("_custom_headers", "_custom_query")


class Part(NamedTuple):
    place: tuple[int, str]
    """Where the value lives in this process."""
    digest: str
    doubt: str | None = None


class Content(Description):
    """The project's code brings `parts`: each variable that it uses, and each of its files."""

    def __init__(
        self, value: object, *, judge: object = None, held: Mapping[str, Any] = {}
    ) -> None:
        """For a judge, give the attributes that it holds. Only there are credentials left out."""
        self.parts: dict[str, Part] = {}
        self._is_judge = judge is not None
        self._packages = [type(judge).__module__.partition(".")[0]]
        self._unread: list[tuple[str, object, Mapping[str, object]]] = [("self", judge, held)]
        self._labels: dict[object, str] = {}
        self._modules: dict[ModuleType, None] = {}
        self._names: set[str] = set()
        self._files: set[Path] = set()
        super().__init__(value, hiding=CREDENTIAL if self._is_judge else None)
        self.itself = Part((0, ""), self.text, self.doubt)
        if held or self._labels or self._modules:
            self._read_parts()
            self.text += str(sorted((label, part.digest) for label, part in self.parts.items()))
            self.doubt = next(
                filter(None, (p.doubt for p in (self.itself, *self.parts.values()))), None
            )

    def _read_parts(self) -> None:
        while self._unread:
            for label, holder, values in self._unread:  # It grows meanwhile.
                for name, value in values.items():
                    self._add(f"{label}.{name}", holder, name, value)
            # A function may import a module for itself. One that is not loaded counts by its file.
            for module in map(sys.modules.get, sorted(self._names & sys.modules.keys())):
                self._sealed(module)
            spaces = [(m.__name__, m, self._named(m.__name__, vars(m))) for m in self._modules]
            self._unread = [space for space in spaces if space[2]]
        for name, value in self._named("environ", os.environ).items():
            self._add(f"environ.{name}", os.environ, name, value)
        by_name = defaultdict(list)
        for file, digest in project.with_imports(self._files).items():
            by_name[file.name].append(digest)
        self.parts |= {n: Part((0, n), fingerprint(str(sorted(d)))) for n, d in by_name.items()}

    def _named(self, label: str, values: Mapping[str, object]) -> dict[str, object]:
        names = (name for name in sorted(self._names.intersection(values)) if not self._hides(name))
        return {name: values[name] for name in names if f"{label}.{name}" not in self.parts}

    def _add(self, label: str, holder: object, name: str, value: object) -> None:
        if label not in self.parts and not self._hides(name) and value is not os.environ:
            self.doubt, self._seen = None, {}
            digest = fingerprint(self._text(value), 32)
            immutable = isinstance(value, str | bytes | int | float | tuple | None)
            self.parts[label] = Part((id(holder if immutable else value), name), digest, self.doubt)

    def _is_own(self, thing: type | FunctionType | ModuleType) -> bool:
        name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        return project.is_projects(name, self._packages)

    def _sealed(self, value: object) -> object:
        if isinstance(value, ModuleType):
            if self._is_own(value) and (
                file := vars(value).get("__file__") or hasattr(value, "__path__")
            ):
                self._modules[value] = None
                self._files.add(Path(str(file)))
            return value.__name__
        # A judge's secret is a credential, and its iterator is used up by its calls.
        return None if self._is_judge else _pickled(value) or self._unreadable(value)

    def _own(self, value: object, classes: list[type], attributes: dict[str, Any]) -> list[object]:
        for cls in classes:
            if cls not in self._labels:
                methods = {n: f for n, f in project.methods_of(cls) if n != "__init__"}
                self._unread.append((self._label(cls), cls, project.constants_of(cls) | methods))
                self._files.add(
                    Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
                )
        if isinstance(value, type):
            return [self._labels[cls] for cls in classes]
        for slot in (each for cls in classes for each in vars(cls).values()):
            with suppress(AttributeError):  # It is not set.
                if isinstance(slot, MemberDescriptorType):
                    attributes[slot.__name__] = slot.__get__(value)
        pydantics = [getattr(value, f"__pydantic_{name}__", None) for name in ("extra", "private")]
        inside = None if _is_its_attributes(value) else _pickled(value)
        return [[self._labels[cls] for cls in classes], attributes, pydantics, inside]

    def _function(self, function: FunctionType) -> object:
        """Its bytecode counts too, as its file may have been edited since it was loaded."""
        code = function.__code__
        if function not in self._labels:
            defaults = {"defaults": [function.__defaults__, function.__kwdefaults__]}
            variables = project.variables_of(function)
            enclosed = {name: variables.pop(name) for name in code.co_freevars if name in variables}
            self._unread.append((self._label(function), function, enclosed | defaults))
            self._unread.append(
                (str(function.__globals__.get("__name__")), function.__globals__, variables)
            )
            self._names |= project.names_in(function)
            self._files.add(Path(code.co_filename))
        if not linecache.getlines(code.co_filename):
            self.doubt = f"the source of {function.__qualname__} cannot be read"
        return [self._labels[function], *map(_steps, project.nested(code))]

    def _label(self, code: type | FunctionType) -> str:
        alike = sum(each.rstrip("'") == code.__qualname__ for each in self._labels.values())
        return self._labels.setdefault(code, code.__qualname__ + "'" * alike)

    def _installed(self, value: Any, attributes: dict[str, Any], plain: Any, levels: int) -> object:
        if isinstance(value, type) or is_deepevals(type(value)):
            return self._public(value, attributes, plain, levels)
        if type(value).__module__.partition(".")[0] in _MACHINERY:
            return None
        if attributes and _is_its_attributes(value) and not any(n[0] == "_" for n in attributes):
            attributes |= getattr(value, "__pydantic_extra__", None) or {}
            return self._public(value, attributes, plain, min(levels, PACKAGE_LEVELS - 1))
        try:
            return _digest(value)
        except OverflowError:
            return self._unreadable(value)
        except Exception:  # It holds a connection or a lock, as a client does.
            sent = {name[1:]: attributes.get(name) or None for name in _SENT_BY_A_CLIENT}
            settings = self._public(value, attributes | sent, plain, levels - 1)
            is_client = self._is_judge and (settings or levels < PACKAGE_LEVELS)
            return settings if is_client else self._unreadable(value)


def _steps(code: CodeType) -> object:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return [code.co_code.hex(), code.co_names, constants]


def _is_its_attributes(value: object) -> bool:
    """Unlike an array or a date, it keeps nothing beside them."""
    hooks = ("__reduce__", "__reduce_ex__")
    return all(getattr(type(value), hook) is getattr(object, hook) for hook in hooks)


def _pickled(value: object) -> str | None:
    with suppress(Exception):
        return _digest(value)
    return None


def _digest(value: object) -> str:
    digest, size = sha256(), 0

    def write(data: Any) -> None:
        nonlocal size
        if (size := size + memoryview(data).nbytes) > _MOST_BYTES:
            raise OverflowError
        digest.update(data)

    pickle.dump(value, SimpleNamespace(write=write), protocol=4)
    return digest.hexdigest()
