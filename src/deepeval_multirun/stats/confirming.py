"""Chooses how many failures rule out chance for one check, with an exact bound for the suite.

`rule_for` is given a check's count in the baseline and its share of the false-alarm rate, and
returns the `Confirming` rule that its further outputs are drawn by. `gate/index.py` works out the
share.

**How the false-alarm rate is shared.** Only a case whose true pass rate is middling can pass a
baseline and then fail often by chance. Such a case also tends to have a *split* count in the
baseline, with both passes and failures. So at every true rate, a case may raise a false alarm with
a chance of at most

    alpha * P(its count is split) / (1 + the number of other cases that are split)

For independent cases those chances add up to at most alpha, whatever the rates, since each split
case has an equal part of the whole. A steady suite thus needs less evidence than if every case took
a share, and no case's rule depends on which others are run.

**How a share becomes a rule.** A check is called broken as soon as the p-value of Fisher's exact
test falls to a cutoff. That p-value only ranks the evidence, since it is looked at after every
output. The bound comes from the cutoff, which is the largest whose risk keeps to the share. The
risk counts every order of outputs in which the rule would stop and blame the check.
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

MAX_OUTPUTS = 17
"""Confirming draws the first output and at most sixteen more, each of which may take a process."""

LAST_RESORT_RULE = Confirming(limit=MAX_OUTPUTS, failures_needed=(MAX_OUTPUTS,))
"""Fails a check only if every output fails. It serves where no rule keeps to the check's share."""

_DEEP_BASELINE_OUTPUTS = 10
_MAX_CUTOFF = Fraction(1, 20)
# More of these bring the bound in `_risk_ratio` closer to the true worst case. Any number is valid.
_UNSEEN_TRIALS = 200


def is_split(count: Count) -> bool:
    """Returns whether the count has both passes and failures."""
    return 0 < count.k < count.n


def is_reliable(count: Count) -> bool:
    """Returns whether at least four in five of the trials passed."""
    return 5 * count.k >= 4 * count.n


def passes_to_be_reliable(trials: int) -> int:
    return next(k for k in range(trials + 1) if is_reliable(Count(k, trials)))


@cache
def drop_pvalue(before: Count, after: Count) -> Fraction:
    """Returns the one-sided p-value of Fisher's exact test for a drop, with no rounding error."""
    passes = before.k + after.k
    trials = before.n + after.n
    ways_as_bad = sum(
        comb(passes, k) * comb(trials - passes, after.n - k) for k in range(after.k + 1)
    )
    return Fraction(ways_as_bad, comb(trials, after.n))


@cache
def rule_for(before: Count, share: float) -> Confirming | None:
    """Returns the rule that confirms a failure of a check with the count `before` in the baseline.

    Returns None if the check is not reliable, or if not even `MAX_OUTPUTS` failures in a row would
    keep to its `share` of the false-alarm rate.
    """
    if before.n < 2 or not is_reliable(before):
        return None
    cutoffs = _possible_cutoffs(before.n)
    # The risk grows with the cutoff, so those that keep to the share come first.
    within_share = bisect_right(cutoffs, share, key=partial(_risk_ratio, before.n))
    if within_share == 0:
        return None
    return _rule_at_cutoff(before, cutoffs[within_share - 1])


def _reliable_counts(baseline_size: int) -> list[Count]:
    fewest_passes = passes_to_be_reliable(baseline_size)
    return [Count(k, baseline_size) for k in range(fewest_passes, baseline_size + 1)]


def _candidate_failures(baseline_size: int, passes: int) -> range:
    """Returns the numbers of failures at which a check with so many passes might be called broken.

    There is a minimum, so that not even a small suite is blamed for a short run of bad luck.
    """
    minimum = 3 if baseline_size >= _DEEP_BASELINE_OUTPUTS else 5
    return range(max(minimum, passes + 1), MAX_OUTPUTS - passes + 1)


