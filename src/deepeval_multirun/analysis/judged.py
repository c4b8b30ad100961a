"""Each judged output beside what a person said of it: the rows that calibration counts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from deepeval_multirun.analysis.labels import (
    Found,
    LabelFinder,
    deciding,
    overruled,
    series_named,
)
from deepeval_multirun.analysis.levels import passed
from deepeval_multirun.analysis.panel import leanings
from deepeval_multirun.core.checks import Given
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.strata import Stratum
from deepeval_multirun.storage.labels import Label, Labels, plain_id

__tracebackhide__ = True

Key = TypeVar("Key", bound=Hashable)

_UNKNOWN = "with an unknown id"
_UNFIT = "whose case has no verdict, no single output or too few labelled metrics to match"
_TIED = "on which people are tied, which leaves the output unlabelled"
_NOTES = {
    "settled": "No judge decided the {} settled by a label, so the judge's figures are of the "
    "other cases. To check it on all, use a run without labels.",
    "undecided": "Left out: {} with no verdict.",
    "borrowed": "For this metric, the label of a whole case stood in on {}. A person may have "
    "failed such a case for another metric's sake.",
    "half passed": "One failed metric fails a case, but a pass needs every metric. Finish "
    "labelling the {} with only some passed, or the figures will lean towards failing.",
}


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
    """By the majority, if several people labelled it."""
    each_person: Sequence[bool] = ()

    def agrees(self, verdict: bool) -> bool | None:
        return None if self.person is None else self.person is verdict

    def sides(self) -> dict[str, bool]:
        """The verdict that each judge would have given alone."""
        each = [leanings(series) for series in self.series]
        judges = set(each[0]).intersection(*each) if each else ()
        return {judge: all(sides[judge] for sides in each) for judge in judges}


class Matched(NamedTuple):
    rows: list[Judged]
    undecided: int
    unknown_ids: list[str]
    notes: list[str]
    """On all that was left out."""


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
    finder, cases = LabelFinder(labels, outputs), {plain_id(each.id) for each in outputs}
    rows, used, tied = [], set[str](), set[Label]()
    odd, notes = Counter[str](), list[str]()
    for output, series in chosen:
        given = finder.labels_of(output)
        if (verdict := passed(series[0].outcome if metric else output.outcome)) is None:
            odd["undecided"] += 1
            continue
        said, tie = deciding(given, output)
        person, kind = people_say(series, said), _kind(verdict, series)
        rows.append(Judged(output, series, kind, person, _each_person(given, output, series)))
        notes += overruled(labels, output, given, said)
        own = [said[each.name] for each in series if each.name in said]
        odd["settled"] += kind.verdict is None
        if own and person is not None:
            used.update(plain_id(label.id) for _, label in given)
            odd["borrowed"] += bool(metric and len(_deciding(output)) > 1 and not own[0].metric)
        elif tie:
            tied.update(label for _, label in given)
        elif own:
            odd["half passed"] += 1

    unused = defaultdict(list)
    fingerprints = {None, *(output.fingerprint for output in outputs)}
    unmatched = set(finder.unmatched())
    for label in labels:
        if label in unmatched and plain_id(label.id) not in cases:
            unused[_UNKNOWN].append(label.id)
        elif label.fingerprint not in fingerprints:
            unused["of an output that has since changed"].append(label.id)
        elif label in tied or (plain_id(label.id) not in used and not (metric and label.metric)):
            unused[_TIED if label in tied else _UNFIT].append(label.id)
    notes += [note.format(plural(odd[why], "case")) for why, note in _NOTES.items() if odd[why]]
    for why, ids in unused.items():
        notes += [f"Not used, {plural(len(ids), 'label')} {why}: {some_of([*dict.fromkeys(ids)])}."]
    return Matched(
        rows, odd["undecided"], [*dict.fromkeys(unused[_UNKNOWN])], [*dict.fromkeys(notes)]
    )


def people_say(series: Sequence[Series], said: Mapping[str, Label]) -> bool | None:
    """One failed metric fails the case, and a pass needs them all."""
    known = [said[s.name].passed if s.name in said else _settled(s) for s in series]
    return False if False in known else True if known and all(known) else None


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


def _settled(series: Series) -> bool | None:
    return passed(series.outcome) if series.settled else None


def _each_person(given: Found, output: Record, series: Sequence[Series]) -> list[bool]:
    """Empty unless several people labelled it."""
    people = {label.person for _, label in given}
    own = ([each for each in given if each[1].person == p] for p in people if len(people) > 1)
    verdicts = (people_say(series, deciding(found, output)[0]) for found in own)
    return sorted(verdict for verdict in verdicts if verdict is not None)


def _kind(verdict: bool, series: Sequence[Series]) -> Kind:
    if any(each.settled for each in series):
        return Kind(None, split=people_say(series, {}) is None)
    if not any(each.split for each in series):
        return Kind(verdict, 10 * verdict)
    weakest = min(each.k / each.n for each in series if each.n)
    return Kind(verdict, round(10 * weakest), split=True)
