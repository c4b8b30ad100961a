"""Turns one value into JSON data, for the cache's description (`cache_description.py`).

    plain data                        its content
    the user's functions              their bytecode; what they use goes to `cache_code.py`
    the user's objects                all their attributes; their classes go to `cache_code.py`
    installed functions               their names
    DeepEval's objects, SDK clients   their public attributes
    locks, loggers and the like       nothing
    other installed objects           all their attributes, or else a digest of their pickle

`frozen_description.py` walks a value in a similar way, but its text must never change. The two are
kept apart on purpose, so that this file can be edited freely: neither may import the other.
"""

from __future__ import annotations

import json
import linecache
import pickle
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import cache, lru_cache, partial
from hashlib import sha256
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel, SecretStr

from deepeval_multirun.adapter import Metric, VotingWrapperBase, internals, is_deepevals, user_code
from deepeval_multirun.adapter.cache_code import CodeDependencies
from deepeval_multirun.adapter.generated_options import generated_option_names
from deepeval_multirun.core.fingerprint import fingerprint

# Only names that can mean nothing but a credential: a setting that is left out of a key by mistake
# would let the cache answer for another judge.
_CREDENTIAL_NAME = re.compile(
    r"(^|[_-])(api[_-]?key|password|authorization|credentials|client_secret|secret_key"
    r"|(access|auth|session|bearer|api|ad)[_-]token(_provider)?|access_key(_id)?)$",
    re.IGNORECASE,
)
# Locks, event loops, pools, connections, loggers and random generators send nothing to a model.
_IGNORED_PACKAGES = {
    *("thread", "threading", "asyncio", "concurrent", "multiprocessing", "queue"),
    *("socket", "ssl", "urllib3", "httpcore", "logging", "random"),
}
# OpenAI's and Anthropic's clients add these private attributes to each request.
_SENT_BY_CLIENTS = ("_custom_headers", "_custom_query")

_MAX_DEPTH = 60
_MAX_BYTES = 50_000_000
_BYTES_PER_OBJECT = 1_000
"""What each object counts towards `_MAX_BYTES`, so that a huge graph of objects is given up too."""
_CLIENT_LEVELS = 3
"""How many objects, one inside the other, are looked into from an SDK's client downwards."""

_CachedFunction = type(cache(print))
_media_fingerprint = partial(fingerprint, digits=32)


class ListLength(NamedTuple):
    length: int
    items: list[object]
    """Holding the list keeps Python from giving its id to another object."""


ListLengths = Mapping[int, ListLength]
"""The lengths that some lists had when they were described, by each list's id."""


class _Visit(NamedTuple):
    number: int
    value: object
    """Holding the value keeps Python from giving its id to another object."""


def is_credential_name(name: str) -> bool:
    return _CREDENTIAL_NAME.search(name) is not None


