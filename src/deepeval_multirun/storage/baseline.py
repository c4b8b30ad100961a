"""Reads and writes the baseline file: sorted JSON with one line for each check.

The file is made to be committed and merged. The version comes last, so that every check's line ends
in a comma. A line can then be added, dropped, or kept from both sides of a merge conflict without
touching any other. `baseline_lines.py` has the format of a single line.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from deepeval_multirun.errors import ConfigError
from deepeval_multirun.storage import codec, files
from deepeval_multirun.storage.baseline_lines import (
    KeyAllocator,
    entry_from_all_fields,
    entry_from_line,
    entry_to_line,
)
from deepeval_multirun.storage.entry import BaselineEntry

__tracebackhide__ = True

VERSION = 4
SIZE_LIMIT = 50 * files.MEGABYTE
_LOCK_TIMEOUT_SECONDS = 60
_MERGE_ADVICE = (
    "Delete the markers, and keep the lines of both sides. If one side is from before version 4, "
    "take the other's whole file and update it"
)


def write_baseline(entries: Mapping[str, BaselineEntry], path: Path) -> None:
    """Replaces the file, or raises a ConfigError if `read_baseline` would refuse the result."""
    text = _serialize(entries)
    size = len(files.to_utf8(text))
    if size > SIZE_LIMIT:
        raise ConfigError(
            f"The baseline {path} was not saved, as it would have {size / files.MEGABYTE:,.0f} MB, "
            f"over the limit of {SIZE_LIMIT // files.MEGABYTE} MB. Split the suite over several "
            "baselines."
        )
    try:
        _parse(text)
    except ValueError as error:
        raise ConfigError(f"The baseline {path} was not saved, as {error}.") from None
    files.write_atomically(path, text)


def update_baseline(
    path: Path, update: Callable[[dict[str, BaselineEntry]], dict[str, BaselineEntry] | None]
) -> None:
    """Reads the baseline, and writes back the entries that `update` returns for it.

    It holds a lock throughout, so two runs that save at the same time keep each other's checks. If
    `update` returns None, the file is left as it is.
    """
    if_busy = (
        f"Another run has been saving the baseline {path} for {_LOCK_TIMEOUT_SECONDS} s. "
        "End that run."
    )
    with files.lock(path, _LOCK_TIMEOUT_SECONDS, if_busy):
        updated = update(read_baseline(path) or {})
        if updated is not None:
            write_baseline(updated, path)


def read_baseline(path: Path) -> dict[str, BaselineEntry] | None:
    """Returns the baseline's entries by key, or None if there is no such file.

    A damaged file raises a ConfigError. It never counts as a missing one.
    """
    if not path.exists():
        return None
    text = files.read_text(path, "baseline", SIZE_LIMIT)
    try:
        return _parse(text)
    except codec.NewerVersionError as error:
        raise ConfigError(f"The baseline {path} {error}") from None
    except (ValueError, RecursionError) as error:
        files.refuse_merge_conflict(text, path, "baseline", _MERGE_ADVICE)
        if files.looks_like_results(text):
            raise ConfigError(
                f"{path} is a results file, not a baseline. Give a file from --multirun-update, "
                "--multirun-save-baseline or save_baseline."
            ) from None
        raise ConfigError(
            f"The baseline {path} is damaged: {error}. Restore it, or delete it and save a new one."
        ) from None


def _serialize(entries: Mapping[str, BaselineEntry]) -> str:
    lines = ["{"]
    for key in sorted(entries):
        fields = entry_to_line(replace(entries[key], key=key))
        lines.append(f"  {_to_json(key)}: {_to_json(fields)},")
    lines += [f'  "version": {VERSION}', "}"]
    return "\n".join(lines) + "\n"


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class _JsonObject(dict[str, Any]):
    """A parsed JSON object that also keeps the members whose names repeat, as after a merge."""

    def __init__(self, members: list[tuple[str, Any]]) -> None:
        super().__init__(members)
        self.members = members

    def refuse_duplicate_keys(self) -> None:
        if len(self) < len(self.members):
            times_seen = Counter(name for name, _ in self.members)
            duplicate = max(times_seen, key=lambda name: times_seen[name])
            raise ValueError(f"it has the duplicate key {duplicate!r}")


def _parse(text: str) -> dict[str, BaselineEntry]:
    """Returns the entries in a baseline of any version. Raises a ValueError if it is damaged."""
    if not text.strip():
        raise ValueError("it is empty")
    try:
        document = json.loads(text, object_pairs_hook=_JsonObject)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(document, _JsonObject):
        raise ValueError("it is not a JSON object")
    version = _version_of(document)
    if version == VERSION:
        return _merge_duplicates(
            entry_from_line(key, _as_fields(key, value))
            for key, value in document.members
            if (key, value) != ("version", VERSION)
        )
    return _parse_older(document, version)


def _version_of(document: _JsonObject) -> int | None:
    """Returns the file's format version, or None if it states none."""
    version = None
    for name, value in document.members:
        # A member whose value is an object is a check, even if it is called "version".
        if name == "version" and not isinstance(value, dict):
            codec.check_version(value, VERSION)
            version = value
    return version


def _parse_older(document: _JsonObject, version: int | None) -> dict[str, BaselineEntry]:
    """Reads versions 1 to 3, which have their checks under "cases".

    A file with no version is in sigeval's plain form. Its checks are at the top, and are read as
    those of version 1.
    """
    cases = document if version is None else document.get("cases")
    if not isinstance(cases, _JsonObject):
        raise ValueError('its "cases" are not a JSON object')
    document.refuse_duplicate_keys()
    cases.refuse_duplicate_keys()
    return {
        key: entry_from_all_fields(key, _as_fields(key, value) | {"version": version or 1})
        for key, value in cases.items()
    }


def _as_fields(key: str, value: object) -> dict[str, Any]:
    """Returns the value under a check's key, if it is a JSON object with no duplicate keys."""
    if not isinstance(value, _JsonObject):
        raise ValueError(f"{key} is not a JSON object")
    value.refuse_duplicate_keys()
    return value


def _merge_duplicates(entries: Iterable[BaselineEntry]) -> dict[str, BaselineEntry]:
    """Returns the entries by key, although a merge may have left several under one key.

    If they are of different checks, the first keeps the key and the others get numbered keys.
    """
    baseline: dict[str, BaselineEntry] = {}
    clashing = []
    for entry in _best_of_each_check(entries):
        if entry.key in baseline:
            clashing.append(entry)
        else:
            baseline[entry.key] = entry
    free_keys = KeyAllocator(baseline)
    for entry in clashing:
        renamed = free_keys.with_unused_key(entry)
        baseline[renamed.key] = renamed
    return dict(sorted(baseline.items()))


def _best_of_each_check(entries: Iterable[BaselineEntry]) -> Iterable[BaselineEntry]:
    """Keeps each check's entry with the highest pass rate, so no merge leaves a check unwatched."""
    best: dict[Hashable, BaselineEntry] = {}
    for entry in entries:
        check = (entry.key, entry.case, entry.variant, entry.setup, entry.threshold, entry.judge)
        rival = best.get(check)
        # This compares k / n without dividing, as n may be 0.
        if rival is None or entry.k * rival.n > rival.k * entry.n:
            best[check] = entry
    return best.values()
