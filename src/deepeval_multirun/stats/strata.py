"""A judge against people, over cases of which only some are labelled.

Cases are grouped into strata, and each stratum's labels speak for that stratum alone, so it does
not matter that people label some kinds more than others. Each stratum has a Wilson interval, and
these are combined by Zou and Donner's MOVER. That needs no prior, whose pull towards one half
would add up over the strata and understate a good judge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

Interval = tuple[float, float]

_Z = 1.96
# In labels. With none, coverage dips to 93%; with the usual half it is well above 95%.
_CONTINUITY = 0.2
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

    def interval(self) -> Interval:
        """Wilson's for a finite population, with a part of the correction for continuity."""
        unlabelled = self.cases - self.labelled
        if not self.labelled or not unlabelled:
            return (self.rate, self.rate) if self.labelled else (0.0, 1.0)
        size = self.labelled * (self.cases - 1) / unlabelled
        step = _CONTINUITY / self.labelled
        low = _wilson_low(self.rate - step, size)
        high = 1 - _wilson_low(1 - self.rate - step, size)
        fewest, most = self.passed, self.passed + unlabelled
        return max(low, fewest / self.cases), min(high, most / self.cases)


class Confusion(NamedTuple):
    """Cases by what the judge said, and whether people agree."""

    true_passes: float
    false_passes: float
    false_fails: float
    true_fails: float

    def agreement(self) -> float | None:
        return _share(self.true_passes + self.true_fails, self.false_passes + self.false_fails)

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
    low, middle, high = (_passes(strata, side) / cases for side in (-1, 0, 1))
    return middle, (low, high)


def estimate(
    strata: Sequence[Stratum], figure: Callable[[Confusion], float | None]
) -> tuple[float | None, Interval | None]:
    """A figure of the table, and the range that it takes over all the plausible tables."""
    sides = [[each for each in strata if each.verdict is verdict] for verdict in (True, False)]
    passed, failed = (sum(each.cases for each in side) for side in sides)

    def at(*parts: float) -> float | None:
        of_passed, of_failed = map(_passes, sides, parts)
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


def _passes(strata: Sequence[Stratum], part: float) -> float:
    """How many cases people would pass, moved by a `part` of the margin: -1 is all the way down."""
    known = [each for each in strata if each.labelled]
    margin = math.hypot(*(each.cases * (each.interval()[part > 0] - each.rate) for each in known))
    unknown = sum(each.cases for each in strata if not each.labelled) / 2  # They may go either way.
    moved = math.fsum(each.passes for each in strata) + part * margin
    moved += math.copysign(unknown, part) if part else 0
    return min(max(moved, 0.0), sum(each.cases for each in strata))


def _wilson_low(rate: float, size: float) -> float:
    if rate <= 0:
        return 0.0
    half = _Z * math.sqrt(size * rate * (1 - rate) + _Z**2 / 4)
    return (size * rate + _Z**2 / 2 - half) / (size + _Z**2)


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
