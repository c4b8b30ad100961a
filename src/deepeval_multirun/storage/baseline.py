"""The baseline file: sorted JSON with one line per case, made to be committed."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictInt

from deepeval_multirun.core.checks import MAX_RUNS, MAX_SAMPLES, checked_counts
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Drawn, Record, Series
from deepeval_multirun.stats.rules import AnyRule, Cascade, Early, Fixed, Outcome
from deepeval_multirun.storage import codec, files

__tracebackhide__ = True

VERSION = 4
SIZE_LIMIT = 50 * files.MEGABYTE
_LONGEST_WAIT = 60
_NOT_STORED = ("key", "output", "replayed", "luck")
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
    k: StrictInt | None = None
    n: Annotated[StrictInt | None, Field(le=MAX_RUNS)] = None
    """Of the votes that its rule always takes, so that stopping early has no part in them."""

    def __post_init__(self) -> None:
        checked_counts(self.k or 0, self.n or 0)

    @classmethod
    def of(cls, fingerprint: str, votes: Series) -> Output:
        passed, rule = votes.outcome is Outcome.PASS, votes.rule
        cast = [trial.passed for trial in votes.trials if trial.passed is not None]
        fixed = cast[: min(rule.wave(0, 0) if rule else len(cast), MAX_RUNS)]
        if cast and isinstance(rule, Cascade):
            fixed = [passed]
        return cls(fingerprint, passed, next(iter(cast), passed), sum(fixed), len(fixed))


def _aside(default: Any = None) -> Any:
    return field(default=default, compare=False)


@dataclass(frozen=True, slots=True)
class Entry:
    """One metric on one case, without its text: all that one run needs to know of another.

    Entries are equal if their counts are. A version 1 baseline has no more, but for the key.
    """

    k: StrictInt = 0
    n: Annotated[StrictInt, Field(le=MAX_SAMPLES)] = 0
    threshold: float | None = None
    judge: str | None = None
    stopped_by: Annotated[AnyRule | None, Field(discriminator="name")] = None
    """The rule that chose `n`; None if `n` was fixed in advance."""
    verdict: Outcome | None = field(default=None, compare=False)
    id: str | None = _aside()
    named: bool = _aside(False)
    case: str | None = _aside()
    variant: str | None = _aside()
    metric: str | None = _aside()
    setup: str | None = _aside()
    sampled: bool = _aside(False)
    """`k` and `n` count outputs."""
    confirmable: bool = _aside(False)
    """They count several outputs or runs, whose number was fixed in advance."""
    drawn: Drawn | None = field(default=None, compare=False)
    """Where those outputs came from. Files before version 4 do not say."""
    test: str | None = _aside()
    """The test that judged it, where its id does not tell."""
    advisory: bool = _aside(False)
    votes: str | None = _aside()
    """What an output needed in order to pass, such as "3 of 5"."""
    outputs: tuple[Output, ...] = field(default=(), compare=False)
    key: str = _aside("")
    output: str | None = _aside()
    """The fingerprint of the one output whose votes `k` and `n` count."""
    replayed: bool = _aside(False)
    """The cache answered some of its votes."""
    luck: int | None = _aside()
    """The same for all that one stroke of bad luck would hit: the metrics on one answer."""

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)
        if self.stopped_by and self.n > self.stopped_by.limit:
            raise ValueError(f"n={self.n} is more than its rule's limit of {self.stopped_by.limit}")
        if self.outputs and not self.sampled:
            object.__setattr__(self, "output", self.outputs[0].fingerprint)

    def passed_output(self, fingerprint: str | None) -> bool:
        """Whether the line is known to have passed this very output."""
        return any(each.passed and each.fingerprint == fingerprint for each in self.outputs)

    @classmethod
    def of(cls, record: Record, series: Series | None = None) -> Entry:
        """Without a series, that of the case as a whole."""
        series = series or Series(k=0, n=0)
        rule, judged = (
            series.rule,
            [
                (output.fingerprint, votes)
                for output in record.voted_outputs
                for votes in output.series
                if output.fingerprint and votes.name == series.name and votes.outcome
            ],
        )
        if series.n and isinstance(rule, Cascade):  # It reads scores, so its verdict is one trial.
            series, rule = replace(series, k=int(series.outcome is Outcome.PASS), n=1), None
        several = len(judged) if record.samples else series.n * (record.kind == "reruns")
        return cls(
            k=series.k,
            n=series.n,
            threshold=series.threshold,
            judge=series.judge,
            stopped_by=rule if rule and rule.stops_early and series.n <= rule.limit else None,
            verdict=series.outcome,
            id=record.id,
            named=record.named,
            case=record.case,
            variant=record.variant,
            metric=series.metric_id or None,
            setup=series.setup,
            sampled=bool(record.samples),
            confirmable=isinstance(rule, Fixed) and several > 1,
            drawn=record.drawn,
            test=record.test if record.named else None,
            advisory=series.advisory or record.advisory,
            votes=next((_needed(votes.rule) for _, votes in judged if votes.rule), None),
            outputs=tuple(Output.of(*each) for each in judged),
            key=record.key(series),
            output=record.fingerprint,
            replayed=bool(series.cached),
            luck=hash(record.id if record.samples else (record.case or record.id, record.output)),
        )


def _needed(rule: AnyRule) -> str:
    """In the same words for rules that give the same verdicts."""
    return f"{rule.needed} of {rule.limit}" if isinstance(rule, Fixed | Early) else rule.describe()


def write_baseline(entries: Mapping[str, Entry], path: Path) -> None:
    plain = codec.to_plain(tuple(sorted(entries.items())))
    rows = ",\n".join(f"    {_json(key)}: {_json(_lean(entry))}" for key, entry in plain)
    files.write_atomically(path, f'{{\n  "version": {VERSION},\n  "cases": {{\n{rows}\n  }}\n}}\n')


def update_baseline(path: Path, update: Callable[[dict[str, Entry]], dict[str, Entry]]) -> None:
    """Reads and writes in one step, so that two runs which save at once keep each other's cases."""
    busy = f"Another run has been saving the baseline {path} for {_LONGEST_WAIT} s. End that run."
    with files.lock(path, _LONGEST_WAIT, busy):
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
        cases = codec.from_plain(dict[str, dict[str, Any]], plain).items()
        # In a file, the counts have no default.
        keyed = {key: {"k": None, "n": None, **entry, "key": key} for key, entry in cases}
        return codec.from_plain(dict[str, Entry], keyed)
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
    stored = ((name, value) for name, value in entry.items() if name not in _NOT_STORED)
    return {name: value for name, value in stored if value is not False and value != []}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the duplicate key {key!r}")
    return unique
