"""Explains why a run that has a cache paid for an output that had been judged before.

The cache's keys are hashes, so a miss cannot say what has changed. For that, each paid output also
leaves a short history in the cache: which judge and which metric options it was last judged with.
"""

from __future__ import annotations

import json
import time
from contextlib import suppress
from functools import partial

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.engine.concurrency import run_in_thread_if
from deepeval_multirun.records import Record
from deepeval_multirun.storage.cache import LAST_JUDGED_PREFIX, Cache, CacheEntry
from deepeval_multirun.votes.prepared import PanelMember, PreparedMetric


async def explain_cache_miss(
    metric: PreparedMetric, member: PanelMember, output: Record
) -> str | None:
    """Records that `member` was paid to judge `output`, and returns a note if it was so before."""
    cache = metric.voting.cache
    if not cache or any(judge.key is None for judge in member.judges.values()):
        return None  # A judge that cannot be cached at all has a note of its own.
    return await run_in_thread_if(cache.blocks, partial(_explain, cache, metric, member, output))


def _explain(
    cache: Cache, metric: PreparedMetric, member: PanelMember, output: Record
) -> str | None:
    panel_name = member.name if metric.has_panel else False  # Stored keys hold this very text.
    history_key = LAST_JUDGED_PREFIX + fingerprint(
        f"{output.fingerprint} {metric.name} {panel_name}", 32
    )
    history = cache.get(history_key)
    now = time.time()
    cache.put(
        {
            history_key: CacheEntry(now, json.dumps([member.key, metric.setup])),
            LAST_JUDGED_PREFIX + member.key: CacheEntry(now, json.dumps(_judge_parts(member))),
        }
    )
    if history:
        with suppress(ValueError, TypeError, AttributeError):  # A damaged entry explains nothing.
            earlier_judge_key, earlier_setup = json.loads(history.text)
            if earlier_judge_key != member.key:
                reason = _how_the_judge_changed(cache, member, earlier_judge_key)
            elif earlier_setup != metric.setup:
                reason = "its criteria or options have changed"
            else:
                reason = "its requests differ from those that are stored"
            return f"{metric.name} was paid for again on unchanged outputs: {reason}."
    return cache.miss_explanation


def _how_the_judge_changed(cache: Cache, member: PanelMember, earlier_judge_key: str) -> str:
    parts = _judge_parts(member)
    stored = cache.get(LAST_JUDGED_PREFIX + earlier_judge_key)
    earlier_parts = json.loads(stored.text) if stored else parts
    names = {*parts, *earlier_parts}
    changed = sorted(name for name in names if parts.get(name) != earlier_parts.get(name))
    if not changed:
        return f"its judge {member.name} has changed (name or settings)"
    return (
        f"its judge {member.name} has changed ({list_first_few(changed)}). "
        "To keep the cache across such changes, give the judge a cache_key"
    )


def _judge_parts(member: PanelMember) -> dict[str, str]:
    """Returns a hash for each named part of the judges' keys, such as an attribute or a file."""
    parts: dict[str, str] = {}
    for judge in member.judges.values():
        parts.update(judge.identity.part_digests)
    return parts
