"""What the cache knows a judge by: its name, its data and its files, or else its `cache_key`.

What changes during our own calls of it, such as a counter, counts as it was before them.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun.adapter import is_deepevals
from deepeval_multirun.adapter.content import Content, Part, first_doubt
from deepeval_multirun.adapter.internals import private_settings, settings_of
from deepeval_multirun.adapter.project import slots_of
from deepeval_multirun.core.fingerprint import fingerprint

_before_our_calls: dict[Part, Part | None] = {}
"""By each part as our calls left it. None if they made it."""
_in_use: list[JudgeKey] = []
_lock = threading.RLock()


class JudgeKey:
    def __init__(self, model: DeepEvalBaseLLM, name: str, endpoints: object) -> None:
        self._model, self._name, self._endpoints = model, name, endpoints
        with _lock:
            for other in set(_in_use):  # They may share a counter with this one.
                other._note_changes()
            content = self._content()
        found = (
            (label, _before_our_calls.get(part, part)) for label, part in content.parts.items()
        )
        self._parts = {label: part for label, part in found if part}
        self.digests = {label: part.digest for label, part in sorted(self._parts.items())}
        self.doubt = first_doubt(content.itself, *self._parts.values())
        whole = content.itself.digest + (str(self.digests) if self.digests else "")
        self.value = None if self.doubt else fingerprint(whole, 64)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        _in_use.append(self)
        try:
            yield
        finally:
            with _lock:
                _in_use.remove(self)
                if self not in _in_use:
                    self._note_changes()

    def _note_changes(self) -> None:
        for label, part in self._content().parts.items() if self._parts else ():
            if part != (before := self._parts.get(label)):
                _before_our_calls[part] = before

    def _content(self) -> Content:
        model, known = self._model, [self._name, self._endpoints]
        # Not one that it only forwards, from a judge inside it.
        word = inspect.getattr_static(model, "cache_key", None) and model.cache_key  # type: ignore[attr-defined]
        if word and not callable(word):
            return Content([self._name, word])
        if is_deepevals(type(model)):
            return Content([model, private_settings(model), *known], judge=model)
        content = Content(
            [type(model), *known], judge=model, held=slots_of(model) | settings_of(model)
        )
        if word:
            content.itself = content.itself._replace(
                doubt="its cache_key is no attribute or property"
            )
        return content
