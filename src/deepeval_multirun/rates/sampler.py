"""Calls a user's scorer on one case until a `Tally` has a verdict, and makes the record."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import await_if_needed, for_each, run_in_thread, run_sync
from deepeval_multirun.engine.current_trial import inside_trial
from deepeval_multirun.engine.faults import TrialError, describe_error
from deepeval_multirun.engine.run import current_run, new_origin
from deepeval_multirun.engine.tally import RUN_STOPPING_ERRORS, Tally, no_verdict_message
from deepeval_multirun.errors import (
    BudgetExceededError,
    ConfigError,
    EvaluationError,
    MultiRunError,
)
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import RateRule

__tracebackhide__ = True

Scorer = Callable[[Any], object]

# A scorer that keeps raising is broken, and each further call may cost money.
_MAX_ERRORS_IN_A_ROW = 5


class Sampler:
    """Draws the samples of one case. Each call of `scorer(sample)` is one trial."""

    def __init__(self, case_id: str, scorer: Scorer, sample: object, max_concurrency: int) -> None:
        self._case_id = case_id
        self._scorer = scorer
        self._sample = sample
        self._max_concurrency = max_concurrency
        self._wave_trials: list[Trial] = []
        """The trials of the current wave, which are kept even if an error ends it."""
        self._errors_in_a_row = 0
        self.last_error: BaseException | None = None
        """The error behind the last missing sample, if a sample is missing."""
        self.stopping_error: MultiRunError | None = None
        """The error that ended the sampling before the rule did, if there was one."""

    def run(self, rule: RateRule) -> Record:
        """Draws samples until `rule` decides. Without a verdict, the record has an `error`."""
        tally = Tally(rule)
        try:
            for wave in tally.waves():
                tally.add(self._draw_wave(wave))
            series = tally.series()
        except (BudgetExceededError, EvaluationError) as error:
            self.stopping_error = error
            series = tally.unfinished_series(self._wave_trials)
        judges = sorted({trial.judge for trial in series.trials if trial.judge})
        record = Record.of_one(
            self._case_id,
            "rate",
            replace(series, judge=", ".join(judges) or None),
            error=self._error_message(series),
            input=self._sample if isinstance(self._sample, str) else repr(self._sample),
        )
        stopped = isinstance(self.stopping_error, RUN_STOPPING_ERRORS)
        return replace(record, origin=new_origin(current_run().id), stopped=stopped)

    def _error_message(self, series: Series) -> str | None:
        if self.stopping_error:
            return str(self.stopping_error)
        if series.outcome is None:
            return no_verdict_message(repr(self._case_id), series, "samples")
        return None

    def _draw_wave(self, wave: range) -> list[Trial]:
        self._wave_trials = []
        if self._max_concurrency > 1:
            run_sync(for_each(wave, self._draw_in_new_thread, self._max_concurrency))
        else:
            for _ in wave:
                self._draw_in_callers_thread()
        return self._wave_trials

    def _draw_in_callers_thread(self) -> None:
        """Calls the scorer outside any event loop, so that it is free to start its own."""
        with self._recording_trial() as record_answer:
            record_answer(await_if_needed(self._scorer(self._sample)))

    async def _draw_in_new_thread(self, _number: int) -> None:
        with self._recording_trial() as record_answer:
            answer = await run_in_thread(lambda: self._scorer(self._sample))
            if isinstance(answer, Awaitable):
                answer = await answer
            record_answer(answer)

    @contextmanager
    def _recording_trial(self) -> Iterator[Callable[[object], None]]:
        """Adds one trial to the wave, with the votes and requests made inside the block.

        It yields the function to call with the scorer's answer. If the block raises instead, the
        trial is recorded as missing.
        """
        with inside_trial(is_rate_sample=True) as evidence:

            def record_answer(answer: object) -> None:
                self._wave_trials.append(evidence.to_trial(self._as_pass_or_fail(answer)))

            try:
                yield record_answer
                self._errors_in_a_row = 0
            except Exception as error:
                self._wave_trials.append(evidence.to_trial(None, describe_error(error, redactor())))
                self._count_error(error)

    def _count_error(self, error: Exception) -> None:
        """Notes the scorer's exception, and raises if further samples would be pointless."""
        failure = TrialError.from_error(error, redactor(), f"The scorer for {self._case_id!r}")
        self.last_error = failure.cause
        self._errors_in_a_row += 1
        if self._errors_in_a_row == _MAX_ERRORS_IN_A_ROW:
            raise EvaluationError(
                f"No verdict for {self._case_id!r}: the scorer raised {_MAX_ERRORS_IN_A_ROW} times "
                f"in a row. To fail a sample, return False. The last error was {failure.message}"
            ) from failure.cause

    def _as_pass_or_fail(self, answer: Any) -> bool:
        """Accepts True, False, 1 or 0, also as a NumPy scalar. Anything else is a ConfigError."""
        is_array_scalar = getattr(answer, "shape", None) == ()
        value = answer.item() if is_array_scalar else answer
        if isinstance(value, Real) and value in (0, 1):
            return bool(value)
        raise ConfigError(
            f"The scorer for {self._case_id!r} returned {one_line(repr(answer), 80)}, which is "
            "neither a pass nor a failure. Return True or False, such as `score >= 0.5`."
        )
