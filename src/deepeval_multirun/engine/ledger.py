"""Named numbers that threads, and the workers of a pytest-xdist run, change atomically."""

from __future__ import annotations

import os
import sqlite3
import tempfile
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

Numbers = defaultdict[str, float]


class Ledger:
    """Kept in memory, for one process."""

    blocks = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers: Numbers = defaultdict(float)

    @contextmanager
    def open(self) -> Iterator[Numbers]:
        with self._lock:
            yield self._numbers

    def take_turn(self, interval: float) -> float:
        """Book a request `interval` after the last one and give 0, or give the seconds to wait."""
        with self.open() as numbers:
            now = time.time()
            spaced = min(numbers["last"], now) + interval
            wait = max(spaced, numbers["paused_until"]) - now
            if wait <= 0 and interval:
                numbers["last"] = now
        return max(wait, 0.0)

    def pause(self, seconds: float) -> None:
        with self.open() as numbers:
            numbers["paused_until"] = max(numbers["paused_until"], time.time() + seconds)


class FileLedger(Ledger):
    """Kept in SQLite, whose locks the system releases when a process is killed."""

    blocks = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS numbers (name TEXT PRIMARY KEY, value REAL)")

    @contextmanager
    def open(self) -> Iterator[Numbers]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            numbers = defaultdict(float, self._db.execute("SELECT name, value FROM numbers"))
            yield numbers
            self._db.executemany("REPLACE INTO numbers VALUES (?, ?)", numbers.items())


def _path(xdist_run_id: str) -> Path:
    return Path(tempfile.gettempdir()) / f"deepeval-multirun-{xdist_run_id}.sqlite"


def remove_ledger(xdist_run_id: str) -> None:
    with suppress(OSError):
        _path(xdist_run_id).unlink()


_opening = threading.Lock()


def run_ledger() -> Ledger:
    """The ledger of the whole run: this process, or all the workers under xdist."""
    with _opening:
        return _ledger(os.environ.get("PYTEST_XDIST_TESTRUNUID"))


@cache
def _ledger(xdist_run_id: str | None) -> Ledger:
    return FileLedger(_path(xdist_run_id)) if xdist_run_id else Ledger()
