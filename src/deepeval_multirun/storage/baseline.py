"""The baseline file: sorted JSON with one line per case, made to be committed."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, StrictInt

from deepeval_multirun.core.checks import MAX_SAMPLES, checked_counts
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.stats.rules import AnyRule
from deepeval_multirun.storage import codec, files

__tracebackhide__ = True

VERSION = 1
SIZE_LIMIT = 50 * files.MEGABYTE


@dataclass(frozen=True)
class Entry:
    k: StrictInt
    n: Annotated[StrictInt, Field(le=MAX_SAMPLES)]
    threshold: float | None = None
    judge: str | None = None
    stopped_by: Annotated[AnyRule | None, Field(discriminator="name")] = None
    """The rule that chose `n`; None if `n` was fixed in advance."""

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)
        if self.stopped_by and self.n > self.stopped_by.limit:
            raise ValueError(f"n={self.n} is more than its rule's limit of {self.stopped_by.limit}")


def write_baseline(entries: Mapping[str, Entry], path: Path) -> None:
    plain = codec.to_plain(tuple(sorted(entries.items())))
    rows = ",\n".join(f"    {_json(key)}: {_json(entry)}" for key, entry in plain)
    files.write_atomically(path, f'{{\n  "version": {VERSION},\n  "cases": {{\n{rows}\n  }}\n}}\n')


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
        raise ConfigError(
            f"The baseline {path} is damaged: {error}. Restore it, or delete it and save a new one."
        ) from None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the duplicate key {key!r}")
    return unique
