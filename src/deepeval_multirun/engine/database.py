"""A SQLite file that threads and processes share. The system frees its locks on a kill."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connect()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        if self._process != os.getpid():  # A connection must not cross a fork.
            self._connect()
        with self._lock:
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _connect(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._connection = sqlite3.connect(
            self._path, timeout=60, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, self._connection.close)
        self._connection.execute("PRAGMA synchronous = OFF")
