"""The baseline file: sorted JSON with one line for each check, made to be committed and merged.

The version comes last, so that every check's line ends in a comma. Lines can then be added,
dropped or kept from both sides of a merge conflict without touching any other.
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
from deepeval_multirun.storage.baseline_lines import FreeKeys, from_fields, to_fields
from deepeval_multirun.storage.entry import Entry

__tracebackhide__ = True

VERSION = 4
SIZE_LIMIT = 50 * files.MEGABYTE
_LONGEST_WAIT = 60
_TO_MERGE = (
    "Delete the markers, and keep the lines of both sides. If one side is from before version 4, "
    "take the other's whole file and update it"
)


def write_baseline(entries: Mapping[str, Entry], path: Path) -> None:
    """Refuses to write a file that `read_baseline` would refuse."""
    keyed = (replace(entries[key], key=key) for key in sorted(entries))
    lines = "".join(f"  {_json(line.key)}: {_json(to_fields(line))},\n" for line in keyed)
    text = f'{{\n{lines}  "version": {VERSION}\n}}\n'
    if (size := len(files.encoded(text))) > SIZE_LIMIT:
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
    path: Path, update: Callable[[dict[str, Entry]], dict[str, Entry] | None]
) -> None:
    """Reads and writes in one step, so that two runs which save at once keep each other's checks.

    If `update` gives None, the file is left as it is.
    """
    busy = f"Another run has been saving the baseline {path} for {_LONGEST_WAIT} s. End that run."
    with files.lock(path, _LONGEST_WAIT, busy):
        if (updated := update(read_baseline(path) or {})) is not None:
            write_baseline(updated, path)


def read_baseline(path: Path) -> dict[str, Entry] | None:
    """Gives None only if there is no such file."""
    if not path.exists():
        return None
    text = files.read_text(path, "baseline", SIZE_LIMIT)
    try:
        return _parse(text)
    except codec.NewerVersionError as error:
        raise ConfigError(f"The baseline {path} {error}") from None
    except (ValueError, RecursionError) as error:
        files.refuse_conflict(text, path, "baseline", _TO_MERGE)
        if files.looks_like_results(text):
            raise ConfigError(
                f"{path} is a results file, not a baseline. Give a file from --multirun-update, "
                "--multirun-save-baseline or save_baseline."
            ) from None
        raise ConfigError(
            f"The baseline {path} is damaged: {error}. Restore it, or delete it and save a new one."
        ) from None


class _Object(dict[str, Any]):
    """A JSON object that remembers all its members, also those whose names repeat."""

    def __init__(self, members: list[tuple[str, Any]]) -> None:
        super().__init__(members)
        self.members = members

    def refuse_repeats(self) -> None:
        if len(self) < len(self.members):
            ((name, _),) = Counter(name for name, _ in self.members).most_common(1)
            raise ValueError(f"it has the duplicate key {name!r}")


def _parse(text: str) -> dict[str, Entry]:
    whole = json.loads(text, object_pairs_hook=_Object)
    if not isinstance(whole, _Object):
        raise ValueError("it is not a JSON object")
    # Any member whose value is an object is a check, even one that is called "version".
    versions = [v for name, v in whole.members if name == "version" and not isinstance(v, dict)]
    for version in versions:
        codec.check_version(version, VERSION)
    if versions and versions[-1] == VERSION:
        lines = (each for each in whole.members if each != ("version", VERSION))
        return _merged(_entry(key, fields, from_fields) for key, fields in lines)
    # With no version, it is the plain form of version 1.
    cases, older = (whole.get("cases"), versions[-1]) if versions else (whole, 1)
    if not isinstance(cases, _Object):
        raise ValueError('its "cases" are not a JSON object')
    whole.refuse_repeats()
    cases.refuse_repeats()
    return {
        key: _entry(key, fields, lambda _, fields: fields | {"version": older})
        for key, fields in cases.items()
    }


def _entry(
    key: str, fields: object, in_full: Callable[[str, dict[str, Any]], dict[str, Any]]
) -> Entry:
    if not isinstance(fields, _Object):
        raise ValueError(f"{key} is not a JSON object")
    fields.refuse_repeats()
    # In a file, the counts have no default.
    plain = {"k": None, "n": None, **in_full(key, fields), "key": key}
    return codec.from_plain(dict[str, Entry], {key: plain})[key]


def _merged(lines: Iterable[Entry]) -> dict[str, Entry]:
    """A merge can leave two lines under one key.

    Lines of different checks are both kept. Of two lines of one check, the one that passed more
    stands, so that a merge never ends the watch on a check.
    """
    distinct: dict[Hashable, Entry] = {}
    for line in lines:
        check = (line.key, line.case, line.variant, line.setup, line.threshold, line.judge)
        other = distinct.setdefault(check, line)
        if line.k * other.n > other.k * line.n:
            distinct[check] = line
    baseline = {line.key: line for line in reversed(distinct.values())}
    keys = FreeKeys(baseline)
    for line in distinct.values():
        if baseline[line.key] is not line:
            renamed = keys.give(line)
            baseline[renamed.key] = renamed
    return dict(sorted(baseline.items()))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
