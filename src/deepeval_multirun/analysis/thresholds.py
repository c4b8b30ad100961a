"""What one metric's scores would have decided at other thresholds, or with other judges."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from deepeval_multirun.analysis.best_rule import BestRule, best_rule
from deepeval_multirun.analysis.judged import Judged
from deepeval_multirun.records import Series
from deepeval_multirun.stats.rules import Cascade, Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority

_STEPS = 10
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Scored:
    """Cases that one metric scored, against one threshold."""

    rows: Sequence[Judged]
    threshold: float
    sign: int
    """-1 where lower is better."""

    @classmethod
    def of(cls, rows: Sequence[Judged]) -> Scored | None:
        every = [series for row in rows for series in row.series]
        alike = len({(series.metric_id, series.threshold) for series in every}) == 1
        if not alike or len(every) != len(rows) or every[0].threshold is None:
            return None
        sign = -1 if any(series.lower_is_better for series in every) else 1
        return cls(rows, every[0].threshold, sign) if all(s.scores for s in every) else None

    def at_each_threshold(self) -> Iterator[tuple[float, list[tuple[Judged, bool]]]]:
        """Today's and even steps, but for the end at which everything passes."""
        scores = [0.0, 1.0, *(score for row in self.rows for score in row.series[0].scores)]
        low, high = min(scores), max(scores)
        steps = [round(low + (high - low) * step / _STEPS, 6) for step in range(_STEPS + 1)]
        deciding = [(row, self._deciding_score(row.series[0])) for row in self.rows]
        for each in sorted({self.threshold, *steps[:: self.sign][1:]}):
            if each == self.threshold:
                yield each, [(row, bool(row.kind.verdict)) for row in self.rows]
            else:
                yield each, [(row, score >= self.sign * each) for row, score in deciding]

    def best_threshold(self) -> BestRule | None:
        """For the votes as they are taken today."""
        cases = [(row, [self._deciding_score(row.series[0])]) for row in self.rows]
        rule = best_rule(cases, [self.rows[0].series[0].judge or "the judge"], self.sign)
        return rule and replace(rule, calls=rule.calls_today)

    def best_cascade(self) -> tuple[BestRule | None, list[str]]:
        """With one vote from each judge, and the judges that missed too many cases to be in it."""
        firsts = [(row, self._first_scores(row.series[0])) for row in self.rows]
        scored = Counter(judge for _, scores in firsts for judge in scores)
        judges = sorted(j for j, cases in scored.items() if cases >= _NEARLY_ALL * len(firsts))
        whole = [(row, s) for row, s in firsts if judges and s.keys() >= {*judges}]
        cases = [(row, [scores[judge] for judge in judges]) for row, scores in whole]
        return best_rule(cases, judges, self.sign), sorted(scored.keys() - judges)

    def _first_scores(self, series: Series) -> dict[str, float]:
        votes = reversed(series.trials)
        return {t.judge: self.sign * t.score for t in votes if t.judge and t.score is not None}

    def _deciding_score(self, series: Series) -> float:
        """That of the last vote that a pass needs. Fewer votes need the same share."""
        scores, rule = sorted((self.sign * s for s in series.scores), reverse=True), series.rule
        if isinstance(rule, Fixed | Early):
            return scores[math.ceil(rule.needed * len(scores) / rule.limit) - 1]
        return fmean(scores) if isinstance(rule, Cascade) else scores[majority(len(scores)) - 1]
