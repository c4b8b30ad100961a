"""Counts trials under a stopping rule, and turns the counts into verdicts.

`Tally` is the one loop that votes, reruns and rates share. They differ only in how they draw a
wave of trials. The functions after it give a check its verdict from a tally, and a case its
verdict from those of its checks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from deepeval_multirun.errors import BudgetExceededError, JudgeUnavailableError
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import AnyRule, Cascade, Outcome, RateRule

RUN_STOPPING_ERRORS = (BudgetExceededError, JudgeUnavailableError)
"""The errors that later cases would meet too. A case that ends in one is marked as `stopped`."""


class Tally:
    """Counts trials under a stopping rule, and says which trials to draw next.

        tally = Tally(rule)
        for wave in tally.waves():
            tally.add(draw(number) for number in wave)
        series = tally.series()

    A trial that ended in an error is missing: it is neither a pass nor a failure. The rule is
    followed twice, as if every missing trial had failed and as if every one had passed. There is a
    verdict only if the two agree.
    """

    def __init__(self, rule: AnyRule) -> None:
        self.rule = rule
        self.trials: list[Trial] = []
        self._passes = 0
        self._missing = 0
        self._outcome_if_missing_fail: Outcome | None = None
        self._outcome_if_missing_pass: Outcome | None = None

    def waves(self) -> Iterator[range]:
        """Yields the numbers, from 1, of each next wave: the fewest trials that could decide.

        The trials of a wave may run at once. Add all of them before asking for the next wave.
        """
        while True:
            done = len(self.trials)
            sizes = []
            if self._outcome_if_missing_fail is None:
                sizes.append(self.rule.next_wave_size(self._passes, done))
            if self._outcome_if_missing_pass is None:
                sizes.append(self.rule.next_wave_size(self._passes + self._missing, done))
            if not sizes:
                return
            yield range(done + 1, done + min(sizes) + 1)

    def add(self, trials: Iterable[Trial]) -> None:
        """Counts a wave of trials, and then asks the rule. An outcome, once reached, stands."""
        for trial in trials:
            self.trials.append(trial)
            if trial.error is not None:
                self._missing += 1
            if trial.passed is True:
                self._passes += 1
        done = len(self.trials)
        if self._outcome_if_missing_fail is None:
            self._outcome_if_missing_fail = self.rule.verdict(self._passes, done)
        if self._outcome_if_missing_pass is None:
            self._outcome_if_missing_pass = self.rule.verdict(self._passes + self._missing, done)

    @property
    def outcome(self) -> Outcome | None:
        """The verdict, or None if more trials are needed or the missing ones could change it."""
        if self._outcome_if_missing_fail is self._outcome_if_missing_pass:
            return self._outcome_if_missing_fail
        return None

    def series(self) -> Series:
        """Returns the trials so far, with their counts and their outcome."""
        counted = len(self.trials) - self._missing
        threshold = None
        interval = None
        if isinstance(self.rule, RateRule):
            threshold = self.rule.threshold
            if self.outcome is not None:
                interval = self.rule.interval(self._passes, counted, self._missing)
        return Series(
            outcome=self.outcome,
            k=self._passes,
            n=counted,
            rule=self.rule,
            threshold=threshold,
            interval=interval,
            trials=tuple(self.trials),
        )

    def unfinished_series(self, last_wave: Iterable[Trial]) -> Series:
        """Returns a series with no outcome, for a tally that an error stopped during a wave."""
        trials = (*self.trials, *last_wave)
        passed = [trial for trial in trials if trial.passed is True]
        counted = [trial for trial in trials if trial.error is None]
        return Series(k=len(passed), n=len(counted), rule=self.rule, trials=trials)


class CascadeTally(Tally):
    """The tally of a cascade, which reads the scores of the votes as well as their verdicts.

    The first judge that gives a score decides alone if that score is far from the threshold.
    Otherwise all the remaining judges vote, and the mean score decides.
    """

    rule: Cascade

    def __init__(self, rule: Cascade, threshold: float) -> None:
        super().__init__(rule)
        self._threshold = threshold

    def waves(self) -> Iterator[range]:
        """Yields one judge at a time until one gives a score, and then all the others if needed."""
        while len(self.trials) < self.rule.limit and not self._first_score_decides():
            next_number = len(self.trials) + 1
            last_number = self.rule.limit if self._scores() else next_number
            yield range(next_number, last_number + 1)

    @property
    def outcome(self) -> Outcome | None:
        """The verdict, or None if there is no score, or only one that is too near the threshold."""
        has_enough_for_a_mean = len(self._scores()) >= min(2, self.rule.limit)
        if not (self._first_score_decides() or has_enough_for_a_mean):
            return None
        passing = self._scores_of(passed=True)
        failing = self._scores_of(passed=False)
        if not passing:
            return Outcome.FAIL
        if not failing:
            return Outcome.PASS
        return Outcome.PASS if self._mean_passes(passing, failing) else Outcome.FAIL

    def _mean_passes(self, passing: list[float], failing: list[float]) -> bool:
        """Returns whether the mean of split votes is on the passing side of the threshold.

        Metrics differ in whether a high score is good, and in whether the threshold itself passes.
        Both are read from the votes.
        """
        mean = round(fmean(passing + failing), 9)
        if mean == self._threshold:
            return mean not in failing
        higher_is_better = fmean(passing) > fmean(failing)
        return mean > self._threshold if higher_is_better else mean < self._threshold

    def _first_score_decides(self) -> bool:
        scores = self._scores()
        return bool(scores) and self.rule.is_clear(scores[0], self._threshold)

    def _scores(self) -> list[float]:
        return [trial.score for trial in self.trials if trial.score is not None]

    def _scores_of(self, *, passed: bool) -> list[float]:
        on_that_side = (trial for trial in self.trials if trial.passed is passed)
        return [trial.score for trial in on_that_side if trial.score is not None]


def with_counts(blank: Series, counted: Series) -> Series:
    """Returns `blank`, which identifies a check, with the trials and the outcome of `counted`.

    A metric with no threshold gives scores but no verdicts. Its series is marked as advisory and
    inconclusive, so it never decides a case.
    """
    series = replace(
        blank,
        outcome=counted.outcome,
        k=counted.k,
        n=counted.n,
        rule=counted.rule,
        trials=counted.trials,
    )
    gave_only_scores = series.n > 0 and all(trial.passed is None for trial in series.trials)
    if blank.threshold is None and gave_only_scores:
        return replace(series, outcome=Outcome.INCONCLUSIVE, advisory=True)
    return series


def with_verdict(
    blank: Record,
    checks: Sequence[Series],
    stopping_error: Exception | None,
    trial_noun: str,
    some_skipped: bool = False,
) -> Record:
    """Returns `blank` with the series of its checks, and the verdict that they give the case.

    One failed check fails the case, even if another has no verdict. Advisory checks never decide.
    If `stopping_error` ended the trials early, the case gets that error and no verdict.
    `trial_noun` is what an error message calls the trials, such as "votes". `some_skipped` says
    that the case had further checks, which were skipped.
    """
    record = replace(blank, series=tuple(checks))
    if isinstance(stopping_error, RUN_STOPPING_ERRORS):
        return replace(record, error=str(stopping_error), stopped=True)
    if stopping_error is not None:
        return replace(
            record, error=f"{type(stopping_error).__name__}: {stopping_error}", stopped=False
        )

    deciding = [series for series in checks if not series.advisory]
    if some_skipped and not deciding:
        return replace(record, skipped=True)
    failed = any(series.outcome is Outcome.FAIL for series in deciding)
    undecided = [series for series in deciding if series.outcome is None]
    if undecided and not failed:
        subject = f"{undecided[0].label} on {record.id!r}"
        return replace(record, error=no_verdict_message(subject, undecided[0], trial_noun))
    confident = all(series.confident for series in checks if not series.score_only)
    return replace(record, outcome=Outcome.FAIL if failed else Outcome.PASS, confident=confident)


def no_verdict_message(subject: str, series: Series, trial_noun: str) -> str:
    """Returns the error message for a series whose missing trials left it without a verdict."""
    errors = series.errors
    return (
        f"No verdict for {subject}: {len(errors)} of {len(series.trials)} {trial_noun} ended in an "
        f"error, and they could have changed it ({series.k} passed, {series.n - series.k} "
        f"failed). The last error was {errors[-1]}"
    )
