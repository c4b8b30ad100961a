"""How far to trust the judge, from people's labels on some of its cases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from statistics import fmean

from deepeval_multirun.analysis.best_rule import ENOUGH_LABELS, BestRule
from deepeval_multirun.analysis.judged import Judged, Kind, match, strata
from deepeval_multirun.analysis.levels import unconfirmed
from deepeval_multirun.analysis.thresholds import Scored
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.records import Record
from deepeval_multirun.stats import strata as stats
from deepeval_multirun.stats.strata import Confusion, Interval, Stratum
from deepeval_multirun.storage.labels import AnyLabels, Labels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

_TOO_WIDE = 0.4
_MODERATE_KAPPA = 0.4
_NEXT_LABELS = 20
_ABSENT = (
    "Too many cases have no score from {}, so no rule with them could be tried, and their figures "
    "are of other cases than the rest's. For that, ask every judge once, with strategy='fixed'."
)


@dataclass(frozen=True)
class AtThreshold:
    threshold: float
    current: bool
    judged_pass_rate: float
    agreement: float | None
    false_pass_rate: float | None
    false_fail_rate: float | None
    false_pass_interval: Interval | None = None
    false_fail_interval: Interval | None = None


@dataclass(frozen=True)
class AmongPeople:
    """On the outputs that several people labelled, tied or not."""

    outputs: int
    agreement: float
    """How often two of them agree. That is about as well as a judge can be expected to do."""
    judge_agreement: float
    """How often the judge agrees with one of them."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The judge against people, over all the cases. A figure that cannot be known is None."""

    cases: int
    labelled: int
    """The labels used to check the judge."""
    settled: int = 0
    """Cases that a label decided. They count in `pass_rate`, and in no figure of the judge's."""
    judged_pass_rate: float | None = None
    pass_rate: float | None = None
    """The share of these cases that people would pass."""
    interval: Interval = (0.0, 1.0)
    agreement: float | None = None
    agreement_interval: Interval | None = None
    kappa: float | None = None
    kappa_interval: Interval | None = None
    false_pass_rate: float | None = None
    """Of the cases that people fail, the share that the judge passes."""
    false_pass_interval: Interval | None = None
    false_fail_rate: float | None = None
    """Of the cases that people pass, the share that the judge fails."""
    false_fail_interval: Interval | None = None
    disagreements: list[str] = field(default_factory=list)
    by_judge: dict[str, Calibration] = field(default_factory=dict)
    """From the judge that agrees most with people to the one that agrees least."""
    best_judge: str | None = None
    """None unless it is clearly ahead of each of the others."""
    by_threshold: list[AtThreshold] = field(default_factory=list)
    suggested_threshold: float | None = None
    by_kind: dict[str, Stratum] = field(default_factory=dict)
    label_next: list[str] = field(default_factory=list)
    """The ids whose labels would narrow `interval` most."""
    unknown_ids: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a reader should know before trusting the figures."""
    metric: str | None = None
    undecided: int = 0
    """Cases with no verdict, which are in no figure."""
    best_rule: BestRule | None = None
    among_people: AmongPeople | None = None


def calibrate(results: AnyRun, labels: AnyLabels, metric: str | None = None) -> Calibration:
    """Check the verdicts, or those of one `metric`, against people's labels.

    Which cases were labelled may depend on their votes, as when people take the splits first.
    """
    return calibrate_records(read_run(results)[0], as_labels(labels), metric)


def calibrate_records(
    records: Sequence[Record], labels: Labels, metric: str | None = None
) -> Calibration:
    rows, undecided, unknown, left_out = match(records, labels, metric)
    kinds = strata((row.kind, row.kind.verdict, row.person) for row in rows)
    kinds = dict(sorted(kinds.items(), key=lambda item: (item[0].verdict is None, item[0][1:])))
    voted = [row for row in rows if row.kind.verdict is not None]
    whole = _against_people([(row, bool(row.kind.verdict)) for row in voted])
    if any(kind.labelled for kind in kinds.values()):
        rate, interval = stats.pass_rate(list(kinds.values()))
        whole = replace(whole, pass_rate=rate, interval=interval)
    by_judge, best = _panel(voted, whole)
    whole = _tuned(whole, voted) if whole.labelled else whole
    return replace(
        whole,
        cases=len(rows),
        settled=len(rows) - len(voted),
        by_judge=by_judge,
        best_judge=best,
        by_kind={str(kind): stratum for kind, stratum in kinds.items()},
        label_next=_label_next(rows, kinds),
        unknown_ids=unknown,
        notes=[*_doubts(whole, kinds), *whole.notes, *left_out, *_of_outputs(records)],
        metric=metric,
        undecided=undecided,
        among_people=_among_people(voted),
    )


def _against_people(verdicts: Sequence[tuple[Judged, bool]]) -> Calibration:
    """Of the panel's verdicts or of one judge's, which may differ within a kind of case."""
    cells = list(strata(((row.kind, said), said, row.person) for row, said in verdicts).values())
    agreement, kappa = (stats.estimate(cells, f) for f in (Confusion.agreement, Confusion.kappa))
    false_pass = stats.estimate(cells, Confusion.false_pass_rate)
    false_fail = stats.estimate(cells, Confusion.false_fail_rate)
    return Calibration(
        cases=len(verdicts),
        labelled=sum(cell.labelled for cell in cells),
        judged_pass_rate=sum(said for _, said in verdicts) / len(verdicts) if verdicts else None,
        agreement=agreement[0],
        agreement_interval=agreement[1],
        kappa=kappa[0],
        kappa_interval=kappa[1],
        false_pass_rate=false_pass[0],
        false_pass_interval=false_pass[1],
        false_fail_rate=false_fail[0],
        false_fail_interval=false_fail[1],
        disagreements=sorted(row.record.id for row, said in verdicts if row.person is (not said)),
    )


def _tuned(whole: Calibration, rows: Sequence[Judged]) -> Calibration:
    """With what other thresholds and other rules would do."""
    if (scored := Scored.of(rows)) is None:
        return whole
    table = []
    for threshold, verdicts in scored.at_each_threshold():
        figures = vars(_against_people(verdicts))
        shared = {f.name: figures[f.name] for f in fields(AtThreshold) if f.name in figures}
        table.append(AtThreshold(threshold, threshold == scored.threshold, **shared))
    rule, suggested, absent = scored.best_threshold(), None, list[str]()
    if rule and rule.clear:
        best = rule.threshold
        nearest = min(table, key=lambda each: abs(each.threshold - best))
        suggested = None if nearest.current else nearest.threshold
    if len({trial.judge for row in rows for trial in row.series[0].trials} - {None}) > 1:
        rule, absent = scored.best_cascade()
    notes = [_ABSENT.format(some_of(absent))] if absent else []
    return replace(
        whole, by_threshold=table, suggested_threshold=suggested, best_rule=rule, notes=notes
    )


def _among_people(rows: Sequence[Judged]) -> AmongPeople | None:
    if not (shared := [row for row in rows if len(row.each_person) > 1]):
        return None
    pairs = (fmean(a == b for a, b in combinations(row.each_person, 2)) for row in shared)
    judge = (fmean(said == row.kind.verdict for said in row.each_person) for row in shared)
    return AmongPeople(len(shared), fmean(pairs), fmean(judge))


def _panel(rows: Sequence[Judged], whole: Calibration) -> tuple[dict[str, Calibration], str | None]:
    sides = [(row, row.sides()) for row in rows]
    if all(len(said) < 2 for _, said in sides):
        return {}, None
    figures = {
        judge: replace(
            _against_people([(row, said[judge]) for row, said in sides if judge in said]),
            pass_rate=whole.pass_rate,
            interval=whole.interval,
        )
        for judge in sorted({judge for _, said in sides for judge in said})
    }
    first, *others = sorted(figures, key=lambda judge: -(figures[judge].agreement or 0.0))

    def ahead_of(other: str) -> bool:
        """Right on most of the cases where the two differ."""
        cells = strata(
            ((row.kind, said[first]), None, row.agrees(said[first]))
            for row, said in sides
            if {said.get(first), said.get(other)} == {True, False}
        )
        return bool(cells) and stats.pass_rate(stats.beyond_these([*cells.values()]))[1][0] > 0.5

    ranked = {judge: figures[judge] for judge in (first, *others)}
    return ranked, first if all(map(ahead_of, others)) else None


def _label_next(rows: Sequence[Judged], kinds: Mapping[Kind, Stratum]) -> list[str]:
    waiting = defaultdict(list)
    for row in reversed(rows):
        if row.person is None:
            waiting[row.kind].append(row.record.id)
    order = list(kinds)
    return [waiting[order[at]].pop() for at in stats.next_labels([*kinds.values()], _NEXT_LABELS)]


def _of_outputs(records: Sequence[Record]) -> Iterator[str]:
    if any(len(each.samples) > 1 or each.run for each in records):
        yield "Some cases have several outputs, and each distinct one counts as a case here."
    if any(each.screened for each in records):
        yield (
            "The run was screened, so most verdicts here are single votes, though they are listed "
            "as unanimous. To check the judge's full verdicts, calibrate a run without screening."
        )
    if any(unconfirmed(each) != each for each in records if each.standing):
        yield (
            "Some outputs were taken only to confirm a failure, so both pass rates are lower than "
            "the application's. For its own, calibrate a run without --multirun-confirm."
        )


def _doubts(whole: Calibration, kinds: Mapping[Kind, Stratum]) -> Iterator[str]:
    low, high = whole.interval
    if whole.labelled < ENOUGH_LABELS:
        yield (
            f"Too few labels to trust the judge on: {whole.labelled:,}, where about "
            f"{ENOUGH_LABELS} give a first idea and 100 a fair one."
        )
    elif high - low > _TOO_WIDE:
        yield f"Too few labels where they count: people might pass {low:.0%} to {high:.0%}."
    kappa = stats.estimate(stats.beyond_these([*kinds.values()]), Confusion.kappa)[1]
    if kappa and kappa[0] <= 0:
        if kappa[1] < _MODERATE_KAPPA and whole.labelled >= ENOUGH_LABELS:
            yield (
                "On these labels the judge is no better than chance. Do not gate on it: read the "
                "disagreements, then reword the criteria or try another judge."
            )
        else:
            yield "These labels cannot yet tell the judge from chance."
    for kind, stratum in kinds.items() if whole.labelled else ():
        if not stratum.labelled:
            yield (
                f"No label on the {plural(stratum.cases, 'case')} of the kind '{kind}', so the "
                "intervals allow for any answer there. Label some of them next."
            )
