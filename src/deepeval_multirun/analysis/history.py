"""Many runs in order of time: how each did, and which cases broke, waver or always fail."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, TypeAdapter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.levels import cases_of, passed
from deepeval_multirun.analysis.pairing import pair
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Origin, Record, Standing
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage.entry import Entry
from deepeval_multirun.storage.results_file import read_results

Cause = Literal["judge", "output", "setup", "unknown"]
Course = Literal["broke", "flaky", "failing", "mended"]

_TIME = TypeAdapter[datetime](AwareDatetime)
_SETUP = attrgetter("judge", "setup", "threshold", "votes")


class Seen(NamedTuple):
    """One metric's verdict on a case. No evidence is kept, so that many runs fit in memory."""

    identity: Entry
    metric: str
    question: str
    standing: Standing | None

    @property
    def passed(self) -> bool:
        return self.identity.verdict is Outcome.PASS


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


@dataclass
class Track:
    """One metric on one case, across the runs."""

    last: Seen
    verdicts: dict[int, bool] = field(default_factory=dict)
    """By the run's index."""
    flips: Counter[Cause] = field(default_factory=Counter)
    turned: tuple[int, Cause] = (0, "unknown")
    """The run of its last flip, and what had changed."""
    retried: int = 0
    """The runs in which it was confirmed as flaky, and so passed."""

    def add(self, run: int, seen: Seen) -> None:
        if seen.passed != self.last.passed:
            self.turned = run, _cause(self.last.identity, seen.identity)
            self.flips[self.turned[1]] += 1
        self.retried += seen.standing == "FLAKY"
        self.last, self.verdicts[run] = seen, seen.passed

    @property
    def streak(self) -> int:
        return sum(run >= self.turned[0] for run in self.verdicts)

    @property
    def weight(self) -> int:
        return self.flips.total() + self.retried if self.course == "flaky" else self.streak

    @property
    def course(self) -> Course:
        if not self.flips and not self.last.passed:
            return "failing"
        if self.last.passed:
            return "mended" if self.flips.total() == 1 and not self.retried else "flaky"
        earlier = self.retried + list(self.verdicts.values()).count(False) - self.streak
        # One that failed now and then needs a longer streak before that means anything.
        unlike_it = self.streak > 2 * earlier and self.last.standing != "KNOWN"
        return "broke" if unlike_it or self.last.standing == "BROKEN" else "flaky"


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
    tracks = [each for each in _follow(runs) if each.retried or not all(each.verdicts.values())]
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
    faults = Faults(records, notices).of_tests
    return RunFile(path, time, origins.get(time), figures, faults, tuple(_verdicts(cases)))


def _time(origin: Origin, path: Path) -> datetime:
    try:
        return _TIME.validate_python(origin.time).astimezone(timezone.utc)
    except ValueError:
        given = Given("time", origin.time, str(path))
        raise given.refused("give ISO 8601 with a zone, such as 2026-01-31T09:00:00Z") from None


def _verdicts(cases: Sequence[Record]) -> Iterator[Seen]:
    for record in cases:
        question = (record.input or "")[:200]
        for series in record.series:
            if passed(series.outcome) is not None:
                yield Seen(Entry.of(record, series), series.label, question, record.standing)


def _cause(before: Entry, after: Entry) -> Cause:
    if not (before.outputs and after.outputs):
        return "unknown"
    if _SETUP(before) != _SETUP(after):
        return "setup"
    old, new = (sorted(each.fingerprint for each in entry.outputs) for entry in (before, after))
    return "judge" if old == new else "output"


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


def _signs(identity: Entry) -> list[Hashable]:
    return [(identity.metric, sign) for sign in (identity.id, identity.case) if sign]
