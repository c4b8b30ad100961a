"""Reading and writing any of our files."""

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


def read_text(path: Path, what: str, limit: int) -> str:
    """In whichever of JSON's encodings the file was saved."""
    try:
        if (size := path.stat().st_size) > limit:
            raise ConfigError(
                f"The {what} {path} has {size / MEGABYTE:,.0f} MB, over the limit of "
                f"{limit // MEGABYTE} MB. Split the suite over several files."
            )
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"The {what} {path} is damaged at line {line}: it is not valid {error.encoding}. "
            "Save it as UTF-8, or restore it."
        ) from None


def refuse_conflict(text: str, path: Path, what: str, fix: str) -> None:
    if marker := re.search(r"^(<{7}|={7}|>{7})", text, re.MULTILINE):
        line = text.count("\n", 0, marker.start()) + 1
        raise ConfigError(
            f"The {what} {path} has a merge conflict, with a marker at line {line}. {fix}."
        ) from None


def looks_like_results(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"version":\s*\d+,\s*"(id|notice)":', text))


def looks_like_baseline(text: str) -> bool:
    """With a version, or in the plain form."""
    return bool(
        re.match(r'\s*\{\s*("version":\s*\d+,\s*"cases":|"(?:[^"\\]|\\.)*":\s*\{\s*"k":)', text)
    )


def check_writable(path: Path, source: str) -> None:
    """Fail now, before any money is spent, if `path` could not be written later."""
    if path.suffix == ".py":
        raise ConfigError(f"{source} would overwrite the Python file {path}. Give another path.")
    with writing(path, source):
        if path.exists():
            path.open("ab").close()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.unlink()


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path, "path"):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(encoded(text))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def encoded(text: str) -> bytes:
    # Half of a surrogate pair becomes \udXXX, which is also how JSON spells it.
    return text.encode("utf-8", "backslashreplace")


@contextmanager
def writing(path: Path, source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Give a file in a writable folder."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = "Free some space, or give a file on another disk."
        raise ConfigError(f"Cannot write {path} ({source}): {error.strerror}. {fix}") from None


def write_report(path: Path, text: str, source: str) -> None:
    """In place, since the path may be a file that CI provides, such as GITHUB_STEP_SUMMARY."""
    with writing(path, source):
        path.write_bytes(encoded(text))


def lock(path: Path, wait: float, if_busy: str) -> ExitStack:
    """Keeps other runs on this machine from `path`, until it is closed or the process ends.

    The lock's own file stays in the temp folder: deleting it would let one run lock the old file
    while another locks a new one. The user is in its name, since one cannot open another's.
    """
    name = fingerprint(f"{os.path.expanduser('~')}\n{path.resolve()}", 24)  # noqa: PTH111
    where, held = Path(tempfile.gettempdir()) / f"deepeval-multirun-{name}.lock", ExitStack()
    try:
        held.enter_context(portalocker.Lock(where, timeout=wait))
    except portalocker.LockException:
        raise ConfigError(if_busy) from None
    return held
