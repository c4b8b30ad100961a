"""Tests whether a pass rate has dropped since the baseline, for single checks and for a suite.

The test depends on how the counts were drawn, since stopping early biases a rate.

| Counts | One check | The suite |
|---|---|---|
| of a size fixed in advance | Fisher's exact test | the exact Cochran-Mantel-Haenszel test |
| stopped by a rule | each side's exact tail, joined by Fisher's method | a sign-flip test |

`gate/regressions.py` decides what counts as one trial, and then calls these tests.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

from deepeval_multirun.stats import distributions
from deepeval_multirun.stats.distributions import Distribution, chance_of_at_most, convolve
from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.intervals import normal_tail
from deepeval_multirun.stats.rules import AnyRule, Fixed, Outcome, Rule

# Past this the exact sum grows slow, and the normal curve has become as good.
_MAX_EXACT_VARIANCE = 400
# A sum of few terms is quick however large their variance, and is nothing like that curve.
_MAX_EXACT_TERMS = 200
_BISECTIONS = 60


@dataclass(frozen=True)
class Count:
    """A count of `k` passes in `n` trials."""

    k: int
    n: int
    rule: AnyRule | None = None
    """The rule that stopped the drawing, or None if `n` was fixed in advance."""

    @property
    def rate(self) -> float:
        return self.k / self.n


@dataclass(frozen=True)
class CountPair:
    """The counts of one check in the baseline and in this run."""

    before: Count
    after: Count

    @property
    def has_fixed_sizes(self) -> bool:
        return self.before.rule is None and self.after.rule is None

    @property
    def has_same_rule(self) -> bool:
        """Whether stopping biases both rates alike, which the test of the suite requires."""
        return self.before.rule == self.after.rule

    @property
    def is_exchangeable(self) -> bool:
        """Whether both sides were drawn alike, so that chance could as well have swapped them."""
        if self.has_fixed_sizes:
            return self.before.n == self.after.n
        return self.has_same_rule

    @property
    def passes_gained(self) -> int:
        """The change in the rate, as a number of passes at the mean size of the two sides."""
        return round((self.after.rate - self.before.rate) * (self.before.n + self.after.n) / 2)


def significant_drops(pairs: Sequence[CountPair], alpha: float) -> dict[int, float]:
    """Returns the p-value of each pair that dropped significantly, by its index in `pairs`.

    The pairs share `alpha` by Tarone's correction. That is Bonferroni's, except that a pair takes
    no share if it could never be significant, as when every trial passed on both sides.
    """
    smallest_pvalues = sorted(map(_smallest_possible_pvalue, pairs))
    shares = 1
    while shares < len(pairs) and smallest_pvalues[shares] <= alpha / shares:
        shares += 1
    cutoff = alpha / shares
    pvalues = {index: _pvalue(pair, cutoff) for index, pair in enumerate(pairs)}
    return {index: pvalue for index, pvalue in pvalues.items() if pvalue <= cutoff}


def suite_pvalue(pairs: Sequence[CountPair], group_gains: Iterable[int] = ()) -> float:
    """Returns the chance of so few passes in the whole suite, if no check changed.

    Pairs whose sides were stopped by different rules are left out. Each of `group_gains` is the
    passes gained by a further group of correlated trials. Of such a gain we know only that by
    chance it is as likely to be positive as negative.
    """
    strata = [_stratum(pair) for pair in pairs if pair.has_same_rule]
    strata += [_sign_flip_stratum(gain) for gain in group_gains if gain]
    observed = sum(stratum.observed for stratum in strata)
    nulls = [stratum.null for stratum in strata]

    terms = sum(len(null) for null in nulls if len(null) > 1)
    variance = sum(map(distributions.variance, nulls))
    if variance <= _MAX_EXACT_VARIANCE or terms <= _MAX_EXACT_TERMS:
        return chance_of_at_most(reduce(convolve, nulls, {0: 1.0}), observed)

    expected = sum(map(distributions.mean, nulls))
    # The continuity correction is half the distance between two possible totals.
    spacing = math.gcd(*(value - min(null) for null in nulls for value in null))
    return normal_tail((expected - observed - spacing / 2) / math.sqrt(variance))


class _Stratum(NamedTuple):
    """One independent term of the suite's test statistic, which is low for a drop."""

    observed: int
    null: Distribution
    """Its distribution if nothing changed."""


