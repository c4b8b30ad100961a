"""Many runs in order of time: how each did, and which cases keep changing their verdict."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, TypeAdapter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.levels import cases_of, design, judges, passed, voted_series
from deepeval_multirun.analysis.pairing import Identity, pair
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Origin, Record, Series
from deepeval_multirun.storage.results_file import read_results

Cause = Literal["judge", "output", "setup", "unknown"]

_TIME = TypeAdapter[datetime](AwareDatetime)


@dataclass(frozen=True, slots=True)
class Sighting:
    """All that is kept of one metric's verdict on a case, so that many runs fit in memory."""

    identity: Identity
    metric: str
    question: str
    """The start of its input, where its id is no name that a person chose."""
    passed: bool
    outputs: int | None
    """A hash of what was judged; None if that was not recorded."""
    setup: int
    """A hash of who judged it, and how."""


@dataclass(frozen=True)
class Run:
    path: Path
    time: datetime
    """In UTC."""
    dated: bool
    """Its records say when it ran. Otherwise `time` is when the file was last changed."""
    commit: str | None
    totals: dict[str, Any]
    crashed: bool
    """It failed in a way that its cases do not show."""


@dataclass
class Track:
    """One metric on one case, across the runs."""

    last: Sighting
    verdicts: dict[int, bool] = field(default_factory=dict)
    """By the run's index."""
    flips: Counter[Cause] = field(default_factory=Counter)

    def add(self, run: int, sighting: Sighting) -> None:
        if sighting.passed != self.last.passed:
            self.flips[_cause(self.last, sighting)] += 1
        self.last, self.verdicts[run] = sighting, sighting.passed


@dataclass(frozen=True)
class History:
    runs: list[Run]
    flipping: list[Track]
    """From the one that flipped most."""
    notes: list[str]


def read_history(paths: Iterable[Path]) -> History:
    """Each file is one run."""
    read = (_read(path) for path in {path.resolve(): path for path in paths}.values())
    ordered = sorted(read, key=lambda each: (each[0].time, each[0].path))
    distinct: dict[Hashable, tuple[Run, list[Sighting]]] = {}
    copies = []
    for run, sightings in ordered:
        same = (run.time, *sightings) if run.dated else run.path
        if distinct.setdefault(same, (run, sightings))[0] is not run:
            copies.append(run.path)
    runs = [run for run, _ in distinct.values()]
    tracks = _follow(sightings for _, sightings in distinct.values())
    flipping = [track for track in tracks if track.flips]
    flipping.sort(key=lambda track: (-track.flips.total(), track.last.identity.key))
    files = {
        "Left out as copies of another run": copies,
        "Ordered by the file's date, as no time is recorded": [r.path for r in runs if not r.dated],
        "Failed in ways that the pass rate does not show": [r.path for r in runs if r.crashed],
    }
    notes = [f"{why}: {some_of(list(map(str, each)), 3)}." for why, each in files.items() if each]
    return History(runs, flipping, notes)


def _read(path: Path) -> tuple[Run, list[Sighting]]:
    records, notices = read_results(path)
    cases = cases_of(records)
    origins = [record.origin for record in records if record.origin]
    first = min(origins, key=lambda origin: _time(origin, path), default=None)
    changed = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    run = Run(
        path=path,
        time=_time(first, path) if first else changed,
        dated=first is not None,
        commit=first.commit if first else None,
        totals=totals.counts(cases) | totals.spending(records),
        crashed=any(notice.failed for notice in notices),
    )
    return run, list(_sightings(cases))


def _time(origin: Origin, path: Path) -> datetime:
    try:
        return _TIME.validate_python(origin.time).astimezone(timezone.utc)
    except ValueError:
        given = Given("time", origin.time, str(path))
        raise given.refused("give ISO 8601 with a zone, such as 2026-01-31T09:00:00Z") from None


def _sightings(cases: Sequence[Record]) -> Iterator[Sighting]:
    for record in cases:
        prints = [output.fingerprint or "" for output in record.voted_outputs]
        outputs = hash(tuple(sorted(prints))) if prints and all(prints) else None
        question = "" if record.named else (record.input or "")[:200]
        for series in record.series:
            if (verdict := passed(series.outcome)) is not None:
                identity = Identity.of(record, series)
                yield Sighting(
                    identity, series.label, question, verdict, outputs, _setup(record, series)
                )


def _setup(record: Record, series: Series) -> int:
    labelled = any(each.settled for each in voted_series(record, series))
    metric = series.setup, series.threshold
    return hash((judges(record, series), labelled, metric, design(record, series)))


def _cause(before: Sighting, after: Sighting) -> Cause:
    if before.outputs is None or after.outputs is None:
        return "unknown"
    if before.setup != after.setup:
        return "setup"
    return "judge" if before.outputs == after.outputs else "output"


def _follow(runs: Iterable[Sequence[Sighting]]) -> list[Track]:
    """A run is paired with the one before, and with whatever returns from an earlier one."""
    tracks: list[Track] = []
    previous: list[int] = []
    last_seen: dict[Hashable, list[int]] = {}
    for run, sightings in enumerate(runs):
        signs = {sign for sighting in sightings for sign in _signs(sighting.identity)}
        returning = sorted(number for sign in signs for number in last_seen.get(sign, ()))
        known = list(dict.fromkeys([*previous, *returning]))
        partners = pair([tracks[n].last.identity for n in known], [s.identity for s in sightings])
        previous = []
        seen_now = defaultdict(list)
        for index, sighting in enumerate(sightings):
            if index not in partners:
                tracks.append(Track(sighting))
            number = known[partners[index]] if index in partners else len(tracks) - 1
            tracks[number].add(run, sighting)
            previous.append(number)
            for sign in _signs(sighting.identity):
                seen_now[sign].append(number)
        last_seen |= seen_now
    return tracks


def _signs(identity: Identity) -> list[Hashable]:
    return [(identity.metric, sign) for sign in (identity.id, identity.case) if sign]
