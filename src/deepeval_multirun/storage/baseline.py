"""The baseline file: sorted JSON with one line per case, made to be committed."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, StrictInt

from deepeval_multirun.core.checks import MAX_SAMPLES, checked_counts
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.stats.rules import AnyRule, Outcome
from deepeval_multirun.storage import codec, files
from deepeval_multirun.storage.lock import Lock

__tracebackhide__ = True

VERSION = 2
SIZE_LIMIT = 50 * files.MEGABYTE
_LONGEST_WAIT = 60
_TO_MERGE = (
    "Keep one line for each case, from either side, or take one side's file and save over it with "
    "--multirun-save-baseline"
)


@dataclass(frozen=True, slots=True)
class Output:
    """What the judge made of one output."""

    fingerprint: str
    passed: bool
    first: bool
    """Whether its first vote passed."""


@dataclass(frozen=True)
class Entry:
    """One metric on one case. Entries are equal if their counts are; version 1 has no more."""

    k: StrictInt
    n: Annotated[StrictInt, Field(le=MAX_SAMPLES)]
    threshold: float | None = None
    judge: str | None = None
    stopped_by: Annotated[AnyRule | None, Field(discriminator="name")] = None
    """The rule that chose `n`; None if `n` was fixed in advance."""
    verdict: Outcome | None = field(default=None, compare=False)
    id: str | None = field(default=None, compare=False)
    named: bool = field(default=False, compare=False)
    case: str | None = field(default=None, compare=False)
    metric: str | None = field(default=None, compare=False)
    setup: str | None = field(default=None, compare=False)
    sampled: bool = field(default=False, compare=False)
    """`k` and `n` count outputs."""
    votes: str | None = field(default=None, compare=False)
    """What an output needed in order to pass, such as "3 of 5"."""
    outputs: tuple[Output, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)
        if self.stopped_by and self.n > self.stopped_by.limit:
            raise ValueError(f"n={self.n} is more than its rule's limit of {self.stopped_by.limit}")

    @property
    def output(self) -> str | None:
        """The fingerprint of the one output whose votes `k` and `n` count."""
        return self.outputs[0].fingerprint if self.outputs and not self.sampled else None


def write_baseline(entries: Mapping[str, Entry], path: Path) -> None:
    plain = codec.to_plain(tuple(sorted(entries.items())))
    rows = ",\n".join(f"    {_json(key)}: {_json(_lean(entry))}" for key, entry in plain)
    files.write_atomically(path, f'{{\n  "version": {VERSION},\n  "cases": {{\n{rows}\n  }}\n}}\n')


def update_baseline(path: Path, update: Callable[[dict[str, Entry]], dict[str, Entry]]) -> None:
    """Reads and writes in one step, so that two runs which save at once keep each other's cases."""
    try:
        lock = Lock(path, _LONGEST_WAIT)
    except TimeoutError:
        raise ConfigError(
            f"Another run has been saving the baseline {path} for {_LONGEST_WAIT} s. End that run."
        ) from None
    with lock:
        write_baseline(update(read_baseline(path) or {}), path)


def read_baseline(path: Path) -> dict[str, Entry] | None:
    """None only if there is no such file."""
    if not path.exists():
        return None
    text = files.read_text(path, "baseline", SIZE_LIMIT)
    try:
        plain = json.loads(text, object_pairs_hook=_without_repeats)
        # In the plain form every value is a case, even one that is called "version".
        if isinstance(plain, dict) and not isinstance(plain.get("version", {}), dict):
            codec.check_version(plain["version"], VERSION)
            plain = plain.get("cases")
        return codec.from_plain(dict[str, Entry], plain)
    except codec.NewerVersionError as error:
        raise ConfigError(f"The baseline {path} {error}") from None
    except (ValueError, RecursionError) as error:
        files.refuse_conflict(text, path, "baseline", _TO_MERGE)
        if files.looks_like_results(text):
            raise ConfigError(
                f"{path} is a results file, not a baseline. Give a file from "
                "--multirun-save-baseline or save_baseline."
            ) from None
        raise ConfigError(
            f"The baseline {path} is damaged: {error}. Restore it, or delete it and save a new one."
        ) from None


def _lean(entry: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in entry.items() if value is not False and value != []}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the duplicate key {key!r}")
    return unique
