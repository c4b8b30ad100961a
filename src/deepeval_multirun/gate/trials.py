"""Which trials of a pair are independent, and the drops that they show.

Votes are independent only as opinions on one output. Where the output is new, it is the trial.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from deepeval_multirun.gate.entries import Pair
from deepeval_multirun.stats.intervals import two_proportion_pvalue
from deepeval_multirun.stats.regression import Change, Count, case_drops, suite_pvalue
from deepeval_multirun.storage.baseline import Entry

SUITE = "<suite>"


@dataclass(frozen=True)
class Regression:
    id: str
    pvalue: float
    before: Count
    after: Count


@dataclass(frozen=True)
class Weighed:
    change: Change
    """For the test of this case alone."""
    shift: int | None = None
    """Passes gained, for the suite-wide test, where `change` may not be independent of others."""


def exact_regressions(pairs: Sequence[Pair], alpha: float, deterministic: bool) -> list[Regression]:
    """Half of `alpha` looks for a case that dropped, and half for a drop spread over the suite."""
    evidence = [weigh(pair, deterministic) for pair in pairs]
    changes = [each.change for each in evidence]
    if drops := case_drops(changes, alpha / 2):
        return [_regression(pairs[index], changes[index], p) for index, p in drops.items()]
    shifts: Counter[Hashable] = Counter()
    for pair, each in zip(pairs, evidence, strict=True):
        shifts[_source(pair)] += each.shift or 0
    independent = [each.change for each in evidence if each.shift is None]
    if (pvalue := suite_pvalue(independent, shifts.values())) > alpha / 2:
        return []
    before, after = _total(c.before for c in changes), _total(c.after for c in changes)
    return [Regression(SUITE, pvalue, before, after)]


def z_regressions(pairs: Sequence[Pair], alpha: float, deterministic: bool) -> list[Regression]:
    changes = ((pair, weigh(pair, deterministic).change) for pair in pairs)
    return [
        _regression(pair, c, pvalue)
        for pair, c in changes
        if (pvalue := two_proportion_pvalue(c.before.k, c.before.n, c.after.k, c.after.n)) < alpha
    ]


def counts_outputs(pair: Pair, deterministic: bool) -> bool:
    before, after = pair.before, pair.after
    if not (before.outputs and after.outputs):
        return False
    return before.sampled or after.sampled or not (deterministic or before.output == after.output)


def weigh(pair: Pair, deterministic: bool) -> Weighed:
    if counts_outputs(pair, deterministic):
        return _of_outputs(pair.before, pair.after)
    before, after = (Count(e.k, e.n, e.stopped_by) for e in (pair.before, pair.after))
    change = Change(before, after)
    # Replayed votes are mostly the baseline's own. Taken for fresh ones, they would add noise that
    # is not there, and hide a drop elsewhere.
    return Weighed(change, change.shift if pair.series.cached and change.alike else None)


def _of_outputs(before: Entry, after: Entry) -> Weighed:
    # Verdicts under different rules pass at different rates. A first vote is the same under all.
    same_rule = before.votes == after.votes
    old, new = (
        [(each.fingerprint, each.passed if same_rule else each.first) for each in entry.outputs]
        for entry in (before, after)
    )
    # A repeated output was judged once a run. With one verdict for both runs, only the application
    # can move the count, so every repeat is a fair trial of it.
    verdicts = dict(old + new)
    counts = (Count(sum(verdicts[name] for name, _ in side), len(side)) for side in (old, new))
    # As many outputs of each side, so that by chance the shift is as likely up as down.
    gained = sum(now - was for (_, was), (_, now) in zip(old, new, strict=False))
    # It is one trial, but beside the votes on unchanged outputs it weighs as a whole case does.
    weight = 1 if before.sampled or after.sampled else min(before.n, after.n)
    return Weighed(Change(*counts), gained * weight)


def _source(pair: Pair) -> Hashable:
    """What one stroke of bad luck would hit: all the metrics on an answer, in whichever test."""
    record = pair.record
    return record.id if record.samples or not record.case else (record.case, record.output)


def _regression(pair: Pair, change: Change, pvalue: float) -> Regression:
    return Regression(pair.key, pvalue, change.before, change.after)


def _total(counts: Iterable[Count]) -> Count:
    listed = list(counts)
    return Count(sum(count.k for count in listed), sum(count.n for count in listed))
