"""File operations that all the formats share: reading, writing, locking, and explaining failures.

A failure becomes a ConfigError that says what to do. For its message, `file_kind` is what the user
calls the file, such as "baseline", and `source` is the option or argument that gave its path.
"""

from __future__ import annotations

import errno
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import portalocker

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True

PathLike = str | os.PathLike[str]
MEGABYTE = 1_000_000

_CONFLICT_MARKER = re.compile(r"^(<{7}|={7}|>{7})", re.MULTILINE)
_START_OF_RESULTS = re.compile(r'\s*\{\s*"version":\s*\d+,\s*"(id|notice)":')
_START_OF_BASELINE = re.compile(
    r"\s*\{\s*("
    r'"version":\s*\d+,\s*"cases":'  # Versions 1 to 3 start with their version.
    r'|"(?:[^"\\]|\\.)*":\s*\{\s*"k":'  # Version 4 and the plain form start with a check.
    r")"
)


def read_text(path: Path, file_kind: str, size_limit: int) -> str:
    """Returns the text of a file in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        size = path.stat().st_size
        if size > size_limit:
            raise ConfigError(
                f"The {file_kind} {path} has {size / MEGABYTE:,.0f} MB, over the limit of "
                f"{size_limit // MEGABYTE} MB. Split the suite over several files."
            )
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"Cannot read the {file_kind} {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"The {file_kind} {path} is damaged at line {line}: it is not valid {error.encoding}. "
            "Save it as UTF-8, or restore it."
        ) from None


def refuse_merge_conflict(text: str, path: Path, file_kind: str, fix: str) -> None:
    """Raises a ConfigError, which ends with `fix`, if the text has git's conflict markers."""
    marker = _CONFLICT_MARKER.search(text)
    if marker:
        line = text.count("\n", 0, marker.start()) + 1
        raise ConfigError(
            f"The {file_kind} {path} has a merge conflict, with a marker at line {line}. {fix}."
        ) from None


def looks_like_results(text: str) -> bool:
    return bool(_START_OF_RESULTS.match(text))


def looks_like_baseline(text: str) -> bool:
    return bool(_START_OF_BASELINE.match(text))


def check_writable(path: Path, source: str) -> None:
    """Raises a ConfigError if `path` cannot be written, before a run has spent any money."""
    if path.suffix == ".py":
        raise ConfigError(f"{source} would overwrite the Python file {path}. Give another path.")
    with explaining_write_errors(path, source):
        if path.exists():
            path.open("ab").close()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.unlink()


def write_atomically(path: Path, text: str) -> None:
    """Replaces a file in one step, so that a reader sees either the old file or the new one."""
    target = path.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with explaining_write_errors(path, "path"):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                file.write(to_utf8(text))
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def write_report(path: Path, text: str, source: str) -> None:
    """Writes a report in place, as the file may be one that CI provides: GITHUB_STEP_SUMMARY."""
    with explaining_write_errors(path, source):
        path.write_bytes(to_utf8(text))


def to_utf8(text: str) -> bytes:
    """Returns the text as UTF-8. Half of a surrogate pair becomes an escape that JSON can read."""
    return text.encode("utf-8", "backslashreplace")


@contextmanager
def explaining_write_errors(path: Path, source: str) -> Iterator[None]:
    """Turns an OSError in its block into a ConfigError that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = "Free some space, or give a file on another disk."
        else:
            fix = "Give a file in a writable folder."
        raise ConfigError(f"Cannot write {path} ({source}): {error.strerror}. {fix}") from None


def lock(path: Path, timeout: float, if_busy: str) -> ExitStack:
    """Locks `path` against other runs on this machine, until the returned lock is closed.

    If another run still holds the lock after `timeout` seconds, it raises a ConfigError with the
    message `if_busy`. The lock also ends with the process.
    """
    # Each user has a lock file of their own, because one user cannot open another's.
    home = os.path.expanduser("~")  # noqa: PTH111
    name = fingerprint(f"{home}\n{path.resolve()}", 24)
    # The lock file is never deleted. Otherwise one run could lock the old file while another locks
    # a new one.
    lock_file = Path(tempfile.gettempdir()) / f"deepeval-multirun-{name}.lock"
    held = ExitStack()
    try:
        held.enter_context(portalocker.Lock(lock_file, timeout=timeout))
    except portalocker.LockException:
        raise ConfigError(if_busy) from None
    return held
