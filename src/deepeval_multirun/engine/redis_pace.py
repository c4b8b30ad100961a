"""The rate limit and the pause of a `Ledger`, shared between machines on Redis's own clock."""

from __future__ import annotations

from deepeval_multirun.errors import ConfigError, JudgeUnavailableError, MultiRunError

__tracebackhide__ = True

_KEY = "deepeval-multirun:pace"
_TIMEOUT_SECONDS = 5
_SCRIPT = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local interval, pause = tonumber(ARGV[1]), tonumber(ARGV[2])
local last = tonumber(redis.call('HGET', KEYS[1], 'last')) or 0
local paused_until = tonumber(redis.call('HGET', KEYS[1], 'paused_until')) or 0
paused_until = math.max(paused_until, now + pause)
local wait = math.max(math.min(last, now) + interval, paused_until) - now
if wait <= 0 and interval > 0 then last = now end
redis.call('HSET', KEYS[1], 'last', last, 'paused_until', paused_until)
redis.call('EXPIRE', KEYS[1], 86400)
return tostring(math.max(wait, 0))
"""


class RedisPace:
    blocks = True

    def __init__(self, url: str) -> None:
        try:
            import redis
        except ImportError:
            raise ConfigError(
                "redis_url (MULTIRUN_REDIS_URL) needs the redis package: run `pip install redis`."
            ) from None
        try:
            pool = redis.ConnectionPool.from_url(
                url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS
            )
        except ValueError:
            raise ConfigError(
                "redis_url (MULTIRUN_REDIS_URL) is malformed: give redis://:password@host:6379/0, "
                "with any special character of the password percent-encoded."
            ) from None
        where = pool.connection_kwargs
        self._address = where.get("path") or f"{where.get('host')}:{where.get('port', 6379)}"
        self._script = redis.Redis(connection_pool=pool).register_script(_SCRIPT)
        self._run(0, 0, failure=ConfigError)

    def take_turn(self, interval: float) -> float:
        return self._run(interval, 0)

    def pause(self, seconds: float) -> None:
        self._run(0, seconds)

    def _run(
        self, interval: float, pause: float, failure: type[MultiRunError] = JudgeUnavailableError
    ) -> float:
        try:
            return float(self._script(keys=[_KEY], args=[interval, pause]))
        except Exception as error:
            # With no cause attached, since pytest would print the arguments of its frames.
            raise failure(
                f"Redis at {self._address} cannot be used ({type(error).__name__}: {error}). "
                "Start it, or correct or unset redis_url (MULTIRUN_REDIS_URL)."
            ) from None
