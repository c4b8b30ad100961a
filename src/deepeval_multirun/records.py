"""The one kind of record that votes, reruns and rates all end in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from deepeval_multirun.checks import checked_counts
from deepeval_multirun.stats.rules import AnyRule, Outcome

Kind = Literal["votes", "reruns", "rate"]


def known_total(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known; None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


@dataclass(frozen=True, slots=True)
class Trial:
    """One vote, run or sample. `passed` is None for an error, and for a score with no threshold."""

    passed: bool | None = None
    score: float | None = None
    reason: str | None = None
    error: str | None = None
    cost: float | None = None
    requests: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """The trials of one metric, test or scorer. `n` leaves out those that erred."""

    name: str = ""
    """A metric's key in the breakdown and in baselines."""
    title: str | None = None
    """The name that its user gave the metric, where the key does not show it."""
    outcome: Outcome | None = None
    """None if missing trials could have changed it."""
    k: int
    n: int
    rule: AnyRule | None = field(default=None, metadata={"discriminator": "name"})
    threshold: float | None = None
    interval: tuple[float, float] | None = None
    judge: str | None = None
    advisory: bool = False
    """Shown, but never decides the case."""
    trials: tuple[Trial, ...] = ()

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)

    @property
    def confident(self) -> bool:
        """Two trials or more, and at least 80% of them agree with the verdict."""
        agreeing = self.k if self.outcome is Outcome.PASS else self.n - self.k
        return self.outcome is not None and self.n >= 2 and 5 * agreeing >= 4 * self.n

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def score_only(self) -> bool:
        return self.advisory and self.outcome is Outcome.INCONCLUSIVE

    @property
    def split(self) -> bool:
        return 0 < self.k < self.n

    @property
    def scores(self) -> list[float]:
        return [trial.score for trial in self.trials if trial.score is not None]

    @property
    def mean_score(self) -> float | None:
        return fmean(scores) if (scores := self.scores) else None

    @property
    def errors(self) -> list[str]:
        return [trial.error for trial in self.trials if trial.error is not None]

    @property
    def cost(self) -> float | None:
        return known_total(trial.cost for trial in self.trials)

    @property
    def requests(self) -> int:
        return sum(trial.requests for trial in self.trials)

    def reasons(self, passed: bool | None) -> list[str]:
        """The distinct reasons given on one side."""
        given = (trial.reason for trial in self.trials if trial.passed is passed)
        return [reason for reason in dict.fromkeys(given) if reason]


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One case: its verdict and all the evidence."""

    id: str
    kind: Kind
    outcome: Outcome | None = None
    """None if the case could not be decided; `error` then says why."""
    confident: bool = False
    error: str | None = None
    test: str | None = None
    """The pytest node id that it came from."""
    run: int | None = None
    """Set if it comes from one run of a rerun test, whose own record is the one to gate on."""
    input: str | None = None
    output: str | None = None
    settings: dict[str, bool | int | float | str] = field(default_factory=dict)
    series: tuple[Series, ...] = ()

    def __post_init__(self) -> None:
        if self.kind != "votes" and len(self.series) != 1:
            raise ValueError(f"a record of the kind {self.kind!r} has exactly one series")

    @classmethod
    def of_one(
        cls,
        id: str,
        kind: Kind,
        series: Series,
        *,
        error: str | None = None,
        input: str | None = None,
    ) -> Record:
        """The record of a case that has one series, as rerun tests and rates do."""
        decided = series.outcome in (Outcome.PASS, Outcome.FAIL)
        return cls(
            id=id,
            kind=kind,
            outcome=series.outcome,
            confident=decided if series.interval else series.confident,
            error=error,
            input=input,
            series=(series,),
        )

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    @property
    def split(self) -> bool:
        return self.kind != "rate" and any(series.split for series in self.series)

    @property
    def cost(self) -> float | None:
        return known_total(series.cost for series in self.series)

    @property
    def requests(self) -> int:
        return sum(series.requests for series in self.series)

    def key(self, series: Series) -> str:
        """The series' id in a baseline."""
        return f"{self.id}::{series.name}" if series.name else self.id
