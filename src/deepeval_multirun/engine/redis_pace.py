"""The rate limit and the pause of a `Ledger`, shared between machines on Redis's own clock."""

from __future__ import annotations

from deepeval_multirun.engine.redis_client import Redis
from deepeval_multirun.errors import JudgeUnavailableError

__tracebackhide__ = True

_KEY = "deepeval-multirun:pace"
_SCRIPT = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local interval, pause, paused = tonumber(ARGV[1]), tonumber(ARGV[2]), 'paused_until' .. ARGV[3]
local last = tonumber(redis.call('HGET', KEYS[1], 'last')) or 0
local paused_until = tonumber(redis.call('HGET', KEYS[1], paused)) or 0
paused_until = math.max(paused_until, now + pause)
local wait = math.max(math.min(last, now) + interval, paused_until) - now
if wait <= 0 and interval > 0 then last = now end
redis.call('HSET', KEYS[1], 'last', last, paused, paused_until)
redis.call('EXPIRE', KEYS[1], 86400)
return tostring(math.max(wait, 0))
"""


class RedisPace:
    blocks = True

    def __init__(self, url: str) -> None:
        self._redis = Redis(url, "redis_url (MULTIRUN_REDIS_URL)")
        self._script = self._redis.client.register_script(_SCRIPT)

    def take_turn(self, interval: float, account: str = "") -> float:
        return self._run(interval, 0, account)

    def pause(self, seconds: float, account: str = "") -> None:
        self._run(0, seconds, account)

    def _run(self, *arguments: float | str) -> float:
        with self._redis.named_faults(JudgeUnavailableError):
            return float(self._script(keys=[_KEY], args=arguments))
