"""Connects to Redis, through which several machines can share a rate limit or a cache.

The connection is used by `RedisRateLimiter` below, and by the cache in `storage/cache.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deepeval_multirun.errors import ConfigError, JudgeUnavailableError, MultiRunError

__tracebackhide__ = True

_TIMEOUT_SECONDS = 5

_RATE_LIMIT_KEY = "deepeval-multirun:pace"
# This does the work of both `Ledger.take_turn` and `Ledger.pause`, atomically. Its arguments are
# the interval between requests, the seconds to pause for, and the account.
_RATE_LIMIT_SCRIPT = """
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


class Redis:
    """A connection whose errors name the setting to correct, and never show its password."""

    def __init__(self, url: str, setting: str) -> None:
        """Connects at once, so that a bad server raises ConfigError before anything is spent."""
        try:
            import redis
            from redis.backoff import ConstantBackoff
            from redis.retry import Retry
        except ImportError:
            raise ConfigError(
                f"{setting} needs the redis package: run `pip install redis`."
            ) from None
        options: dict[str, Any] = {
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "retry": Retry(ConstantBackoff(0.5), retries=3),
        }
        try:
            transient = [redis.ConnectionError, redis.TimeoutError]
            pool = redis.ConnectionPool.from_url(url, retry_on_error=transient, **options)
        except ValueError:
            raise ConfigError(
                f"{setting} is malformed: give redis://:password@host:6379/0, with any special "
                "character of the password percent-encoded."
            ) from None
        target = pool.connection_kwargs
        self._address = target.get("path") or f"{target.get('host')}:{target.get('port', 6379)}"
        self._setting = setting
        self.client: Any = redis.Redis(connection_pool=pool)
        with self.translating_errors(ConfigError):
            self.client.ping()
            with suppress(redis.ResponseError):  # An account may be denied INFO.
                if self.client.info("cluster").get("cluster_enabled"):
                    self.client = redis.RedisCluster.from_url(url, **options)

    @contextmanager
    def translating_errors(self, error_class: type[MultiRunError]) -> Iterator[None]:
        """Turns any error in the block into an `error_class` that says how to mend it."""
        try:
            yield
        except Exception as error:
            # The cause is dropped, as pytest would print its frames' arguments, with the password.
            raise error_class(
                f"Redis at {self._address} cannot be used ({type(error).__name__}: {error}). "
                f"Start it, or correct or unset {self._setting}."
            ) from None


class RedisRateLimiter:
    """The rate limit and the pauses of a `Ledger`, shared between machines on Redis's own clock."""

    blocks = True

    def __init__(self, url: str) -> None:
        self._redis = Redis(url, "redis_url (MULTIRUN_REDIS_URL)")
        self._script = self._redis.client.register_script(_RATE_LIMIT_SCRIPT)

    def take_turn(self, interval: float, account: str = "") -> float:
        """Books a request and returns 0, or returns the seconds to wait before trying again."""
        return self._run_script(interval=interval, pause=0, account=account)

    def pause(self, seconds: float, account: str = "") -> None:
        """Holds back the requests of `account` for at least `seconds` from now."""
        self._run_script(interval=0, pause=seconds, account=account)

    def _run_script(self, *, interval: float, pause: float, account: str) -> float:
        with self._redis.translating_errors(JudgeUnavailableError):
            return float(self._script(keys=[_RATE_LIMIT_KEY], args=(interval, pause, account)))
