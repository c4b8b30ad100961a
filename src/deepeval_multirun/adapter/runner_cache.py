"""Keeps votes in DeepEval's own cache, which `deepeval test run -c` turns on.

DeepEval's key leaves out much that can change a verdict, so it must never serve a `multirun(...)`
metric by itself. To prevent that, each such metric has an attribute that no cached entry matches.
We store the votes, with a key of our own, in `verbose_logs`, the one free-form field that DeepEval
caches, and look them up ourselves.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from deepeval.test_case import LLMTestCase

from deepeval_multirun.adapter import Case, internals
from deepeval_multirun.records import Series, Trial, sum_of_known_costs
from deepeval_multirun.storage import codec


def never_matching_attributes() -> dict[str, list[str]]:
    """Returns attributes that keep a metric from matching any entry in DeepEval's cache."""
    return {internals.CACHE_COMPARED_ATTRIBUTE: [uuid.uuid4().hex]}


def votes_as_logs(series: Series, key: str | None) -> str:
    """Returns the `verbose_logs` that hold a metric's votes. With no key they are never served."""
    return json.dumps({"multirun": key, "votes": codec.to_plain(series)})


def cached_votes(case: Case, key: str) -> Series | None:
    """Returns the votes that DeepEval's cache holds for this case under our key, if any."""
    if not isinstance(case, LLMTestCase):  # DeepEval does not cache conversations.
        return None
    for logs in internals.cached_logs(case):
        with suppress(ValueError, LookupError, TypeError):  # These are another metric's logs.
            stored = json.loads(logs)
            if stored["multirun"] == key:
                series = codec.from_plain(Series, stored["votes"])
                return replace(series, trials=tuple(map(_as_cache_hit, series.trials)))
    return None


@contextmanager
def cache_off() -> Iterator[None]:
    """Turns DeepEval's cache off for a test that is rerun, or each run would get the first's."""
    if not internals.should_use_cache():
        yield
        return
    internals.set_should_use_cache(False)
    try:
        yield
    finally:
        internals.set_should_use_cache(True)


def _as_cache_hit(vote: Trial) -> Trial:
    """Returns a stored vote with its requests counted as cached, and its cost counted as saved."""
    saved = sum_of_known_costs([vote.cost or None, vote.saved])
    return replace(vote, cost=0.0, requests=0, cached=vote.cached + vote.requests, saved=saved)
