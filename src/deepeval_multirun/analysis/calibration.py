"""Defines `calibrate`, which measures how far to trust a judge, from people's labels on a run.

`judged_outputs.py` matches the outputs with their labels. This file estimates the judge's error
rates from them, compares the judges of a panel, and asks `thresholds.py` for a better rule.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import fmean

from deepeval_multirun.analysis.best_rule import ENOUGH_LABELS, BestRule
from deepeval_multirun.analysis.evidence import without_confirming_outputs
from deepeval_multirun.analysis.judged_outputs import (
    JudgedOutput,
    OutputKind,
    count_strata,
    match_with_labels,
)
from deepeval_multirun.analysis.thresholds import MetricScores
from deepeval_multirun.core.text import list_first_few, plural
from deepeval_multirun.records import Record
from deepeval_multirun.stats import strata as stats
from deepeval_multirun.stats.strata import ConfusionMatrix, Interval, Stratum
from deepeval_multirun.storage.labels import AnyLabels, Labels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

_MAX_USEFUL_INTERVAL_WIDTH = 0.4
_MODERATE_KAPPA = 0.4
_LABELS_TO_SUGGEST = 20
_ABSENT_JUDGES_NOTE = (
    "Too many cases have no score from {}, so no rule with them could be tried, and their figures "
    "are of other cases than the rest's. For that, ask every judge once, with strategy='fixed'."
)


@dataclass(frozen=True)
class AtThreshold:
    """The judge's figures if the metric had this threshold. They are those of `Calibration`."""

    threshold: float
    current: bool
    """Whether it is the threshold that the run used."""
    judged_pass_rate: float
    agreement: float | None
    false_pass_rate: float | None
    false_fail_rate: float | None
    false_pass_interval: Interval | None = None
    false_fail_interval: Interval | None = None


@dataclass(frozen=True)
class AmongPeople:
    """How well people agree, on the outputs that several of them labelled, ties included."""

    outputs: int
    agreement: float
    """How often two people agree. That is about as well as a judge can be expected to do."""
    judge_agreement: float
    """How often the judge agrees with one person."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How well a judge agrees with people's labels. `calibrate` returns it.

        calibration = calibrate("results.jsonl", "labels.csv")
        print(calibration.false_pass_rate, calibration.false_pass_interval)
        print(calibration.notes)

    The figures are estimates for all the cases of the run, labelled or not, and every interval is
    at 95%. Each distinct output counts as a case. A figure that cannot be known is None.

    Attributes:
        metric: The metric that was checked, or None for the verdicts on whole cases.
        cases: The number of cases that have a verdict.
        labelled: The number of those whose label was used to check the judge.
        settled: The number that a label decided in the run. They count in `pass_rate`, but in
            none of the judge's figures.
        undecided: The number of cases with no verdict. They are in no figure.
        judged_pass_rate: The share of the cases that the judge passed.
        pass_rate, interval: The share that people would pass.
        agreement, agreement_interval: The share on which the judge and people agree.
        kappa, kappa_interval: Cohen's kappa, where 1 is full agreement and 0 is chance.
        false_pass_rate, false_pass_interval: Of the cases that people fail, the share that the
            judge passes.
        false_fail_rate, false_fail_interval: Of the cases that people pass, the share that the
            judge fails.
        disagreements: The ids of the labelled cases that the judge got wrong.
        best_rule: The judges, threshold and margin that fit the labels best, with their errors.
        by_threshold: The judge's errors at each tenth of the metric's scale.
        suggested_threshold: One of those thresholds, if it is clearly better than the run's.
        by_judge: For a panel, a `Calibration` of each judge, from the one that agrees most with
            people to the one that agrees least.
        best_judge: The judge that is clearly ahead of each of the others, if one is.
        among_people: How often people agree with each other, where several labelled one output.
        by_kind: The counts of cases and labels, for each way in which the votes fell.
        label_next: The ids whose labels would narrow `interval` most.
        unknown_ids: The ids in the labels that belong to no case of the run.
        notes: What a reader should know before trusting the figures.
    """

    cases: int
    labelled: int
    settled: int = 0
    judged_pass_rate: float | None = None
    pass_rate: float | None = None
    interval: Interval = (0.0, 1.0)
    agreement: float | None = None
    agreement_interval: Interval | None = None
    kappa: float | None = None
    kappa_interval: Interval | None = None
    false_pass_rate: float | None = None
    false_pass_interval: Interval | None = None
    false_fail_rate: float | None = None
    false_fail_interval: Interval | None = None
    disagreements: list[str] = field(default_factory=list)
    by_judge: dict[str, Calibration] = field(default_factory=dict)
    best_judge: str | None = None
    by_threshold: list[AtThreshold] = field(default_factory=list)
    suggested_threshold: float | None = None
    by_kind: dict[str, Stratum] = field(default_factory=dict)
    label_next: list[str] = field(default_factory=list)
    unknown_ids: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metric: str | None = None
    undecided: int = 0
    best_rule: BestRule | None = None
    among_people: AmongPeople | None = None


