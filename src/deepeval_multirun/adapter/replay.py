"""One vote's use of the cache.

Each reply is stored under its request, so a new output still gets the steps that do not read it.
A vote's replies are stored together too. That tells at one look whether the vote is worth trying
with no judge, and keeps it whole when another vote replaces a step that the two shared.
"""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from deepeval_multirun.adapter import replies
from deepeval_multirun.adapter.describe import Description
from deepeval_multirun.adapter.judges import Judge
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.storage.cache import Cache, Entry


@dataclass(frozen=True)
class Request:
    judge: Judge
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def arguments(self) -> list[object]:
        return [*self.args, *self.kwargs.values()]


class Hit(NamedTuple):
    reply: object
    saved: float | None


class Replay:
    def __init__(
        self, cache: Cache, vote: str, subject: str, redact: Callable[[str], str], *, built_in: bool
    ) -> None:
        """`vote` names the case's input and the vote's number; `subject` its output and metric."""
        self.cache, self._vote, self._redact, self._built_in = cache, vote, redact, built_in
        self.key = fingerprint(f"vote {vote} {subject}", 64)
        self.notes: set[str] = set()
        self._lock = threading.Lock()
        self._known: dict[str, Entry] = {}
        self.start(reading=True)

    def load(self) -> bool:
        """True if the cache has replies for this very vote that we had not seen yet."""
        before, entry = self._known, self.cache.get(self.key)
        with suppress(ValueError, TypeError, AttributeError):
            stored = json.loads(entry.text) if entry else {}
            self._known = {key: Entry(*each) for key, each in stored.items()}
        return bool(self._known) and self._known != before

    def start(self, *, reading: bool) -> None:
        """A new try. One that follows an unreadable vote must not be given the same replies."""
        self._reading, self._whole = reading, True
        self._times_asked: Counter[str] = Counter()
        self._used: dict[str, Entry] = {}
        self._fresh: dict[str, Entry] = {}

    def key_of(self, request: Request) -> str | None:
        """The same request twice within one vote has two keys."""
        if request.judge.key is None:
            self._cannot_store(request, "its source, or something that it uses, cannot be read")
            return None
        method = request.method.removeprefix("a_")
        shortened = self._built_in and "raw" in method
        what = [self._vote, request.judge.key, method, shortened, request.args, request.kwargs]
        described = Description(what, secrets=False)
        if not described.complete:
            self._cannot_store(request, "its requests hold code whose source cannot be read")
            return None
        with self._lock:
            self._times_asked[described.text] += 1
            return fingerprint(f"{described.text} {self._times_asked[described.text]}", 64)

    def look_up(self, key: str, request: Request) -> Hit | None:
        entry = (self._known.get(key) or self.cache.get(key)) if self._reading else None
        with suppress(ValueError, TypeError, LookupError):  # In doubt, ask.
            if entry:
                stored = json.loads(entry.text)
                hit = Hit(replies.decode(stored["reply"], request.arguments), stored["cost"])
                self._used[key] = entry
                return hit
        return None

    def note(self, key: str, request: Request, reply: object, cost: float | None) -> None:
        """Hold a reply until its vote has been read."""
        try:
            stored = replies.encode(reply, request.arguments, scores_only=self._built_in)
        except (ValueError, TypeError, LookupError):
            self._cannot_store(request, "JSON cannot hold its replies")
            return
        text = json.dumps({"reply": stored, "cost": cost})
        if self._redact(text) != text:
            self._cannot_store(request, "a reply held what looks like a key or a password")
        elif isinstance(reply, Exception):  # It means nothing outside this vote.
            self._used[key] = Entry(time.time(), text)
        else:
            self._fresh[key] = self._used[key] = Entry(time.time(), text)

    def keep(self) -> None:
        entries = dict(self._fresh)
        if self._whole and self._used and self._used != self._known:
            oldest = min(entry.time for entry in self._used.values())
            entries[self.key] = Entry(oldest, json.dumps(self._used))
        if entries:
            self.cache.put(entries)

    def _cannot_store(self, request: Request, why: str) -> None:
        self._whole = False
        self.notes.add(f"The judge {request.judge.name} was asked afresh, not cached: {why}.")
