"""A connection to Redis whose errors name the setting, and never its password."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from deepeval_multirun.errors import ConfigError, MultiRunError

__tracebackhide__ = True

_TIMEOUT_SECONDS = 5


class Redis:
    def __init__(self, url: str, setting: str) -> None:
        """Refuses a server that cannot be used, before any request is paid for."""
        try:
            import redis
            from redis.backoff import ConstantBackoff
            from redis.retry import Retry
        except ImportError:
            raise ConfigError(
                f"{setting} needs the redis package: run `pip install redis`."
            ) from None
        patience: dict[str, Any] = {
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "retry": Retry(ConstantBackoff(0.5), retries=3),
        }
        try:
            passing = [redis.ConnectionError, redis.TimeoutError]
            pool = redis.ConnectionPool.from_url(url, retry_on_error=passing, **patience)
        except ValueError:
            raise ConfigError(
                f"{setting} is malformed: give redis://:password@host:6379/0, with any special "
                "character of the password percent-encoded."
            ) from None
        where = pool.connection_kwargs
        self._address = where.get("path") or f"{where.get('host')}:{where.get('port', 6379)}"
        self._setting = setting
        self.client: Any = redis.Redis(connection_pool=pool)
        with self.named_faults(ConfigError):
            self.client.ping()
            with suppress(redis.ResponseError):  # An account may be denied INFO.
                if self.client.info("cluster").get("cluster_enabled"):
                    self.client = redis.RedisCluster.from_url(url, **patience)

    @contextmanager
    def named_faults(self, failure: type[MultiRunError]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # With no cause attached, since pytest would print the arguments of its frames.
            raise failure(
                f"Redis at {self._address} cannot be used ({type(error).__name__}: {error}). "
                f"Start it, or correct or unset {self._setting}."
            ) from None