def calibrate(results: AnyRun, labels: AnyLabels, metric: str | None = None) -> Calibration:
    """Checks a run's verdicts, or those of one `metric`, against people's labels.

    `results` is a list of results or the path of a results file. `labels` is the path of a labels
    file, or a dict from a case's id to whether it passes. Which cases were labelled may depend on
    their votes, as when people take the split ones first, but must otherwise be random.
    """
    records, _ = read_run(results)
    return calibrate_records(records, as_labels(labels), metric)


def calibrate_records(
    records: Sequence[Record], labels: Labels, metric: str | None = None
) -> Calibration:
    """Does the work of `calibrate`, on records and labels that have already been read."""
    matched = match_with_labels(records, labels, metric)
    outputs = matched.outputs
    kinds = _count_by_kind(outputs)
    voted = [output for output in outputs if output.kind.verdict is not None]

    calibration = _check_verdicts([(output, output.judge_passed) for output in voted])
    if any(stratum.labelled for stratum in kinds.values()):
        pass_rate, interval = stats.estimate_pass_rate(list(kinds.values()))
        calibration = replace(calibration, pass_rate=pass_rate, interval=interval)
    calibration = _with_panel(calibration, voted)
    if calibration.labelled:
        calibration = _with_other_rules(calibration, voted)
    return replace(
        calibration,
        cases=len(outputs),
        settled=len(outputs) - len(voted),
        by_kind={str(kind): stratum for kind, stratum in kinds.items()},
        label_next=_ids_to_label_next(outputs, kinds),
        unknown_ids=matched.unknown_ids,
        notes=[
            *_notes_on_evidence(calibration, kinds),
            *calibration.notes,
            *matched.notes,
            *_notes_on_sampling(records),
        ],
        metric=metric,
        undecided=matched.undecided,
        among_people=_agreement_among_people(voted),
    )


def _count_by_kind(outputs: Sequence[JudgedOutput]) -> dict[OutputKind, Stratum]:
    """Counts each kind's outputs and labels, from the fewest passing votes to the settled ones."""
    kinds = count_strata(
        (output.kind, output.kind.verdict, output.people_passed) for output in outputs
    )
    order = sorted(kinds, key=lambda kind: (kind.verdict is None, kind.tenths_passing, kind.split))
    return {kind: kinds[kind] for kind in order}


def _check_verdicts(verdicts: Sequence[tuple[JudgedOutput, bool]]) -> Calibration:
    """Returns the agreement and the error rates of these verdicts against people's.

    The verdicts may be one judge's or another threshold's, and so may differ within a kind of
    output. Each kind is therefore split by the verdict.
    """
    by_kind_and_verdict = count_strata(
        ((output.kind, verdict), verdict, output.people_passed) for output, verdict in verdicts
    )
    groups = list(by_kind_and_verdict.values())
    agreement, agreement_interval = stats.estimate_figure(groups, ConfusionMatrix.agreement)
    kappa, kappa_interval = stats.estimate_figure(groups, ConfusionMatrix.kappa)
    false_pass_rate, false_pass_interval = stats.estimate_figure(
        groups, ConfusionMatrix.false_pass_rate
    )
    false_fail_rate, false_fail_interval = stats.estimate_figure(
        groups, ConfusionMatrix.false_fail_rate
    )
    passes = sum(verdict for _, verdict in verdicts)
    return Calibration(
        cases=len(verdicts),
        labelled=sum(group.labelled for group in groups),
        judged_pass_rate=passes / len(verdicts) if verdicts else None,
        agreement=agreement,
        agreement_interval=agreement_interval,
        kappa=kappa,
        kappa_interval=kappa_interval,
        false_pass_rate=false_pass_rate,
        false_pass_interval=false_pass_interval,
        false_fail_rate=false_fail_rate,
        false_fail_interval=false_fail_interval,
        disagreements=sorted(
            output.record.id
            for output, verdict in verdicts
            if output.people_agree_with(verdict) is False
        ),
    )


