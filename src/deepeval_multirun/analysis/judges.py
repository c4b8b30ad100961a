"""Defines `compare_judges`, which compares two judges on the same outputs.

`shared_outputs.py` finds those outputs. This file counts where the judges differ and, given
people's labels, tests which of the two errs less.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from deepeval_multirun.analysis.effects import ChangeVerdict
from deepeval_multirun.analysis.judged_outputs import count_strata
from deepeval_multirun.analysis.shared_outputs import (
    JudgeVotes,
    SharedOutput,
    find_overlap,
    outputs_of_new_run,
    outputs_of_old_run,
)
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.records import Record, cost_without_the_cache
from deepeval_multirun.stats import strata as stats
from deepeval_multirun.stats.paired import sign_flip_pvalue
from deepeval_multirun.stats.strata import ConfusionMatrix, Interval
from deepeval_multirun.storage.labels import AnyLabels, Labels, as_labels, normal_case_id
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

_ALPHA = 0.05
MIN_DISAGREEMENTS = 6
"""The fewest disagreements that can give a verdict. Fewer could all go one way by chance."""

_NO_LABEL_FITS_NOTE = "No label is of an output that both judged. Check that it is the right file."
_UNEVEN_LABELS_NOTE = (
    "The labels lean one way, but they cover some kinds of disagreement too thinly to speak for "
    "all. Label more of the outputs on which the judges differ, in the order that the page offers."
)
_NO_ERROR_RATES_NOTE = (
    "The error rates are unknown, as no label is among the outputs that both judges {}. The "
    "verdict needs none there. For the rates, label some with the page's spot check."
)


@dataclass(frozen=True, kw_only=True)
class JudgeSummary:
    """One judge's figures, over the outputs that both judges scored.

    A figure that cannot be known is None. The error rates need labels on some outputs that both
    judges pass, and on some that both fail. Their intervals are at 95%.

    Attributes:
        name: The judge's name, or the names of a panel's judges.
        pass_rate: The share of the outputs that it passed.
        split_rate: The share on which its votes were not unanimous.
        requests: Its mean number of requests for one output, as if there were no cache.
        cost: What those cost, in US dollars.
        error_rate, error_interval: The share on which people would disagree with it.
        false_pass_rate, false_pass_interval: Of the outputs that people fail, the share that it
            passes.
        false_fail_rate, false_fail_interval: Of the outputs that people pass, the share that it
            fails.
    """

    name: str | None
    pass_rate: float
    split_rate: float
    requests: float
    cost: float | None
    error_rate: float | None = None
    error_interval: Interval | None = None
    false_pass_rate: float | None = None
    false_pass_interval: Interval | None = None
    false_fail_rate: float | None = None
    false_fail_interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class JudgeComparison:
    """How two judges, or two wordings of the criteria, compare. `compare_judges` returns it.

        comparison = compare_judges("results.jsonl", "judged-again.jsonl", labels="labels.csv")
        print(comparison.verdict, comparison.agreement, comparison.now_fail)

    Every figure is over the outputs that both judges scored. "Before" is the old judge, and "after"
    is the new one.

    Attributes:
        verdict: "BETTER" if the new judge clearly errs less against people, "WORSE" if it clearly
            errs more, and else "INCONCLUSIVE". It is None if no labels were given.
        pvalue: The p-value of that test, or None if no labels were given.
        outputs: The number of outputs that were compared.
        undecided: The number that were left out because one of the judges has no verdict.
        agreement: The share of the outputs on which the two gave the same verdict.
        now_pass: The ids of the outputs that the old judge failed and the new one passes.
        now_fail: The ids of the outputs that the old judge passed and the new one fails.
        labelled: The number of outputs that have a label.
        before_right, after_right: Of the labelled outputs on which the judges differ, how many
            each judge has right.
        before, after: A `JudgeSummary` of each judge, with its pass rate, cost and error rates.
        metrics: The metrics that were compared. An output passes if all of them pass it.
        notes: What a reader should know before trusting the figures.

    The other attributes are there for the page.
    """

    outputs: int
    agreement: float
    now_pass: list[str]
    now_fail: list[str]
    before: JudgeSummary
    after: JudgeSummary
    metrics: list[str]
    undecided: int = 0
    verdict: ChangeVerdict | None = None
    pvalue: float | None = None
    labelled: int = 0
    before_right: int = 0
    after_right: int = 0
    notes: list[str] = field(default_factory=list)
    shared: Sequence[SharedOutput] = field(default=(), repr=False)
    """Each output that was compared, with both judges' votes and people's verdict."""
    labelled_run: Sequence[Record] = field(default=(), repr=False)
    """All the outputs of the old run, against which the page matches the labels."""


def compare_judges(
    before: AnyRun, after: AnyRun, labels: AnyLabels | None = None, metric: str | None = None
) -> JudgeComparison:
    """Compares two judges on the outputs that both scored, such as those that `load_cases` gives.

    Each run is a list of results or the path of a results file. A verdict needs `labels`, but only
    on the outputs where the judges differ, since no others can tell them apart. `metric` limits
    the comparison to one metric. Raises `ConfigError` if the runs share no output or no metric.
    """
    old_records, _ = read_run(before, may_be_several_runs=True)
    new_records, _ = read_run(after, may_be_several_runs=True)
    old_outputs = outputs_of_old_run(old_records)
    new_outputs = outputs_of_new_run(new_records)
    given_labels = Labels() if labels is None else as_labels(labels)
    shared, undecided, notes = find_overlap(old_outputs, new_outputs, given_labels, metric)

    disagreements = [output for output in shared if output.differs]
    comparison = JudgeComparison(
        outputs=len(shared),
        agreement=1 - len(disagreements) / len(shared),
        now_pass=[output.id for output in disagreements if output.after.passed],
        now_fail=[output.id for output in disagreements if output.before.passed],
        before=_summarise_judge(shared, [output.before for output in shared]),
        after=_summarise_judge(shared, [output.after for output in shared]),
        metrics=sorted({series.label for output in shared for series in output.before.series}),
        undecided=undecided,
        notes=notes,
        shared=shared,
        labelled_run=old_outputs,
    )
    return comparison if labels is None else _with_verdict(comparison)


def _with_verdict(comparison: JudgeComparison) -> JudgeComparison:
    """Adds which judge people side with more often, if that is beyond chance."""
    shared = comparison.shared
    disagreements = [output for output in shared if output.differs]
    after_right = sum(output.after_is_right is True for output in disagreements)
    before_right = sum(output.after_is_right is False for output in disagreements)
    gains = _gains_by_case(disagreements)
    pvalue = sign_flip_pvalue(gains) if gains else 1.0

    verdict: ChangeVerdict = "INCONCLUSIVE"
    notes = []
    if pvalue <= _ALPHA:
        low, high = _share_that_new_judge_wins(disagreements)
        if after_right > before_right and low > 0.5:
            verdict = "BETTER"
        elif after_right < before_right and high < 0.5:
            verdict = "WORSE"
        else:
            notes.append(_UNEVEN_LABELS_NOTE)
    return replace(
        comparison,
        verdict=verdict,
        pvalue=pvalue,
        labelled=sum(output.people_passed is not None for output in shared),
        before_right=before_right,
        after_right=after_right,
        notes=[*notes, *_notes_on_missing_labels(shared), *comparison.notes],
    )


def _gains_by_case(disagreements: Sequence[SharedOutput]) -> list[int]:
    """Returns, for each case, how many more labelled outputs the new judge has right than the old.

    A judge that is wrong on one output of a case is likely wrong on the others, so the test counts
    cases. With one output a case, the test of these gains is McNemar's.
    """
    gains: Counter[str] = Counter()
    case_by_fingerprint: dict[str | None, str] = {}
    for output in disagreements:
        if output.people_passed is not None:
            # An output that two tests judged counts with the first of them.
            fingerprint = output.before.output.fingerprint
            case = case_by_fingerprint.setdefault(fingerprint, normal_case_id(output.id))
            gains[case] += 1 if output.after_is_right else -1
    return list(gains.values())


def _share_that_new_judge_wins(disagreements: Sequence[SharedOutput]) -> Interval:
    """Returns an interval for the share of all the disagreements that the new judge has right.

    The test takes the labelled ones for a fair sample. They are not if people labelled only what
    the old judge failed, or only its split votes. So here labels speak only for their own kind.
    """
    by_kind = count_strata(
        (_kind_of(output), None, output.after_is_right) for output in disagreements
    )
    _, interval = stats.estimate_pass_rate(list(by_kind.values()))
    return interval


def _kind_of(output: SharedOutput) -> Hashable:
    """Returns how both judges' votes fell, which is all that the choice of labels may depend on."""
    return output.before.passed, output.before.split, output.after.passed, output.after.split


