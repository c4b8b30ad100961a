"""How each case moved between two runs: in its pass rate, and in each metric."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from deepeval_multirun.analysis.levels import (
    MetricKey,
    counts_outputs,
    design,
    metric_key,
    passed,
    share_passed,
)
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.records import Record, Series


@dataclass(frozen=True, slots=True)
class Move:
    before: float
    after: float
    alike: bool
    """Both sides took their outputs and votes by the same rules."""

    @property
    def change(self) -> float:
        # Rounded, so that the same scores summed in another order are a tie.
        return round(self.after - self.before, 12)


@dataclass(frozen=True, slots=True)
class CaseMove:
    """One case in both runs. Each figure is there only if both runs have it."""

    before: Record
    after: Record
    overall: Move | None
    """The share of its outputs that passed all the metrics that both runs have."""
    passes: dict[MetricKey, Move]
    scores: dict[MetricKey, Move]

    @property
    def size(self) -> tuple[float, float]:
        """How far it moved: first in its pass rate, and then in its metrics."""
        others = (abs(move.change) for move in (*self.passes.values(), *self.scores.values()))
        return abs(self.overall.change) if self.overall else 0.0, sum(others)


def unit(record: Record) -> Hashable:
    """Records of one question are one case, unless the user named them apart."""
    return record.id if record.named else record.case or record.id


def case_moves(pairs: Iterable[PairedCase]) -> list[CaseMove]:
    cases = defaultdict(list)
    for pair in pairs:
        cases[unit(pair.after)].append(pair)
    moves = map(_case_move, cases.values())
    return [move for move in moves if move.overall or move.passes or move.scores]


def sampled_alike(pair: PairedCase) -> bool:
    voted = ((old, new) for old, new in pair.series if old.n and new.n)
    return all(design(pair.before, old) == design(pair.after, new) for old, new in voted)


def _case_move(pairs: Sequence[PairedCase]) -> CaseMove:
    overall: list[Move] = []
    passes: defaultdict[MetricKey, list[Move]] = defaultdict(list)
    scores: defaultdict[MetricKey, list[Move]] = defaultdict(list)
    for pair in pairs:
        was, now = pair.before, pair.after
        alike = sampled_alike(pair)
        if not now.run:
            old_shared, new_shared = zip(*pair.series, strict=True)
            overall += _move(_all_passed(was, old_shared), _all_passed(now, new_shared), alike)
        for old, new in pair.series:
            key = metric_key(now, new)
            passes[key] += _move(share_passed(was, old), share_passed(now, new), alike)
            # A scorer's scores have no name, and no known direction.
            if now.kind == "votes" and not (_cut_off(was, old) or _cut_off(now, new)):
                scores[key] += _move(old.mean_score, new.mean_score, alike)
    shown = next((pair for pair in pairs if pair.after.kind == "votes"), pairs[0])
    return CaseMove(
        shown.before,
        shown.after,
        _mean(overall) if overall else None,
        {key: _mean(moves) for key, moves in passes.items() if moves},
        {key: _mean(moves) for key, moves in scores.items() if moves},
    )


def _cut_off(record: Record, series: Series) -> bool:
    """Its one output has some votes, but no verdict."""
    return series.outcome is None and not counts_outputs(record)


def _all_passed(record: Record, shared: Sequence[Series]) -> float | None:
    if len(record.series) == 1 and counts_outputs(record) and not shared[0].advisory:
        return share_passed(record, shared[0])
    names = {series.name for series in shared}
    verdicts = (_verdict(output, names) for output in record.voted_outputs)
    known = [verdict for verdict in verdicts if verdict is not None]
    return fmean(known) if known else None


def _verdict(output: Record, names: set[str]) -> bool | None:
    """As if it had been judged on these metrics alone, so that adding one is no change."""
    deciding = [series for series in output.series if not series.advisory]
    verdicts = [passed(series.outcome) for series in deciding if series.name in names]
    if len(verdicts) == len(deciding):
        return passed(output.outcome)
    return False if False in verdicts else True if verdicts and all(verdicts) else None


def _move(before: float | None, after: float | None, alike: bool) -> Iterator[Move]:
    if before is not None and after is not None and math.isfinite(after - before):
        yield Move(before, after, alike)


def _mean(moves: Sequence[Move]) -> Move:
    before, after = fmean(move.before for move in moves), fmean(move.after for move in moves)
    return Move(before, after, all(move.alike for move in moves))
