"""A run as baseline entries, and which entry of an older baseline each one continues."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.analysis.pairing import Identity, pair
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Early, Fixed, Outcome
from deepeval_multirun.storage.baseline import Entry, Output

__tracebackhide__ = True

NotRun = Callable[[str], bool]
"""Whether a case's id is that of a test which still exists, but was left out of this run."""


@dataclass(frozen=True, slots=True)
class Pair:
    """One metric on one case, in the baseline and in this run."""

    key: str
    before: Entry
    after: Entry
    record: Record
    series: Series

    @property
    def passed(self) -> bool:
        return self.after.verdict is Outcome.PASS

    @property
    def turned(self) -> bool:
        was = self.before.verdict
        if was is None and self.record.kind == "votes":  # Version 1 kept only the votes.
            was = {0: Outcome.FAIL, self.before.n: Outcome.PASS}.get(self.before.k)
        return {was, self.after.verdict} == {Outcome.PASS, Outcome.FAIL}


@dataclass(frozen=True)
class Matching:
    entries: dict[str, Entry]
    """Of this run."""
    partners: dict[str, str]
    """The baseline's key for each key of this run that has one, with or without a count."""
    pairs: list[Pair]
    """Those with a count on both sides, by key."""
    unjudged: set[str]
    """This run's keys that should have had a count."""


def entries_of(records: Iterable[Record]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    tests: dict[str, str | None] = {}
    for record, series in _gated(records):
        if not series.outcome or series.score_only or not series.n:
            continue
        if (key := record.key(series)) in entries:
            where = f" (in {tests[key]} and {record.test})" if record.test else ""
            raise ConfigError(
                f"Duplicate case id {key!r}{where}: a baseline could not tell the cases apart. "
                "Give each case its own name or id."
            )
        entries[key], tests[key] = _entry(record, series), record.test
    return entries


def match(
    records: Sequence[Record], baseline: Mapping[str, Entry], not_run: NotRun | None = None
) -> Matching:
    entries = entries_of(records)
    # Those with no count pair too, so that their partners are neither missed nor taken by others.
    now: dict[str, tuple[Record, Series]] = {}
    for record, series in _gated(records):
        if (key := record.key(series)) not in now or (series.outcome and series.n):
            now[key] = record, series
    keys, old_keys = sorted(now), sorted(baseline.keys() - _of_others(records, baseline, not_run))
    found = pair(
        [_identity(key, baseline[key]) for key in old_keys], [Identity.of(*now[k]) for k in keys]
    )
    partners = {keys[new]: old_keys[old] for new, old in found.items()}
    pairs = [
        Pair(key, baseline[old], entries[key], *now[key])
        for key, old in partners.items()
        if key in entries and baseline[old].n
    ]
    unjudged = {key for key, (r, s) in now.items() if not (s.outcome or r.skipped or s.advisory)}
    return Matching(entries, partners, pairs, unjudged)


def merged(
    records: Sequence[Record], baseline: Mapping[str, Entry], not_run: NotRun
) -> dict[str, Entry]:
    """The baseline with this run's entries in it. An entry follows its case to a new key."""
    matching = match(records, baseline, not_run)
    ids = {record.key(series): record.id for record, series in _gated(records)}
    moved = {
        key: old
        for key, old in matching.partners.items()
        if key != old and (baseline[old].named or not not_run(baseline[old].id or ""))
    }
    gone = set(moved.values())
    staying = {key: entry for key, entry in baseline.items() if key not in gone}
    following = {key: replace(baseline[old], id=ids[key]) for key, old in moved.items()}
    return staying | following | matching.entries


def _gated(records: Iterable[Record]) -> Iterator[tuple[Record, Series]]:
    return ((record, series) for record in records if not record.run for series in record.series)


def _of_others(
    records: Sequence[Record], baseline: Mapping[str, Entry], not_run: NotRun | None
) -> set[str]:
    """Entries of tests that were left out. They may ask our questions, but were not renamed."""
    if not_run is None:
        return set()
    ours = {CaseId.parse(record.id).place for record in records}
    return {
        key
        for key, entry in baseline.items()
        if entry.id and not entry.named
        if CaseId.parse(entry.id).place not in ours and not_run(entry.id)
    }


def _entry(record: Record, series: Series) -> Entry:
    judged = [
        (output.fingerprint, votes)
        for output in record.voted_outputs
        for votes in output.series
        if output.fingerprint and votes.name == series.name and votes.outcome
    ]
    return Entry(
        k=series.k,
        n=series.n,
        threshold=series.threshold,
        judge=series.judge,
        stopped_by=series.rule if series.rule and series.rule.stops_early else None,
        verdict=series.outcome,
        id=record.id,
        named=record.named,
        case=record.case,
        metric=series.metric_id or None,
        setup=series.setup,
        sampled=bool(record.samples),
        votes=next(filter(None, (_needed(votes) for _, votes in judged)), None),
        outputs=tuple(_output(*each) for each in judged),
    )


def _needed(votes: Series) -> str | None:
    """In the same words for rules that give the same verdicts."""
    if isinstance(votes.rule, Fixed | Early):
        return f"{votes.rule.needed} of {votes.rule.limit}"
    return votes.rule.describe() if votes.rule else None


def _output(fingerprint: str, votes: Series) -> Output:
    passed = votes.outcome is Outcome.PASS
    cast = (trial.passed for trial in votes.trials if trial.passed is not None)
    return Output(fingerprint, passed, next(cast, passed))


def _identity(key: str, entry: Entry) -> Identity:
    return Identity(
        key=key,
        id=entry.id,
        named=entry.named,
        case=entry.case,
        output=entry.output,
        metric=entry.metric or "",
        setup=entry.setup,
        threshold=entry.threshold,
    )
