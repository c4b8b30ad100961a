"""Decides whether one check broke, is flaky, always failed or was mended, from its many runs.

The check's latest streak of failures decides. That streak is a break if it is unlike the check's
earlier failures. A failure that the judge was in doubt about is never held against a clearer one.
`history.py` gathers each check's runs, and `reports/history.py` puts the result into words.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Literal, NamedTuple

from deepeval_multirun.analysis.evidence import votes_per_output
from deepeval_multirun.records import Record, Series, Standing
from deepeval_multirun.stats.rules import Confirming, Outcome
from deepeval_multirun.storage.entry import BaselineEntry

Cause = Literal["judge", "output", "setup", "unknown"]
"""What explains a different verdict in two runs. "judge" means that nothing else differs."""
Category = Literal["broke", "flaky", "failing", "mended"]

_MAX_QUESTION_LENGTH = 200


class FailureStrength(IntEnum):
    """How surely a failure is the application's, and not the judge's."""

    WAVERED = 1
    """The judge has also passed this very output."""
    CLOSE = 2
    """The votes on this output were split, with low confidence."""
    CLEAR = 3


class CheckResult(NamedTuple):
    """One check's verdict in one run. No votes are kept, so that many runs fit in memory."""

    entry: BaselineEntry
    metric: str
    """The name that reports show for the metric."""
    question: str
    """The start of the case's input."""
    passed_on_retry: bool
    """Whether it failed at first, and passed when confirming drew further outputs."""
    confirmed_broken: bool
    known_to_fail: bool
    """Whether the baseline already knew it to fail."""
    close_outputs: tuple[str | None, ...]
    """The fingerprints of the outputs on which the votes were split, with low confidence."""
    run_index: int = 0
    """The run's place in the history. It is set once the runs are in order."""

    @classmethod
    def from_record(cls, record: Record, series: Series) -> CheckResult:
        standing = _standing_of_check(record, series)
        close_outputs = tuple(
            output.fingerprint
            for output in record.voted_outputs
            if any(
                votes.split and not votes.confident for votes in votes_per_output(output, series)
            )
        )
        return cls(
            entry=BaselineEntry.from_record(record, series),
            metric=series.label,
            question=(record.input or "")[:_MAX_QUESTION_LENGTH],
            passed_on_retry=standing == "FLAKY",
            confirmed_broken=standing == "BROKEN",
            known_to_fail=standing == "KNOWN",
            close_outputs=close_outputs,
        )

    @property
    def passed(self) -> bool:
        return self.entry.verdict is Outcome.PASS

    @property
    def run_number(self) -> int:
        """The run's number in reports, which count from 1."""
        return self.run_index + 1

    @property
    def outputs(self) -> set[str]:
        """The fingerprints of its distinct outputs."""
        return {output.fingerprint for output in self.entry.outputs}

    @property
    def failed_outputs(self) -> set[str]:
        return {output.fingerprint for output in self.entry.outputs if not output.passed}

    @property
    def setup(self) -> Hashable:
        """All that the verdict depends on, apart from the output and the judge's luck."""
        entry = self.entry
        return entry.judge, entry.setup, entry.threshold, entry.votes


def _standing_of_check(record: Record, series: Series) -> Standing | None:
    """Returns the standing of one metric of a case.

    A record has only the standing of its worst metric. Where it has several metrics, each one's
    standing is worked out from its counts.
    """
    if len(record.series) == 1 or record.standing not in ("FLAKY", "KNOWN", "BROKEN"):
        return record.standing
    if series.outcome is Outcome.PASS:
        some_output_failed = record.counts_outputs and series.k < series.n
        return "FLAKY" if some_output_failed else "PASSED"
    if isinstance(series.rule, Confirming):  # It is left undecided if another metric breaks first.
        return "BROKEN" if series.rule.verdict(series.k, series.n) is Outcome.FAIL else None
    # A known failure is judged on one output. Before version 4, a break had no rule of its own.
    return record.standing if series.n > 1 or record.standing == "KNOWN" else None


@dataclass(frozen=True)
class FailureStreak:
    """Runs in a row in which a check failed, from the first of the strongest failures in them."""

    failures: Sequence[CheckResult]
    weaker_failures: Sequence[CheckResult]
    """The failures directly before those, which the judge was more in doubt about."""
    cause: Cause
    """What had changed in its first run."""
    confirmed_broken: bool
    is_break: bool
    """Whether it is a real break, and not more of the check's usual flakiness."""
    may_be_chance: bool
    """Whether it is a single failure, with nothing to tell a break from an application's slip."""


