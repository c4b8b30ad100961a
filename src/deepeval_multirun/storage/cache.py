"""The two stores for the judge's cached replies: a SQLite file, and Redis.

Both hold timestamped JSON text under a key, and know nothing of what either means. `VoteCache`, in
the adapter, makes the keys and decides what to store.
"""

from __future__ import annotations

import math
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from deepeval_multirun.engine.database import Database
from deepeval_multirun.engine.redis_client import Redis
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.storage import codec, files

__tracebackhide__ = True

VERSION = 1
LAST_JUDGED_PREFIX = "judged "
"""The prefix of the keys that hold no reply, but a note of how an output was last judged."""

_APPLICATION_ID = int.from_bytes(b"dmrc", "big")
"""The number in a SQLite file's header that marks it as this library's cache."""
_SETTING = "cache (MULTIRUN_CACHE)"
_SECONDS_PER_DAY = 24 * 3600
_LONGEST_REDIS_EXPIRY = 2**31
_READING_IS_OFF = "With cache_days=0, every vote was paid for again."

# Both write an entry if its key is free, or holds the text that the caller saw, or has expired.
_SQL_SWAP = """
INSERT INTO replies VALUES (:key, :time, :text)
ON CONFLICT (key) DO UPDATE SET time = :time, reply = :text
WHERE reply = :seen_text OR time < :oldest_usable
"""
_REDIS_SWAP = """
local time, text, seen_text, oldest_usable, seconds_left = unpack(ARGV)
local stored_time, stored_text = unpack(redis.call('HMGET', KEYS[1], 'time', 'reply'))
if stored_text and stored_text ~= seen_text and tonumber(stored_time) >= tonumber(oldest_usable)
then return 0 end
redis.call('HSET', KEYS[1], 'time', time, 'reply', text)
redis.call('EXPIRE', KEYS[1], seconds_left)
return 1
"""


class CacheEntry(NamedTuple):
    """One value in the cache."""

    time: float
    """When the judge gave the reply, in seconds since 1970."""
    text: str


