"""Makes the key by which the cache knows a judge, and notices when the judge changes.

A judge's key is in the key of every request to it, so a judge with a new key misses the cache for
everything. What the key is made of depends on the judge:

- A judge with a `cache_key` attribute or property: that value and its name, and nothing else.
- One of DeepEval's model classes: its class, its settings, its name and the endpoint variables.
- A class of the user's: its name, the endpoint variables, its attributes, and its code with the
  variables and files that the code depends on. `cache_description.py` calls these its parts.

Many judges count their calls or log their prompts, and would never have the same key twice. So a
number that rises, or a list that grows, while our votes are using the judge does not change its
key. Nor does an edit to its file during that time, since the code that is loaded is still the old.
Any other change makes it a different judge.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.cache_description import CacheDescription, Location, Part
from deepeval_multirun.adapter.cache_values import ListLength, ListLengths
from deepeval_multirun.adapter.internals import model_settings, private_model_settings
from deepeval_multirun.adapter.user_code import slots_of
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import list_first_few

_parts_before_growth: dict[tuple[Location, str], Part] = {}
"""What each part was before it grew during our votes, by its location and its digest after them."""
_keys_in_use: list[JudgeKey] = []
"""The keys of the judges that are voting, once for each `in_use` block that is open."""
_lock = threading.RLock()


class JudgeKey:
    """The cache's key for one judge, as the judge is at the moment when this object is made."""

    def __init__(
        self, model: DeepEvalBaseLLM, read_name: Callable[[], str], endpoints: object
    ) -> None:
        self._model = model
        self._read_name = read_name
        self._endpoints = endpoints
        with _lock:
            for other in set(_keys_in_use):  # Their judges may share a counter with this one.
                other._record_growth()
            description = self._describe_judge()
        self._value_text = description.value_text
        self._parts = {
            name: _parts_before_growth.get((part.location, part.digest), part)
            for name, part in description.parts.items()
        }
        self._first_change: str | None = None

        self.part_digests = {name: self._parts[name].digest for name in sorted(self._parts)}
        """The digest of each part. A later run compares them to say why it missed the cache."""
        self.uncacheable_reason = _problem_with_cache_key(model) or description.uncacheable_reason
        """Why the judge's replies cannot be cached, or None if they can."""
        self.value: str | None = None
        """The key itself, or None if the judge's replies cannot be cached."""
        if not self.uncacheable_reason:
            parts_text = str(self.part_digests) if self.part_digests else ""
            self.value = fingerprint(self._value_text + parts_text, 64)

    def detect_change(self) -> str | None:
        """Reads the judge again, and names what has changed since this key was made, if anything.

        A change that is undone later still counts, since a request may have been sent meanwhile.
        """
        if self.value and not self._first_change:
            change = self._find_change()
            if change:  # Another thread may have found one meanwhile, which None must not erase.
                self._first_change = change
        return self._first_change

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Marks the time in which our votes use the judge. Growth in that time keeps its key."""
        _keys_in_use.append(self)
        try:
            yield
        finally:
            with _lock:
                _keys_in_use.remove(self)
                if self not in _keys_in_use:
                    self._record_growth()

    def _find_change(self) -> str | None:
        # What was appended to lists is not read, or a growing log would slow down each request.
        earlier_lengths: dict[int, ListLength] = {}
        for part in self._parts.values():
            earlier_lengths.update(part.list_lengths)
        current = self._describe_judge(earlier_lengths)
        changed_parts = [
            name
            for name in sorted(current.parts.keys() | self._parts.keys())
            if not _is_same_or_grown(self._parts.get(name), current.parts.get(name))
        ]
        if changed_parts:
            return list_first_few(changed_parts)
        if current.value_text != self._value_text:
            return "name or settings"
        return None

    def _record_growth(self) -> None:
        """Remembers the parts that have only grown, so that later keys use their earlier values."""
        if not self._parts:
            return
        for name, current in self._describe_judge().parts.items():
            before = self._parts.get(name)
            if before and before.digest != current.digest and _is_same_or_grown(before, current):
                _parts_before_growth[current.location, current.digest] = before

    def _describe_judge(self, earlier_lengths: ListLengths | None = None) -> CacheDescription:
        model = self._model
        name = self._read_name()
        cache_key = _cache_key_of(model)
        if cache_key and not callable(cache_key):
            return CacheDescription([name, cache_key])
        if is_deepevals(type(model)):
            private_settings = private_model_settings(model)
            return CacheDescription([model, private_settings, name, self._endpoints], judge=model)
        return CacheDescription(
            [type(model), name, self._endpoints],
            judge=model,
            judge_attributes=slots_of(model) | model_settings(model),
            earlier_lengths=earlier_lengths,
        )


def _cache_key_of(model: Any) -> object:
    """Returns the judge's own `cache_key`, and not one that it forwards from a judge inside it."""
    if inspect.getattr_static(model, "cache_key", None):
        return model.cache_key
    return None


def _problem_with_cache_key(model: DeepEvalBaseLLM) -> str | None:
    """Refuses a `cache_key` that is a method: the user relies on it, yet it is never called."""
    if not is_deepevals(type(model)) and callable(_cache_key_of(model)):
        return "its cache_key is no attribute or property"
    return None


def _is_same_or_grown(before: Part | None, current: Part | None) -> bool:
    if before is None or current is None or current.uncacheable_reason:
        return False
    return before.digest == current.digest or _has_only_grown(before.described, current.described)


def _has_only_grown(before: Any, current: Any) -> bool:
    """Returns whether two JSON values differ only in numbers that rose and lists that grew."""
    if isinstance(before, dict) and isinstance(current, dict):
        if before.keys() != current.keys():
            return False
        return all(_has_only_grown(before[name], current[name]) for name in before)
    if isinstance(before, list) and isinstance(current, list):
        return len(before) <= len(current) and all(map(_has_only_grown, before, current))
    if type(before) in (int, float) and type(current) in (int, float):  # A bool is no number here.
        return bool(before <= current)
    return before is current or (type(before) is type(current) and before == current)
