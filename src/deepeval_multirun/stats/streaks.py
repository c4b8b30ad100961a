"""How much failure rules out chance for one case, with an exact bound for the whole suite.

Only a case whose true rate is middling can pass a baseline and then keep failing. Such a case also
tends to be *in doubt* in the baseline, with a split count. So a case is allowed the risk

    alpha * P(it is in doubt) / (1 + the other cases that are in doubt)

at every true rate. For independent cases those risks add up to at most alpha, whatever the rates,
since each case in doubt has an equal part of the whole. A steady suite needs less evidence than
if every case took a share, and no case's rule depends on which others are run.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import comb, inf

from deepeval_multirun.stats.regression import Count

SHORTEST, LONGEST = 5, 50
"""The failures in a row that may be asked of a case which never failed in the baseline."""
_MORE_TRIALS = 200

Way = tuple[int, int, int]
"""In how many orders a false alarm can have these passes and these failures."""


def is_split(count: Count) -> bool:
    """Whether a count leaves its case in doubt, by having both passes and failures."""
    return 0 < count.k < count.n


def is_reliable(count: Count) -> bool:
    return 5 * count.k >= 4 * count.n


def passes_to_be_reliable(trials: int) -> int:
    return next(k for k in range(trials + 1) if is_reliable(Count(k, trials)))


def streak_pvalue(before: Count, failures: int) -> Fraction:
    """Fisher's: the chance that all the passes fall in the baseline."""
    return Fraction(comb(before.n, before.k), comb(before.n + failures, before.k))


@cache
def failures_needed(before: Count, share: float) -> int | None:
    """None if the case is not reliable, or its baseline is too small for any streak to do."""
    if before.n < 2 or not is_reliable(before):
        return None
    enough = (s for s in range(SHORTEST, LONGEST + 1) if streak_risk(before.n, s) <= share)
    return _as_rare(before, shortest) if (shortest := next(enough, None)) else None


@cache
def streak_risk(n: int, shortest: int) -> float:
    """Of asking `shortest` failures after `n` of `n`, and as rare a streak after fewer."""
    counts = filter(is_reliable, (Count(k, n) for k in range(n + 1)))
    return _risk([(comb(n, c.k), c.k, n - c.k + _as_rare(c, shortest)) for c in counts], n)


def _as_rare(before: Count, shortest: int) -> int:
    rarity, failures = streak_pvalue(Count(before.n, before.n), shortest), shortest
    while streak_pvalue(before, failures) > rarity:
        failures += 1
    return failures


def _risk(ways: Sequence[Way], n: int) -> float:
    """A bound, for all true rates, on P(a false alarm) / P(`n` trials are in doubt).

    Imagine one long row of trials. Given its passes, every order is as likely at any rate, so both
    chances are counts of orders, and the largest of their ratios bounds the ratio of their means.
    """
    row = max(passes + failures for _, passes, failures in ways) + _MORE_TRIALS
    clear = [(comb(n, k), k, n - k) for k in range(n + 1) if not is_split(Count(k, n))]

    def orders(starts: Sequence[Way], total: int) -> int:
        return sum(c * comb(row - a - b, total - a) for c, a, b in starts if c and total >= a)

    ratios = ((orders(ways, t), comb(row, t) - orders(clear, t)) for t in range(row + 1))
    return max(
        (alarms / doubts if doubts else inf for alarms, doubts in ratios if alarms), default=0
    )
