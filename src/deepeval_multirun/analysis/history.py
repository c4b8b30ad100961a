"""Many runs in order of time: how each did, and which cases broke, waver or always fail."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AwareDatetime, TypeAdapter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.levels import cases_of, passed
from deepeval_multirun.analysis.pairing import pair
from deepeval_multirun.analysis.tracks import Seen, Track
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Origin, Record
from deepeval_multirun.storage.entry import Entry
from deepeval_multirun.storage.results_file import read_results

_TIME = TypeAdapter[datetime](AwareDatetime)


@dataclass(frozen=True)
class RunFile:
    path: Path
    time: datetime
    """In UTC. With no `origin`, it is when the file was last changed."""
    origin: Origin | None
    totals: dict[str, Any]
    faults: dict[str, list[str]]
    """Each that failed the run, with the tests that it struck."""
    verdicts: tuple[Seen, ...]

    @property
    def commit(self) -> str | None:
        return self.origin.commit if self.origin else None


class History(NamedTuple):
    runs: list[RunFile]
    tracks: list[Track]
    """Those that ever failed, from the one that is surest to be what its course says."""
    notes: list[str]

    @property
    def flipping(self) -> list[Track]:
        return [track for track in self.tracks if track.flips]


def read_history(paths: Iterable[Path]) -> History:
    """Each file is one run."""
    read = map(_read, {path.resolve(): path for path in paths}.values())
    distinct: dict[Hashable, RunFile] = {}
    copies = []
    for run in sorted(read, key=lambda each: (each.time, each.path)):
        verdicts = ((seen.identity.key, seen.passed) for seen in run.verdicts)
        same = (run.time, *verdicts) if run.origin else run.path
        if distinct.setdefault(same, run) is not run:
            copies.append(run)
    runs = list(distinct.values())
    tracks = [Track(own) for own in _follow(runs) if any(s.retried or not s.passed for s in own)]
    tracks.sort(key=lambda each: (-each.weight, each.last.identity.key))
    odd = {
        "Left out as copies of another run": copies,
        "Ordered by the file's date, as no time is recorded": [r for r in runs if not r.origin],
    }
    notes = [f"{why}: {some_of([str(r.path) for r in odd[why]], 3)}." for why in odd if odd[why]]
    return History(runs, tracks, notes)


def _read(path: Path) -> RunFile:
    records, notices = read_results(path)
    cases = cases_of(records)
    origins = {_time(each.origin, path): each.origin for each in records if each.origin}
    time = min(origins, default=datetime.fromtimestamp(path.stat().st_mtime, timezone.utc))
    figures = totals.counts(cases) | totals.spending(records)
    # The history finds for itself what has regressed.
    faults = Faults(records, (each for each in notices if each.about != "regression")).of_tests
    return RunFile(path, time, origins.get(time), figures, faults, tuple(_verdicts(cases)))


def _time(origin: Origin, path: Path) -> datetime:
    try:
        return _TIME.validate_python(origin.time).astimezone(timezone.utc)
    except ValueError:
        given = Given("time", origin.time, str(path))
        raise given.refused("give ISO 8601 with a zone, such as 2026-01-31T09:00:00Z") from None


def _verdicts(cases: Sequence[Record]) -> Iterator[Seen]:
    for record in cases:
        for series in record.series:
            if passed(series.outcome) is not None:
                yield Seen.of(record, series)


def _follow(runs: Sequence[RunFile]) -> list[list[Seen]]:
    """Each check's verdicts, in order of time.

    A run is paired with the one before, and with whatever returns from an earlier one.
    """
    tracks: list[list[Seen]] = []
    previous: list[int] = []
    last_seen: dict[Hashable, list[int]] = {}
    for at, run in enumerate(runs):
        now = [seen.identity for seen in run.verdicts]
        signs = {sign for identity in now for sign in _signs(identity)}
        returning = sorted(number for sign in signs for number in last_seen.get(sign, ()))
        known = list(dict.fromkeys([*previous, *returning]))
        partners = pair([tracks[number][-1].identity for number in known], now)
        previous, seen_now = [], defaultdict(list)
        for index, seen in enumerate(run.verdicts):
            if index not in partners:
                tracks.append([])
            number = known[partners[index]] if index in partners else len(tracks) - 1
            tracks[number].append(seen._replace(run=at))
            previous.append(number)
            for sign in _signs(seen.identity):
                seen_now[sign].append(number)
        last_seen |= seen_now
    return tracks


def _signs(identity: Entry) -> list[Hashable]:
    return [(identity.metric, sign) for sign in (identity.id, identity.case) if sign]
