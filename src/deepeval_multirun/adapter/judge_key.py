"""What the cache knows a judge by: its name, its data and its files, or else its `cache_key`.

A count or a list that grows during our own calls of it counts as it was before them. Any other
change makes it another judge.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.content import Content, Lengths, Part, first_doubt
from deepeval_multirun.adapter.internals import private_settings, settings_of
from deepeval_multirun.adapter.project import slots_of
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import some_of

_before_it_grew: dict[tuple[object, str], Part] = {}
"""By the place and the digest of each part as our calls left it."""
_in_use: list[JudgeKey] = []
_lock = threading.RLock()


class JudgeKey:
    def __init__(self, model: DeepEvalBaseLLM, name: Callable[[], str], endpoints: object) -> None:
        self._model, self._name, self._endpoints = model, name, endpoints
        with _lock:
            for other in set(_in_use):  # They may share a counter with this one.
                other._note_growth()
            content = self._content()
        self._itself = content.itself.digest
        self._parts = {
            label: _before_it_grew.get((part.place, part.digest), part)
            for label, part in content.parts.items()
        }
        self._change: str | None = None
        self.digests = {label: part.digest for label, part in sorted(self._parts.items())}
        self.doubt = first_doubt(content.itself, *self._parts.values())
        whole = self._itself + (str(self.digests) if self.digests else "")
        self.value = None if self.doubt else fingerprint(whole, 64)

    def change(self) -> str | None:
        """Reads the judge again, and names what has changed since this key was made, if anything.

        A change that is undone later still counts, since a request may have been sent meanwhile.
        """
        if self.value and not self._change:
            # Without what was added to its lists, or a log would make each request slower.
            lengths = {k: v for part in self._parts.values() for k, v in part.lengths.items()}
            now = self._content(lengths)
            labels = sorted(now.parts.keys() | self._parts.keys())
            changed = [
                label
                for label in labels
                if not _is_same_or_grown(self._parts.get(label), now.parts.get(label))
            ]
            if changed or now.itself.digest != self._itself:
                self._change = some_of(changed) or "name or settings"
        return self._change

    @contextmanager
    def in_use(self) -> Iterator[None]:
        _in_use.append(self)
        try:
            yield
        finally:
            with _lock:
                _in_use.remove(self)
                if self not in _in_use:
                    self._note_growth()

    def _note_growth(self) -> None:
        for label, part in self._content().parts.items() if self._parts else ():
            before = self._parts.get(label)
            if before and before.digest != part.digest and _is_same_or_grown(before, part):
                _before_it_grew[part.place, part.digest] = before

    def _content(self, only_up_to: Lengths | None = None) -> Content:
        model, name = self._model, self._name()
        # Not one that it only forwards, from a judge inside it.
        word = inspect.getattr_static(model, "cache_key", None) and model.cache_key  # type: ignore[attr-defined]
        if word and not callable(word):
            return Content([name, word])
        if is_deepevals(type(model)):
            return Content([model, private_settings(model), name, self._endpoints], judge=model)
        content = Content(
            [type(model), name, self._endpoints],
            judge=model,
            held=slots_of(model) | settings_of(model),
            only_up_to=only_up_to,
        )
        if word:
            doubt = "its cache_key is no attribute or property"
            content.itself = replace(content.itself, doubt=doubt)
        return content


def _is_same_or_grown(before: Part | None, now: Part | None) -> bool:
    if before is None or now is None or now.doubt:
        return False
    return before.digest == now.digest or _has_only_grown(before.described, now.described)


def _has_only_grown(before: Any, now: Any) -> bool:
    """Whether two JSON values differ only in numbers that rose and in lists that got longer."""
    if isinstance(before, dict) and isinstance(now, dict):
        same_names = before.keys() == now.keys()
        return same_names and all(_has_only_grown(before[name], now[name]) for name in before)
    if isinstance(before, list) and isinstance(now, list):
        return len(before) <= len(now) and all(map(_has_only_grown, before, now))
    if type(before) in (int, float) and type(now) in (int, float):
        return bool(before <= now)
    return before is now or (type(before) is type(now) and before == now)
