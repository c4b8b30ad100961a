"""One check over many runs, and whether its failures are a break or only chance.

The latest spell of failures decides. It is a break if it is unlike the check's earlier failures,
and a failure that the judge was in doubt about is never held against a clearer one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Literal, NamedTuple

from deepeval_multirun.analysis.levels import voted_series
from deepeval_multirun.records import Record, Series, Standing
from deepeval_multirun.stats.rules import Confirming, Outcome
from deepeval_multirun.storage.entry import Entry

Cause = Literal["judge", "output", "setup", "unknown"]
Course = Literal["broke", "flaky", "failing", "mended"]


class Strength(IntEnum):
    """How surely a failure is the application's, and not the judge's."""

    WAVERED = 1
    """The judge has also passed this very output."""
    CLOSE = 2
    """The votes on this output were split, with low confidence."""
    CLEAR = 3


class Seen(NamedTuple):
    """One check's verdict in one run. No votes are kept, so that many runs fit in memory."""

    identity: Entry
    metric: str
    question: str
    retried: bool
    """It failed at first, and passed when confirming drew further outputs."""
    confirmed: bool
    """Confirming found it broken."""
    known: bool
    """The baseline knew it to fail."""
    close: tuple[str | None, ...]
    """The fingerprints of the outputs on which the votes were split, with low confidence."""

    run: int = 0
    """The run's index, once the runs are in order."""

    @classmethod
    def of(cls, record: Record, series: Series) -> Seen:
        standing = _own_standing(record, series)
        return cls(
            identity=Entry.of(record, series),
            metric=series.label,
            question=(record.input or "")[:200],
            retried=standing == "FLAKY",
            confirmed=standing == "BROKEN",
            known=standing == "KNOWN",
            close=tuple(
                output.fingerprint
                for output in record.voted_outputs
                if any(
                    votes.split and not votes.confident for votes in voted_series(output, series)
                )
            ),
        )

    @property
    def passed(self) -> bool:
        return self.identity.verdict is Outcome.PASS

    @property
    def outputs(self) -> set[str]:
        """The fingerprints of its outputs. Drawing one again does not make it another."""
        return {output.fingerprint for output in self.identity.outputs}

    @property
    def setup(self) -> Hashable:
        """All that the verdict depends on, apart from the output and the judge's luck."""
        check = self.identity
        return check.judge, check.setup, check.threshold, check.votes


def _own_standing(record: Record, series: Series) -> Standing | None:
    """A case stands as its worst metric does, so each of the others is read from its outputs."""
    if len(record.series) == 1 or record.standing not in ("FLAKY", "KNOWN", "BROKEN"):
        return record.standing
    rule, k, n = series.rule, series.k, series.n
    if series.outcome is Outcome.PASS:
        return "FLAKY" if record.counts_outputs and k < n else "PASSED"
    if isinstance(rule, Confirming):  # It is left undecided if another metric breaks first.
        return "BROKEN" if rule.verdict(k, n) is Outcome.FAIL else None
    # A known failure is judged on one output. Before version 4, a break had no rule of its own.
    return record.standing if n > 1 or record.standing == "KNOWN" else None


@dataclass(frozen=True)
class Spell:
    """Runs in a row in which a check failed."""

    runs: Sequence[Seen]
    doubtful: Sequence[Seen]
    """The failures just before them, which were weaker."""
    cause: Cause
    """What had changed in its first run."""
    confirmed: bool
    is_break: bool
    may_be_chance: bool
    """It is a single failure, with nothing to tell a break from an application's slip."""


class Track:
    """One metric on one case, in each run that gave it a verdict."""

    def __init__(self, seen: Sequence[Seen]) -> None:
        self.seen, self.last = seen, seen[-1]
        self.passes = sum(each.passed for each in seen)
        self.retried = sum(each.retried for each in seen)
        self.flips = Counter[Cause](
            cause(before, after)
            for before, after in pairwise(seen)
            if before.passed != after.passed
        )
        self.spell = _latest_spell(seen)
        self.passes_since = [
            each for each in seen if self.spell and each.run > self.spell.runs[-1].run
        ]

    @property
    def course(self) -> Course:
        if not self.passes:
            return "failing"
        if not (self.spell and self.spell.is_break):
            return "flaky"
        if not self.last.passed:
            return "broke"
        return "flaky" if any(each.retried for each in self.passes_since) else "mended"

    @property
    def weight(self) -> int:
        """The number of runs that bear out its course."""
        if self.course == "flaky" or not self.spell:
            return self.flips.total() + self.retried
        return len(self.passes_since or self.spell.runs)


def cause(before: Seen, after: Seen) -> Cause:
    """What differs between two runs of a check."""
    if not (before.outputs and after.outputs):
        return "unknown"
    if before.setup != after.setup:
        return "setup"
    return "judge" if before.outputs == after.outputs else "output"


def _latest_spell(seen: Sequence[Seen]) -> Spell | None:
    """The last failures in a row, from the first of the strongest among them."""
    failed = [at for at, each in enumerate(seen) if not each.passed]
    if not failed:
        return None
    first, end = failed[-1], failed[-1] + 1
    while first and not seen[first - 1].passed:
        first -= 1

    strengths = _strengths(seen)
    strongest = max(strengths[at] for at in range(first, end))
    start = next(at for at in range(first, end) if strengths[at] == strongest)
    earlier, runs = seen[:start], seen[start:end]

    like_it = sum(at < start and strength >= strongest for at, strength in strengths.items())
    if strongest is Strength.WAVERED or (first and runs[0].known):
        like_it = max(like_it, 1)  # It is known to go either way, even if no earlier run shows it.
    confirmed = any(each.confirmed for each in seen[first:end])
    is_plain = confirmed or (strongest > Strength.WAVERED and _left_steady_output(earlier, runs[0]))
    changed = cause(earlier[-1], runs[0]) if earlier else "unknown"
    return Spell(
        runs=runs,
        doubtful=seen[first:start],
        cause=changed,
        confirmed=confirmed,
        is_break=is_plain or len(runs) > 2 * like_it,
        may_be_chance=len(runs) == 1 and not is_plain and changed != "setup",
    )


def _strengths(seen: Sequence[Seen]) -> dict[int, Strength]:
    """That of each run that failed or was retried, by its place in `seen`.

    An output is weighed by what every run made of it, and a run by its worst output.
    """
    passed, clearly_failed = set[Hashable](), set[Hashable]()
    for each in seen:
        for output in each.identity.outputs:
            if output.passed:
                passed.add((each.setup, output.fingerprint))
            elif output.fingerprint not in each.close:
                clearly_failed.add((each.setup, output.fingerprint))

    def of_output(output: Hashable) -> Strength:
        if output in passed:
            return Strength.WAVERED
        return Strength.CLEAR if output in clearly_failed else Strength.CLOSE

    def of_run(run: Seen) -> Strength:
        failed = ((run.setup, each.fingerprint) for each in run.identity.outputs if not each.passed)
        return max(map(of_output, failed), default=Strength.CLEAR)

    return {at: of_run(each) for at, each in enumerate(seen) if each.retried or not each.passed}


def _left_steady_output(earlier: Sequence[Seen], now: Seen) -> bool:
    """Whether the application had been repeating itself, and now gave what it never had before."""
    is_steady = len(earlier) >= 2 and cause(earlier[-2], earlier[-1]) == "judge"
    given_before = {output for each in earlier for output in each.outputs}
    failed = {output.fingerprint for output in now.identity.outputs if not output.passed}
    return is_steady and bool(failed - given_before)
