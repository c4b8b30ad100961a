"""One metric, ready to vote under its settings."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from deepeval.config.settings import get_settings
from deepeval.errors import MissingTestCaseParamsError
from pydantic import SecretStr

from deepeval_multirun.core.text import redactor
from deepeval_multirun.engine import faults
from deepeval_multirun.engine.concurrency import together
from deepeval_multirun.engine.limits import Limits
from deepeval_multirun.engine.retries import retried
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.errors import BudgetExceededError, ConfigError, JudgeUnavailableError
from deepeval_multirun.records import Series, Trial, known_total
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes import Case, Metric, prices
from deepeval_multirun.votes.blueprint import Blueprint
from deepeval_multirun.votes.measure import measure
from deepeval_multirun.votes.meter import Meter

__tracebackhide__ = True


@dataclass(frozen=True)
class Poll:
    series: Series
    cause: BaseException | None = None
    """The error behind the last missing vote."""


class Voter:
    def __init__(self, metric: Metric, limits: Limits, *, run_async: bool = True) -> None:
        self.metric, self.limits, self._run_async = metric, limits, run_async
        unnamed = metric.__name__ in ("Base Metric", "Base Conversational Metric")
        self.name = str(type(metric).__name__ if unnamed else metric.__name__)
        self.threshold: float | None = getattr(metric, "threshold", None)
        self.flaky = bool(getattr(metric, "flaky", False))
        self._blueprint = Blueprint(metric)
        deepeval = get_settings()
        disabled = deepeval.DEEPEVAL_DISABLE_TIMEOUTS
        self._deadline = None if disabled else deepeval.DEEPEVAL_PER_TASK_TIMEOUT_SECONDS
        if limits.settings.max_cost:
            prices.check_before(metric, self._blueprint.judges, limits.settings)

    async def poll(self, case: Case, priority: int, starting: Callable[[int, int], None]) -> Poll:
        """Vote until the rule is satisfied. `starting` hears each run's number and the limit."""
        tally = Tally(self.limits.settings.rule)
        spacing = _Spacing(self.limits.settings.rate_limit_delay)
        causes: list[BaseException] = []

        async def vote(number: int) -> Trial:
            async with AsyncExitStack() as held:
                async with spacing.turn():
                    await held.enter_async_context(self.limits.slot(priority))
                starting(number, tally.rule.limit)
                return await self._vote(case, priority, causes)

        for wave in tally.waves():
            tally.add(await together(map(vote, wave)))
        series = replace(
            tally.series(),
            threshold=None if self.threshold is None else float(self.threshold),
            judge=None
            if self.metric.evaluation_model is None
            else str(self.metric.evaluation_model),
            advisory=self.flaky,
        )
        if self.threshold is None and all(trial.passed is None for trial in series.trials):
            series = replace(series, outcome=Outcome.INCONCLUSIVE, advisory=True)
        return Poll(series, causes[-1] if causes else None)

    async def _vote(self, case: Case, priority: int, causes: list[BaseException]) -> Trial:
        """A failed request is retried by its meter. An unusable reply starts the vote afresh."""
        meters: list[Meter] = []
        costs: list[float | None] = []

        async def attempt() -> Trial:
            meters.append(meter := Meter(self.limits, priority))
            metric = self._blueprint.build(meter.stand_in)
            metric.async_mode = metric.async_mode and self._run_async
            await meter.open()
            try:
                trial = await measure(metric, case, meter, self._deadline)
            finally:
                costs.append(cost := prices.cost_of(metric))
                await self.limits.charge(cost)
            if self.limits.settings.max_cost:
                prices.check_after(metric, meter.replies, self.limits.settings)
            return trial

        def not_retried_yet() -> bool:
            failure = meters[-1].failure
            return failure is None or faults.classify(failure) is not faults.Fault.TRANSIENT

        try:
            trial = await retried(attempt, self.limits, not_retried_yet)
        except (
            MissingTestCaseParamsError,
            BudgetExceededError,
            ConfigError,
            JudgeUnavailableError,
        ):
            raise
        except Exception as error:
            trial = Trial(error=self._tolerated(error, causes))
        return replace(trial, cost=known_total(costs), requests=sum(m.requests for m in meters))

    def _tolerated(self, error: Exception, causes: list[BaseException]) -> str:
        kept = (value for judge in self._blueprint.judges for value in vars(judge).values())
        redact = redactor(each.get_secret_value() for each in kept if isinstance(each, SecretStr))
        message, fault = faults.describe(error, redact), faults.classify(error)
        causes.append(faults.scrubbed(error, redact))
        if fault is faults.Fault.FATAL:
            raise JudgeUnavailableError(
                f"The judge of {self.name} cannot be used, and trying again would not help. Check "
                f"its key, its quota and the model's name. It said: {message}"
            ) from causes[-1]
        return message


class _Spacing:
    """Keeps the starts of one case's runs `delay` apart."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._next_start = 0.0
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if not self._delay:  # Then a whole wave queues for slots at once, ahead of later cases.
            yield
            return
        async with self._lock:
            while (wait := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            yield
            self._next_start = time.monotonic() + self._delay
