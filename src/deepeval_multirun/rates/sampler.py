"""Draws one case's samples from a user's scorer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import for_each, in_thread, resolved, run_sync
from deepeval_multirun.engine.evidence import collecting
from deepeval_multirun.engine.faults import Loss, describe
from deepeval_multirun.engine.origin import origin
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.engine.tally import Tally, no_verdict
from deepeval_multirun.errors import (
    BudgetExceededError,
    ConfigError,
    EvaluationError,
    JudgeUnavailableError,
    MultiRunError,
)
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import RateRule

__tracebackhide__ = True

Scorer = Callable[[Any], object]

# A scorer that keeps raising is broken, and each further call may cost money.
_ERRORS_IN_A_ROW = 5


class Sampler:
    def __init__(self, case_id: str, scorer: Scorer, sample: object, at_once: int) -> None:
        self._case_id, self._scorer, self._sample = case_id, scorer, sample
        self._at_once = at_once
        self._wave: list[Trial] = []
        self._errors_in_a_row = 0
        self.cause: BaseException | None = None
        self.stop: MultiRunError | None = None

    def run(self, rule: RateRule) -> Record:
        """The record has an error if there is no verdict; `stop` is what ended it early."""
        tally = Tally(rule)
        try:
            for wave in tally.waves():
                tally.add(self._draw(wave))
            series = tally.series()
        except (BudgetExceededError, EvaluationError) as error:
            self.stop, series = error, tally.unfinished(self._wave)
        judges = sorted({trial.judge for trial in series.trials if trial.judge})
        record = Record.of_one(
            self._case_id,
            "rate",
            replace(series, judge=", ".join(judges) or None),
            error=self._error(series),
            input=self._sample if isinstance(self._sample, str) else repr(self._sample),
        )
        stopped = isinstance(self.stop, BudgetExceededError | JudgeUnavailableError)
        return replace(record, origin=origin(current_run().id), stopped=stopped)

    def _error(self, series: Series) -> str | None:
        if self.stop:
            return str(self.stop)
        return None if series.outcome else no_verdict(repr(self._case_id), series, "samples")

    def _draw(self, wave: range) -> list[Trial]:
        self._wave = []
        if self._at_once > 1:
            run_sync(for_each(wave, self._draw_overlapping, self._at_once))
        else:
            for _ in wave:  # In the caller's own thread, outside any event loop.
                with self._trial() as answer:
                    answer(resolved(self._scorer(self._sample)))
        return self._wave

    async def _draw_overlapping(self, _number: int) -> None:
        with self._trial() as answer:
            value = await in_thread(lambda: self._scorer(self._sample))
            answer(await value if isinstance(value, Awaitable) else value)

    @contextmanager
    def _trial(self) -> Iterator[Callable[[object], None]]:
        """Makes a trial of the scorer's answer, or of its exception."""
        with collecting(sampled=True) as evidence:
            try:
                yield lambda value: self._wave.append(evidence.trial(self._passed(value)))
                self._errors_in_a_row = 0
            except Exception as error:
                self._wave.append(evidence.trial(None, describe(error, redactor())))
                self._go_on_after(error)

    def _go_on_after(self, error: Exception) -> None:
        loss = Loss.of(error, redactor(), f"The scorer for {self._case_id!r}")
        self.cause = loss.cause
        self._errors_in_a_row += 1
        if self._errors_in_a_row == _ERRORS_IN_A_ROW:
            raise EvaluationError(
                f"No verdict for {self._case_id!r}: the scorer raised {_ERRORS_IN_A_ROW} times in "
                f"a row. To fail a sample, return False. The last error was {loss.message}"
            ) from loss.cause

    def _passed(self, value: object) -> bool:
        # `item` is how NumPy's and other arrays' scalars give their Python value.
        plain = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
        if isinstance(plain, Real) and plain in (0, 1):
            return bool(plain)
        raise ConfigError(
            f"The scorer for {self._case_id!r} returned {one_line(repr(value), 80)}, which is "
            "neither a pass nor a failure. Return True or False, such as `score >= 0.5`."
        )