def _stratum(pair: CountPair) -> _Stratum:
    if pair.has_fixed_sizes:
        return _Stratum(pair.after.k, _fisher_null(pair))
    return _sign_flip_stratum(pair.passes_gained)


def _sign_flip_stratum(gain: int) -> _Stratum:
    """Returns a term that is 0 for a loss and the size of the change for a gain, at even odds."""
    null = {0: 0.5, abs(gain): 0.5} if gain else {0: 1.0}
    return _Stratum(max(gain, 0), null)


@lru_cache(maxsize=4096)
def _fisher_null(pair: CountPair) -> Distribution:
    """Returns the distribution of this run's passes if nothing changed, given both sides' total."""
    before, after = pair.before, pair.after
    return distributions.hypergeometric(before.k + after.k, before.n + after.n, after.n)


def _pvalue(pair: CountPair, cutoff: float) -> float:
    if pair.has_fixed_sizes:
        return chance_of_at_most(_fisher_null(pair), pair.after.k)
    return _stopped_pvalue(pair, cutoff)


def _smallest_possible_pvalue(pair: CountPair) -> float:
    if pair.has_fixed_sizes:
        null = _fisher_null(pair)
        return null[min(null)]
    return _smallest_stopped_pvalue(_rule_of(pair.before), _rule_of(pair.after))


@lru_cache(maxsize=64)
def _smallest_stopped_pvalue(before: Rule, after: Rule) -> float:
    """Returns a lower bound on `_stopped_pvalue`, from all passes followed by all failures."""
    passes = round(forecast(before, rate=1).mean_trials)
    failures = round(forecast(after, rate=0).mean_trials)
    likeliest_rate = passes / (passes + failures)
    return _fishers_method(likeliest_rate**passes * (1 - likeliest_rate) ** failures)


def _stopped_pvalue(pair: CountPair, cutoff: float) -> float:
    """Returns how rare a baseline this good and a run this bad are, at the least favourable rate.

    Fisher's exact test assumes sizes that were fixed in advance, so this follows the stopping
    rules instead, and searches for the shared true rate by branch and bound. The result is an
    upper bound, or 1.0 as soon as it is known to exceed `cutoff`.
    """

    def upper_bound(low: float, high: float) -> float:
        # The first tail rises with the rate and the second falls, so the ends bound all between.
        as_good = _tail_chance(pair.before, high, Outcome.PASS)
        as_bad = _tail_chance(pair.after, low, Outcome.FAIL)
        return _fishers_method(as_good * as_bad)

    # Each range of rates is (-bound, low, high), so that the heap gives the largest bound first.
    ranges = [(-1.0, 0.0, 1.0)]
    for _ in range(_BISECTIONS):
        _, low, high = heapq.heappop(ranges)
        middle = (low + high) / 2
        if upper_bound(middle, middle) > cutoff:
            return 1.0
        heapq.heappush(ranges, (-upper_bound(low, middle), low, middle))
        heapq.heappush(ranges, (-upper_bound(middle, high), middle, high))
    negated_bound, _, _ = ranges[0]
    return -negated_bound


@lru_cache(maxsize=65536)
def _tail_chance(count: Count, rate: float, side: Outcome) -> float:
    """Returns the chance of an ending at least as far to `side` as this count, at a true `rate`.

    Such an ending is decided that way in fewer trials, or has as extreme a count after `count.n`.
    """
    endings = forecast(_rule_of(count), rate, horizon=count.n)
    if side is Outcome.PASS:
        as_extreme = [chance for k, chance in endings.undecided.items() if k >= count.k]
    else:
        as_extreme = [chance for k, chance in endings.undecided.items() if k <= count.k]
    return endings.chances[side] + sum(as_extreme)


def _rule_of(count: Count) -> Rule:
    """Returns the rule that stopped the count, or else one that takes just its number of trials."""
    return count.rule or Fixed(limit=count.n, needed=1)


def _fishers_method(product: float) -> float:
    """Returns the combined p-value of two independent tests, from the product of their p-values."""
    return min(1.0, product * (1 - math.log(product))) if product > 0 else 0.0
