"""Where the judge's replies are kept: JSON under hashed keys, in one SQLite file or in Redis."""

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
JUDGED = "judged "
"""Starts the keys of the entries that only say how an output was last judged."""
_APPLICATION_ID = int.from_bytes(b"dmrc", "big")
_SETTING = "cache (MULTIRUN_CACHE)"
_DAY = 24 * 3600
_AFRESH = "With cache_days=0, every vote was paid for again."
_SWAP = """
INSERT INTO replies VALUES (?1, ?2, ?3)
ON CONFLICT (key) DO UPDATE SET time = ?2, reply = ?3 WHERE reply = ?4 OR time < ?5
"""
_REDIS_SWAP = """
local time, reply = unpack(redis.call('HMGET', KEYS[1], 'time', 'reply'))
if reply and reply ~= ARGV[3] and tonumber(time) >= tonumber(ARGV[4]) then return 0 end
redis.call('HSET', KEYS[1], 'time', ARGV[1], 'reply', ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[5])
return 1
"""


class Entry(NamedTuple):
    time: float
    """When the judge gave it."""
    text: str


class FileCache:
    blocks = False

    def __init__(self, path: Path, days: float, run: Run) -> None:
        self._path, self._days = path, days
        if not path.is_file():
            with files.writing(path, _SETTING):
                path.parent.mkdir(parents=True, exist_ok=True)
        with self._named_faults():
            self._database = Database(path)
            with self._database.writing() as db:
                self._check_format(db)
                run.shared(("checked", path, path.stat().st_ino), lambda: _check_whole(db))
                self.gaps = run.shared(("gaps", path, days), lambda: _gaps(db, days))
                """Why it may lack replies that were once paid for."""
                db.execute("DELETE FROM replies WHERE time < ?", [time.time() - _lifetime(days)])

    def get(self, key: str) -> Entry | None:
        with self._named_faults(), self._database.reading() as db:
            row = db.execute("SELECT time, reply FROM replies WHERE key = ?", [key]).fetchone()
        return _fresh(Entry(*row), self._days) if row else None

    def put(self, entries: Mapping[str, Entry]) -> None:
        rows = [(key, *entry) for key, entry in entries.items()]
        with self._named_faults(), self._database.writing() as db:
            db.executemany("REPLACE INTO replies VALUES (?, ?, ?)", rows)

    def swap(self, key: str, seen: Entry | None, entry: Entry) -> bool:
        """Store it, unless another has taken the place of the one that was seen."""
        with self._named_faults(), self._database.writing() as db:
            return bool(db.execute(_SWAP, [key, *entry, *_replaceable(seen, self._days)]).rowcount)

    def _check_format(self, db: sqlite3.Connection) -> None:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            db.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, time REAL, reply TEXT)")
            db.execute("CREATE INDEX by_time ON replies (time)")
        if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise ConfigError(
                f"{self._path} is another program's database, not a cache of ours. Give "
                f"{_SETTING} another path."
            )
        codec.check_version(db.execute("PRAGMA user_version").fetchone()[0], VERSION)

    @contextmanager
    def _named_faults(self) -> Iterator[None]:
        try:
            yield
        except ConfigError:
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
    blocks = True

    def __init__(self, url: str, days: float, run: Run) -> None:
        self._redis, self._days = run.shared(("cache", url), lambda: Redis(url, _SETTING)), days
        self.gaps = None if days else _AFRESH

    def get(self, key: str) -> Entry | None:
        with self._redis.named_faults(ConfigError):
            given, text = self._redis.client.hmget(_redis_key(key), "time", "reply")
            return _fresh(Entry(float(given), text.decode()), self._days) if text else None

    def put(self, entries: Mapping[str, Entry]) -> None:
        with self._redis.named_faults(ConfigError), self._redis.client.pipeline() as together:
            for key, (given, text) in entries.items():
                together.hset(_redis_key(key), mapping={"time": given, "reply": text})
                together.expire(_redis_key(key), self._seconds_left(given))
            together.execute()

    def swap(self, key: str, seen: Entry | None, entry: Entry) -> bool:
        given = *entry, *_replaceable(seen, self._days), self._seconds_left(entry.time)
        with self._redis.named_faults(ConfigError):
            return bool(self._redis.client.eval(_REDIS_SWAP, 1, _redis_key(key), *given))

    def _seconds_left(self, given: float) -> int:
        return math.ceil(min(given + _lifetime(self._days) - time.time(), 2**31))


Cache = FileCache | RedisCache


def open_cache(settings: Settings, run: Run) -> Cache | None:
    """Refuses one that cannot be used, and removes what has expired."""
    if isinstance(where := settings.cache, Path):
        return FileCache(where, settings.cache_days, run)
    return RedisCache(where, settings.cache_days, run) if where else None


def _lifetime(days: float) -> float:
    """With 0 days a run reads nothing, but keeps and stores replies for the runs after it."""
    return (days or Settings.cache_days) * _DAY


def _replaceable(seen: Entry | None, days: float) -> tuple[str, float]:
    """An entry with that text, or older than that."""
    return seen.text if seen else "", time.time() - days * _DAY


def _fresh(entry: Entry, days: float) -> Entry | None:
    return entry if days and time.time() - entry.time < days * _DAY else None


def _gaps(db: sqlite3.Connection, days: float) -> str | None:
    def any_where(test: str, *values: object) -> bool:
        return bool(db.execute(f"SELECT 1 FROM replies WHERE {test} LIMIT 1", values).fetchone())

    if any_where("time < ?", time.time() - days * _DAY):
        return f"Replies older than cache_days={days:g} were not used." if days else _AFRESH
    if any_where("true") and not any_where("key > ?", JUDGED):
        return "The cache is from 0.2.0, whose replies still count only for DeepEval's own judges."
    return None


def _check_whole(db: sqlite3.Connection) -> None:
    if (found := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(" ".join(found.split()))


def _redis_key(key: str) -> str:
    return f"deepeval-multirun:cache:{VERSION}:{key}"
