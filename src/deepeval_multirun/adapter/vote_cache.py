"""Reads and writes the cache for one vote.

Replies are stored in two ways:

- Each reply is stored under its request. So a new output still gets, for free, the steps of a
  metric that do not read the output.
- All the replies that a vote used are also stored together, under the vote's own key. So the vote
  stays the same if another vote later replaces a reply that they shared. And if two processes cast
  the same vote at once, the first to store it wins.

Nothing is written until the metric has read its replies and given a score.
"""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from deepeval_multirun.adapter import reply_codec
from deepeval_multirun.adapter.cache_description import CacheDescription
from deepeval_multirun.adapter.judges import Request
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.engine.concurrency import run_in_thread_if
from deepeval_multirun.storage.cache import Cache, CacheEntry


class CachedReply(NamedTuple):
    reply: object
    cost: float | None
    """What the reply cost when it was stored."""


@dataclass
class _RunState:
    """What one run of the metric has asked and been told. A vote may run its metric again."""

    reads_cache: bool = True
    used: dict[str, CacheEntry] = field(default_factory=dict)
    """Every reply that the run was given, by the key of its request."""
    new: dict[str, CacheEntry] = field(default_factory=dict)
    """Those of the replies that came from the judge."""
    times_asked: Counter[str] = field(default_factory=Counter)
    is_complete: bool = True
    """False once a reply could not be stored, so that `used` is not the whole vote."""
    judge_change: str | None = None
    """How a judge changed during the run, if one did."""


class VoteCache:
    """One vote's view of the cache."""

    def __init__(
        self,
        cache: Cache,
        vote_id: str,
        subject: str,
        redact: Callable[[str], str],
        *,
        is_built_in: bool,
    ) -> None:
        """`vote_id` names the case's input and the vote's number, and is part of every key.

        `subject` names the output, the metric and the judge. It is only in the whole vote's key.
        `is_built_in` says that all the metric's code is DeepEval's.
        """
        self.key = fingerprint(f"vote {vote_id} {subject}", 64)
        """The key under which the whole vote is stored."""
        self.notes: set[str] = set()
        """Sentences for the report, which say why something could not be cached."""
        self._cache = cache
        self._vote_id = vote_id
        self._redact = redact
        self._is_built_in = is_built_in
        self._lock = threading.Lock()
        self._stored_vote: CacheEntry | None = None
        self._stored_replies: dict[str, CacheEntry] = {}
        self._run = _RunState()

    async def load(self) -> bool:
        """Loads the replies that are stored for this whole vote, and says whether there are any."""
        self._stored_vote = await run_in_thread_if(
            self._cache.blocks, partial(self._cache.get, self.key)
        )
        with suppress(ValueError, TypeError, AttributeError):  # A damaged entry is a miss.
            replies = json.loads(self._stored_vote.text) if self._stored_vote else {}
            self._stored_replies = {key: CacheEntry(*fields) for key, fields in replies.items()}
        return bool(self._stored_replies)

    def begin_run(self, *, read: bool) -> None:
        """Starts a run of the metric. Without `read`, every request of that run misses."""
        self._run = _RunState(reads_cache=read)

    def key_of(self, request: Request) -> str | None:
        """Returns the key for a request's reply, or None if that reply cannot safely be cached."""
        changes = request.judge_changes
        judge = changes.original if changes else request.judge
        if judge.identity.uncacheable_reason:
            self._cannot_store(request, f"{judge.identity.uncacheable_reason}. Give it a cache_key")
            return None
        # A user's metric may have changed a part of its judge that all votes share.
        if not self._is_built_in and self._judge_has_changed(request):
            return None

        method = request.method.removeprefix("a_")  # Sync and async calls share their replies.
        is_shortened = self._is_built_in and "raw" in method  # See `scores_only` in reply_codec.
        call = [self._vote_id, judge.key, method, is_shortened, request.args, request.kwargs]
        parts = [CacheDescription(call)]
        if changes:
            parts.append(
                CacheDescription([changes.written, changes.deleted], judge=request.judge.model)
            )
        for part in parts:
            if part.uncacheable_reason:
                self._cannot_store(request, f"{part.uncacheable_reason} in a request")
                return None

        # A metric that asks the same thing twice wants two opinions, so the count is in the key.
        text = " ".join(part.text for part in parts)
        with self._lock:
            self._run.times_asked[text] += 1
            return fingerprint(f"{text} {self._run.times_asked[text]}", 64)

    async def look_up(self, key: str, request: Request) -> CachedReply | None:
        if not self._run.reads_cache:
            return None
        entry = self._stored_replies.get(key)
        if entry is None:
            needs_a_thread = self._cache.blocks and request.is_async
            entry = await run_in_thread_if(needs_a_thread, partial(self._cache.get, key))
        if entry is None:
            return None
        try:
            stored = json.loads(entry.text)
            reply = reply_codec.decode(stored["reply"], request.arguments)
            cached = CachedReply(reply, stored["cost"])
        except (ValueError, TypeError, LookupError):
            return None  # The entry is damaged, or no longer fits the request's schema.
        self._run.used[key] = entry
        return cached

    def add_reply(self, key: str, request: Request, reply: object, cost: float | None) -> None:
        """Keeps a new reply in memory, for `store` to write."""
        if self._judge_has_changed(request):
            return
        try:
            encoded = reply_codec.encode(reply, request.arguments, scores_only=self._is_built_in)
        except (ValueError, TypeError, LookupError):
            self._cannot_store(request, "JSON cannot hold its replies")
            return
        text = json.dumps({"reply": encoded, "cost": cost})
        if self._redact(text) != text:
            self._cannot_store(request, "a reply held what looks like a key or a password")
        else:
            self._run.new[key] = self._run.used[key] = CacheEntry(time.time(), text)

    def add_failure(self, key: str, request: Request, error: Exception) -> None:
        """Keeps an error that only says that the judge lacks a feature, such as schemas.

        DeepEval then asks in another way, and a replay must take that same path. The error is
        stored with this vote alone, and not under its request.
        """
        if self._judge_has_changed(request):
            return
        if encoded := reply_codec.encode_missing_feature(error):
            self._run.used[key] = CacheEntry(
                time.time(), json.dumps({"reply": encoded, "cost": None})
            )

    async def store(self) -> bool:
        """Writes the run's replies. Returns False if another process has stored this vote first."""
        if not self._run.new and self._run.used == self._stored_replies:
            return True
        return await run_in_thread_if(self._cache.blocks, self._write)

    def _write(self) -> bool:
        run = self._run
        if run.is_complete and run.used:
            oldest_reply = min(entry.time for entry in run.used.values())  # It expires with that.
            vote = CacheEntry(oldest_reply, json.dumps(run.used))
            if not self._cache.swap(self.key, self._stored_vote, vote):
                return False
        self._cache.put(run.new)
        return True

    def _judge_has_changed(self, request: Request) -> bool:
        """Says whether the judge is no longer the one in the key, as after it has fallen back."""
        run = self._run
        judges = (
            [request.judge_changes.original, request.judge]
            if request.judge_changes
            else [request.judge]
        )
        for judge in judges:
            run.judge_change = run.judge_change or judge.identity.detect_change()
        if not run.judge_change:
            return False
        reason = f"it changed while it was in use ({run.judge_change})"
        self._cannot_store(request, f"{reason}. If that is harmless, give it a cache_key")
        return True

    def _cannot_store(self, request: Request, reason: str) -> None:
        self._run.is_complete = False
        self.notes.add(f"The judge {request.judge.name} was asked afresh, not cached: {reason}.")
