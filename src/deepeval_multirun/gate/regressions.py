"""The plain gate, which tests each check's counts against the baseline's without drawing more.

The tests are in `stats/regression.py`. This file decides what counts as one independent trial for
them. Votes are independent only as opinions on one output. So if the output is the baseline's, each
vote is a trial, and if it is new, all its votes together are one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deepeval_multirun.analysis.pairing import EntryPair
from deepeval_multirun.stats.intervals import two_proportion_pvalue
from deepeval_multirun.stats.regression import Count, CountPair, significant_drops, suite_pvalue
from deepeval_multirun.storage.entry import BaselineEntry

SUITE_ID = "<suite>"
"""The id of a regression that is spread over the whole suite."""


@dataclass(frozen=True)
class Regression:
    """A drop in the pass rate of one check, or of the whole suite, that is too large for chance."""

    id: str
    """The check's key in this run, or `SUITE_ID`. It is the case's id if no check is known."""
    pvalue: float
    before: Count
    after: Count
    unit: str | None = None
    """What `before` and `after` count, such as "outputs"."""


class _Evidence(NamedTuple):
    """What one check contributes to the tests."""

    counts: CountPair
    """Its independent trials on each side, for the test of this check alone."""
    correlated_gain: int | None
    """The passes that it gained, if its trials may not be independent of other checks' trials.

    The test of the suite then uses this in place of `counts`.
    """


def exact_regressions(
    pairs: Sequence[EntryPair], alpha: float, deterministic: bool
) -> list[Regression]:
    """Returns the checks that dropped or, if there are none, any drop of the whole suite.

    Each of the two tests has half of `alpha`.
    """
    all_counts = [_evidence(before, after, deterministic).counts for before, after in pairs]
    regressions = []
    for index, pvalue in significant_drops(all_counts, alpha / 2).items():
        _, after = pairs[index]
        counts = all_counts[index]
        regressions.append(Regression(after.key, pvalue, counts.before, counts.after))
    return regressions or suite_regressions(pairs, alpha / 2, None, deterministic)


def z_regressions(
    pairs: Sequence[EntryPair], alpha: float, deterministic: bool
) -> list[Regression]:
    """Returns the checks that dropped by a z-test, in which each has the whole of `alpha`."""
    regressions = []
    for before, after in pairs:
        counts = _evidence(before, after, deterministic).counts
        old, new = counts.before, counts.after
        pvalue = two_proportion_pvalue(old.k, old.n, new.k, new.n)
        if pvalue < alpha:
            regressions.append(Regression(after.key, pvalue, old, new))
    return regressions


def suite_regressions(
    pairs: Sequence[EntryPair], alpha: float, unit: str | None, deterministic: bool = False
) -> list[Regression]:
    """Returns one regression if the suite as a whole has dropped, and otherwise none."""
    independent_counts = []
    gains_by_group: Counter[int | None] = Counter()
    for before, after in pairs:
        evidence = _evidence(before, after, deterministic)
        if evidence.correlated_gain is None:
            independent_counts.append(evidence.counts)
        gains_by_group[after.correlation_group] += evidence.correlated_gain or 0
    pvalue = suite_pvalue(independent_counts, gains_by_group.values())
    if pvalue > alpha:
        return []
    # These are the counts that the cases show, so that a reader can add them up.
    total_before = _total([before for before, _ in pairs])
    total_after = _total([after for _, after in pairs])
    if not unit:
        unit = " and ".join(sorted({_unit_of(after) for _, after in pairs}))
    return [Regression(SUITE_ID, pvalue, total_before, total_after, unit)]


def _total(entries: Sequence[BaselineEntry]) -> Count:
    return Count(sum(entry.k for entry in entries), sum(entry.n for entry in entries))


def _unit_of(entry: BaselineEntry) -> str:
    if entry.sampled:
        return "outputs"
    return "votes" if entry.metric else "trials"


def is_new_output(before: BaselineEntry, after: BaselineEntry, deterministic: bool) -> bool:
    """Returns whether the two sides judged different outputs, which may differ by chance."""
    if not before.outputs or not after.outputs:
        return False
    if before.sampled or after.sampled:
        return True
    return not deterministic and before.output != after.output


def _evidence(before: BaselineEntry, after: BaselineEntry, deterministic: bool) -> _Evidence:
    if is_new_output(before, after, deterministic):
        return _evidence_from_outputs(before, after)
    counts = CountPair(
        Count(before.k, before.n, before.stopped_by), Count(after.k, after.n, after.stopped_by)
    )
    # Cached votes are mostly the baseline's own. Taken for fresh ones, they would add noise that
    # is not there, and hide a drop elsewhere.
    if after.replayed and counts.is_exchangeable:
        return _Evidence(counts, counts.passes_gained)
    return _Evidence(counts, None)


def _evidence_from_outputs(before: BaselineEntry, after: BaselineEntry) -> _Evidence:
    """Returns the evidence of a check in which each output is one trial."""
    # Verdicts under different rules pass at different rates. A first vote is the same under all.
    has_same_rule = before.votes == after.votes
    old_passes = [output.passed if has_same_rule else output.first for output in before.outputs]
    new_passes = [output.passed if has_same_rule else output.first for output in after.outputs]

    # It takes as many outputs of each side, so that by chance a gain is as likely as a loss.
    size = min(len(old_passes), len(new_passes))
    gain = sum(new_passes[:size]) - sum(old_passes[:size])
    if not before.sampled and not after.sampled:
        # It is one trial, but beside the votes on unchanged outputs it weighs as a whole case does.
        gain *= min(before.n, after.n)

    if any(entry.sampled and not entry.drawn for entry in (before, after)):
        # Before version 4, a repeated output was judged once a run. With one verdict for both
        # runs, only the application can move the count, so every repeat is a fair trial of it.
        fingerprints = [output.fingerprint for output in (*before.outputs, *after.outputs)]
        latest_verdict = dict(zip(fingerprints, old_passes + new_passes, strict=True))
        old_passes = [latest_verdict[output.fingerprint] for output in before.outputs]
        new_passes = [latest_verdict[output.fingerprint] for output in after.outputs]
    counts = CountPair(
        Count(sum(old_passes), len(old_passes)), Count(sum(new_passes), len(new_passes))
    )
    return _Evidence(counts, gain)
