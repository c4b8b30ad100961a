"""How much failure rules out chance for one case, with an exact bound for the whole suite.

Only a case whose true rate is middling can pass a baseline and then fail often. Such a case also
tends to be *in doubt* in the baseline, with a split count. So a case is allowed the risk

    alpha * P(it is in doubt) / (1 + the other cases that are in doubt)

at every true rate. For independent cases those risks add up to at most alpha, whatever the rates,
since each case in doubt has an equal part of the whole. A steady suite needs less evidence than
if every case took a share, and no case's rule depends on which others are run.

Fisher's p-value only ranks the evidence. The cut on it is the largest whose risk keeps to that
share, and the risk counts every order of outputs in which the rule would stop and blame the case.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from fractions import Fraction
from functools import cache, partial
from itertools import pairwise
from math import comb, inf

from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Confirming, Outcome

MOST_OUTPUTS = 17
"""The first output and sixteen more, each of which may take a process."""
LAST_RESORT = Confirming(limit=MOST_OUTPUTS, failures_needed=(MOST_OUTPUTS,))
"""Names a check only if every output fails. It is for lines that `rule_for` has no rule for."""
_DEEP_BASELINE = 10
_LARGEST_CUT = Fraction(1, 20)
_MORE_TRIALS = 200
"""They bring the bound in `risk` close to the true worst case. It holds for any number."""


def is_split(count: Count) -> bool:
    """Whether a count leaves its case in doubt, by having both passes and failures."""
    return 0 < count.k < count.n


def is_reliable(count: Count) -> bool:
    return 5 * count.k >= 4 * count.n


def passes_to_be_reliable(trials: int) -> int:
    return next(k for k in range(trials + 1) if is_reliable(Count(k, trials)))


@cache
def drop_pvalue(before: Count, after: Count) -> Fraction:
    """Fisher's p-value: the chance that so few of all the passes fall after the baseline."""
    passes, trials = before.k + after.k, before.n + after.n
    orders = sum(comb(passes, k) * comb(trials - passes, after.n - k) for k in range(after.k + 1))
    return Fraction(orders, comb(trials, after.n))


@cache
def rule_for(before: Count, share: float) -> Confirming | None:
    """The rule that confirms a failure of a check with this count in the baseline.

    There is none if the check is not reliable, or if not even `MOST_OUTPUTS` failures in a row
    would keep to its share.
    """
    if before.n < 2 or not is_reliable(before):
        return None
    cuts = _possible_cuts(before.n)
    within_share = bisect_right(cuts, share, key=partial(risk, before.n))
    return _rule_at(before, cuts[within_share - 1]) if within_share else None


def _reliable_counts(n: int) -> list[Count]:
    return [Count(k, n) for k in range(passes_to_be_reliable(n), n + 1)]


def _failures_that_may_name(n: int, passes: int) -> range:
    """However small its suite, a check is not blamed for a short run of bad luck."""
    fewest = 3 if n >= _DEEP_BASELINE else 5
    return range(max(fewest, passes + 1), MOST_OUTPUTS - passes + 1)


@cache
def _possible_cuts(n: int) -> list[Fraction]:
    """Every p-value at which a check with `n` outputs in the baseline might be named."""
    pvalues = {
        drop_pvalue(before, Count(passes, passes + failures))
        for before in _reliable_counts(n)
        for passes in range(MOST_OUTPUTS)
        for failures in _failures_that_may_name(n, passes)
    }
    return sorted(each for each in pvalues if each <= _LARGEST_CUT)


def _rule_at(before: Count, cut: Fraction) -> Confirming | None:
    """The rule that names a check as soon as its p-value is at most `cut`."""
    needed = []
    for passes in range(MOST_OUTPUTS):
        enough = [
            failures
            for failures in _failures_that_may_name(before.n, passes)
            if drop_pvalue(before, Count(passes, passes + failures)) <= cut
        ]
        if not enough:
            break
        needed.append(enough[0])
    return Confirming(limit=MOST_OUTPUTS, failures_needed=tuple(needed)) if needed else None


@cache
def risk(n: int, cut: Fraction) -> float:
    """A bound, for all true rates, on P(a false alarm) / P(a baseline of `n` is in doubt).

    Imagine one long row of trials: the baseline's, then the run's, then some that nobody looks at.
    Given its passes, every order is as likely at any rate. So both chances are means of counts of
    orders, and the largest ratio of those counts bounds the ratio of the chances.
    """
    alarms: Counter[Count] = Counter()
    for before in _reliable_counts(n):
        if rule := _rule_at(before, cut):
            for after, orders in _orders_that_fail(rule).items():
                alarms[Count(before.k + after.k, n + after.n)] += comb(n, before.k) * orders
    doubts = Counter({Count(k, n): comb(n, k) for k in range(n + 1) if is_split(Count(k, n))})
    row = n + MOST_OUTPUTS + _MORE_TRIALS
    pairs = zip(_rows_that_start(alarms, row), _rows_that_start(doubts, row), strict=True)
    return max((alarm / doubt if doubt else inf for alarm, doubt in pairs if alarm), default=0.0)


@cache
def _orders_that_fail(rule: Confirming) -> Counter[Count]:
    """For each count at which the rule fails a check, the orders of outputs that end there."""
    failing: Counter[Count] = Counter()
    undecided = Counter({0: 1})
    for trials in range(1, rule.limit + 1):
        after_a_pass = Counter({passes + 1: orders for passes, orders in undecided.items()})
        undecided += after_a_pass
        for passes in list(undecided):
            if outcome := rule.verdict(passes, trials):
                orders = undecided.pop(passes)
                if outcome is Outcome.FAIL:
                    failing[Count(passes, trials)] = orders
    return failing


def _rows_that_start(starts: Counter[Count], length: int) -> list[int]:
    """For each number of passes, the rows of `length` trials that start in one of these ways."""
    shortest = min((start.n for start in starts), default=length)
    rows = [0] * shortest
    for trials in range(shortest, length + 1):
        # As in Pascal's triangle, each row goes on with a pass or with a failure.
        rows = [passed + failed for passed, failed in pairwise([0, *rows, 0])]
        if trials <= shortest + MOST_OUTPUTS:
            rows = [orders + starts[Count(k, trials)] for k, orders in enumerate(rows)]
    return rows
