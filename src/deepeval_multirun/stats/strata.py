"""Estimates how a judge compares with people, from cases of which only some are labelled.

Cases are grouped into strata, and a stratum's labels speak for that stratum alone. So it does not
matter that people label some kinds of case more than others.

The intervals are Yan and Su's stratified Wilson interval: each stratum has a Wilson interval, at a
level that is lowered so that their sum has the right width. The strata then share one allowance for
errors that no label has shown. A prior or a full interval for each would add up, and understate a
good judge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deepeval_multirun.stats.intervals import wilson_interval_of_rate

Interval = tuple[float, float]

_Z = 1.96
# In labels. With none, coverage dips to 92%; with the usual half it is well above 95%.
_CONTINUITY_CORRECTION = 0.23
_ANGLES = [math.tau * step / 64 for step in range(64)]


@dataclass(frozen=True, slots=True)
class Stratum:
    """A group of similar cases, with the counts of people's labels on them."""

    verdict: bool | None
    """Whether the judge passed these cases, or None if it did not decide them."""
    cases: int
    labelled: int
    passed: int
    """How many of the labelled cases people passed."""

    @property
    def estimated_passes(self) -> float:
        """How many of all its cases people would pass. It is exact if all are labelled."""
        return self.cases * self.passed / self.labelled if self.labelled else self.cases / 2

    @property
    def effective_size(self) -> float:
        """The number of its labels, raised by the finite population correction."""
        return self.labelled * (self.cases - 1) / (self.cases - self.labelled)

    @property
    def standard_error(self) -> float:
        """The error of `estimated_passes`, with Agresti and Coull's two more labels a side."""
        rate = (self.passed + 2) / (self.labelled + 4)
        return self.cases * math.sqrt(rate * (1 - rate) / self.effective_size)

    def passes_interval(self, z: float, total_error: float) -> Interval:
        """Returns the Wilson interval of `estimated_passes`, within what the labels leave possible.

        The stratum takes a part of the continuity correction in proportion to its part of the
        variance. `total_error` is the standard error of all the strata together.
        """
        rate = self.passed / self.labelled
        variance_share = (self.standard_error / total_error) ** 2
        correction = _CONTINUITY_CORRECTION * variance_share / self.labelled
        low, _ = wilson_interval_of_rate(max(rate - correction, 0.0), self.effective_size, z)
        _, high = wilson_interval_of_rate(min(rate + correction, 1.0), self.effective_size, z)
        most_possible = self.passed + self.cases - self.labelled
        return max(low * self.cases, self.passed), min(high * self.cases, most_possible)


class ConfusionMatrix(NamedTuple):
    """A confusion matrix: the cases by the judge's verdict, and by whether people agree with it.

    Each method returns None where its figure is undefined.
    """

    true_passes: float
    false_passes: float
    false_fails: float
    true_fails: float

    def agreement(self) -> float | None:
        return _share(self.true_passes + self.true_fails, self.false_passes + self.false_fails)

    def error_rate(self) -> float | None:
        return _share(self.false_passes + self.false_fails, self.true_passes + self.true_fails)

    def false_pass_rate(self) -> float | None:
        """Returns the share that the judge passes of the cases that people fail."""
        return _share(self.false_passes, self.true_fails)

    def false_fail_rate(self) -> float | None:
        """Returns the share that the judge fails of the cases that people pass."""
        return _share(self.false_fails, self.true_passes)

    def kappa(self) -> float | None:
        """Returns Cohen's kappa, which is 1 for full agreement and 0 for that of chance."""
        judge_passes = self.true_passes + self.false_passes
        judge_fails = self.false_fails + self.true_fails
        people_pass = self.true_passes + self.false_fails
        people_fail = self.false_passes + self.true_fails
        chance_disagreement = judge_passes * people_fail + people_pass * judge_fails
        if not chance_disagreement:
            return None
        determinant = self.true_passes * self.true_fails - self.false_passes * self.false_fails
        return 2 * determinant / chance_disagreement


def estimate_pass_rate(strata: Sequence[Stratum]) -> tuple[float, Interval]:
    """Returns the share of all the cases that people would pass, and its 95% interval."""
    passes = _EstimatedPasses(strata)
    low = passes.at(-1) / passes.cases
    high = passes.at(1) / passes.cases
    return passes.at(0) / passes.cases, (low, high)


