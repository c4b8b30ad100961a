"""One vote's use of the cache.

Each reply is stored under its request, so a new output still gets the steps that do not read it.
A vote's replies are stored together too. That keeps it whole when another vote replaces a step
that the two shared, and lets the first of two runs that cast it stand.
"""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from deepeval_multirun.adapter import replies
from deepeval_multirun.adapter.content import Content
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.engine.concurrency import off_loop
from deepeval_multirun.storage.cache import Cache, Entry


class Hit(NamedTuple):
    reply: object
    saved: float | None


class Replay:
    def __init__(
        self, cache: Cache, vote: str, subject: str, redact: Callable[[str], str], *, built_in: bool
    ) -> None:
        """`vote` names the case's input and the vote's number; `subject` its output and metric."""
        self._cache, self._vote, self._redact, self._built_in = cache, vote, redact, built_in
        self.key = fingerprint(f"vote {vote} {subject}", 64)
        self.notes: set[str] = set()
        self.trusted = True
        """False after a vote that could not be read, which must not get the same replies again."""
        self._lock = threading.Lock()
        self._stored: Entry | None = None
        self._known: dict[str, Entry] = {}
        self.start()

    async def load(self) -> bool:
        """True if the cache has replies for this very vote."""
        self.trusted = True
        self._stored = await off_loop(self._cache.blocks, partial(self._cache.get, self.key))
        with suppress(ValueError, TypeError, AttributeError):
            listed = json.loads(self._stored.text) if self._stored else {}
            self._known = {key: Entry(*each) for key, each in listed.items()}
        return bool(self._known)

    def start(self) -> None:
        """A new run of the metric."""
        self._whole = True
        self._change: str | None = None
        self._times_asked: Counter[str] = Counter()
        self._used: dict[str, Entry] = {}
        self._fresh: dict[str, Entry] = {}

    def key_of(self, request: Request) -> str | None:
        """The same request twice within one vote has two keys."""
        set_up, method = request.set_up, request.method.removeprefix("a_")
        judge = set_up.given if set_up else request.judge
        if judge.known_by.doubt:
            self._cannot_store(request, f"{judge.known_by.doubt}. Give it a cache_key")
            return None
        # A user's metric may have changed a part of its judge that all votes share.
        if not self._built_in and self._has_changed(request):
            return None
        shortened = self._built_in and "raw" in method
        asked = [Content([self._vote, judge.key, method, shortened, request.args, request.kwargs])]
        if set_up:
            asked.append(Content([set_up.written, set_up.deleted], judge=request.judge.model))
        if doubt := next((each.doubt for each in asked if each.doubt), None):
            self._cannot_store(request, f"{doubt} in a request")
            return None
        text = " ".join(each.text for each in asked)
        with self._lock:
            self._times_asked[text] += 1
            return fingerprint(f"{text} {self._times_asked[text]}", 64)

    async def look_up(self, key: str, request: Request) -> Hit | None:
        if not self.trusted:
            return None
        blocks = self._cache.blocks and request.is_async
        entry = self._known.get(key) or await off_loop(blocks, partial(self._cache.get, key))
        with suppress(ValueError, TypeError, LookupError):  # In doubt, ask.
            if entry:
                stored = json.loads(entry.text)
                hit = Hit(replies.decode(stored["reply"], request.arguments), stored["cost"])
                self._used[key] = entry
                return hit
        return None

    def note(self, key: str, request: Request, reply: object, cost: float | None) -> None:
        """Hold a reply until its vote has been read."""
        if self._has_changed(request):
            return
        try:
            stored = replies.encode(reply, request.arguments, scores_only=self._built_in)
        except (ValueError, TypeError, LookupError):
            self._cannot_store(request, "JSON cannot hold its replies")
            return
        text = json.dumps({"reply": stored, "cost": cost})
        if self._redact(text) != text:
            self._cannot_store(request, "a reply held what looks like a key or a password")
        else:
            self._fresh[key] = self._used[key] = Entry(time.time(), text)

    def note_failure(self, key: str, request: Request, error: Exception) -> None:
        """A refusal of a schema or of log-probabilities is held, for this vote alone."""
        if self._has_changed(request):
            return
        for name, kind in replies.PROBES.items():
            if isinstance(error, kind):
                text = json.dumps({"reply": {"raises": name}, "cost": None})
                self._used[key] = Entry(time.time(), text)

    async def keep(self) -> bool:
        """False if another run has stored this vote since we looked. That one stands."""
        unchanged = not self._fresh and self._used == self._known
        return unchanged or await off_loop(self._cache.blocks, self._store)

    def _store(self) -> bool:
        if self._whole and self._used:
            vote = Entry(min(each.time for each in self._used.values()), json.dumps(self._used))
            if not self._cache.swap(self.key, self._stored, vote):
                return False
        self._cache.put(self._fresh)
        return True

    def _has_changed(self, request: Request) -> bool:
        """Whether the judge is no longer the one in the key, as after it has fallen back."""
        judges = [request.set_up.given, request.judge] if request.set_up else [request.judge]
        for judge in judges:
            self._change = self._change or judge.known_by.change()
        if self._change:
            why = f"it changed while it was in use ({self._change})"
            self._cannot_store(request, f"{why}. A cache_key would say when it really has")
        return bool(self._change)

    def _cannot_store(self, request: Request, why: str) -> None:
        self._whole = False
        self.notes.add(f"The judge {request.judge.name} was asked afresh, not cached: {why}.")
