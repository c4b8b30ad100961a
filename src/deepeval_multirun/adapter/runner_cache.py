"""DeepEval's own cache (`deepeval test run -c`), whose key misses much that changes a verdict.

It never serves a metric of ours by itself, as each has a field that no entry matches. We keep the
votes under a key of our own in `verbose_logs`, the one free-form field that it stores.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from deepeval.test_case import LLMTestCase

from deepeval_multirun.adapter import Case, internals
from deepeval_multirun.records import Series, Trial, known_total
from deepeval_multirun.storage import codec


def never_matching() -> dict[str, list[str]]:
    """Attributes for a metric of ours."""
    return {internals.CACHED_FIELD: [uuid.uuid4().hex]}


def to_logs(series: Series, key: str | None) -> str:
    return json.dumps({"multirun": key, "votes": codec.to_plain(series)})


def cached_votes(case: Case, key: str) -> Series | None:
    for logs in internals.cached_logs(case) if isinstance(case, LLMTestCase) else ():
        with suppress(ValueError, LookupError, TypeError):  # Another metric's logs.
            if (stored := json.loads(logs))["multirun"] == key:
                series = codec.from_plain(Series, stored["votes"])
                return replace(series, trials=tuple(map(_as_hit, series.trials)))
    return None


@contextmanager
def cache_off() -> Iterator[None]:
    """For a rerun test, as DeepEval's cache would replay the first run's result to every other."""
    if not internals.should_use_cache():
        yield
        return
    internals.set_should_use_cache(False)
    try:
        yield
    finally:
        internals.set_should_use_cache(True)


def _as_hit(vote: Trial) -> Trial:
    saved = known_total([vote.cost or None, vote.saved])
    return replace(vote, cost=0.0, requests=0, cached=vote.cached + vote.requests, saved=saved)
