"""Makes DeepEval's cache (`deepeval test run -c`) tell voted results from all others."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deepeval.test_case import LLMTestCase
from deepeval.test_run import global_test_run_manager
from deepeval.test_run.cache import Cache, global_test_run_cache_manager
from deepeval.utils import set_should_use_cache, should_use_cache

from deepeval_multirun.records import Series
from deepeval_multirun.storage import codec
from deepeval_multirun.votes import Case
from deepeval_multirun.votes.voter import Voter

# What DeepEval's key takes from a metric, beyond the fields that the voting metric mirrors.
_KEY_FIELDS = ("criteria", "evaluation_steps", "evaluation_params", "assessment_questions", "n")


def cache_key(voter: Voter) -> str:
    fields = [getattr(voter.metric, name, None) for name in _KEY_FIELDS]
    described = repr((voter.limits.settings.rule, fields))
    return "multirun:" + hashlib.sha256(described.encode("utf-8", "replace")).hexdigest()


def to_logs(series: Series) -> str:
    """The votes, for `verbose_logs`: the one free-form field that the cache keeps."""
    return json.dumps(codec.to_plain(series))


def cached_votes(voting_metric: Any, case: Case) -> Series | None:
    """The votes that DeepEval is about to serve from its cache, with nothing spent on them now."""
    if not should_use_cache() or not isinstance(case, LLMTestCase):
        return None
    hyperparameters = global_test_run_manager.get_test_run().hyperparameters
    cached_case = global_test_run_cache_manager.get_cached_test_case(case, hyperparameters)
    cached = Cache.get_metric_data(voting_metric, cached_case)
    if cached is None or not cached.metric_data.verbose_logs:
        return None
    series = codec.from_plain(Series, json.loads(cached.metric_data.verbose_logs))
    free = (replace(trial, cost=None, requests=0) for trial in series.trials)
    return replace(series, trials=tuple(free))


@contextmanager
def cache_off() -> Iterator[None]:
    """For a rerun test, as DeepEval's cache would replay the first run's result to every other."""
    if not should_use_cache():
        yield
        return
    set_should_use_cache(False)
    try:
        yield
    finally:
        set_should_use_cache(True)
