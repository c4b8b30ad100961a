"""Each judged output beside what a person said of it: the rows that calibration counts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from deepeval_multirun.analysis.labels import deciding, of_this_output, series_named
from deepeval_multirun.analysis.levels import passed
from deepeval_multirun.analysis.panel import leanings
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.strata import Stratum
from deepeval_multirun.storage.labels import Label, Labels, plain_id

__tracebackhide__ = True

Key = TypeVar("Key", bound=Hashable)

_UNKNOWN = "with an unknown id"
_UNFIT = "short of a verdict, one output or all the case's metrics to match"
_NOTES = (
    "No judge decided the {} settled by a label, so the judge's figures are of the other cases. "
    "To check it on all, use a run without labels.",
    "Left out: {} with no verdict.",
    "For this metric, {} of a whole case stood in. A person may have failed such a case for "
    "another metric's sake.",
)


class Kind(NamedTuple):
    """What the votes say of a case, and so all that a choice of cases to label may depend on."""

    verdict: bool | None
    """None where a person decided."""
    tenths: int = 0
    """The share of passing votes on its weakest metric."""
    split: bool = False

    def __str__(self) -> str:
        if self.verdict is None:
            return "partly settled by a label" if self.split else "settled by a label"
        verdict = "passed" if self.verdict else "failed"
        if not self.split:
            return f"{verdict} unanimously"
        return f"{verdict}, about {self.tenths * 10}% of votes to pass"


@dataclass(frozen=True, slots=True)
class Judged:
    record: Record
    series: Sequence[Series]
    """Those whose verdict is checked."""
    kind: Kind
    person: bool | None

    def agrees(self, verdict: bool) -> bool | None:
        return None if self.person is None else self.person is verdict

    def sides(self) -> dict[str, bool]:
        """The verdict that each judge would have given alone."""
        each = [leanings(series) for series in self.series]
        judges = set(each[0]).intersection(*each) if each else ()
        return {judge: all(sides[judge] for sides in each) for judge in judges}


def distinct_outputs(records: Iterable[Record]) -> list[Record]:
    """In an order that looks random and never changes. An output that a case repeats is one."""
    outputs = sorted(
        (output for record in records for output in record.voted_outputs),
        key=lambda each: (each.outcome is None, bool(each.run), each.id, each.test or ""),
    )
    distinct: dict[str, Record] = {}
    for output in outputs:
        distinct.setdefault(output_key(output), output)
    return [distinct[key] for key in sorted(distinct)]


def output_key(output: Record) -> str:
    """Equal for the repeats of one output of one case, under the same metrics."""
    case = plain_id(output.id) if output.fingerprint else output.id
    metrics = [(series.name, series.setup) for series in output.series]
    return fingerprint(repr((case, output.fingerprint, metrics)), 16)


def match(
    records: Iterable[Record], labels: Labels, metric: str | None
) -> tuple[list[Judged], list[str], list[str]]:
    """The rows, the labels' ids that name no case, and notes on all that was left out."""
    outputs = distinct_outputs(records)
    chosen = _chosen(outputs, metric)
    per_case = Counter(plain_id(output.id) for output in outputs)
    rows, found, used, borrowed = [], set[Label](), set[str](), 0
    for output, series in chosen:
        given = labels_for(labels, output, alone=per_case[plain_id(output.id)] == 1)
        found.update(label for _, label in given)
        if (verdict := passed(series[0].outcome if metric else output.outcome)) is not None:
            said = deciding(given, output)[0]
            rows.append(Judged(output, series, _kind(verdict, series), _person(series, said)))
            own = [said[each.name] for each in series if each.name in said]
            if own and rows[-1].person is not None:
                used.update(plain_id(label.id) for label in own)
                borrowed += bool(metric and len(_deciding(output)) > 1 and not own[0].metric)

    unused = defaultdict(list)
    fingerprints = {None, *(output.fingerprint for output in outputs)}
    for label in labels:
        if label not in found and plain_id(label.id) not in per_case:
            unused[_UNKNOWN].append(label.id)
        elif label.fingerprint not in fingerprints:
            unused["of an output that has since changed"].append(label.id)
        elif plain_id(label.id) not in used and not (metric and label.metric):
            unused[_UNFIT].append(label.id)
    settled = sum(row.kind.verdict is None for row in rows)
    counts = (settled, "case"), (len(chosen) - len(rows), "case"), (borrowed, "label")
    notes = [note.format(plural(*n)) for note, n in zip(_NOTES, counts, strict=True) if n[0]]
    for why, ids in unused.items():
        notes += [f"Not used, {plural(len(ids), 'label')} {why}: {some_of([*dict.fromkeys(ids)])}."]
    return rows, list(dict.fromkeys(unused[_UNKNOWN])), notes


def labels_for(labels: Labels, output: Record, *, alone: bool) -> list[tuple[int, Label]]:
    """Those given to this very output, or else those with no fingerprint that can mean no other."""
    by_id = (label for label in labels.of_case(output.id) if not label.fingerprint)
    return of_this_output(labels, output) or [
        (0, label) for label in by_id if alone or label.id == output.id
    ]


def strata(rows: Iterable[tuple[Key, bool | None, bool | None]]) -> dict[Key, Stratum]:
    """From each case's stratum, the judge's verdict and the person's."""
    said: defaultdict[tuple[Key, bool | None], Counter[bool | None]] = defaultdict(Counter)
    for key, verdict, person in rows:
        said[key, verdict][person] += 1
    return {
        key: Stratum(verdict, count.total(), count[True] + count[False], count[True])
        for (key, verdict), count in said.items()
    }


def _chosen(outputs: Sequence[Record], metric: str | None) -> list[tuple[Record, list[Series]]]:
    if not outputs:
        raise ConfigError(
            "These results hold no judge's votes to check against labels. Give the results of "
            "multirun_assert_test or MultiRunEvaluator."
        )
    if metric is None:
        # A result built by hand may have a verdict and no metrics.
        whole = (Series(k=0, n=0),)
        filled = (each if each.series else replace(each, series=whole) for each in outputs)
        return [(output, _deciding(output)) for output in filled]
    chosen = [(each, [series]) for each in outputs if (series := series_named(each, str(metric)))]
    if not chosen:
        names = sorted({series.label for output in outputs for series in output.series})
        raise Given("metric", metric).refused(f"choose one of {some_of(names, 20)}")
    return chosen


def _deciding(output: Record) -> list[Series]:
    return [series for series in output.series if not series.advisory]


def _person(series: Sequence[Series], said: dict[str, Label]) -> bool | None:
    """None unless every metric has an answer: counting a lone fail but no lone pass is a bias."""
    known = {each.name: each.outcome is Outcome.PASS for each in series if each.settled}
    known |= {each.name: said[each.name].passed for each in series if each.name in said}
    return all(known.values()) if known and len(known) == len(series) else None


def _kind(verdict: bool, series: Sequence[Series]) -> Kind:
    if any(each.settled for each in series):
        return Kind(None, split=not all(each.settled for each in series))
    if not any(each.split for each in series):
        return Kind(verdict, 10 * verdict)
    weakest = min(each.k / each.n for each in series if each.n)
    return Kind(verdict, round(10 * weakest), split=True)
