"""The one kind of record that votes, reruns and rates all end in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from deepeval_multirun.core.checks import checked_counts
from deepeval_multirun.core.stored_case import StoredCase
from deepeval_multirun.stats.rules import AnyRule, Cascade, Outcome

Kind = Literal["votes", "reruns", "rate"]
Standing = Literal["PASSED", "FLAKY", "KNOWN", "BROKEN", "NEW"]
VotesNeeded = Literal["all", "until settled", "one if it passes", "one"]
"""How many of its votes a check needs on one output. `gate/votes_needed.py` chooses."""
Topic = Literal[
    "check",  # An assertion of the test's own failed.
    "excused",  # A case of the test did not pass, but that did not fail the run.
    "regression",  # This and the next four are the run's own verdicts.
    "pass_rate",
    "baseline",
    "complete",
    "must_pass",
    "accept",  # The text is the command that accepts the run's regressions.
    "file",  # What became of a file.
    "progress",  # The run started, or finished.
]
Drawn = Literal["new processes", "one process", "evaluate_app"]


def known_total(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known; None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def total_cost(spenders: Sequence[Trial | Series | Record]) -> float | None:
    """Like `known_total`, but a free part does not make one of unknown price look free."""
    total = known_total(each.cost for each in spenders)
    return total if total or not any(s.cost is None and s.requests for s in spenders) else None


def cost_without_the_cache(trials: Sequence[Trial]) -> float | None:
    """None if any part has no price, since the sum of the others would look cheap."""
    if any(trial.unpriced_requests or (trial.cached and trial.saved is None) for trial in trials):
        return None
    return sum((trial.cost or 0.0) + (trial.saved or 0.0) for trial in trials)


def metric_id(name: str) -> str:
    """One spelling of "Answer Relevancy", "AnswerRelevancyMetric" and "Answer Relevancy #2"."""
    return re.sub(r"(?<=.)(metric)?(#\d+)?$", "", "".join(name.split()).casefold())


def spellings_of(metric: str) -> set[str]:
    """From a `metric_id`: "correctness[geval]" is also "correctness" and "geval"."""
    name, _, kind = metric.partition("[")
    return {metric, name, kind.removesuffix("]")} - {""}


@dataclass(frozen=True, slots=True)
class Trial:
    """One vote, run or sample. `passed` is None for an error, and for a score with no threshold."""

    passed: bool | None = None
    score: float | None = None
    reason: str | None = None
    error: str | None = None
    cost: float | None = None
    requests: int = 0
    judge: str | None = None
    cached: int = 0
    """Requests that the cache answered. `requests` and `cost` are only what this run spent."""
    saved: float | None = None
    """What those had cost."""
    unpriced: int | None = None
    """Of its requests, how many have a cost that is not known, if any have."""

    @property
    def unpriced_requests(self) -> int:
        """Where there are any, `cost` is None or only a lower bound."""
        if self.unpriced is not None:
            return min(self.unpriced, self.requests)
        # Files from before `unpriced` do not say whether a lost vote was paid for.
        return self.requests if self.cost is None and not self.error else 0

    @classmethod
    def spending(cls, trials: Iterable[Trial]) -> Trial:
        """A trial that says nothing yet, and has spent what these did."""
        listed = list(trials)
        return cls(
            cost=total_cost(listed),
            requests=sum(trial.requests for trial in listed),
            cached=sum(trial.cached for trial in listed),
            saved=known_total(trial.saved for trial in listed),
            unpriced=sum(trial.unpriced_requests for trial in listed) or None,
        )


@dataclass(frozen=True, slots=True)
class Origin:
    """The run that a record came from."""

    id: str
    time: str
    """When the record was made: ISO 8601, in UTC."""
    version: str
    commit: str | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that a reader of a run should know, and that belongs to no case."""

    text: str
    test: str | None = None
    failed: bool = False
    """It failed the run, as a test that crashed does."""
    about: Topic | None = None