def _with_panel(calibration: Calibration, outputs: Sequence[JudgedOutput]) -> Calibration:
    """Adds `by_judge` and `best_judge`, if several judges voted on some output."""
    panel_verdicts = [(output, output.verdicts_by_judge()) for output in outputs]
    if all(len(verdicts) < 2 for _, verdicts in panel_verdicts):
        return calibration

    by_judge = {}
    for judge in sorted({judge for _, verdicts in panel_verdicts for judge in verdicts}):
        own_verdicts = [
            (output, verdicts[judge]) for output, verdicts in panel_verdicts if judge in verdicts
        ]
        by_judge[judge] = replace(
            _check_verdicts(own_verdicts),
            pass_rate=calibration.pass_rate,
            interval=calibration.interval,
        )
    leader, *others = sorted(by_judge, key=lambda judge: -(by_judge[judge].agreement or 0.0))
    is_clear_leader = all(_is_clearly_ahead(leader, other, panel_verdicts) for other in others)
    return replace(
        calibration,
        by_judge={judge: by_judge[judge] for judge in (leader, *others)},
        best_judge=leader if is_clear_leader else None,
    )


def _is_clearly_ahead(
    judge: str, rival: str, panel_verdicts: Sequence[tuple[JudgedOutput, Mapping[str, bool]]]
) -> bool:
    """Returns whether people side with `judge` on most of its disagreements with `rival`.

    That must hold beyond chance, and for any such outputs and not only for these.
    """
    disagreements = []
    for output, verdicts in panel_verdicts:
        if judge in verdicts and rival in verdicts and verdicts[judge] != verdicts[rival]:
            judge_is_right = output.people_agree_with(verdicts[judge])
            disagreements.append(((output.kind, verdicts[judge]), None, judge_is_right))
    if not disagreements:
        return False
    groups = stats.with_infinite_population(list(count_strata(disagreements).values()))
    _, (lowest_share_right, _) = stats.estimate_pass_rate(groups)
    return lowest_share_right > 0.5


def _with_other_rules(calibration: Calibration, outputs: Sequence[JudgedOutput]) -> Calibration:
    """Adds what other thresholds and rules would do, if one metric scored all the outputs."""
    scores = MetricScores.from_outputs(outputs)
    if scores is None:
        return calibration
    by_threshold = _threshold_table(scores)
    rule = scores.best_threshold()
    suggested_threshold = _suggest_threshold(rule, by_threshold)

    notes = []
    votes = (vote for output in outputs for vote in output.series[0].trials)
    judges = {vote.judge for vote in votes if vote.judge is not None}
    if len(judges) > 1:
        rule, absent_judges = scores.best_cascade()
        if absent_judges:
            notes.append(_ABSENT_JUDGES_NOTE.format(list_first_few(absent_judges)))
    return replace(
        calibration,
        by_threshold=by_threshold,
        suggested_threshold=suggested_threshold,
        best_rule=rule,
        notes=notes,
    )


def _threshold_table(scores: MetricScores) -> list[AtThreshold]:
    table = []
    for threshold, verdicts in scores.verdicts_by_threshold():
        figures = _check_verdicts(verdicts)
        table.append(
            AtThreshold(
                threshold=threshold,
                current=threshold == scores.threshold,
                judged_pass_rate=figures.judged_pass_rate or 0.0,
                agreement=figures.agreement,
                false_pass_rate=figures.false_pass_rate,
                false_fail_rate=figures.false_fail_rate,
                false_pass_interval=figures.false_pass_interval,
                false_fail_interval=figures.false_fail_interval,
            )
        )
    return table


