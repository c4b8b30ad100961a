"""Describes a value as JSON text that is the same in every process and in every release.

THIS TEXT MUST NEVER CHANGE. Baselines, results and labels store fingerprints of it, for a case's
output, a case's context and a metric's options. If the text of some value changed, users' files
would no longer match their cases. `tests/adapter/test_frozen_description.py` pins it.

The cache has a description of its own (`cache_description.py`), which may change. The two walk a
value in similar ways, and are kept apart on purpose: neither may import the other.

Objects of the user's own classes are described in full, with the source of their methods. Objects
of installed packages are described by their public attributes. What cannot be read becomes null.
"""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel, SecretStr

from deepeval_multirun.adapter import Metric, VotingWrapperBase, is_deepevals, user_code
from deepeval_multirun.adapter.generated_options import generated_option_names
from deepeval_multirun.adapter.internals import RESULT_ATTRIBUTES, replace_media_ids
from deepeval_multirun.adapter.user_code import is_users_module
from deepeval_multirun.core.fingerprint import fingerprint

_MAX_DEPTH = 60
_PACKAGE_LEVELS = 3
"""How many objects of installed packages, one inside the other, are looked into."""
_DATA_TYPES = (str, bytes, int, float, Mapping, list, tuple, set, frozenset, partial, MethodType)
_media_fingerprint = partial(fingerprint, digits=32)


def frozen_text(value: object, hidden_names: re.Pattern[str] | None = None) -> str:
    """Describes a value, without the keys and attributes whose names match `hidden_names`."""
    described = _FrozenDescriber(hidden_names).describe(value, 0, _PACKAGE_LEVELS)
    return json.dumps(described, sort_keys=True)


class _Visit(NamedTuple):
    number: int
    value: object
    """Holding the value keeps Python from giving its id to another object."""


class _FrozenDescriber:
    """Turns one value into data that JSON can hold.

    In every method, `depth` is how deeply the value is nested, and `levels` is how many more
    objects of installed packages may be looked into. Even a temporary list adds to the depth and
    takes a visit's number, so regrouping the calls of `describe` can change the text.
    """

    def __init__(self, hidden_names: re.Pattern[str] | None) -> None:
        self._hidden_names = hidden_names
        self._visits: dict[int, _Visit] = {}

    def describe(self, value: Any, depth: int, levels: int) -> object:
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return replace_media_ids(value, _media_fingerprint)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, type) and issubclass(value, BaseModel):
            return _describe_schema(value)
        if isinstance(value, (SecretStr, ModuleType, Iterator)):
            return None
        if id(value) in self._visits:
            return ["as before", self._visits[id(value)].number]
        if depth > _MAX_DEPTH:
            return None

        self._visits[id(value)] = _Visit(len(self._visits), value)
        try:
            if not isinstance(value, (Mapping, list, tuple, deque, set, frozenset)):
                return self._describe_object(value, depth + 1, levels)
            described = self._describe_container(value, depth + 1, levels)
        except Exception:  # For example, a proxy that is not bound to anything yet.
            return None
        # A container is forgotten, so that one list used twice reads like two equal lists.
        del self._visits[id(value)]
        return described

    def _describe_container(self, container: Any, depth: int, levels: int) -> object:
        if isinstance(container, Mapping):
            items = list(container.items())
            by_name = {self._as_key(key, depth, levels): item for key, item in items}
            return self._describe_named(by_name, depth, levels)
        if isinstance(container, set | frozenset):
            return sorted(self._as_key(item, depth, levels) for item in list(container))
        return [self.describe(item, depth, levels) for item in list(container)]

    def _as_key(self, key: object, depth: int, levels: int) -> str:
        """Returns a dict's key or a set's item as text, which JSON can use as a key and sort."""
        if type(key) is str:
            return key
        return json.dumps(self.describe(key, depth, levels), sort_keys=True)

    def _describe_named(
        self, values: Mapping[str, object], depth: int, levels: int
    ) -> dict[str, object]:
        names = sorted(values)
        if self._hidden_names:
            names = [name for name in names if not self._hidden_names.search(name)]
        return {name: self.describe(values[name], depth, levels) for name in names}

    def _describe_object(self, value: Any, depth: int, levels: int) -> object:
        """Describes a function, a class or an instance."""
        if isinstance(value, VotingWrapperBase):
            return self.describe(vars(value)["metric"], depth, levels)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords], depth, levels)
        if isinstance(value, MethodType):
            return self.describe([value.__func__, value.__self__], depth, levels)
        if function := user_code.undecorated_function(value):
            if is_users_module(function.__module__):
                return self.describe(_function_content(function), depth, levels)
            return function.__qualname__

        cls = value if isinstance(value, type) else type(value)
        attributes = _attributes_without_results(value)
        users_classes = [base for base in reversed(cls.__mro__) if is_users_module(base.__module__)]
        if not users_classes:
            return self._describe_public(value, attributes, depth, levels - _levels_used_by(cls))
        if isinstance(value, DeepEvalBaseLLM):  # Its attributes may count its calls.
            return self.describe([cls.__qualname__, value.get_model_name()], depth, levels)
        class_contents = [_class_content(base) for base in users_classes]
        return self.describe([cls.__qualname__, *class_contents, attributes], depth, levels)

    def _describe_public(
        self, value: Any, attributes: dict[str, Any], depth: int, levels: int
    ) -> object:
        """Describes an installed package's object by its public attributes, or else its `repr`."""
        public = {}
        if levels >= 0:
            public = {name: item for name, item in attributes.items() if not name.startswith("_")}
            if isinstance(getattr(type(value), "base_url", None), property):
                public["base_url"] = str(value.base_url)
        described = self._describe_named(public, depth, levels)
        # Attributes that come out as null are left out, as a client gains many while it is used.
        informative = {name: item for name, item in described.items() if item is not None}
        if informative:
            return [type(value).__qualname__, informative]
        if attributes:
            return None
        printed = repr(value)
        has_address = " at 0x" in printed
        return printed if printed and not has_address else None


