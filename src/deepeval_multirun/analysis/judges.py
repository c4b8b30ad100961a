"""`compare_judges`: two judges on the same outputs, against each other and against people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from statistics import fmean
from typing import Literal

from deepeval_multirun.analysis.judged import strata
from deepeval_multirun.analysis.shared_outputs import (
    SharedOutput,
    Side,
    outputs_of_new_run,
    outputs_of_old_run,
    shared_outputs,
)
from deepeval_multirun.core.text import some_of
from deepeval_multirun.records import Record, cost_without_the_cache
from deepeval_multirun.stats import strata as stats
from deepeval_multirun.stats.paired import sign_flip_pvalue
from deepeval_multirun.stats.strata import Confusion, Interval
from deepeval_multirun.storage.labels import AnyLabels, Labels, as_labels, plain_id
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

ALPHA = 0.05
FEWEST_TO_TELL = 6
"""Fewer disagreements than this could all go one way by chance."""
Verdict = Literal["BETTER", "WORSE", "INCONCLUSIVE"]

_NO_LABEL_FITS = "No label is of an output that both judged. Check that it is the right file."
_UNEVEN = (
    "The labels lean one way, but they cover some kinds of disagreement too thinly to speak for "
    "all. Label more of the outputs on which the judges differ, in the order that the page offers."
)
_NO_ERROR_RATES = (
    "The error rates are unknown, as no label is among the outputs that both judges {}. The "
    "verdict needs none there. For the rates, label some with the page's spot check."
)


@dataclass(frozen=True, kw_only=True)
class JudgeSummary:
    """One judge, over the outputs that both judged. A figure that cannot be known is None."""

    name: str | None
    pass_rate: float
    split_rate: float
    """The share of outputs on which its votes were not unanimous."""
    requests: float
    """For one output, as if there were no cache."""
    cost: float | None
    """In US dollars, likewise."""
    error_rate: float | None = None
    """The share of outputs on which people would disagree with it."""
    error_interval: Interval | None = None
    false_pass_rate: float | None = None
    """Of the outputs that people fail, the share that it passes."""
    false_pass_interval: Interval | None = None
    false_fail_rate: float | None = None
    """Of the outputs that people pass, the share that it fails."""
    false_fail_interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class JudgeComparison:
    """Two judges, or two wordings of the criteria, over the outputs that both judged."""

    outputs: int
    agreement: float
    """The share of outputs with the same verdict."""
    now_pass: list[str]
    """The ids of the outputs that failed before, and pass after."""
    now_fail: list[str]
    before: JudgeSummary
    after: JudgeSummary
    metrics: list[str]
    """The metrics that were compared. An output passes if all of them do."""
    undecided: int = 0
    """The outputs that are left out because one of the judges has no verdict on them."""
    verdict: Verdict | None = None
    """Whether the judge after errs less against people. None without labels."""
    pvalue: float | None = None
    labelled: int = 0
    before_right: int = 0
    """Of the labelled outputs on which they differ, those where people side with the old judge."""
    after_right: int = 0
    notes: list[str] = field(default_factory=list)
    """What a reader should know before trusting the figures."""
    shared: Sequence[SharedOutput] = field(default=(), repr=False)
    """Each output with both verdicts and its label, for the page."""
    labelled_run: Sequence[Record] = field(default=(), repr=False)
    """All the outputs of the run before, by which the page knows the labels."""


def compare_judges(
    before: AnyRun, after: AnyRun, labels: AnyLabels | None = None, metric: str | None = None
) -> JudgeComparison:
    """Compare two judges on the outputs that both judged, such as those that `load_cases` gives.

    Only the outputs on which they differ can tell them apart, so only those need `labels`.
    """
    old = outputs_of_old_run(read_run(before, may_be_several_runs=True)[0])
    new = outputs_of_new_run(read_run(after, may_be_several_runs=True)[0])
    given = Labels() if labels is None else as_labels(labels)
    shared, undecided, notes = shared_outputs(old, new, given, metric)
    differing = [each for each in shared if each.differs]
    comparison = JudgeComparison(
        outputs=len(shared),
        agreement=1 - len(differing) / len(shared),
        now_pass=[each.id for each in differing if each.after.passed],
        now_fail=[each.id for each in differing if each.before.passed],
        before=_summary(shared, attrgetter("before")),
        after=_summary(shared, attrgetter("after")),
        metrics=sorted({series.label for each in shared for series in each.before.series}),
        undecided=undecided,
        notes=notes,
        shared=shared,
        labelled_run=old,
    )
    return comparison if labels is None else _with_verdict(comparison)


def _with_verdict(comparison: JudgeComparison) -> JudgeComparison:
    shared = comparison.shared
    differing = [each for each in shared if each.differs]
    after_right = sum(each.after_is_right is True for each in differing)
    before_right = sum(each.after_is_right is False for each in differing)
    pvalue = sign_flip_pvalue(_gains_by_case(differing) or [0])
    verdict: Verdict = "INCONCLUSIVE"
    notes = list(_on_labels(shared))
    if pvalue <= ALPHA:
        low, high = _share_that_after_wins(differing)
        if after_right > before_right and low > 0.5:
            verdict = "BETTER"
        elif after_right < before_right and high < 0.5:
            verdict = "WORSE"
        else:
            notes.insert(0, _UNEVEN)
    return replace(
        comparison,
        verdict=verdict,
        pvalue=pvalue,
        labelled=sum(each.person is not None for each in shared),
        before_right=before_right,
        after_right=after_right,
        notes=[*notes, *comparison.notes],
    )


def _gains_by_case(differing: Sequence[SharedOutput]) -> list[int]:
    """For each case, how many more of its labelled outputs the new judge has right than the old.

    A judge that is wrong on one output of a case is likely wrong on the others, so the case is the
    trial. With one output a case, the test of these gains is McNemar's.
    """
    gains: Counter[str] = Counter()
    case_of: dict[str | None, str] = {}
    for each in differing:
        if each.person is not None:
            # An output that two tests judged counts with the first of them.
            case = case_of.setdefault(each.before.output.fingerprint, plain_id(each.id))
            gains[case] += 1 if each.after_is_right else -1
    return list(gains.values())


def _share_that_after_wins(differing: Sequence[SharedOutput]) -> Interval:
    """An interval over all the disagreements, in which labels speak only for their own kind.

    The test takes the labelled ones for a fair sample. They are not if people labelled only what
    the old judge failed, or only its split votes.
    """
    rows = ((_kind(each), None, each.after_is_right) for each in differing)
    return stats.pass_rate(list(strata(rows).values()))[1]


def _kind(output: SharedOutput) -> Hashable:
    """All that the choice of which outputs to label may depend on."""
    return output.before.passed, output.before.split, output.after.passed, output.after.split


def _summary(
    shared: Sequence[SharedOutput], side_of: Callable[[SharedOutput], Side]
) -> JudgeSummary:
    sides = list(map(side_of, shared))
    series = [series for side in sides for series in side.series]
    trials = [trial for each in series for trial in each.trials]
    cost = cost_without_the_cache(trials)
    summary = JudgeSummary(
        name=some_of(sorted({each.judge for each in series if each.judge})) or None,
        pass_rate=fmean(side.passed for side in sides),
        split_rate=fmean(side.split for side in sides),
        requests=sum(trial.requests + trial.cached for trial in trials) / len(sides),
        cost=None if cost is None else cost / len(sides),
    )
    if _agreements_with_no_label(shared) or all(each.person is None for each in shared):
        return summary
    cells = list(strata((_kind(x), side_of(x).passed, x.person) for x in shared).values())
    error = stats.estimate(cells, Confusion.error_rate)
    false_pass = stats.estimate(cells, Confusion.false_pass_rate)
    false_fail = stats.estimate(cells, Confusion.false_fail_rate)
    return replace(
        summary,
        error_rate=error[0],
        error_interval=error[1],
        false_pass_rate=false_pass[0],
        false_pass_interval=false_pass[1],
        false_fail_rate=false_fail[0],
        false_fail_interval=false_fail[1],
    )


def _agreements_with_no_label(shared: Sequence[SharedOutput]) -> set[bool]:
    """The verdicts that the judges share on some outputs, none of which has a label."""
    agreeing = [each for each in shared if not each.differs]
    labelled = {each.after.passed for each in agreeing if each.person is not None}
    return {each.after.passed for each in agreeing} - labelled


def _on_labels(shared: Sequence[SharedOutput]) -> Iterator[str]:
    if all(each.person is None for each in shared):
        yield _NO_LABEL_FITS
    elif verdicts := _agreements_with_no_label(shared):
        words = [word for verdict, word in ((True, "pass"), (False, "fail")) if verdict in verdicts]
        yield _NO_ERROR_RATES.format(" or both ".join(words))
