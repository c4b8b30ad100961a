"""Opens a SQLite file that threads and processes share, for the ledger and the cache.

The operating system frees SQLite's locks when a process is killed, so none is ever left behind.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Database:
    """A SQLite file with one connection for each process, which its threads use in turn."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connect()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection, which no other thread can use meanwhile."""
        if self._process_id != os.getpid():  # A forked child must not use its parent's connection.
            self._connect()
        with self._lock:
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection in a transaction, which is rolled back if the block raises."""
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def _connect(self) -> None:
        self._lock = threading.Lock()
        self._process_id = os.getpid()
        self._connection = sqlite3.connect(
            self._path, timeout=60, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, self._connection.close)
        self._connection.execute("PRAGMA synchronous = OFF")