def _suggest_threshold(rule: BestRule | None, table: Sequence[AtThreshold]) -> float | None:
    """Returns the table's threshold nearest to a clearly better rule's, unless it is the run's."""
    if rule is None or not rule.clear:
        return None
    nearest = min(table, key=lambda row: abs(row.threshold - rule.threshold))
    return None if nearest.current else nearest.threshold


def _agreement_among_people(outputs: Sequence[JudgedOutput]) -> AmongPeople | None:
    """Returns how well people agree, or None if no output has verdicts from several people."""
    with_each_other = []
    with_the_judge = []
    for output in outputs:
        verdicts = output.individual_verdicts
        if len(verdicts) > 1:
            with_each_other.append(fmean(one == other for one, other in combinations(verdicts, 2)))
            with_the_judge.append(fmean(verdict == output.judge_passed for verdict in verdicts))
    if not with_each_other:
        return None
    return AmongPeople(len(with_each_other), fmean(with_each_other), fmean(with_the_judge))


def _ids_to_label_next(
    outputs: Sequence[JudgedOutput], kinds: Mapping[OutputKind, Stratum]
) -> list[str]:
    """Returns unlabelled ids from the kinds in which a label would narrow the interval most."""
    unlabelled_ids: defaultdict[OutputKind, deque[str]] = defaultdict(deque)
    for output in outputs:
        if output.people_passed is None:
            unlabelled_ids[output.kind].append(output.record.id)
    kind_at = list(kinds)
    indexes = stats.strata_to_label_next(list(kinds.values()), _LABELS_TO_SUGGEST)
    return [unlabelled_ids[kind_at[index]].popleft() for index in indexes]


def _notes_on_sampling(records: Sequence[Record]) -> Iterator[str]:
    """Yields notes on how the run drew its outputs and votes, where that affects the figures."""
    if any(len(record.samples) > 1 or record.is_inside_marked_test for record in records):
        yield "Some cases have several outputs, and each distinct one counts as a case here."
    if any(record.screened for record in records):
        yield (
            "The run was screened, so most verdicts here are single votes, though they are listed "
            "as unanimous. To check the judge's full verdicts, calibrate a run without screening."
        )
    if any(without_confirming_outputs(record) != record for record in records if record.standing):
        yield (
            "Some outputs were taken only to confirm a failure, so both pass rates are lower than "
            "the application's. For its own, calibrate a run without --multirun-confirm."
        )


def _notes_on_evidence(
    calibration: Calibration, kinds: Mapping[OutputKind, Stratum]
) -> Iterator[str]:
    """Yields warnings that the labels are too few, or that the judge is no better than chance."""
    low, high = calibration.interval
    has_enough_labels = calibration.labelled >= ENOUGH_LABELS
    if not has_enough_labels:
        yield (
            f"Too few labels to trust the judge on: {calibration.labelled:,}, where about "
            f"{ENOUGH_LABELS} give a first idea and 100 a fair one."
        )
    elif high - low > _MAX_USEFUL_INTERVAL_WIDTH:
        yield f"Too few labels where they count: people might pass {low:.0%} to {high:.0%}."

    _, kappa_interval = stats.estimate_figure(
        stats.with_infinite_population(list(kinds.values())), ConfusionMatrix.kappa
    )
    if kappa_interval:
        lowest_kappa, highest_kappa = kappa_interval
        if lowest_kappa <= 0 and highest_kappa < _MODERATE_KAPPA and has_enough_labels:
            yield (
                "On these labels the judge is no better than chance. Do not gate on it: read the "
                "disagreements, then reword the criteria or try another judge."
            )
        elif lowest_kappa <= 0:
            yield "These labels cannot yet tell the judge from chance."

    if not calibration.labelled:
        return
    for kind, stratum in kinds.items():
        if not stratum.labelled:
            yield (
                f"No label on the {plural(stratum.cases, 'case')} of the kind '{kind}', so the "
                "intervals allow for any answer there. Label some of them next."
            )
