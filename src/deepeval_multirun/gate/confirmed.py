"""A run whose failures were confirmed, as a whole: what broke, and any drop that is spread thin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from deepeval_multirun.analysis.pairing import Pair
from deepeval_multirun.gate import confirm
from deepeval_multirun.gate.confirm import Partners, Watch
from deepeval_multirun.gate.trials import Regression, suite_regressions
from deepeval_multirun.records import Record
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.stats.streaks import is_reliable
from deepeval_multirun.storage.baseline import Entry, Output


class Confirmed:
    def __init__(
        self, cases: Sequence[Record], before: Mapping[str, Entry], baseline: Mapping[str, Entry]
    ) -> None:
        """`before` has the partner of each key of this run."""
        self.happened = any(record.standing or record.why for record in cases)
        self._watch = Watch(baseline if self.happened else {})
        self._cases = [
            (
                r,
                {
                    s.name: before[key]
                    for s in r.series
                    if (key := r.key(s)) in before and not s.advisory
                },
            )
            for r in cases
            if r.why or r.standing not in (None, "NEW")
        ]
        self.ids = {record.id for record, _ in self._cases}
        self.watched = {record.id for record, case in self._cases if self._watch.watches(case)}
        self.mended = [
            record.id
            for record, case in self._cases
            if record.standing == "PASSED" and case and not is_reliable(confirm.passes(case))
        ]
        self.unconfirmed = [r.id for r, _ in self._cases if r.outcome and not r.standing]

    def part_for(self, cases: int) -> float:
        """Of the error rate: what they are of the whole baseline, so that shards share it."""
        return cases / max(self._watch.size, 1)

    def regressions(self) -> list[Regression]:
        broken = (each for each in self._cases if each[0].standing == "BROKEN")
        if named := [regression for each in broken for regression in self._named(*each)]:
            return named
        judged = [(r, case) for r, case in self._cases if r.outcome and confirm.confirmable(case)]
        part = self.part_for(len(judged))
        outputs = [_first_output(*each) for each in judged]
        votes = [pair for each in judged for pair in _votes_on_unchanged_output(*each)]
        return suite_regressions(outputs, confirm.FOR_ALL_OUTPUTS * part, "outputs") or (
            suite_regressions(votes, confirm.FOR_ALL_VOTES * part, "votes on unchanged outputs")
        )

    def _named(self, record: Record, case: Partners) -> Sequence[Regression]:
        """A case that broke against another baseline than this one has no figures to show."""
        found = self._watch.stand(case, confirm.outputs_of(record)).regressions
        return found or [Regression(record.id, 1.0, Count(0, 0), Count(0, 0))]


def _first_output(record: Record, case: Partners) -> Pair:
    """Later outputs are taken only after a failure, so they are no fair sample."""
    output, before = confirm.outputs_of(record)[0], confirm.passes(case)
    passed = all(
        confirm.verdicts_of(case[s.name]).get(output.fingerprint or "", s.outcome is Outcome.PASS)
        for s in output.series
        if s.name in case and s.outcome
    )
    return Entry(before.k, before.n), Entry(int(passed), 1)


def _votes_on_unchanged_output(record: Record, case: Partners) -> Iterator[Pair]:
    output = confirm.outputs_of(record)[0]
    for series in (each for each in output.series if each.name in case and each.outcome and each.n):
        earlier = (o for o in case[series.name].outputs if o.fingerprint == output.fingerprint)
        if (old := next(earlier, None)) and old.n:
            new, now = Output.of("", series).votes, Entry.of(output, series)
            yield Entry(old.votes.k, old.n), replace(now, k=new.k, n=new.n, stopped_by=None)
