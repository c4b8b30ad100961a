"""Works out what one metric's recorded scores would have decided under another rule.

`calibrate` uses this for its table of thresholds, and to give `best_rule.py` the scores to choose
from. No judge is asked again.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from deepeval_multirun.analysis.best_rule import BestRule, ScoredOutput, best_rule
from deepeval_multirun.analysis.judged_outputs import JudgedOutput
from deepeval_multirun.stats.rules import Cascade, Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority

_THRESHOLD_STEPS = 10
# A judge can be part of a cascade only if it scored this share of the outputs.
_MIN_SHARE_SCORED = 0.9


@dataclass(frozen=True)
class MetricScores:
    """Outputs that were all scored by one metric, against one threshold."""

    outputs: Sequence[JudgedOutput]
    """Each has exactly one series."""
    threshold: float
    sign: int
    """1 if a higher score is better, and -1 if a lower one is."""

    @classmethod
    def from_outputs(cls, outputs: Sequence[JudgedOutput]) -> MetricScores | None:
        """Returns None unless every output has scores of the same single metric and threshold."""
        all_series = [series for output in outputs for series in output.series]
        metrics = {(series.metric_id, series.threshold) for series in all_series}
        if len(metrics) != 1 or len(all_series) != len(outputs):
            return None
        threshold = all_series[0].threshold
        if threshold is None or not all(series.scores for series in all_series):
            return None
        sign = -1 if any(series.lower_is_better for series in all_series) else 1
        return cls(outputs, threshold, sign)

    def verdicts_by_threshold(self) -> Iterator[tuple[float, list[tuple[JudgedOutput, bool]]]]:
        """Yields each threshold worth trying, with the verdict that it would give each output."""
        deciding_scores = [(output, self._deciding_score(output)) for output in self.outputs]
        for threshold in self._thresholds_to_try():
            if threshold == self.threshold:
                verdicts = [(output, output.judge_passed) for output in self.outputs]
            else:
                needed = self.sign * threshold
                verdicts = [(output, score >= needed) for output, score in deciding_scores]
            yield threshold, verdicts

    def best_threshold(self) -> BestRule | None:
        """Returns the best rule that changes only the threshold, and keeps the run's votes."""
        scored = [ScoredOutput(output, [self._deciding_score(output)]) for output in self.outputs]
        judge = self.outputs[0].series[0].judge or "the judge"
        rule = best_rule(scored, [judge], self.sign)
        if rule is None:
            return None
        return replace(rule, calls=rule.calls_today)

    def best_cascade(self) -> tuple[BestRule | None, list[str]]:
        """Returns the best rule that takes at most one vote from each judge of the panel.

        It also returns the judges that scored too few outputs to be considered.
        """
        first_scores = [self._first_score_by_judge(output) for output in self.outputs]
        outputs_scored = Counter(judge for scores in first_scores for judge in scores)
        needed = _MIN_SHARE_SCORED * len(self.outputs)
        judges = sorted(judge for judge, count in outputs_scored.items() if count >= needed)
        absent_judges = sorted(outputs_scored.keys() - judges)
        if not judges:
            return None, absent_judges
        scored_by_all = [
            ScoredOutput(output, [scores[judge] for judge in judges])
            for output, scores in zip(self.outputs, first_scores, strict=True)
            if all(judge in scores for judge in judges)
        ]
        return best_rule(scored_by_all, judges, self.sign), absent_judges

    def _thresholds_to_try(self) -> list[float]:
        """Returns the run's own threshold and even steps across the scale, in rising order."""
        scores = [score for output in self.outputs for score in output.series[0].scores]
        low, high = min(0.0, *scores), max(1.0, *scores)
        steps = [
            round(low + (high - low) * step / _THRESHOLD_STEPS, 6)
            for step in range(_THRESHOLD_STEPS + 1)
        ]
        # At the lenient end of the scale everything would pass.
        useful_steps = steps[1:] if self.sign == 1 else steps[:-1]
        return sorted({self.threshold, *useful_steps})

    def _first_score_by_judge(self, output: JudgedOutput) -> dict[str, float]:
        """Returns the first score that each judge gave, signed so that higher is better."""
        scores: dict[str, float] = {}
        for vote in output.series[0].trials:
            if vote.judge and vote.score is not None:
                scores.setdefault(vote.judge, self.sign * vote.score)
        return scores

    def _deciding_score(self, output: JudgedOutput) -> float:
        """Returns the score that must reach the threshold for the output to pass, signed.

        If three votes must pass, that is the third best score. If fewer votes were cast than the
        rule allows, the same share of them must pass. A cascade decides by the mean.
        """
        series = output.series[0]
        best_first = sorted((self.sign * score for score in series.scores), reverse=True)
        if isinstance(series.rule, Cascade):
            return fmean(best_first)
        if isinstance(series.rule, Fixed | Early):
            needed = math.ceil(series.rule.needed * len(best_first) / series.rule.limit)
        else:
            needed = majority(len(best_first))
        return best_first[needed - 1]
