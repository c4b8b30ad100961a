"""Writes a results file while its run goes on, so that a kill loses no finished case."""

from __future__ import annotations

import sys
import warnings
import weakref
from contextlib import suppress
from pathlib import Path

from deepeval_multirun.errors import MultiRunWarning
from deepeval_multirun.records import Notice, Record
from deepeval_multirun.storage import files
from deepeval_multirun.storage.results_file import FINISHED, STARTED, to_line

__tracebackhide__ = True

# On a line of its own, even if the old file's last one was cut off.
_LATER_START = files.encoded("\n" + to_line(STARTED))


class ResultsWriter:
    """The one live writer of a path. An older file there survives until a case is decided."""

    def __init__(self, path: files.PathLike, source: str) -> None:
        self._path, self._source = Path(path).absolute(), source
        busy = (
            f"Another run is writing {self._path} ({source}). Wait for it, or give each run a "
            "file of its own."
        )
        with files.lock(self._path, 0, busy) as lock:
            files.check_writable(self._path, source)
            self.release = weakref.finalize(self, lock.pop_all().close)
        self._mode = "wb"
        self._unwritten: list[Record | Notice] = [STARTED]
        self._size_of_old_file = self._path.stat().st_size if self._path.is_file() else 0
        self.keeps_old_file = self._size_of_old_file > 0

    def __enter__(self) -> ResultsWriter:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Lets another run write to the path, and warns if the file is still an older run's."""
        self.release()
        # Under -W error, the warning must not take the place of the error that ended the run.
        with suppress(*([MultiRunWarning] if sys.exc_info()[0] else [])):
            if self.keeps_old_file:
                warnings.warn(old_file_kept(self._path), MultiRunWarning, stacklevel=2)

    def start(self) -> None:
        """Notes the start in the old file, so that no gate takes that for this run's results."""
        if self.keeps_old_file:
            with files.writing(self._path, self._source), self._path.open("ab") as file:
                file.write(_LATER_START)

    def append(self, *entries: Record | Notice) -> None:
        self._unwritten += entries
        if any(isinstance(each, Record) and each.outcome for each in entries):
            self.keeps_old_file = False
        if self.keeps_old_file:
            return
        lines, self._unwritten = map(to_line, self._unwritten), []
        with files.writing(self._path, self._source), self._path.open(self._mode) as file:
            self._mode = "ab"
            file.writelines(map(files.encoded, lines))

    def finish(self) -> None:
        """Says that the run has got to its end, and that none of its cases is missing."""
        self.append(FINISHED)

    def withdraw(self) -> None:
        """Takes back the start of a run that had nothing to judge, and left the old file there."""
        if not self.keeps_old_file:
            return
        # After an error the start stays, which is the safe side.
        with suppress(OSError), self._path.open("r+b") as file:
            file.seek(self._size_of_old_file)
            if file.read() == _LATER_START:  # Or someone has written the file since.
                file.truncate(self._size_of_old_file)


def old_file_kept(path: object) -> str:
    return f"No case was decided, so {path} still holds the results of an earlier run."
