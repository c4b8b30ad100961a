"""The one trial loop. Votes, reruns and rates differ only in how they draw a wave of trials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import fmean

from deepeval_multirun.records import Series, Trial
from deepeval_multirun.stats.rules import AnyRule, Cascade, Outcome, RateRule


class Tally:
    """Counts trials under a rule.

        for wave in tally.waves():
            tally.add(draw(number) for number in wave)

    A trial that erred is missing. The rule is followed twice, as if every missing trial had failed
    and as if every one had passed, and the verdict stands only where the two agree.
    """

    def __init__(self, rule: AnyRule) -> None:
        self.rule = rule
        self.trials: list[Trial] = []
        self._passes = self._missing = 0
        self._worst: Outcome | None = None
        self._best: Outcome | None = None

    def waves(self) -> Iterator[range]:
        """The numbers, from 1, of the next trials. They may run at once; add them all."""
        while True:
            done = len(self.trials)
            paths = ((self._worst, self._passes), (self._best, self._passes + self._missing))
            sizes = [self.rule.wave(passes, done) for outcome, passes in paths if outcome is None]
            if not sizes:
                return
            yield range(done + 1, done + min(sizes) + 1)

    def add(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.trials.append(trial)
            self._missing += trial.error is not None
            self._passes += trial.passed is True
        done = len(self.trials)
        self._worst = self._worst or self.rule.verdict(self._passes, done)
        self._best = self._best or self.rule.verdict(self._passes + self._missing, done)

    @property
    def outcome(self) -> Outcome | None:
        return self._worst if self._worst is self._best else None

    def series(self) -> Series:
        rule, counted = self.rule, len(self.trials) - self._missing
        threshold, interval = None, None
        if isinstance(rule, RateRule):
            threshold = rule.threshold
            if self.outcome:
                interval = rule.interval(self._passes, counted, self._missing)
        return Series(
            outcome=self.outcome,
            k=self._passes,
            n=counted,
            rule=rule,
            threshold=threshold,
            interval=interval,
            trials=tuple(self.trials),
        )

    def unfinished(self, more: Iterable[Trial]) -> Series:
        """What there is of a series that was stopped, with the trials of its last wave."""
        trials = (*self.trials, *more)
        passes = sum(trial.passed is True for trial in trials)
        counted = sum(trial.error is None for trial in trials)
        return Series(k=passes, n=counted, rule=self.rule, trials=trials)


class CascadeTally(Tally):
    """Reads scores. A judge that is missing leaves its place to the next."""

    rule: Cascade

    def __init__(self, rule: Cascade, threshold: float) -> None:
        super().__init__(rule)
        self._threshold = threshold

    def waves(self) -> Iterator[range]:
        while (done := len(self.trials)) < self.rule.limit and not self._first_decides:
            yield range(done + 1, (self.rule.limit if self._votes else done + 1) + 1)

    @property
    def outcome(self) -> Outcome | None:
        votes, threshold = self._votes, self._threshold
        if not self._first_decides and len(votes) < min(2, self.rule.limit):
            return None
        passing, failing = ([s for s, passed in votes if passed is side] for side in (True, False))
        if not (passing and failing):
            return Outcome.PASS if passing else Outcome.FAIL
        mean = round(fmean(passing + failing), 9)
        # The votes show the metric's direction, and on which side its threshold itself lies.
        higher_is_better = fmean(passing) > fmean(failing)
        passed = (
            mean not in failing if mean == threshold else (mean > threshold) == higher_is_better
        )
        return Outcome.PASS if passed else Outcome.FAIL

    @property
    def _votes(self) -> list[tuple[float, bool | None]]:
        return [(each.score, each.passed) for each in self.trials if each.score is not None]

    @property
    def _first_decides(self) -> bool:
        return any(self.rule.is_clear(score, self._threshold) for score, _ in self._votes[:1])


def no_verdict(subject: str, series: Series, noun: str) -> str:
    """Why a series that has no outcome has none."""
    errors = series.errors
    return (
        f"No verdict for {subject}: {len(errors)} of {len(series.trials)} {noun} ended in an "
        f"error, and they could have changed it ({series.k} passed, {series.n - series.k} "
        f"failed). The last error was {errors[-1]}"
    )
