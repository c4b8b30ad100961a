"""Each judged output beside what a person said of it: the rows that calibration counts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from deepeval_multirun.analysis.labels import deciding, of_this_output, series_named
from deepeval_multirun.analysis.panel import leanings
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.strata import Stratum
from deepeval_multirun.storage.labels import Label, Labels, plain_id

__tracebackhide__ = True

Key = TypeVar("Key", bound=Hashable)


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


@dataclass
class Matched:
    rows: list[Judged] = field(default_factory=list)
    undecided: int = 0
    borrowed: int = 0
    """The labels of a whole case that stand in for one of its several metrics."""
    unknown: list[str] = field(default_factory=list)
    lapsed: list[str] = field(default_factory=list)
    unfit: list[str] = field(default_factory=list)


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


def match(records: Iterable[Record], labels: Labels, metric: str | None) -> Matched:
    outputs = distinct_outputs(records)
    chosen = _chosen(outputs, metric)
    per_case = Counter(plain_id(output.id) for output in outputs)
    matched, found, used = Matched(), set[Label](), set[Label]()
    for output, series in chosen:
        given = labels_for(labels, output, alone=per_case[plain_id(output.id)] == 1)
        found.update(label for _, label in given)
        outcome = series[0].outcome if metric else output.outcome
        if outcome not in (Outcome.PASS, Outcome.FAIL):
            matched.undecided += 1
            continue
        said = deciding(given, output)[0]
        person = _person(series, said)
        kind = _kind(outcome is Outcome.PASS, series)
        matched.rows.append(Judged(output, series, kind, person))
        if person is not None:
            own = [said[each.name] for each in series if each.name in said]
            used.update(own)
            several = metric and len(_deciding(output)) > 1
            matched.borrowed += bool(several and own and not own[0].metric)

    used_ids = {plain_id(label.id) for label in used}
    fingerprints = {output.fingerprint for output in outputs}
    for label in labels:
        case = plain_id(label.id)
        if label not in found and case not in per_case:
            matched.unknown.append(label.id)
        elif label.fingerprint and label.fingerprint not in fingerprints:
            matched.lapsed.append(label.id)
        elif case not in used_ids and not (metric and label.metric):
            matched.unfit.append(label.id)
    return matched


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
