"""A run as baseline entries, and which line of a baseline each one continues."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.analysis.pairing import Pair, pair
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.gate.index import IsGone
from deepeval_multirun.records import Record, Series
from deepeval_multirun.storage.entry import Entry

__tracebackhide__ = True

ONE_OUTPUT = (
    "the run confirmed its failures, and so took one output of most cases. Give save-baseline the "
    "results of several such runs that were not screened, or use evaluate_app without baseline="
)
JUDGED_AGAIN = "the outputs came from load_cases. Save the results of a run of the application"


def were_all_judged_again(records: Sequence[Record]) -> bool:
    return bool(records) and all(record.judged_again for record in records)


def took_one_output(records: Iterable[Record]) -> bool:
    confirmed = (record for record in records if record.standing not in (None, "NEW"))
    several = [Entry.of(*each).confirmable for each in gated(confirmed)]
    return bool(several) and not any(several)


def gated(records: Iterable[Record]) -> Iterator[tuple[Record, Series]]:
    return ((record, series) for record in records if record.is_gated for series in record.series)


def has_count(series: Series) -> bool:
    return bool(series.outcome and series.n and not series.score_only)


def entries_of(records: Iterable[Record]) -> dict[str, Entry]:
    """Those that have a count."""
    entries: dict[str, Entry] = {}
    tests: dict[str, str | None] = {}
    for record, series in gated(records):
        if not has_count(series):
            continue
        if (key := record.key(series)) in entries:
            where = f" (in {tests[key]} and {record.test})" if record.test else ""
            raise ConfigError(
                f"Duplicate case id {key!r}{where}: a baseline could not tell the cases apart. "
                "Give each case its own name or id."
            )
        entries[key], tests[key] = Entry.of(record, series), record.test
    return entries


def pair_the_rest(
    records: Sequence[Record],
    lines: Iterable[Entry],
    paired: Mapping[str, Entry],
    is_gone: IsGone,
) -> list[Pair]:
    """Pairs, for the gate without confirming, the checks that were not found by what they ask.

    Those are checks whose case was edited, and the lines of version 1, which have only a key.
    """
    taken = {line.key for line in paired.values()}
    old = [x for x in lines if x.key not in taken and (x.named or not x.id or is_gone(x))]
    new = [Entry.of(r, s) for r, s in gated(records) if r.key(s) not in paired]
    partners = pair(list(map(_under_its_tests_id, old)), new)
    return [(old[partner], new[index]) for index, partner in partners.items()]


def _under_its_tests_id(line: Entry) -> Entry:
    """A line's id holds its question, which an edit changes."""
    if line.named or line.version or not line.id:
        return line
    return replace(line, id=str(replace(CaseId.parse(line.id), question=None)))
