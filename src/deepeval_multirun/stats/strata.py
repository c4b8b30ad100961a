"""A judge against people, over cases of which only some are labelled.

Cases are grouped into strata, and each stratum's labels speak for that stratum alone, so it does
not matter that people label some kinds more than others. Each stratum has a Wilson interval, at
a level lowered so that their sum has the right width: Yan and Su's stratified Wilson interval. The
strata then share one allowance for errors that no label has shown, where a prior or a full interval
for each would add up and understate a good judge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deepeval_multirun.stats.intervals import score_interval

Interval = tuple[float, float]

_Z = 1.96
# In labels. With none, coverage dips to 92%; with the usual half it is well above 95%.
_CONTINUITY = 0.23
_ANGLES = [math.tau * step / 64 for step in range(64)]


@dataclass(frozen=True, slots=True)
class Stratum:
    verdict: bool | None
    """The judge's. None where it had no say."""
    cases: int
    labelled: int
    passed: int
    """By people, of the labelled."""

    @property
    def rate(self) -> float:
        return self.passed / self.labelled if self.labelled else 0.5

    @property
    def passes(self) -> float:
        """Of all its cases. Whole, with no rounding error, where all are labelled."""
        return self.cases * self.passed / self.labelled if self.labelled else self.cases / 2

    @property
    def size(self) -> float:
        """Its labels are worth more than their number, since its cases are finite."""
        return self.labelled * (self.cases - 1) / (self.cases - self.labelled)

    @property
    def error(self) -> float:
        """The standard error of `passes`, with two more labels imagined on each side."""
        rate = (self.passed + 2) / (self.labelled + 4)
        return self.cases * math.sqrt(rate * (1 - rate) / self.size)

    def bounds(self, z: float, whole: float) -> Interval:
        """Of `passes`. It takes its share of the correction for continuity in the `whole` error."""
        step = _CONTINUITY * (self.error / whole) ** 2 / self.labelled
        low = score_interval(max(self.rate - step, 0.0), self.size, z)[0]
        high = score_interval(min(self.rate + step, 1.0), self.size, z)[1]
        most = self.passed + self.cases - self.labelled
        return max(low * self.cases, self.passed), min(high * self.cases, most)


class Confusion(NamedTuple):
    """Cases by what the judge said, and whether people agree."""

    true_passes: float
    false_passes: float
    false_fails: float
    true_fails: float

    def agreement(self) -> float | None:
        return _share(self.true_passes + self.true_fails, self.false_passes + self.false_fails)

    def error_rate(self) -> float | None:
        return _share(self.false_passes + self.false_fails, self.true_passes + self.true_fails)

    def false_pass_rate(self) -> float | None:
        return _share(self.false_passes, self.true_fails)

    def false_fail_rate(self) -> float | None:
        return _share(self.false_fails, self.true_passes)

    def kappa(self) -> float | None:
        """Cohen's."""
        a, b, c, d = self
        by_chance = (a + b) * (b + d) + (a + c) * (c + d)
        return 2 * (a * d - b * c) / by_chance if by_chance else None


def pass_rate(strata: Sequence[Stratum]) -> tuple[float, Interval]:
    """The share of all the cases that people would pass."""
    cases = sum(each.cases for each in strata)
    low, middle, high = (passes / cases for passes in map(_passes(strata), (-1, 0, 1)))
    return middle, (low, high)


def estimate(
    strata: Sequence[Stratum], figure: Callable[[Confusion], float | None]
) -> tuple[float | None, Interval | None]:
    """A figure of the table, and the range that it takes over all the plausible tables."""
    sides = [[each for each in strata if each.verdict is verdict] for verdict in (True, False)]
    passed, failed = (sum(each.cases for each in side) for side in sides)
    among_passed, among_failed = map(_passes, sides)

    def at(first: float, second: float) -> float | None:
        of_passed, of_failed = among_passed(first), among_failed(second)
        return figure(Confusion(of_passed, passed - of_passed, of_failed, failed - of_failed))

    if (value := at(0, 0)) is None or not any(each.labelled for each in strata):
        return None, None
    plausible = (at(math.cos(angle), math.sin(angle)) for angle in _ANGLES)
    values = [value, *(each for each in plausible if each is not None)]
    return value, (min(values), max(values))


def beyond_these(strata: Sequence[Stratum]) -> list[Stratum]:
    """For a claim about the judge on any such cases, which labelling all of these cannot settle."""
    return [replace(each, cases=each.cases * 1_000_000) for each in strata]


def next_labels(strata: Sequence[Stratum], count: int) -> list[int]:
    """The strata in which `count` more labels would narrow the pass rate most, best first."""
    labelled = [each.labelled for each in strata]

    def gain(index: int) -> float:
        each, n = strata[index], labelled[index]
        rate = (each.passed + 1) / (each.labelled + 2)
        return each.cases**2 * rate * (1 - rate) / max(n * (n + 1), 0.01)

    chosen: list[int] = []
    for _ in range(count):
        if left := [index for index, each in enumerate(strata) if labelled[index] < each.cases]:
            chosen.append(max(left, key=gain))
            labelled[chosen[-1]] += 1
    return chosen


def _passes(strata: Sequence[Stratum]) -> Callable[[float], float]:
    """How many cases people would pass, moved by a part of the margin: -1 is all the way down."""
    cases, middle = sum(each.cases for each in strata), math.fsum(each.passes for each in strata)
    unknown = sum(each.cases for each in strata if not each.labelled) / 2  # They may go either way.
    sampled = [each for each in strata if 0 < each.labelled < each.cases]
    errors = [each.error for each in sampled]
    whole = math.hypot(*errors)
    z = _Z * whole / (sum(errors) or 1.0)
    down, up = (sum(abs(s.bounds(z, whole)[end] - s.passes) for s in sampled) for end in (0, 1))

    def moved(part: float) -> float:
        margin = part * (up if part > 0 else down) + math.copysign(unknown, part)
        return min(max(middle + margin, 0.0), cases) if part else middle

    return moved


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