class ValueDescriber:
    """Describes one value, and reports the user's code in it to `code`.

    In every method, `depth` is how deeply the value is nested. `levels` stays at `_CLIENT_LEVELS`
    outside an SDK's client, and counts down inside one.
    """

    def __init__(self, code: CodeDependencies, judge: object, earlier_lengths: ListLengths) -> None:
        """`judge` is the judge that the value belongs to, or None if it belongs to no judge."""
        self.uncacheable_reason: str | None = None
        """Set if something in the value could not be read."""
        self.list_lengths: dict[int, ListLength] = {}
        self._code = code
        self._judge = judge
        self._earlier_lengths = earlier_lengths
        self._visits: dict[int, _Visit] = {}
        self._bytes_read = 0

    def describe(self, value: Any, depth: int = 0, levels: int = _CLIENT_LEVELS) -> object:
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return internals.replace_media_ids(value, _media_fingerprint)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, type) and issubclass(value, BaseModel):
            return _describe_schema(value)
        if isinstance(value, ModuleType):
            self._code.add_module(value)
            return value.__name__
        if isinstance(value, (SecretStr, Iterator)):
            # In a judge, a secret is a credential, and an iterator is used up by the judge's calls.
            return self._digest_of_pickle(value) if self._judge is None else None
        if id(value) in self._visits:
            return ["as before", self._visits[id(value)].number]
        if depth > _MAX_DEPTH:
            self._mark_unreadable(value)
            return None

        self._visits[id(value)] = _Visit(len(self._visits), value)
        try:
            if not isinstance(value, (Mapping, list, tuple, deque, set, frozenset)):
                return self._describe_object(value, depth + 1, levels)
            described = self._describe_container(value, depth + 1, levels)
        except Exception:  # For example, too large a value, or a proxy that is not bound yet.
            self._mark_unreadable(value)
            return None
        # A container is forgotten, so that one list used twice reads like two equal lists.
        del self._visits[id(value)]
        return described

    def _describe_container(self, container: Any, depth: int, levels: int) -> object:
        if isinstance(container, Mapping):
            pairs = list(container.items())
            by_name = {self._as_key(key, depth, levels): item for key, item in pairs}
            return self._describe_named(by_name, depth, levels)
        if isinstance(container, set | frozenset):
            return sorted(self._as_key(item, depth, levels) for item in list(container))
        items = self._items_to_read(container) if isinstance(container, list) else list(container)
        return [self.describe(item, depth, levels) for item in items]

    def _items_to_read(self, items: list[object]) -> list[object]:
        """Returns a list's items, up to its earlier length if it has one, and notes that length."""
        entry = self._earlier_lengths.get(id(items)) or ListLength(len(items), items)
        self.list_lengths[id(items)] = entry
        return items[: entry.length]

    def _as_key(self, key: object, depth: int, levels: int) -> str:
        """Returns a dict's key or a set's item as text, which JSON can use as a key and sort."""
        if type(key) is str:
            return key
        return json.dumps(self.describe(key, depth, levels), sort_keys=True)

    def _describe_named(
        self, values: Mapping[str, object], depth: int, levels: int
    ) -> dict[str, object]:
        names = sorted(values)
        if self._judge is not None:  # A judge with a new API key is still the same judge.
            names = [name for name in names if not is_credential_name(name)]
        return {name: self.describe(values[name], depth, levels) for name in names}

    def _describe_object(self, value: Any, depth: int, levels: int) -> object:
        """Describes a function, a class or an instance."""
        self._count_bytes(_BYTES_PER_OBJECT)
        if isinstance(value, FunctionType) and self._code.is_users(value):
            return self.describe(self._function_content(value), depth, levels)
        # Any other wrapper of a function may hold settings of its own, so it is read as an object.
        if isinstance(value, FunctionType | _CachedFunction) and hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__, depth, levels)
        if isinstance(value, FunctionType):
            return value.__qualname__
        if isinstance(value, BuiltinMethodType):
            return self.describe([value.__name__, value.__self__], depth, levels)
        if isinstance(value, MethodType):
            return self.describe([value.__func__, value.__self__], depth, levels)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords], depth, levels)
        if isinstance(value, ContextVar):
            return self.describe(value.get(None), depth, levels)
        if isinstance(
            value, VotingWrapperBase
        ):  # Its votes have settings and judges that are not seen here.
            self._mark_unreadable(value)
            return self.describe(vars(value)["metric"], depth, levels)

        cls = value if isinstance(value, type) else type(value)
        attributes = _attributes_without_results(value)
        users_classes = [base for base in reversed(cls.__mro__) if self._code.is_users(base)]
        if not users_classes:
            return self._describe_installed(value, attributes, depth, levels)
        labels = [self._code.add_class(base) for base in users_classes]
        if value is cls:
            return self.describe([cls.__qualname__, labels], depth, levels)
        other_state = None if _has_only_attributes(value) else self._digest_of_pickle(value)
        attributes = user_code.slots_of(value) | attributes
        return self.describe([cls.__qualname__, labels, attributes, other_state], depth, levels)

    def _function_content(self, function: FunctionType) -> list[object]:
        """Returns the label and the bytecode of one of the user's functions.

        The text of its file is not enough, as the file may have been edited since it was loaded.
        """
        label = self._code.add_function(function)
        if not linecache.getlines(function.__code__.co_filename):
            self.uncacheable_reason = f"the source of {function.__qualname__} cannot be read"
        return [label, *map(_bytecode_of, user_code.with_nested_code(function.__code__))]

    def _describe_installed(
        self, value: Any, attributes: dict[str, Any], depth: int, levels: int
    ) -> object:
        """Describes a class or an instance that has none of the user's code."""
        cls = type(value)
        if isinstance(value, DeepEvalBaseLLM):
            attributes = internals.model_settings(value)
            if value is not self._judge:  # `JudgeKey` adds these for the judge itself.
                attributes |= _with_public_names(internals.private_model_settings(value))
        if isinstance(value, type) or is_deepevals(cls):
            return self._describe_public(value, attributes, depth, levels)
        if cls.__module__.partition(".")[0].lstrip("_") in _IGNORED_PACKAGES:
            return None

        is_client = self._judge is not None and _has_base_url(value)
        is_inside_client = levels < _CLIENT_LEVELS
        if is_client or is_inside_client:
            sent = {name: attributes.get(name) or None for name in _SENT_BY_CLIENTS}
            attributes = attributes | _with_public_names(sent)
            return self._describe_public(value, attributes, depth, levels - 1)

        attributes = user_code.slots_of(value) | attributes
        if not attributes or not _has_only_attributes(value):
            return self._digest_of_pickle(value)
        attributes = {name: item for name, item in attributes.items() if item is not None}
        return [cls.__qualname__, self.describe(attributes, depth, levels)]

    def _describe_public(
        self, value: Any, attributes: dict[str, Any], depth: int, levels: int
    ) -> object:
        """Describes an object by its public attributes, or else by its `repr`."""
        public = {}
        if levels >= 0:
            public = {name: item for name, item in attributes.items() if not name.startswith("_")}
            if _has_base_url(value):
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

    def _digest_of_pickle(self, value: object) -> str | None:
        """Digests a value's pickle as it is written, so that a huge value is given up early."""
        digest = sha256()

        def write(data: Any) -> None:
            self._count_bytes(memoryview(data).nbytes)
            digest.update(data)

        try:
            pickle.dump(value, SimpleNamespace(write=write), protocol=4)
        except Exception:
            self._mark_unreadable(value)
            return None
        return digest.hexdigest()

    def _count_bytes(self, size: int) -> None:
        self._bytes_read += size
        if self._bytes_read > _MAX_BYTES:
            raise OverflowError

    def _mark_unreadable(self, value: object) -> None:
        self.uncacheable_reason = f"the content of a {type(value).__name__} cannot be read"


