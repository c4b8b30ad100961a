"""Named values that threads, and the workers of a pytest-xdist run, change atomically."""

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

Values = defaultdict[str, Any]
"""Numbers or text. One that was never set is 0."""


class Ledger:
    """Kept in memory, for one process."""

    blocks = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: Values = defaultdict(float)

    @contextmanager
    def open(self) -> Iterator[Values]:
        with self._lock:
            yield self._values

    def take_turn(self, interval: float, account: str = "") -> float:
        """Book a request `interval` after the last one and give 0, or give the seconds to wait."""
        with self.open() as values:
            now = time.time()
            spaced = min(values["last"], now) + interval
            wait: float = max(spaced, values[f"paused_until{account}"]) - now
            if wait <= 0 and interval:
                values["last"] = now
        return max(wait, 0.0)

    def pause(self, seconds: float, account: str = "") -> None:
        with self.open() as values:
            name = f"paused_until{account}"
            values[name] = max(values[name], time.time() + seconds)


class FileLedger(Ledger):
    blocks = True

    def __init__(self, path: Path) -> None:
        self._database = Database(path)
        with self._database.writing() as db:
            db.execute("CREATE TABLE IF NOT EXISTS ledger (name TEXT PRIMARY KEY, value)")

    @contextmanager
    def open(self) -> Iterator[Values]:
        with self._database.writing() as db:
            before = dict(db.execute("SELECT name, value FROM ledger"))
            values = defaultdict(float, before)
            yield values
            changed = [(name, v) for name, v in values.items() if v != before.get(name, 0)]
            db.executemany("REPLACE INTO ledger VALUES (?, ?)", changed)


def ledger_path(xdist_run_id: str) -> Path:
    return Path(tempfile.gettempdir()) / f"deepeval-multirun-{xdist_run_id}.sqlite"


def remove_ledger(xdist_run_id: str) -> None:
    with suppress(OSError):
        ledger_path(xdist_run_id).unlink()
