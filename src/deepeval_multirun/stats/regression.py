"""Did a pass rate drop? Tests of one case and of a suite, true to how each count was drawn."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

from deepeval_multirun.stats import distributions as dist
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.intervals import normal_tail
from deepeval_multirun.stats.rules import AnyRule, Fixed, Outcome, Rule

# Past this the exact sum grows slow, and the normal curve has become as good.
_EXACT_VARIANCE = 400
# A sum of few coin tosses is quick however large their stakes, and is nothing like that curve.
_EXACT_TERMS = 200
_BISECTIONS = 60


@dataclass(frozen=True)
class Count:
    k: int
    n: int
    rule: AnyRule | None = None
    """The rule that stopped the drawing; None if `n` was fixed in advance."""

    @property
    def rate(self) -> float:
        return self.k / self.n


@dataclass(frozen=True)
class Change:
    before: Count
    after: Count

    @property
    def fixed_size(self) -> bool:
        return self.before.rule is None and self.after.rule is None

    @property
    def poolable(self) -> bool:
        """Whether the suite-wide test can use it: stopping biases a rate, but both sides alike."""
        return self.before.rule == self.after.rule

    @property
    def alike(self) -> bool:
        """Both sides were drawn in one way, so they could as well have come in the other order."""
        return self.poolable and (not self.fixed_size or self.before.n == self.after.n)

    @property
    def shift(self) -> int:
        """Passes gained, at the mean size of the two sides."""
        return round((self.after.rate - self.before.rate) * (self.before.n + self.after.n) / 2)


def case_drops(changes: Sequence[Change], alpha: float) -> dict[int, float]:
    """The p-value, by index, of each case that dropped, with `alpha` shared among all.

    Tarone's correction: a case that could never reach the cut, such as one that passed every
    trial on both sides, takes no share.
    """
    floors = sorted(map(_smallest_pvalue, changes))
    shares = 1
    while shares < len(floors) and floors[shares] <= alpha / shares:
        shares += 1
    cut = alpha / shares
    pvalues = {index: _pvalue(change, cut) for index, change in enumerate(changes)}
    return {index: pvalue for index, pvalue in pvalues.items() if pvalue <= cut}


def suite_pvalue(changes: Sequence[Change], shifts: Iterable[int] = ()) -> float:
    """The chance of so few passes in all, if no case changed.

    Each of `shifts` is the passes gained by a further group of trials, of which we know only that
    by chance it is as likely up as down.
    """
    strata = [_stratum(change) for change in changes if change.poolable]
    strata += [_sign_flip(shift) for shift in shifts if shift]
    observed = sum(value for value, _ in strata)
    nulls = [null for _, null in strata]
    terms = sum(len(null) for null in nulls if len(null) > 1)
    variance = sum(map(dist.variance, nulls))
    if variance <= _EXACT_VARIANCE or terms <= _EXACT_TERMS:
        return dist.at_most(reduce(dist.add, nulls, {0: 1.0}), observed)
    step = math.gcd(*(value - min(null) for null in nulls for value in null))
    return normal_tail((sum(map(dist.mean, nulls)) - observed - step / 2) / math.sqrt(variance))


def _stratum(change: Change) -> tuple[int, dist.Chances]:
    """A case's score, low for a drop, and how chance alone would distribute it."""
    return (change.after.k, _fisher_null(change)) if change.fixed_size else _sign_flip(change.shift)


def _sign_flip(shift: int) -> tuple[int, dist.Chances]:
    return max(shift, 0), ({0: 0.5, abs(shift): 0.5} if shift else {0: 1.0})


@lru_cache(maxsize=4096)
def _fisher_null(change: Change) -> dist.Chances:
    before, after = change.before, change.after
    return dist.hypergeometric(before.k + after.k, before.n + after.n, after.n)


def fisher_pvalue(change: Change) -> float:
    return dist.at_most(_fisher_null(change), change.after.k)


def _pvalue(change: Change, cut: float) -> float:
    if change.fixed_size:
        return fisher_pvalue(change)
    return _stopped_pvalue(change, cut)


def _smallest_pvalue(change: Change) -> float:
    if change.fixed_size:
        null = _fisher_null(change)
        return null[min(null)]
    best, worst = _rule(change.before), _rule(change.after)
    return _extreme_pvalue(best, worst)


@lru_cache(maxsize=64)
def _extreme_pvalue(before: Rule, after: Rule) -> float:
    """A floor under `_stopped_pvalue`: all passes, then all failures, at some one true rate."""
    passes, failures = (round(forecast(*pair).mean_trials) for pair in ((before, 1), (after, 0)))
    rate = passes / (passes + failures)
    return _combined(rate**passes * (1 - rate) ** failures)


def _stopped_pvalue(change: Change, cut: float) -> float:
    """How rare a baseline this good and a run this bad are, at the likeliest shared true rate.

    Fisher's exact test assumes sizes fixed in advance; this follows the rules instead. One tail
    rises with the rate and the other falls, so the ends of a stretch of rates bound all of it.
    The answer is such a bound, or 1.0 as soon as it is known to exceed `cut`.
    """

    def bound(low: float, high: float) -> float:
        good = _tail(change.before, high, Outcome.PASS)
        return _combined(good * _tail(change.after, low, Outcome.FAIL))

    stretches = [(-1.0, 0.0, 1.0)]
    for _ in range(_BISECTIONS):
        _, low, high = heapq.heappop(stretches)
        middle = (low + high) / 2
        if bound(middle, middle) > cut:
            return 1.0
        for part in ((low, middle), (middle, high)):
            heapq.heappush(stretches, (-bound(*part), *part))
    return -stretches[0][0]


@lru_cache(maxsize=65536)
def _tail(count: Count, rate: float, side: Outcome) -> float:
    """The chance of an ending at least this far to one side: decided sooner, or a further count."""
    sooner = forecast(_rule(count), rate, horizon=count.n)
    sign = 1 if side is Outcome.PASS else -1
    further = (chance for k, chance in sooner.undecided.items() if sign * (k - count.k) >= 0)
    return sooner.chances[side] + sum(further)


def _rule(count: Count) -> Rule:
    return count.rule or Fixed(limit=count.n, needed=1)


def _combined(product: float) -> float:
    """Fisher's method: the p-value of the product of two independent p-values."""
    return min(1.0, product * (1 - math.log(product))) if product > 0 else 0.0