@cache
def _possible_cutoffs(baseline_size: int) -> list[Fraction]:
    """Returns every p-value at which a check might be called broken, smallest first."""
    pvalues = {
        drop_pvalue(before, Count(passes, passes + failures))
        for before in _reliable_counts(baseline_size)
        for passes in range(MAX_OUTPUTS)
        for failures in _candidate_failures(baseline_size, passes)
    }
    return sorted(pvalue for pvalue in pvalues if pvalue <= _MAX_CUTOFF)


def _rule_at_cutoff(before: Count, cutoff: Fraction) -> Confirming | None:
    """Returns the rule that fails a check once its p-value falls to `cutoff`, if it ever can."""
    failures_needed = []
    for passes in range(MAX_OUTPUTS):
        sufficient = [
            failures
            for failures in _candidate_failures(before.n, passes)
            if drop_pvalue(before, Count(passes, passes + failures)) <= cutoff
        ]
        if not sufficient:
            break
        failures_needed.append(sufficient[0])
    if not failures_needed:
        return None
    return Confirming(limit=MAX_OUTPUTS, failures_needed=tuple(failures_needed))


@cache
def _risk_ratio(baseline_size: int, cutoff: Fraction) -> float:
    """Returns a bound, for all true rates, on P(a false alarm) / P(the baseline's count is split).

    Imagine one long sequence of trials: the baseline's, then the run's, then some that nobody
    looks at. At any true rate, all sequences with the same number of passes are equally likely. So
    for each number of passes, count the sequences that raise an alarm and those whose baseline is
    split. Both chances are sums of those counts with the same weights, and so the largest ratio of
    the counts bounds the ratio of the chances.
    """
    alarm_prefixes: Counter[Count] = Counter()
    for before in _reliable_counts(baseline_size):
        if rule := _rule_at_cutoff(before, cutoff):
            for after, ways in _ways_to_fail(rule).items():
                total = Count(before.k + after.k, before.n + after.n)
                alarm_prefixes[total] += comb(before.n, before.k) * ways

    split_prefixes: Counter[Count] = Counter()
    for k in range(baseline_size + 1):
        if is_split(Count(k, baseline_size)):
            split_prefixes[Count(k, baseline_size)] = comb(baseline_size, k)

    length = baseline_size + MAX_OUTPUTS + _UNSEEN_TRIALS
    alarms_by_passes = _count_sequences(alarm_prefixes, length)
    splits_by_passes = _count_sequences(split_prefixes, length)
    largest_ratio = 0.0
    for alarms, splits in zip(alarms_by_passes, splits_by_passes, strict=True):
        if alarms:
            largest_ratio = max(largest_ratio, alarms / splits if splits else inf)
    return largest_ratio


@cache
def _ways_to_fail(rule: Confirming) -> Counter[Count]:
    """Returns, for each count at which the rule fails, how many sequences of outputs end there."""
    failing: Counter[Count] = Counter()
    undecided_by_passes = Counter({0: 1})
    for trials in range(1, rule.limit + 1):
        # Each sequence goes on with a failure, which keeps its number of passes, or with a pass.
        after_a_pass = Counter({passes + 1: ways for passes, ways in undecided_by_passes.items()})
        undecided_by_passes += after_a_pass
        for passes in list(undecided_by_passes):
            if outcome := rule.verdict(passes, trials):
                ways = undecided_by_passes.pop(passes)
                if outcome is Outcome.FAIL:
                    failing[Count(passes, trials)] = ways
    return failing


def _count_sequences(prefixes: Counter[Count], length: int) -> list[int]:
    """Counts, by their number of passes, the sequences of `length` trials that start with a prefix.

    `prefixes` says how many different prefixes there are with each count.
    """
    shortest = min((prefix.n for prefix in prefixes), default=length)
    by_passes = [0] * shortest
    for trials in range(shortest, length + 1):
        # As in Pascal's triangle, each sequence goes on with a pass or with a failure.
        by_passes = [passed + failed for passed, failed in pairwise([0, *by_passes, 0])]
        if trials <= shortest + MAX_OUTPUTS:  # No prefix is longer.
            by_passes = [ways + prefixes[Count(k, trials)] for k, ways in enumerate(by_passes)]
    return by_passes
