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
_APPLICATION_ID = int.from_bytes(b"dmrc", "big")
_SETTING = "cache (MULTIRUN_CACHE)"
_DAY = 24 * 3600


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
                db.execute("DELETE FROM replies WHERE time < ?", [time.time() - _lifetime(days)])

    def get(self, key: str) -> Entry | None:
        with self._named_faults(), self._database.reading() as db:
            row = db.execute("SELECT time, reply FROM replies WHERE key = ?", [key]).fetchone()
        return _fresh(Entry(*row), self._days) if row else None

    def put(self, entries: Mapping[str, Entry]) -> None:
        rows = [(key, *entry) for key, entry in entries.items()]
        with self._named_faults(), self._database.writing() as db:
            db.executemany("REPLACE INTO replies VALUES (?, ?, ?)", rows)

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

    def get(self, key: str) -> Entry | None:
        with self._redis.named_faults(ConfigError):
            given, text = self._redis.client.hmget(_redis_key(key), "time", "reply")
            return _fresh(Entry(float(given), text.decode()), self._days) if text else None

    def put(self, entries: Mapping[str, Entry]) -> None:
        with self._redis.named_faults(ConfigError), self._redis.client.pipeline() as together:
            for key, (given, text) in entries.items():
                together.hset(_redis_key(key), mapping={"time": given, "reply": text})
                left = min(given + _lifetime(self._days) - time.time(), 2**31)
                together.expire(_redis_key(key), math.ceil(left))
            together.execute()


Cache = FileCache | RedisCache


def open_cache(settings: Settings, run: Run) -> Cache | None:
    """Refuses one that cannot be used, and removes what has expired."""
    if isinstance(where := settings.cache, Path):
        return FileCache(where, settings.cache_days, run)
    return RedisCache(where, settings.cache_days, run) if where else None


def _lifetime(days: float) -> float:
    """With 0 days a run reads nothing, but keeps and stores replies for the runs after it."""
    return (days or Settings.cache_days) * _DAY


def _fresh(entry: Entry, days: float) -> Entry | None:
    return entry if days and time.time() - entry.time < days * _DAY else None


def _check_whole(db: sqlite3.Connection) -> None:
    if (found := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(" ".join(found.split()))


def _redis_key(key: str) -> str:
    return f"deepeval-multirun:cache:{VERSION}:{key}"