class FileCache:
    """A cache in one SQLite file. Opening it checks the file, and deletes the expired entries."""

    blocks = False
    """Whether a call waits on the network, and so must not be made on the event loop."""
    miss_explanation: str | None
    """A note for the user on why the cache may lack replies that were once paid for."""

    def __init__(self, path: Path, days: float, run: Run) -> None:
        self._path = path
        self._days = days
        if not path.is_file():
            with files.explaining_write_errors(path, _SETTING):
                path.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining_errors():
            self._database = Database(path)
            with self._database.writing() as db:
                _create_if_empty(db)
                self._check_format(db)
                # These two happen once in a run, however often it opens the file.
                run.get_or_create(
                    ("checked", path, path.stat().st_ino), lambda: _check_integrity(db)
                )
                self.miss_explanation = run.get_or_create(
                    ("gaps", path, days), lambda: _explain_gaps(db, days)
                )
                oldest_kept = time.time() - _seconds_to_keep(days)
                db.execute("DELETE FROM replies WHERE time < ?", [oldest_kept])

    def get(self, key: str) -> CacheEntry | None:
        """Returns the entry under `key`, or None if there is none or it has expired."""
        with self._explaining_errors(), self._database.reading() as db:
            row = db.execute("SELECT time, reply FROM replies WHERE key = ?", [key]).fetchone()
        return _unless_expired(CacheEntry(*row), self._days) if row else None

    def put(self, entries: Mapping[str, CacheEntry]) -> None:
        rows = [(key, entry.time, entry.text) for key, entry in entries.items()]
        with self._explaining_errors(), self._database.writing() as db:
            db.executemany("REPLACE INTO replies VALUES (?, ?, ?)", rows)

    def swap(self, key: str, seen: CacheEntry | None, entry: CacheEntry) -> bool:
        """Stores `entry` unless another run has written `key` since, and returns whether it did.

        `seen` is what `get` returned for the key earlier.
        """
        values = {
            "key": key,
            "time": entry.time,
            "text": entry.text,
            "seen_text": seen.text if seen else "",
            "oldest_usable": _oldest_usable_time(self._days),
        }
        with self._explaining_errors(), self._database.writing() as db:
            return bool(db.execute(_SQL_SWAP, values).rowcount)

    def _check_format(self, db: sqlite3.Connection) -> None:
        (application_id,) = db.execute("PRAGMA application_id").fetchone()
        if application_id != _APPLICATION_ID:
            raise ConfigError(
                f"{self._path} is another program's database, not a cache of ours. Give "
                f"{_SETTING} another path."
            )
        (version,) = db.execute("PRAGMA user_version").fetchone()
        codec.check_version(version, VERSION)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turns a database error in its block into a ConfigError that says what to do."""
        try:
            yield
        except ConfigError:  # It is a ValueError too, and needs no explaining.
            raise
        except codec.NewerVersionError as error:
            raise ConfigError(f"The cache {self._path} {error}") from None
        except sqlite3.OperationalError as error:
            raise ConfigError(
                f"The cache {self._path} cannot be used: {error}. Give {_SETTING} a file in a "
                "writable folder."
            ) from None
        except (sqlite3.DatabaseError, ValueError) as error:
            raise ConfigError(
                f"The cache {self._path} is damaged, or is no cache: {error}. Give {_SETTING} "
                "another path, or delete the file and pay for its replies again."
            ) from None


class RedisCache:
    """A cache in Redis, which several machines can share. Its members are those of `FileCache`."""

    blocks = True

    def __init__(self, url: str, days: float, run: Run) -> None:
        self._redis = run.get_or_create(("cache", url), lambda: Redis(url, _SETTING))
        self._days = days
        self.miss_explanation = None if days else _READING_IS_OFF

    def get(self, key: str) -> CacheEntry | None:
        with self._redis.translating_errors(ConfigError):
            stored_time, text = self._redis.client.hmget(_redis_key(key), "time", "reply")
            if not text:
                return None
            return _unless_expired(CacheEntry(float(stored_time), text.decode()), self._days)

    def put(self, entries: Mapping[str, CacheEntry]) -> None:
        with self._redis.translating_errors(ConfigError), self._redis.client.pipeline() as pipeline:
            for key, entry in entries.items():
                pipeline.hset(_redis_key(key), mapping={"time": entry.time, "reply": entry.text})
                pipeline.expire(_redis_key(key), self._seconds_left(entry))
            pipeline.execute()

    def swap(self, key: str, seen: CacheEntry | None, entry: CacheEntry) -> bool:
        arguments = (
            entry.time,
            entry.text,
            seen.text if seen else "",
            _oldest_usable_time(self._days),
            self._seconds_left(entry),
        )
        with self._redis.translating_errors(ConfigError):
            return bool(self._redis.client.eval(_REDIS_SWAP, 1, _redis_key(key), *arguments))

    def _seconds_left(self, entry: CacheEntry) -> int:
        """Returns the seconds after which Redis is to delete the entry."""
        deleted_at = entry.time + _seconds_to_keep(self._days)
        return math.ceil(min(deleted_at - time.time(), _LONGEST_REDIS_EXPIRY))


Cache = FileCache | RedisCache


def open_cache(settings: Settings, run: Run) -> Cache | None:
    """Returns the cache that the settings name, if any. Raises a ConfigError if it is unusable."""
    if not settings.cache:
        return None
    if isinstance(settings.cache, Path):
        return FileCache(settings.cache, settings.cache_days, run)
    return RedisCache(settings.cache, settings.cache_days, run)


def _seconds_to_keep(days: float) -> float:
    """Returns how long an entry is kept before it is deleted.

    With `cache_days=0` a run reads nothing, but it stores replies and keeps them for the default
    time, for the runs after it.
    """
    return (days or Settings.cache_days) * _SECONDS_PER_DAY


def _oldest_usable_time(days: float) -> float:
    return time.time() - days * _SECONDS_PER_DAY


def _unless_expired(entry: CacheEntry, days: float) -> CacheEntry | None:
    if days and entry.time > _oldest_usable_time(days):
        return entry
    return None


def _create_if_empty(db: sqlite3.Connection) -> None:
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {VERSION}")
        db.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, time REAL, reply TEXT)")
        db.execute("CREATE INDEX by_time ON replies (time)")


def _check_integrity(db: sqlite3.Connection) -> None:
    (report,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if report != "ok":
        raise sqlite3.DatabaseError(" ".join(report.split()))


def _explain_gaps(db: sqlite3.Connection, days: float) -> str | None:
    """Returns the reason, if there is one, that the file will not answer for all that it holds."""

    def has_row(condition: str, *values: object) -> bool:
        query = f"SELECT 1 FROM replies WHERE {condition} LIMIT 1"
        return bool(db.execute(query, values).fetchone())

    if has_row("time < ?", _oldest_usable_time(days)):
        return f"Replies older than cache_days={days:g} were not used." if days else _READING_IS_OFF
    # Every release after 0.2.0 writes keys with this prefix, which sort after all the hashes.
    if has_row("true") and not has_row("key > ?", LAST_JUDGED_PREFIX):
        return "The cache is from 0.2.0, whose replies still count only for DeepEval's own judges."
    return None


def _redis_key(key: str) -> str:
    return f"deepeval-multirun:cache:{VERSION}:{key}"
