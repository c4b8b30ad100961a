"""Keeps a run's counters, such as the budget spent and the time of the last request.

A ledger is a set of named values that are read and changed atomically. `Ledger` serves the threads
of one process. `FileLedger` serves several processes, such as the workers of pytest-xdist.
"""

from __future__ import annotations

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from deepeval_multirun.engine.database import Database

LedgerValues = defaultdict[str, Any]
"""Numbers or texts, by name. A value that was never set reads as 0."""


class Ledger:
    """A ledger in memory, for one process."""

    blocks = False
    """Whether using the ledger can block, in which case async code should do so in a thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: LedgerValues = defaultdict(float)

    @contextmanager
    def open(self) -> Iterator[LedgerValues]:
        """Yields the values to read and change. No one else can open the ledger meanwhile."""
        with self._lock:
            yield self._values

    def take_turn(self, interval: float, account: str = "") -> float:
        """Tries to book a request under the rate limit.

        Returns 0 if the request may go now. Otherwise nothing is booked, and it returns the seconds
        to wait before trying again. All requests are kept `interval` seconds apart, and none may
        go while its `account` is paused.
        """
        with self.open() as values:
            now = time.time()
            last_request = min(values["last"], now)  # The clock may have been set back.
            earliest: float = max(last_request + interval, values[f"paused_until{account}"])
            if earliest > now:
                return earliest - now
            if interval:
                values["last"] = now
            return 0.0

    def pause(self, seconds: float, account: str = "") -> None:
        """Holds back the requests of `account` for at least `seconds` from now."""
        with self.open() as values:
            name = f"paused_until{account}"
            values[name] = max(values[name], time.time() + seconds)


class FileLedger(Ledger):
    """A ledger in a SQLite file, which several processes can share."""

    blocks = True

    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        with self._database.writing() as db:
            db.execute("CREATE TABLE IF NOT EXISTS ledger (name TEXT PRIMARY KEY, value)")

    @contextmanager
    def open(self) -> Iterator[LedgerValues]:
        with self._database.writing() as db:
            stored = dict(db.execute("SELECT name, value FROM ledger"))
            values = defaultdict(float, stored)
            yield values
            changed = [
                (name, value) for name, value in values.items() if value != stored.get(name, 0)
            ]
            db.executemany("REPLACE INTO ledger VALUES (?, ?)", changed)


def ledger_path(xdist_run_id: str) -> Path:
    """Returns the temporary file that holds the ledger of the processes with this run id."""
    return Path(tempfile.gettempdir()) / f"deepeval-multirun-{xdist_run_id}.sqlite"


def remove_ledger(xdist_run_id: str) -> None:
    with suppress(OSError):
        ledger_path(xdist_run_id).unlink()
