"""Keeps two runs on one machine from writing one file at once."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from pathlib import Path

from deepeval_multirun.core.fingerprint import fingerprint


class Lock:
    """Taken when made. It is SQLite's, which the system releases when a process is killed.

    The empty database is in the temp folder, so nothing is left beside the file. It stays there:
    deleting it would let one run lock the old database while another locks a new one.
    """

    def __init__(self, path: Path, wait: float) -> None:
        """Raises TimeoutError if another still holds it after `wait` seconds."""
        # With the user in the name, since one cannot write to another's file.
        name = fingerprint(f"{os.path.expanduser('~')}\n{path.resolve()}", 24)  # noqa: PTH111
        where = Path(tempfile.gettempdir()) / f"deepeval-multirun-{name}.lock"
        self._db = sqlite3.connect(where, timeout=wait, check_same_thread=False)
        try:
            self._db.execute("PRAGMA journal_mode = OFF")
            self._db.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            self.release()
            if "locked" in str(error):
                raise TimeoutError from None
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._db.close()