def estimate_figure(
    strata: Sequence[Stratum], figure: Callable[[ConfusionMatrix], float | None]
) -> tuple[float | None, Interval | None]:
    """Returns a figure of the confusion matrix, such as its kappa, and the figure's 95% interval.

    The matrix has two unknowns: how many cases people pass among those that the judge passed, and
    among those that it failed. The interval is the figure's range around the ellipse whose axes
    are the margins of those two. Both results are None without labels, or if the figure is.
    """
    among_passed = _EstimatedPasses([stratum for stratum in strata if stratum.verdict is True])
    among_failed = _EstimatedPasses([stratum for stratum in strata if stratum.verdict is False])

    def figure_at(offset_among_passed: float, offset_among_failed: float) -> float | None:
        true_passes = among_passed.at(offset_among_passed)
        false_fails = among_failed.at(offset_among_failed)
        false_passes = among_passed.cases - true_passes
        true_fails = among_failed.cases - false_fails
        return figure(ConfusionMatrix(true_passes, false_passes, false_fails, true_fails))

    point_estimate = figure_at(0, 0)
    if point_estimate is None or not any(stratum.labelled for stratum in strata):
        return None, None
    on_ellipse = (figure_at(math.cos(angle), math.sin(angle)) for angle in _ANGLES)
    values = [point_estimate, *(value for value in on_ellipse if value is not None)]
    return point_estimate, (min(values), max(values))


def with_infinite_population(strata: Sequence[Stratum]) -> list[Stratum]:
    """Returns the strata as if their cases were endless, which removes the finite correction.

    That suits a claim about the judge on any such cases, which labelling all these cannot settle.
    """
    return [replace(stratum, cases=stratum.cases * 1_000_000) for stratum in strata]


def strata_to_label_next(strata: Sequence[Stratum], count: int) -> list[int]:
    """Returns the index of the stratum in which to take each of `count` more labels, best first.

    Each label goes where it would most reduce the variance of the pass rate.
    """
    labelled = [stratum.labelled for stratum in strata]

    def variance_removed(index: int) -> float:
        stratum = strata[index]
        rate = (stratum.passed + 1) / (stratum.labelled + 2)
        n = labelled[index]
        # This is 1/n - 1/(n + 1) of the variance, kept finite for a stratum with no label.
        return stratum.cases**2 * rate * (1 - rate) / max(n * (n + 1), 0.01)

    chosen = []
    for _ in range(count):
        unfinished = [index for index, n in enumerate(labelled) if n < strata[index].cases]
        if not unfinished:
            break
        best = max(unfinished, key=variance_removed)
        chosen.append(best)
        labelled[best] += 1
    return chosen


class _EstimatedPasses:
    """How many of the cases in some strata people would pass, with a margin on either side."""

    def __init__(self, strata: Sequence[Stratum]) -> None:
        self.cases = sum(stratum.cases for stratum in strata)
        self._estimate = math.fsum(stratum.estimated_passes for stratum in strata)
        # The cases of a stratum with no label may all go either way.
        self._unlabelled_margin = sum(s.cases for s in strata if not s.labelled) / 2

        partly_labelled = [stratum for stratum in strata if 0 < stratum.labelled < stratum.cases]
        errors = [stratum.standard_error for stratum in partly_labelled]
        total_error = math.hypot(*errors)
        lowered_z = _Z * total_error / (sum(errors) or 1.0)
        margins_below = []
        margins_above = []
        for stratum in partly_labelled:
            low, high = stratum.passes_interval(lowered_z, total_error)
            margins_below.append(abs(low - stratum.estimated_passes))
            margins_above.append(abs(high - stratum.estimated_passes))
        self._margin_below = sum(margins_below)
        self._margin_above = sum(margins_above)

    def at(self, offset: float) -> float:
        """Returns the estimate at an offset of 0, and the ends of its interval at -1 and 1."""
        if not offset:
            return self._estimate
        margin = self._margin_above if offset > 0 else self._margin_below
        shift = offset * margin + math.copysign(self._unlabelled_margin, offset)
        return min(max(self._estimate + shift, 0.0), self.cases)


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
