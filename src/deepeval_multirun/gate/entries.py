"""A run as baseline entries, and which entry of an older baseline each one continues."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.analysis.pairing import Pair, pair
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.index import MayTake
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.baseline import Entry

__tracebackhide__ = True

NotRun = Callable[[str], bool]
"""Whether a case's id is that of a test which may still exist, but was left out of this run."""

ONE_OUTPUT = (
    "the run confirmed its failures, and so took one output of most cases. Use one that takes "
    "several: with --multirun-save-baseline, or evaluate_app without baseline="
)


def took_one_output(records: Iterable[Record]) -> bool:
    confirmed = (record for record in records if record.standing not in (None, "NEW"))
    several = [Entry.of(*each).confirmable for each in gated(confirmed)]
    return bool(several) and not any(several)


def gated(records: Iterable[Record]) -> Iterator[tuple[Record, Series]]:
    return ((record, series) for record in records if not record.run for series in record.series)


def entries_of(records: Iterable[Record]) -> dict[str, Entry]:
    """Those that have a count."""
    entries: dict[str, Entry] = {}
    tests: dict[str, str | None] = {}
    for record, series in gated(records):
        if not series.outcome or series.score_only or not series.n:
            continue
        if (key := record.key(series)) in entries:
            where = f" (in {tests[key]} and {record.test})" if record.test else ""
            raise ConfigError(
                f"Duplicate case id {key!r}{where}: a baseline could not tell the cases apart. "
                "Give each case its own name or id."
            )
        entries[key], tests[key] = Entry.of(record, series), record.test
    return entries


def lines_to_take(records: Sequence[Record], not_run: NotRun | None) -> MayTake:
    """A test that was left out may ask this run's questions, but it keeps its own lines."""
    places = {CaseId.parse(record.id).place for record in records}

    def may_take(line: Entry) -> bool:
        if line.named or not (line.id and not_run):
            return True
        return CaseId.parse(line.id).place in places or not not_run(line.id)

    return may_take


def match(
    records: Sequence[Record],
    baseline: Mapping[str, Entry],
    may_take: MayTake,
    known: Mapping[str, Entry] | None = None,
) -> tuple[dict[str, Entry], list[Pair]]:
    """This run's entries, and each of its cases with its partner, by key.

    Cases with no count pair too, so that their partners are neither missed nor taken by others.
    `known` has the partners that confirming found already.
    """
    entries, partners = entries_of(records), dict(known or {})
    now = {r.key(s): entries.get(r.key(s)) or Entry.of(r, s) for r, s in gated(records)}
    taken = {line.key for line in partners.values()}
    old = [line for key, line in sorted(baseline.items()) if key not in taken and may_take(line)]
    new = [entry for key, entry in sorted(now.items()) if key not in partners]
    partners |= {new[index].key: old[partner] for index, partner in pair(old, new).items()}
    return entries, [(partners[key], now[key]) for key in sorted(partners)]


def merged(
    records: Sequence[Record], baseline: Mapping[str, Entry], not_run: NotRun
) -> dict[str, Entry]:
    """The baseline with this run's entries in it. An entry follows its case to a new key."""
    entries, pairs = match(records, baseline, lines_to_take(records, not_run))
    moved = [(old, new) for old, new in pairs if old.named or not not_run(old.id or "")]
    gone = {old.key for old, _ in moved}
    staying = {key: entry for key, entry in baseline.items() if key not in gone}
    following = {new.key: replace(old, key=new.key, id=old.id and new.id) for old, new in moved}
    return staying | following | entries
