"""Measures how each case moved between two runs, in its pass rate and in each of its metrics.

This is the step of `diff` between pairing the cases and testing the changes in `effects.py`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from deepeval_multirun.analysis.caveats import sampled_alike
from deepeval_multirun.analysis.evidence import (
    MetricKey,
    combine_verdicts,
    deciding_series,
    metric_key,
    pass_or_fail,
)
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Outcome


class Figure(NamedTuple):
    """Names one number that two runs are compared on, such as a metric's mean score."""

    metric: MetricKey | None
    """None for the case as a whole."""
    measure: Literal["pass rate", "score"]

    @property
    def is_score(self) -> bool:
        return self.measure == "score"


OVERALL = Figure(None, "pass rate")
"""The share of a case's outputs that passed all the metrics that both runs have."""


class Move(NamedTuple):
    """The value of one figure in the two runs."""

    before: float
    after: float

    @property
    def change(self) -> float:
        # Rounded, so that the same scores summed in another order are a tie.
        return round(self.after - self.before, 12)

    @classmethod
    def mean(cls, moves: Iterable[Move]) -> Move:
        values_before, values_after = zip(*moves, strict=True)
        return cls(fmean(values_before), fmean(values_after))


class CaseMove(NamedTuple):
    """One case in two runs, with how its figures moved."""

    before: Record
    after: Record
    moves: dict[Figure, Move]
    """The move of each figure that both runs have."""
    alike: bool
    """Whether both runs drew its outputs and votes by the same rules."""

    @property
    def size(self) -> tuple[float, float]:
        """A sort key for how far it moved: first in its pass rate, and then in its metrics."""
        distances = {figure: abs(move.change) for figure, move in self.moves.items()}
        overall_distance = distances.pop(OVERALL, 0.0)
        return overall_distance, sum(distances.values())

    @property
    def same_output(self) -> bool:
        """Whether the application gave the same outputs, so that any move is the judge's."""
        before = sorted(output.fingerprint or "" for output in self.before.voted_outputs)
        after = sorted(output.fingerprint or "" for output in self.after.voted_outputs)
        are_all_known = bool(before) and all(before)
        return are_all_known and before == after

    @property
    def a_pass_rate_moved(self) -> bool:
        return any(move.change for figure, move in self.moves.items() if not figure.is_score)

    @property
    def verdict_changed(self) -> bool:
        """Whether the case as a whole ended otherwise, as when a flaky one is now broken."""
        if self.after.is_inside_marked_test:  # Such a case has no verdict of its own.
            return False
        is_newly_broken = self.after.standing == "BROKEN" and self.before.standing != "BROKEN"
        return self.before.outcome is not self.after.outcome or is_newly_broken

    @property
    def fails_on_a_new_output(self) -> bool:
        """Whether it fails, with a failed output that the run before never gave."""
        old_fingerprints = {output.fingerprint for output in self.before.voted_outputs}
        if not any(old_fingerprints):
            return False
        outputs = self.after.voted_outputs
        failed = [output.fingerprint for output in outputs if output.outcome is Outcome.FAIL]
        # A case inside a rerun test has no verdict of its own, so it fails if every output did.
        fails = (
            len(failed) == len(outputs)
            if self.after.is_inside_marked_test
            else not self.after.passed
        )
        return fails and any(set(failed) - old_fingerprints)


def case_key(record: Record) -> Hashable:
    """Returns a key that is equal for the records which count as one case in a comparison.

    Records of one input and context are one case, unless the user named them apart.
    """
    if record.named or not record.case:
        return record.id
    return record.case, record.variant


def case_moves(pairs: Iterable[PairedCase]) -> Iterator[CaseMove]:
    """Yields how each case moved. The pairs of records that count as one case are averaged."""
    pairs_by_case: defaultdict[Hashable, list[PairedCase]] = defaultdict(list)
    for pair in pairs:
        pairs_by_case[case_key(pair.after)].append(pair)
    for same_case in pairs_by_case.values():
        yield average_move(same_case)


def average_move(pairs: Sequence[PairedCase]) -> CaseMove:
    """Returns the mean move of each figure, over pairs of records that count as one case."""
    moves_by_figure: defaultdict[Figure, list[Move]] = defaultdict(list)
    for pair in pairs:
        for figure, before, after in _figure_values(pair):
            if before is not None and after is not None and math.isfinite(after - before):
                moves_by_figure[figure].append(Move(before, after))
    # Reports show one pair for the case, and a record of votes has the most to show.
    shown = next((pair for pair in pairs if pair.after.kind == "votes"), pairs[0])
    return CaseMove(
        before=shown.before,
        after=shown.after,
        moves={figure: Move.mean(moves) for figure, moves in moves_by_figure.items()},
        alike=all(sampled_alike(pair) for pair in pairs),
    )


def _figure_values(pair: PairedCase) -> Iterator[tuple[Figure, float | None, float | None]]:
    """Yields each figure with its values before and after. A value that a run lacks is None."""
    before, after = pair.before, pair.after
    if not after.is_inside_marked_test:
        old_shared, new_shared = zip(*pair.series, strict=True)
        yield OVERALL, _overall_pass_rate(before, old_shared), _overall_pass_rate(after, new_shared)
    for old, new in pair.series:
        metric = metric_key(after, new)
        yield Figure(metric, "pass rate"), _pass_rate(before, old), _pass_rate(after, new)
        if after.kind == "votes":  # A scorer's scores have no name, and no known direction.
            yield Figure(metric, "score"), _mean_score(before, old), _mean_score(after, new)


def _pass_rate(record: Record, series: Series) -> float | None:
    """Returns the share of the outputs that passed: 0 or 1 for one output, however votes split."""
    if record.counts_outputs and not series.score_only:
        return series.k / series.n if series.n else None
    return pass_or_fail(series.outcome)


def _mean_score(record: Record, series: Series) -> float | None:
    """Returns the mean score, or None for a single output whose votes gave no verdict."""
    return series.mean_score if series.outcome or record.counts_outputs else None


def _overall_pass_rate(record: Record, shared: Sequence[Series]) -> float | None:
    """Returns the share of the record's outputs that passed all the `shared` metrics."""
    if len(record.series) == 1 and record.counts_outputs and not shared[0].advisory:
        return _pass_rate(record, shared[0])
    names = {series.name for series in shared}
    verdicts = (_verdict_on_metrics(output, names) for output in record.voted_outputs)
    known = [verdict for verdict in verdicts if verdict is not None]
    return fmean(known) if known else None


def _verdict_on_metrics(output: Record, names: set[str]) -> bool | None:
    """Returns the output's verdict on these metrics alone, so that adding a metric is no change."""
    deciding = deciding_series(output)
    verdicts = [pass_or_fail(series.outcome) for series in deciding if series.name in names]
    if len(verdicts) == len(deciding):
        return pass_or_fail(output.outcome)
    return combine_verdicts(verdicts)
