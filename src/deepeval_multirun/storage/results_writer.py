"""Writes a results file while its run goes on, so that a run that is killed loses no finished case.

An older file at the same path is treated with care in two ways. It is overwritten only once the new
run has decided a case, so a run that fails at its start destroys no results. And until then it is
marked as cut short, so that no gate can take the old results for the new run's.
"""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from deepeval_multirun.errors import MultiRunWarning
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage import files
from deepeval_multirun.storage.results_file import FINISHED, STARTED, to_line

__tracebackhide__ = True

# This is appended to the old file. The newline is needed if that file's last line was cut off.
_START_MARK = files.to_utf8("\n" + to_line(STARTED))


class ResultsWriter:
    """Writes one run's records and notices to a path, which it locks against other runs.

    Call `start`, then `append` for each case, then `finish` or `withdraw`, and then `release`. As a
    context manager, it calls `start` and `release` itself.
    """

    def __init__(self, path: files.PathLike, source: str) -> None:
        self._path = Path(path).absolute()
        self._source = source
        if_busy = (
            f"Another run is writing {self._path} ({source}). Wait for it, or give each run a "
            "file of its own."
        )
        with files.lock(self._path, timeout=0, if_busy=if_busy) as lock:
            files.check_writable(self._path, source)
            # The lock outlives this block only if that check passed.
            held_lock = lock.pop_all()
        self.release = weakref.finalize(self, held_lock.close)
        """Releases the lock when called. That also happens if the writer is garbage-collected."""
        self._has_written = False
        self._pending: list[Record | Notice] = [STARTED]
        self._size_of_old_file = self._path.stat().st_size if self._path.is_file() else 0
        self.keeps_old_file = self._size_of_old_file > 0
        """Whether the file still holds an earlier run's results, as no case has been decided."""

    def __enter__(self) -> ResultsWriter:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Releases the lock, and warns if the file still holds an earlier run's results."""
        self.release()
        if not self.keeps_old_file:
            return
        run_has_raised = sys.exc_info()[0] is not None
        try:
            warnings.warn(old_file_kept_message(self._path), MultiRunWarning, stacklevel=2)
        except MultiRunWarning:
            # Under -W error, the warning must not take the place of the error that ended the run.
            if not run_has_raised:
                raise

    def start(self) -> None:
        """Appends a start with no finish to the old file, if any, which marks it as cut short."""
        if self.keeps_old_file:
            with self._open("ab") as file:
                file.write(_START_MARK)

    def append(self, *items: Record | Notice) -> None:
        """Writes the items. While the old file is kept, they wait for the first decided case."""
        self._pending += items
        if any(isinstance(item, Record) and item.outcome for item in items):
            self.keeps_old_file = False
        if self.keeps_old_file:
            return
        to_write = self._pending
        self._pending = []
        with self._open("ab" if self._has_written else "wb") as file:
            self._has_written = True
            file.writelines(files.to_utf8(to_line(item)) for item in to_write)

    def finish(self) -> None:
        """Records that the run reached its end, and so that none of its cases is missing."""
        self.append(FINISHED)

    def withdraw(self) -> None:
        """Removes the mark that `start` put on the old file, after a run with nothing to judge."""
        if not self.keeps_old_file:
            return
        # If this fails the mark stays, which is the safe side: a gate then refuses the file.
        with suppress(OSError), self._path.open("r+b") as file:
            file.seek(self._size_of_old_file)
            # Anything else there means that someone has written the file since.
            if file.read() == _START_MARK:
                file.truncate(self._size_of_old_file)

    @contextmanager
    def _open(self, mode: Literal["ab", "wb"]) -> Iterator[BinaryIO]:
        with files.explaining_write_errors(self._path, self._source), self._path.open(mode) as file:
            yield file


def old_file_kept_message(path: object) -> str:
    """Returns the message for a run that ended while `keeps_old_file` was still true."""
    return f"No case was decided, so {path} still holds the results of an earlier run."
