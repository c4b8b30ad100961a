"""Draws one case's samples from a user's scorer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from deepeval_multirun.core.text import one_line, redactor
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.concurrency import for_each, in_thread, resolved, run_sync
from deepeval_multirun.engine.tally import Tally, no_verdict
from deepeval_multirun.errors import (
    BudgetExceededError,
    ConfigError,
    EvaluationError,
    JudgeUnavailableError,
)
from deepeval_multirun.rates.evidence import Evidence, collecting
from deepeval_multirun.records import Record, Trial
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
        self._judges: set[str] = set()
        self._errors_in_a_row = 0
        self.cause: BaseException | None = None

    def run(self, rule: RateRule) -> Record:
        shown = self._sample if isinstance(self._sample, str) else repr(self._sample)
        tally = Tally(rule)
        for wave in tally.waves():
            tally.add(self._draw(wave))
        series = replace(tally.series(), judge=", ".join(sorted(self._judges)) or None)
        error = None if series.outcome else no_verdict(repr(self._case_id), series, "samples")
        return Record.of_one(self._case_id, "rate", series, error=error, input=shown)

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
        evidence = Evidence(judges=self._judges)
        try:
            with collecting(evidence):
                yield lambda value: self._wave.append(evidence.trial(self._passed(value)))
            self._errors_in_a_row = 0
        except (ConfigError, BudgetExceededError, JudgeUnavailableError):
            raise
        except Exception as error:
            self._wave.append(evidence.trial(None, self._tolerated(error)))

    def _tolerated(self, error: Exception) -> str:
        redact = redactor()
        message = faults.describe(error, redact)
        fatal = faults.classify(error) is faults.Fault.FATAL
        self.cause = faults.scrubbed(error, redact)
        self._errors_in_a_row += 1
        subject = f"No verdict for {self._case_id!r}"
        if fatal:
            raise JudgeUnavailableError(f"{subject}: the scorer met {message}") from self.cause
        if self._errors_in_a_row == _ERRORS_IN_A_ROW:
            raise EvaluationError(
                f"{subject}: the scorer raised {_ERRORS_IN_A_ROW} times in a row. To fail a "
                f"sample, return False. The last error was {message}"
            ) from self.cause
        return message

    def _passed(self, value: object) -> bool:
        # `item` is how NumPy's and other arrays' scalars give their Python value.
        plain = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
        if isinstance(plain, Real) and plain in (0, 1):
            return bool(plain)
        raise ConfigError(
            f"The scorer for {self._case_id!r} returned {one_line(repr(value), 80)}, which is "
            "neither a pass nor a failure. Return True or False, such as `score >= 0.5`."
        )