def _summarise_judge(shared: Sequence[SharedOutput], judged: Sequence[JudgeVotes]) -> JudgeSummary:
    """Sums up one of the two judges, from its votes on each of the `shared` outputs."""
    all_series = [series for votes in judged for series in votes.series]
    trials = [trial for series in all_series for trial in series.trials]
    cost = cost_without_the_cache(trials)
    summary = JudgeSummary(
        name=list_first_few(sorted({series.judge for series in all_series if series.judge}))
        or None,
        pass_rate=fmean(votes.passed for votes in judged),
        split_rate=fmean(votes.split for votes in judged),
        requests=sum(trial.requests + trial.cached for trial in trials) / len(judged),
        cost=None if cost is None else cost / len(judged),
    )
    if _unlabelled_agreements(shared) or all(output.people_passed is None for output in shared):
        return summary

    by_kind = count_strata(
        (_kind_of(output), votes.passed, output.people_passed)
        for output, votes in zip(shared, judged, strict=True)
    )
    groups = list(by_kind.values())
    error_rate, error_interval = stats.estimate_figure(groups, ConfusionMatrix.error_rate)
    false_pass_rate, false_pass_interval = stats.estimate_figure(
        groups, ConfusionMatrix.false_pass_rate
    )
    false_fail_rate, false_fail_interval = stats.estimate_figure(
        groups, ConfusionMatrix.false_fail_rate
    )
    return replace(
        summary,
        error_rate=error_rate,
        error_interval=error_interval,
        false_pass_rate=false_pass_rate,
        false_pass_interval=false_pass_interval,
        false_fail_rate=false_fail_rate,
        false_fail_interval=false_fail_interval,
    )


def _unlabelled_agreements(shared: Sequence[SharedOutput]) -> list[str]:
    """Returns "pass" if both judges pass some outputs and none has a label, and "fail" likewise."""
    words = []
    for word, verdict in (("pass", True), ("fail", False)):
        agreed = [
            output for output in shared if not output.differs and output.after.passed is verdict
        ]
        if agreed and all(output.people_passed is None for output in agreed):
            words.append(word)
    return words


def _notes_on_missing_labels(shared: Sequence[SharedOutput]) -> Iterator[str]:
    if all(output.people_passed is None for output in shared):
        yield _NO_LABEL_FITS_NOTE
    elif words := _unlabelled_agreements(shared):
        yield _NO_ERROR_RATES_NOTE.format(" or both ".join(words))
