"""Which trials of a pair are independent, and the drops that they show.

Votes are independent only as opinions on one output. Where the output is new, it is the trial.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.stats.intervals import two_proportion_pvalue
from deepeval_multirun.stats.regression import Change, Count, case_drops, suite_pvalue
from deepeval_multirun.storage.entry import Entry

SUITE = "<suite>"


@dataclass(frozen=True)
class Regression:
    id: str
    pvalue: float
    before: Count
    after: Count
    unit: str | None = None
    """What those count."""


def exact_regressions(pairs: Sequence[Pair], alpha: float, deterministic: bool) -> list[Regression]:
    """Half of `alpha` looks for a case that dropped, and half for a drop spread over the suite."""
    changes = [weigh(*pair, deterministic)[0] for pair in pairs]
    drops = case_drops(changes, alpha / 2)
    named = [_regression(pairs[index][1].key, changes[index], p) for index, p in drops.items()]
    return named or suite_regressions(pairs, alpha / 2, None, deterministic)


def suite_regressions(
    pairs: Sequence[Pair], alpha: float, unit: str | None, deterministic: bool = False
) -> list[Regression]:
    weighed = [weigh(*pair, deterministic) for pair in pairs]
    shifts: Counter[int | None] = Counter()
    for (_, after), (_, shift) in zip(pairs, weighed, strict=True):
        shifts[after.luck] += shift or 0
    pvalue = suite_pvalue([change for change, shift in weighed if shift is None], shifts.values())
    if pvalue > alpha:
        return []
    # The counts that the cases show, so that a reader can add them up.
    sides = zip(*pairs, strict=True)
    was, now = (Count(sum(e.k for e in side), sum(e.n for e in side)) for side in sides)
    units = {"outputs" if e.sampled else "votes" if e.metric else "trials" for _, e in pairs}
    return [Regression(SUITE, pvalue, was, now, unit or " and ".join(sorted(units)))]


def z_regressions(pairs: Sequence[Pair], alpha: float, deterministic: bool) -> list[Regression]:
    changes = ((after.key, weigh(before, after, deterministic)[0]) for before, after in pairs)
    return [
        _regression(key, c, pvalue)
        for key, c in changes
        if (pvalue := two_proportion_pvalue(c.before.k, c.before.n, c.after.k, c.after.n)) < alpha
    ]


def is_new_output(before: Entry, after: Entry, deterministic: bool) -> bool:
    if not (before.outputs and after.outputs):
        return False
    return before.sampled or after.sampled or not (deterministic or before.output == after.output)


def weigh(before: Entry, after: Entry, deterministic: bool) -> tuple[Change, int | None]:
    """The counts for the test of this case alone.

    Where those may not be independent of other cases', also the passes gained, for the suite's.
    """
    if is_new_output(before, after, deterministic):
        return _of_outputs(before, after)
    change = Change(*(Count(each.k, each.n, each.stopped_by) for each in (before, after)))
    # Replayed votes are mostly the baseline's own. Taken for fresh ones, they would add noise that
    # is not there, and hide a drop elsewhere.
    return change, change.shift if after.replayed and change.alike else None


def _of_outputs(before: Entry, after: Entry) -> tuple[Change, int]:
    # Verdicts under different rules pass at different rates. A first vote is the same under all.
    same_rule = before.votes == after.votes
    old, new = (
        [(each.fingerprint, each.passed if same_rule else each.first) for each in entry.outputs]
        for entry in (before, after)
    )
    counts = [Count(sum(passed for _, passed in side), len(side)) for side in (old, new)]
    if any(each.sampled and not each.drawn for each in (before, after)):
        # Before version 4, a repeated output was judged once a run. With one verdict for both
        # runs, only the application can move the count, so every repeat is a fair trial of it.
        verdicts = dict(old + new)
        counts = [Count(sum(verdicts[name] for name, _ in side), len(side)) for side in (old, new)]
    # As many outputs of each side, so that by chance the shift is as likely up as down.
    gained = sum(now - was for (_, was), (_, now) in zip(old, new, strict=False))
    # It is one trial, but beside the votes on unchanged outputs it weighs as a whole case does.
    weight = 1 if before.sampled or after.sampled else min(before.n, after.n)
    return Change(*counts), gained * weight


def _regression(id: str, change: Change, pvalue: float) -> Regression:
    return Regression(id, pvalue, change.before, change.after)