class CheckHistory:
    """One check's results in all the runs that gave it a verdict, oldest first."""

    def __init__(self, results: Sequence[CheckResult]) -> None:
        self.results = results
        self.last = results[-1]
        self.passes = sum(result.passed for result in results)
        self.passes_on_retry = sum(result.passed_on_retry for result in results)
        self.flips = Counter[Cause](
            cause_of_change(before, after)
            for before, after in pairwise(results)
            if before.passed != after.passed
        )
        """How often the verdict differed from the one before it, by cause."""
        self.streak = _latest_streak(results)
        """The latest streak of failures. None if no run ended in a failure."""
        self.passes_since_streak: list[CheckResult] = []
        if self.streak:
            streak_end = self.streak.failures[-1].run_index
            self.passes_since_streak = [
                result for result in results if result.run_index > streak_end
            ]

    @property
    def category(self) -> Category:
        """The heading under which the history lists the check."""
        if not self.passes:
            return "failing"
        if self.streak is None or not self.streak.is_break:
            return "flaky"
        if not self.last.passed:
            return "broke"
        if any(result.passed_on_retry for result in self.passes_since_streak):
            return "flaky"
        return "mended"

    @property
    def supporting_runs(self) -> int:
        """The number of runs that bear out its category."""
        if self.category == "flaky" or self.streak is None:
            return self.flips.total() + self.passes_on_retry
        return len(self.passes_since_streak or self.streak.failures)


def cause_of_change(before: CheckResult, after: CheckResult) -> Cause:
    """Returns what differs between two runs of a check, and so could explain another verdict."""
    if not (before.outputs and after.outputs):
        return "unknown"
    if before.setup != after.setup:
        return "setup"
    return "judge" if before.outputs == after.outputs else "output"


def _latest_streak(results: Sequence[CheckResult]) -> FailureStreak | None:
    """Finds the last failures in a row, and decides whether they are a break."""
    in_a_row = _last_failures_in_a_row(results)
    if not in_a_row:
        return None
    strengths = _failure_strengths(results)
    strongest = max(strengths[index] for index in in_a_row)
    start = next(index for index in in_a_row if strengths[index] == strongest)
    earlier = results[:start]
    failures = results[start : in_a_row.stop]

    similar_earlier_failures = sum(
        index < start and strength >= strongest for index, strength in strengths.items()
    )
    passed_before = in_a_row.start > 0
    if strongest is FailureStrength.WAVERED or (passed_before and failures[0].known_to_fail):
        # It is known to go either way, even if no earlier run shows it.
        similar_earlier_failures = max(similar_earlier_failures, 1)
    is_unusually_long = len(failures) > 2 * similar_earlier_failures

    confirmed_broken = any(results[index].confirmed_broken for index in in_a_row)
    is_evident_break = confirmed_broken or (
        strongest > FailureStrength.WAVERED and _left_a_steady_output(earlier, failures[0])
    )
    cause = cause_of_change(earlier[-1], failures[0]) if earlier else "unknown"
    return FailureStreak(
        failures=failures,
        weaker_failures=results[in_a_row.start : start],
        cause=cause,
        confirmed_broken=confirmed_broken,
        is_break=is_evident_break or is_unusually_long,
        may_be_chance=len(failures) == 1 and not is_evident_break and cause != "setup",
    )


def _last_failures_in_a_row(results: Sequence[CheckResult]) -> range:
    """Returns the indexes of the last consecutive failures. The range is empty if none failed."""
    stop = len(results)
    while stop > 0 and results[stop - 1].passed:
        stop -= 1
    start = stop
    while start > 0 and not results[start - 1].passed:
        start -= 1
    return range(start, stop)


def _failure_strengths(results: Sequence[CheckResult]) -> dict[int, FailureStrength]:
    """Returns the strength of each result that failed or passed only on retry, by its index.

    An output is weighed by what every run with the same setup made of it. A result is as strong as
    the strongest of its failed outputs.
    """
    ever_passed: set[tuple[Hashable, str]] = set()
    ever_clearly_failed: set[tuple[Hashable, str]] = set()
    for result in results:
        for output in result.entry.outputs:
            if output.passed:
                ever_passed.add((result.setup, output.fingerprint))
            elif output.fingerprint not in result.close_outputs:
                ever_clearly_failed.add((result.setup, output.fingerprint))

    def strength_of_output(setup: Hashable, fingerprint: str) -> FailureStrength:
        if (setup, fingerprint) in ever_passed:
            return FailureStrength.WAVERED
        if (setup, fingerprint) in ever_clearly_failed:
            return FailureStrength.CLEAR
        return FailureStrength.CLOSE

    strengths = {}
    for index, result in enumerate(results):
        if result.passed_on_retry or not result.passed:
            strengths[index] = max(
                (strength_of_output(result.setup, output) for output in result.failed_outputs),
                default=FailureStrength.CLEAR,
            )
    return strengths


def _left_a_steady_output(earlier: Sequence[CheckResult], failure: CheckResult) -> bool:
    """Returns whether the application had been repeating itself, and failed with a new output."""
    was_steady = len(earlier) >= 2 and cause_of_change(earlier[-2], earlier[-1]) == "judge"
    earlier_outputs = {output for result in earlier for output in result.outputs}
    return was_steady and bool(failure.failed_outputs - earlier_outputs)
