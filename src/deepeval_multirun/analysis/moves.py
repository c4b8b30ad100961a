"""How each case moved between two runs: in its pass rate, and in each metric."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from deepeval_multirun.analysis.caveats import sampled_alike
from deepeval_multirun.analysis.levels import MetricKey, metric_key, passed
from deepeval_multirun.analysis.pairing import PairedCase
from deepeval_multirun.records import Record, Series
from deepeval_multirun.stats.rules import Outcome

Figure = tuple[MetricKey | None, Literal["pass rate", "score"]]
OVERALL: Figure = None, "pass rate"
"""The share of a case's outputs that passed all the metrics that both runs have."""


class Move(NamedTuple):
    before: float
    after: float

    @property
    def change(self) -> float:
        # Rounded, so that the same scores summed in another order are a tie.
        return round(self.after - self.before, 12)

    @classmethod
    def mean(cls, moves: Iterable[Move]) -> Move:
        return cls(*map(fmean, zip(*moves, strict=True)))


class CaseMove(NamedTuple):
    before: Record
    after: Record
    moves: dict[Figure, Move]
    """Of each figure that both runs have."""
    alike: bool
    """Both runs took its outputs and votes by the same rules."""

    @property
    def size(self) -> tuple[float, float]:
        """How far it moved: first in its pass rate, and then in its metrics."""
        sizes = {figure: abs(move.change) for figure, move in self.moves.items()}
        return sizes.pop(OVERALL, 0.0), sum(sizes.values())

    @property
    def same_output(self) -> bool:
        """Whatever moved, the application did not."""
        before, after = (
            sorted(each.fingerprint or "" for each in run.voted_outputs)
            for run in (self.before, self.after)
        )
        return bool(before) and all(before) and before == after

    @property
    def a_pass_rate_moved(self) -> bool:
        return any(move.change for (_, what), move in self.moves.items() if what == "pass rate")

    @property
    def verdict_changed(self) -> bool:
        """The case as a whole ended otherwise, as when one that was flaky is now broken."""
        before, after = self.before, self.after
        if after.run:  # A case within a rerun test has no verdict of its own.
            return False
        newly_broken = after.standing == "BROKEN" and before.standing != "BROKEN"
        return before.outcome is not after.outcome or newly_broken

    @property
    def fails_on_a_new_output(self) -> bool:
        """It fails, and the run before never gave one of the outputs that failed."""
        given_before = {each.fingerprint for each in self.before.voted_outputs}
        outputs = self.after.voted_outputs
        failed = [each.fingerprint for each in outputs if each.outcome is Outcome.FAIL]
        fails = len(failed) == len(outputs) if self.after.run else not self.after.passed
        return fails and any(given_before) and any(set(failed) - given_before)


def unit(record: Record) -> Hashable:
    """Records of one question and context are one case, unless the user named them apart."""
    return record.id if record.named or not record.case else (record.case, record.variant)


def case_moves(pairs: Iterable[PairedCase]) -> Iterator[CaseMove]:
    cases = defaultdict(list)
    for pair in pairs:
        cases[unit(pair.after)].append(pair)
    for own in cases.values():
        found = defaultdict(list)
        for figure, before, after in (each for pair in own for each in _figures(pair)):
            if before is not None and after is not None and math.isfinite(after - before):
                found[figure].append(Move(before, after))
        shown = next((pair for pair in own if pair.after.kind == "votes"), own[0])
        moves = {figure: Move.mean(each) for figure, each in found.items()}
        yield CaseMove(shown.before, shown.after, moves, all(map(sampled_alike, own)))


def _figures(pair: PairedCase) -> Iterator[tuple[Figure, float | None, float | None]]:
    was, now = pair.before, pair.after
    if not now.run:
        old_shared, new_shared = zip(*pair.series, strict=True)
        yield OVERALL, _all_passed(was, old_shared), _all_passed(now, new_shared)
    for old, new in pair.series:
        key = metric_key(now, new)
        yield (key, "pass rate"), _share_passed(was, old), _share_passed(now, new)
        if now.kind == "votes":  # A scorer's scores have no name, and no known direction.
            yield (key, "score"), _score(was, old), _score(now, new)


def _share_passed(record: Record, series: Series) -> float | None:
    """Of its outputs: 0 or 1 if there is one, however its votes split."""
    if record.counts_outputs and not series.score_only:
        return series.k / series.n if series.n else None
    return passed(series.outcome)


def _score(record: Record, series: Series) -> float | None:
    """None if its one output has some votes, but no verdict."""
    return series.mean_score if series.outcome or record.counts_outputs else None


def _all_passed(record: Record, shared: Sequence[Series]) -> float | None:
    if len(record.series) == 1 and record.counts_outputs and not shared[0].advisory:
        return _share_passed(record, shared[0])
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
