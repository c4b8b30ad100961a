"""All the metrics' votes on one case, from the first log line to the result."""

from __future__ import annotations

import itertools
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.concurrency import together
from deepeval_multirun.engine.tally import no_verdict
from deepeval_multirun.errors import EvaluationError
from deepeval_multirun.records import Record, Series
from deepeval_multirun.results import MultiRunResult
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.votes import Case
from deepeval_multirun.votes.cases import input_and_output
from deepeval_multirun.votes.voter import Poll, Voter

__tracebackhide__ = True

logger = logging.getLogger("deepeval_multirun")

# Older cases go first wherever votes queue, so that an interruption leaves whole cases.
_seniority = itertools.count()


class Election:
    def __init__(self, case_id: str, voters: Sequence[Voter], keys: Sequence[str] = ()) -> None:
        self._id, self._voters = case_id, voters
        self._keys = keys or _breakdown_keys(voters)
        self._settings = voters[0].limits.settings
        self._priority = next(_seniority)
        self._runs_logged = 0
        self._case: Case | None = None
        self._polls: dict[int, Poll] = {}
        self._log("Starting multi-run evaluation for %s", one_line(case_id))

    async def poll_all(self, case: Case) -> None:
        await together(self.poll(index, case) for index in range(len(self._voters)))

    async def poll(self, index: int, case: Case) -> Series:
        """The votes of one metric. They are cast once, however often they are asked for."""
        self._case = case
        if index not in self._polls:
            self._polls[index] = await self._voters[index].poll(
                case, self._priority, self._starting
            )
        return self._polls[index].series

    def adopt(self, index: int, series: Series) -> None:
        """Take votes that were cast earlier."""
        self._polls[index] = Poll(series)

    def result(self, error: str | None = None) -> MultiRunResult:
        series = [self._named(index) for index in sorted(self._polls)]
        deciding = [each for each in series if not each.advisory]
        failed = [each for each in deciding if each.outcome is Outcome.FAIL]
        undecided = [each for each in deciding if each.outcome is None]
        if undecided and not failed:  # One failed metric fails the case whatever the others say.
            error = no_verdict(f"{undecided[0].label} on {self._id!r}", undecided[0], "votes")
        asked, answered = input_and_output(self._case) if self._case else (None, None)
        record = Record(
            id=self._id,
            kind="votes",
            outcome=None if error else Outcome.FAIL if failed else Outcome.PASS,
            confident=not error and all(each.confident for each in series if not each.score_only),
            error=error,
            named=bool(self._case and self._case.name),
            case=fingerprint(str(asked)),
            fingerprint=fingerprint(repr((asked, answered)), 16),
            input=asked,
            output=answered,
            settings={name: v for name, v in self._settings.shareable().items() if v is not None},
            series=tuple(series),
        )
        result = MultiRunResult.from_record(record)
        if error:
            self._log("Could not evaluate %s: %s", one_line(self._id), error)
        else:
            done = one_line(self._id), result.final_pass, result.confidence_level.value
            self._log("Completed evaluation for %s: Pass=%s, Confidence=%s", *done)
        return result

    def decided(self, result: MultiRunResult) -> MultiRunResult:
        """`result`, or an EvaluationError with the real cause if it has no verdict."""
        if result.error:
            undecided = (p for _, p in sorted(self._polls.items()) if p.series.outcome is None)
            raise EvaluationError(result.error) from next(undecided).cause
        return result

    def _named(self, index: int) -> Series:
        key, shown = self._keys[index], self._voters[index].name
        # "Correctness [GEval]" tells more than its key; "Answer Relevancy" does not.
        title = None if shown.replace(" ", "") in key.replace(" ", "") else shown
        return replace(self._polls[index].series, name=key, title=title, metric=shown)

    def _starting(self, number: int, limit: int) -> None:
        if number > self._runs_logged:  # Run 2 is the second vote of every metric.
            self._runs_logged = number
            self._log("Running evaluation %d/%d for %s", number, limit, one_line(self._id))

    def _log(self, message: str, *values: object) -> None:
        if self._settings.enable_logging:
            logger.info(message, *values)


def _breakdown_keys(voters: Sequence[Voter]) -> list[str]:
    """The class name; if shared, the display name; if that is shared too, numbered."""
    classes = [str(type(voter.metric).__name__) for voter in voters]
    names = [
        voter.name if classes.count(cls) > 1 else cls
        for voter, cls in zip(voters, classes, strict=True)
    ]
    seen: Counter[str] = Counter()
    keys: list[str] = []
    for name in names:
        key = name
        while key in keys:
            seen[name] += 1
            key = f"{name} #{seen[name] + 1}"
        keys.append(key)
    return keys