CUT_SHORT = Notice("The run was cut short, so cases may be missing.", failed=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """The trials of one metric, test or scorer. `n` leaves out those that erred."""

    name: str = ""
    """A metric's key in the breakdown and in baselines."""
    title: str | None = None
    """The name that its user gave the metric, where the key does not show it."""
    metric: str | None = None
    """Its display name. Unlike the key, that does not depend on the metrics beside it."""
    metric_class: str | None = None
    setup: str | None = None
    """A fingerprint of its criteria and options, which tells two metrics of one name apart."""
    criteria: dict[str, str] = field(default_factory=dict)
    """What the judge was told to look for, by DeepEval's name, such as "evaluation_steps"."""
    given: tuple[str, ...] | None = None
    """The fields of the case that the judge was given. None if that is not known."""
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
    must_pass: bool = False
    """One failed verdict is red, whatever a baseline or a minimum pass rate would say."""
    settled: bool = False
    """A person's label gave the outcome, and no judge was asked."""
    note: str | None = None
    """What that person wrote."""
    screened: bool = False
    """Its first vote was cast alone, and could decide."""
    trials: tuple[Trial, ...] = ()

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)

    @property
    def confident(self) -> bool:
        """Two trials or more, and at least 80% of them agree with the verdict."""
        agreeing = self.k if self.outcome is Outcome.PASS else self.n - self.k
        agreed = self.n >= 2 and 5 * agreeing >= 4 * self.n
        if isinstance(self.rule, Cascade):  # Its first judge decided, or all agree.
            agreed = agreeing == self.n and not self.decided_at_first_sight
        return self.outcome is not None and (agreed or self.settled)

    @property
    def decided_at_first_sight(self) -> bool:
        """Whether screening let one vote decide, which shows neither doubt nor agreement."""
        return self.screened and len(self.trials) == 1

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def metric_id(self) -> str:
        return metric_id(self.metric or self.label)

    @property
    def lower_is_better(self) -> bool | None:
        """As the votes show it, since DeepEval's versions differ. None if they do not."""
        for trial in self.trials:
            score, threshold = trial.score, self.threshold
            if trial.passed is None or score is None or threshold is None or score == threshold:
                continue
            return trial.passed == (score < threshold)
        return None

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
        return total_cost(self.trials)

    @property
    def requests(self) -> int:
        return sum(trial.requests for trial in self.trials)

    @property
    def cached(self) -> int:
        return sum(trial.cached for trial in self.trials)

    @property
    def saved(self) -> float | None:
        return known_total(trial.saved for trial in self.trials)

    @property
    def broke_must_pass(self) -> bool:
        return self.must_pass and not self.advisory and self.outcome is Outcome.FAIL

    def reason_for_verdict(self) -> str | None:
        """What a vote on the side of the verdict said, or the note of the person who settled it."""
        side = None if self.score_only else self.outcome is Outcome.PASS
        return next(iter(self.reasons(side)), self.note)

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
    """None if the case was skipped, or could not be decided; `error` then says why."""
    confident: bool = False
    error: str | None = None
    test: str | None = None
    """The pytest node id that it came from."""
    lasting_test: str | None = None
    """That id with a fingerprint in place of each parameter's number, where it has any."""
    numbered: bool = False
    """Even so the id holds a parameter's place in its list, which an edit may shift."""
    repeat_of: str | None = None
    """Under pytest-repeat, the lasting id that its test has when it is not repeated."""
    run: int | None = None
    """Set if it comes from one run of a rerun test, whose own record is the one to gate on."""
    named: bool = False
    """The user chose the id. Any other id is a place, such as a test and a parameter's number."""
    case: str | None = None
    """A fingerprint of the question: the input, or a conversation's scenario."""
    variant: str | None = None
    """A fingerprint of what a dataset gives beside the question, such as its `context`."""
    fingerprint: str | None = None
    """A fingerprint of the output, with all else that a judge may be shown."""
    origin: Origin | None = None
    advisory: bool = False
    """DeepEval's `flaky` case: its failure fails no test."""
    skipped: bool = False
    """Every metric was skipped."""
    stopped: bool = False
    """It has no verdict because the budget or the judge gave out, so the run is incomplete."""
    standing: Standing | None = None
    """Against a baseline, where failures are confirmed with new outputs."""
    why: str | None = None
    """The reason for its standing, or for having none though confirming was tried."""
    standing_checks: tuple[str, ...] | None = None
    """The names of the series that `why` is about."""
    drawn: Drawn | None = None
    """Where its further outputs came from. Files before version 4 do not say."""
    delayed: float | None = None
    """The seconds for which only `rate_limit_delay` held it up."""
    tags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    input: str | None = None
    output: str | None = None
    shown: dict[str, str] = field(default_factory=dict)
    """What else the judge could see, by DeepEval's name for it, such as "retrieval_context"."""
    test_case: StoredCase | None = None
    """The whole case that was judged, from which `shown` comes. Older files have only `shown`."""
    judged_again: bool = False
    """Its output came from `load_cases`, so it tests a judge and not the application."""
    settings: dict[str, bool | int | float | str] = field(default_factory=dict)
    series: tuple[Series, ...] = ()
    samples: tuple[Record, ...] = ()
    """From `evaluate_app`: the votes on each output. The trials of `series` are then outputs."""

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
            named=kind == "rate",
            input=input,
            series=(series,),
        )

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    @property
    def is_gated(self) -> bool:
        """Whether it is a case of the application, for a baseline or a minimum pass rate."""
        return not (self.run or self.judged_again)

    @property
    def broke_must_pass(self) -> bool:
        return any(series.broke_must_pass for series in self.series)

    @property
    def settled(self) -> bool:
        return any(each.settled for each in self.series) or any(
            each.settled for each in self.samples
        )

    @property
    def screened(self) -> bool:
        return any(each.screened for output in self.voted_outputs for each in output.series)

    @property
    def doubtful(self) -> bool:
        """Whether its confidence is low, and not only because screening took a single vote."""
        if self.confident or not self.screened:
            return not self.confident
        votes = [each for output in self.voted_outputs for each in output.series]
        return not all(s.confident or s.decided_at_first_sight or s.score_only for s in votes)

    @property
    def split(self) -> bool:
        return self.kind != "rate" and any(series.split for series in self.series)

    @property
    def cost(self) -> float | None:
        return total_cost(self.series)

    @property
    def requests(self) -> int:
        return sum(series.requests for series in self.series)

    @property
    def cached(self) -> int:
        return sum(series.cached for series in self.series)

    @property
    def saved(self) -> float | None:
        return known_total(series.saved for series in self.series)

    @property
    def counts_outputs(self) -> bool:
        """Whether its trials are outputs of the application, and not votes on one output."""
        return self.kind != "votes" or bool(self.samples)

    @property
    def voted_outputs(self) -> tuple[Record, ...]:
        """The records in which each trial is a judge's vote on one output."""
        if self.samples or self.kind != "votes":
            return self.samples
        # Before version 4 a case could be excused on one output, which the judge did fail.
        return (replace(self, outcome=Outcome.FAIL) if self.standing == "FLAKY" else self,)

    @property
    def separately_voted_outputs(self) -> tuple[Record, ...]:
        """Leaves out the repeats that, before version 4, were given a copy of another's votes."""
        if self.drawn or self.run:
            return self.voted_outputs
        return tuple({each.fingerprint: each for each in self.voted_outputs}.values())

    def key(self, series: Series) -> str:
        """The series' id in a baseline."""
        return f"{self.id}::{series.name}" if series.name else self.id
