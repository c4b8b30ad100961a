"""Many runs in order of time: how each did, and which cases keep changing their verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, TypeAdapter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.levels import cases_of, design, judges, passed, voted_series
from deepeval_multirun.analysis.pairing import Identity, pair
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Notice, Origin, Record
from deepeval_multirun.storage.results_file import read_results

Cause = Literal["judge", "output", "setup", "unknown"]

_TIME = TypeAdapter[datetime](AwareDatetime)


class Seen(NamedTuple):
    """One metric's verdict on a case. No evidence is kept, so that many runs fit in memory."""

    identity: Identity
    passed: bool
    metric: str
    question: str
    voting: Hashable
    """Who judged it, and how."""


@dataclass(frozen=True)
class RunFile:
    path: Path
    time: datetime
    """In UTC. With no `origin`, it is when the file was last changed."""
    origin: Origin | None
    totals: dict[str, Any]
    failures: list[Notice]
    verdicts: tuple[Seen, ...]

    @property
    def commit(self) -> str | None:
        return self.origin.commit if self.origin else None


@dataclass
class Track:
    """One metric on one case, across the runs."""

    last: Seen
    verdicts: dict[int, bool] = field(default_factory=dict)
    """By the run's index."""
    flips: Counter[Cause] = field(default_factory=Counter)

    def add(self, run: int, seen: Seen) -> None:
        if seen.passed != self.last.passed:
            self.flips[_cause(self.last, seen)] += 1
        self.last, self.verdicts[run] = seen, seen.passed


class History(NamedTuple):
    runs: list[RunFile]
    flipping: list[Track]
    """From the one that flipped most."""
    notes: list[str]


def read_history(paths: Iterable[Path]) -> History:
    """Each file is one run."""
    read = map(_read, {path.resolve(): path for path in paths}.values())
    distinct: dict[Hashable, RunFile] = {}
    copies = []
    for run in sorted(read, key=lambda each: (each.time, each.path)):
        same = (run.time, run.verdicts) if run.origin else run.path
        if distinct.setdefault(same, run) is not run:
            copies.append(run)
    runs = list(distinct.values())
    flipping = [track for track in _follow(runs) if track.flips]
    flipping.sort(key=lambda track: (-track.flips.total(), track.last.identity.key))
    odd = {
        "Left out as copies of another run": copies,
        "Ordered by the file's date, as no time is recorded": [r for r in runs if not r.origin],
        "Failed in ways that the pass rate does not show": [r for r in runs if r.failures],
    }
    notes = [f"{why}: {some_of([str(r.path) for r in odd[why]], 3)}." for why in odd if odd[why]]
    return History(runs, flipping, notes)


def _read(path: Path) -> RunFile:
    records, notices = read_results(path)
    cases = cases_of(records)
    origins = {_time(each.origin, path): each.origin for each in records if each.origin}
    time = min(origins, default=datetime.fromtimestamp(path.stat().st_mtime, timezone.utc))
    figures = totals.counts(cases) | totals.spending(records)
    failures = [notice for notice in notices if notice.failed]
    return RunFile(path, time, origins.get(time), figures, failures, tuple(_verdicts(cases)))


def _time(origin: Origin, path: Path) -> datetime:
    try:
        return _TIME.validate_python(origin.time).astimezone(timezone.utc)
    except ValueError:
        given = Given("time", origin.time, str(path))
        raise given.refused("give ISO 8601 with a zone, such as 2026-01-31T09:00:00Z") from None


def _verdicts(cases: Sequence[Record]) -> Iterator[Seen]:
    for record in cases:
        prints = sorted(output.fingerprint or "" for output in record.voted_outputs)
        outputs = " ".join(prints) if prints and all(prints) else None
        for series in record.series:
            if (verdict := passed(series.outcome)) is not None:
                labelled = any(each.settled for each in voted_series(record, series))
                metric = series.setup, series.threshold
                voting = hash((judges(record, series), labelled, metric, design(record, series)))
                identity = replace(Identity.of(record, series), output=outputs)
                yield Seen(identity, verdict, series.label, (record.input or "")[:200], voting)


def _cause(before: Seen, after: Seen) -> Cause:
    if not (before.identity.output and after.identity.output):
        return "unknown"
    if before.voting != after.voting:
        return "setup"
    return "judge" if before.identity.output == after.identity.output else "output"


def _follow(runs: Sequence[RunFile]) -> list[Track]:
    """A run is paired with the one before, and with whatever returns from an earlier one."""
    tracks: list[Track] = []
    previous: list[int] = []
    last_seen: dict[Hashable, list[int]] = {}
    for at, run in enumerate(runs):
        now = [seen.identity for seen in run.verdicts]
        signs = {sign for identity in now for sign in _signs(identity)}
        returning = sorted(number for sign in signs for number in last_seen.get(sign, ()))
        known = list(dict.fromkeys([*previous, *returning]))
        partners = pair([tracks[number].last.identity for number in known], now)
        previous, seen_now = [], defaultdict(list)
        for index, seen in enumerate(run.verdicts):
            if index not in partners:
                tracks.append(Track(seen))
            number = known[partners[index]] if index in partners else len(tracks) - 1
            tracks[number].add(at, seen)
            previous.append(number)
            for sign in _signs(seen.identity):
                seen_now[sign].append(number)
        last_seen |= seen_now
    return tracks


def _signs(identity: Identity) -> list[Hashable]:
    return [(identity.metric, sign) for sign in (identity.id, identity.case) if sign]