def _levels_used_by(installed_class: type) -> int:
    """DeepEval's objects use no level, the standard library's use all, and others use one."""
    if is_deepevals(installed_class):
        return 0
    if installed_class.__module__.partition(".")[0] in sys.stdlib_module_names:
        return _PACKAGE_LEVELS
    return 1


def _attributes_without_results(value: object) -> dict[str, Any]:
    """Returns an instance's attributes. A metric's are without what measuring has left on it."""
    if isinstance(value, type):
        return {}
    attributes = user_code.attributes_of(value)
    if isinstance(value, Metric):  # A metric inside another may have been measured by itself.
        for name in (*RESULT_ATTRIBUTES, *generated_option_names(value)):
            attributes.pop(name, None)
    return attributes


def _class_content(cls: type) -> dict[str, object]:
    """Returns the constants and the methods that one of the user's classes defines."""
    content = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc")) and not user_code.is_descriptor(member)
    }
    for name, method in user_code.methods_of(cls):
        content[f"{name}()"] = _function_content(method)
    return content


def _function_content(function: FunctionType) -> object:
    """Returns a function's source, defaults and variables, or its name if it has no source."""
    try:
        source = _source_of(function.__code__, function.__code__.co_filename)
    except OSError:
        return function.__qualname__
    variables = _relevant_variables(_initial_variables(function), user_code.names_in(function))
    return [source, function.__defaults__, function.__kwdefaults__, variables]


def _relevant_variables(variables: Mapping[str, object], names: set[str]) -> dict[str, object]:
    """Keeps the variables that hold data or the user's own code.

    Of one of the user's modules, it keeps the members that are among `names`.
    """
    relevant: dict[str, object] = {}
    for name, value in variables.items():
        if isinstance(value, ModuleType) and is_users_module(value.__name__):
            members = {key: member for key, member in vars(value).items() if key in names}
            relevant[name] = _relevant_variables(members, names - {name})
        elif isinstance(value, _DATA_TYPES) or is_users_module(getattr(value, "__module__", None)):
            relevant[name] = value
    return relevant


@lru_cache(maxsize=1024)
def _initial_variables(function: FunctionType) -> dict[str, object]:
    """Returns a function's variables as they were when it was first described.

    The function may keep a count or a log in one of them, which must not change its description.
    """
    return {
        name: value.copy() if isinstance(value, list | dict | set) else value
        for name, value in user_code.variables_used_by(function).items()
    }


@lru_cache(maxsize=1024)
def _source_of(code: CodeType, file: str) -> str:
    """`file` is there for `lru_cache`: code from two files can be equal though its text differs."""
    return inspect.getsource(code)


@lru_cache(maxsize=256)
def _describe_schema(model: type[BaseModel]) -> str:
    try:
        return fingerprint(json.dumps(model.model_json_schema(), default=str), 32)
    except Exception:  # The model has a field that JSON cannot hold.
        return repr(model.model_fields)
