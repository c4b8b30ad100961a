"""Says why a run that has a cache paid for an output that was judged before."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from functools import partial

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import some_of
from deepeval_multirun.engine.concurrency import off_loop
from deepeval_multirun.records import Record
from deepeval_multirun.storage.cache import JUDGED, Cache, Entry
from deepeval_multirun.votes.prepared import PreparedMetric, Seat


async def why_paid_again(metric: PreparedMetric, seat: Seat, output: Record) -> list[str]:
    """After a judge's first vote on an output, if that sent a request."""
    cache = metric.voting.cache
    if not cache or any(judge.key is None for judge in seat.judges.values()):
        return []  # That has a note of its own.
    why = await off_loop(cache.blocks, partial(_why, cache, metric, seat, output))
    return [why] if why else []


def _why(cache: Cache, metric: PreparedMetric, seat: Seat, output: Record) -> str | None:
    subject = f"{output.fingerprint} {metric.name} {metric.has_panel and seat.name}"
    where = JUDGED + fingerprint(subject, 32)
    parts = {k: v for judge in seat.judges.values() for k, v in judge.known_by.digests.items()}
    before, now = cache.get(where), time.time()
    about = {where: [seat.key, metric.setup], JUDGED + seat.key: parts}
    cache.put({key: Entry(now, json.dumps(value)) for key, value in about.items()})
    with suppress(ValueError, TypeError, AttributeError):
        if before:
            judge, setup = json.loads(before.text)
            why = "its requests differ from those that are stored"
            if judge != seat.key:
                earlier = json.loads(entry.text) if (entry := cache.get(JUDGED + judge)) else parts
                changed = sorted(k for k in {*parts, *earlier} if parts.get(k) != earlier.get(k))
                why = (
                    f"its judge {seat.name} has changed ({some_of(changed) or 'name or settings'})"
                )
                why += ". A cache_key would say when it really has" if changed else ""
            elif setup != metric.setup:
                why = "its criteria or options have changed"
            return f"{metric.name} was paid for again on unchanged outputs: {why}."
    return cache.gaps