def _attributes_without_results(value: object) -> dict[str, Any]:
    """Returns an instance's attributes. A metric's are without what measuring has left on it."""
    if isinstance(value, type):
        return {}
    attributes = user_code.attributes_of(value)
    if isinstance(value, Metric):  # A metric inside another may have been measured by itself.
        for name in (*internals.RESULT_ATTRIBUTES, *generated_option_names(value)):
            attributes.pop(name, None)
    return attributes


def _with_public_names(private_attributes: Mapping[str, object]) -> dict[str, object]:
    return {name.removeprefix("_"): value for name, value in private_attributes.items()}


def _has_base_url(value: object) -> bool:
    """Returns whether an object has a `base_url` property, as the clients of SDKs do."""
    return isinstance(getattr(type(value), "base_url", None), property)


def _has_only_attributes(value: object) -> bool:
    """Returns whether an object's attributes are all of its state, unlike an array or a date."""
    if isinstance(value, SimpleNamespace):
        return True
    pickle_hooks = ("__reduce__", "__reduce_ex__")
    return all(getattr(type(value), hook) is getattr(object, hook) for hook in pickle_hooks)


def _bytecode_of(code: CodeType) -> list[object]:
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    return [code.co_code.hex(), code.co_names, constants]


@lru_cache(maxsize=256)
def _describe_schema(model: type[BaseModel]) -> str:
    try:
        return fingerprint(json.dumps(model.model_json_schema(), default=str), 32)
    except Exception:  # The model has a field that JSON cannot hold.
        return repr(model.model_fields)
