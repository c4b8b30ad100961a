"""The records that votes, reruns and rates all end in.

A `Record` describes one case. It holds a `Series` for each check of the case, and a series holds
its `Trial`s:

    kind      the record is of       it has a series for    each trial is
    "votes"   a judged test case     each metric            one vote of the judge
    "reruns"  a marked test          the test               one run of the test
    "rate"    a sampled pass rate    the scorer             one sample

When the application made several outputs for a "votes" case, `Record.samples` holds a record of the
votes on each output, and the trials of the case's own series are those outputs.

Reports, the gate and the analyses all read records. A results file stores each field under its own
name (see docs/reference/files.md), so renaming a field changes the file format.
"""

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
"""What a record is of. The table at the top of this module explains each kind."""

Standing = Literal[
    "PASSED",  # It passed, and needed no confirming.
    "FLAKY",  # It failed at first, but further outputs showed that this could be chance.
    "KNOWN",  # It failed, and the baseline shows that it was already failing or unreliable.
    "BROKEN",  # It was reliable in the baseline, and now fails too often for chance.
    "NEW",  # The baseline has nothing to compare it with, as it or its judge is new or changed.
]
"""What confirming concludes about a case. `gate/standing.py` decides it."""

VotingMode = Literal[
    "all",  # Every vote that the stopping rule asks for.
    "until certain",  # Stop once the remaining votes could not change the verdict.
    "one if it passes",  # Stop after the first vote if it passes, and otherwise go on.
    "one",  # Stop after the first vote, whether it passes or fails.
]
"""How many of its votes a check needs on one output. `gate/drawing.py` chooses."""

Topic = Literal[
    # These two are about one test.
    "check",  # One of the test's own assertions failed.
    "excused",  # A case of the test did not pass, but that did not fail the run.
    # These five are the verdicts on the run as a whole.
    "regression",  # The gate found a regression.
    "pass_rate",  # The run met, or missed, its minimum pass rate.
    "baseline",  # The baseline is missing, out of date, or could not be compared with.
    "complete",  # The run had to cover the whole baseline, and did not.
    "must_pass",  # A check that must pass did not.
    # These three are about the run's files.
    "accept",  # The text is the command that accepts the run's regressions.
    "file",  # The text says what happened to a file that the run writes.
    "progress",  # The run started, or finished.
]
"""What a `Notice` is about."""

Drawn = Literal[
    "new processes",  # pytest ran the test again, in a new process for each round.
    "one process",  # pytest ran the test again in the same process.
    "evaluate_app",  # `evaluate_app` called the application again.
]
"""Where the further outputs of a case came from."""


@dataclass(frozen=True, slots=True)
class Trial:
    """One vote of a judge, one run of a marked test, or one sample of a rate."""

    passed: bool | None = None
    """None if the trial ended in an error, or gave a score that has no threshold."""
    score: float | None = None
    reason: str | None = None
    """The explanation that came with the result, such as the judge's reason for its score."""
    error: str | None = None
    """What went wrong, if the trial gave no result."""
    cost: float | None = None
    """What this run paid for the trial, in US dollars. None if that is not known."""
    requests: int = 0
    """How many requests this run sent to the judge. Those that the cache answered do not count."""
    judge: str | None = None
    """The name of the judge that was asked."""
    cached: int = 0
    """How many requests the cache answered."""
    saved: float | None = None
    """What the cached requests cost when they were first made, in US dollars."""
    unpriced: int | None = None
    """How many of `requests` have an unknown cost, as stored. Read `unpriced_requests` instead."""

    @property
    def unpriced_requests(self) -> int:
        """How many requests have an unknown cost. If any do, `cost` is None or a lower bound."""
        if self.unpriced is not None:
            return min(self.unpriced, self.requests)
        # Files before version 4 lack `unpriced`, and do not say whether a trial that ended in an
        # error was paid for.
        if self.cost is None and not self.error:
            return self.requests
        return 0

    @classmethod
    def spending(cls, trials: Iterable[Trial]) -> Trial:
        """Returns a trial that has no result, and the summed costs and requests of `trials`."""
        listed = list(trials)
        return cls(
            cost=total_cost(listed),
            requests=sum(trial.requests for trial in listed),
            cached=sum(trial.cached for trial in listed),
            saved=sum_of_known_costs(trial.saved for trial in listed),
            unpriced=sum(trial.unpriced_requests for trial in listed) or None,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """The trials of one check, and the outcome that its stopping rule drew from them.

    A check is one metric of a case, a marked test or a rate.
    """

    name: str = ""
    """The metric's key in `metrics_breakdown`, unique within its case. Empty if it is no metric."""
    title: str | None = None
    """The name that the user gave the metric, if `name` does not show it."""
    metric: str | None = None
    """The metric's display name. Unlike `name`, it does not depend on the case's other metrics."""
    metric_class: str | None = None
    """The name of the metric's class, such as "GEval"."""
    setup: str | None = None
    """A fingerprint of the metric's criteria and options. It tells apart metrics of one name."""
    criteria: dict[str, str] = field(default_factory=dict)
    """What the judge was told to look for, under DeepEval's names, such as "evaluation_steps"."""
    given: tuple[str, ...] | None = None
    """The fields of the test case that the judge was given. None if that is not known."""
    outcome: Outcome | None = None
    """The rule's decision. None if trials are missing that could have changed it."""
    k: int
    """How many trials passed."""
    n: int
    """How many trials passed or failed. Those that ended in an error do not count."""
    rule: AnyRule | None = field(default=None, metadata={"discriminator": "name"})
    """The stopping rule, which decides how many trials to run and what they conclude."""
    threshold: float | None = None
    """The score that a vote needs in order to pass, or the pass rate that a rate must reach."""
    interval: tuple[float, float] | None = None
    """The confidence interval of the true pass rate, if the outcome rests on one."""
    judge: str | None = None
    """The name of the judge, or the names of a panel's judges."""
    advisory: bool = False
    """Whether the check is only reported, and never decides the case."""
    must_pass: bool = False
    """Whether one failed verdict fails the run, whatever a baseline or a minimum pass rate says."""
    settled: bool = False
    """Whether a person's label gave the outcome, so that no judge was asked."""
    note: str | None = None
    """The note on the label that settled the check."""
    screened: bool = False
    """Whether screening applied: the first vote was cast alone, and was allowed to decide."""
    trials: tuple[Trial, ...] = ()
    """All the trials, including those that ended in an error."""

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)

    @property
    def confident(self) -> bool:
        """Whether there are two trials or more, and at least 80% of them agree with the outcome.

        A person's label is always confident. A cascade is confident if its first judge's score was
        clear enough to decide, or if all its judges agree. No other rule affects it.
        """
        if self.outcome is None:
            return False
        if self.settled:
            return True
        agreeing = self.k if self.outcome is Outcome.PASS else self.n - self.k
        if isinstance(self.rule, Cascade):
            return agreeing == self.n and not self.decided_by_screening
        return self.n >= 2 and 100 * agreeing >= 80 * self.n

    @property
    def decided_by_screening(self) -> bool:
        """Whether screening let a single vote decide. That shows neither doubt nor agreement."""
        return self.screened and len(self.trials) == 1

    @property
    def label(self) -> str:
        """The name under which reports show the check. It is unrelated to people's labels."""
        return self.title or self.name

    @property
    def metric_id(self) -> str:
        """The metric's name in the normal form that the function `metric_id` gives."""
        return metric_id(self.metric or self.label)

    @property
    def lower_is_better(self) -> bool | None:
        """Whether a score passes by being below the threshold. None if no trial shows that.

        It is read from the trials, because DeepEval's versions differ on it for the same metric.
        """
        if self.threshold is None:
            return None
        for trial in self.trials:
            if trial.passed is None or trial.score is None or trial.score == self.threshold:
                continue
            is_below_threshold = trial.score < self.threshold
            return trial.passed == is_below_threshold
        return None

    @property
    def score_only(self) -> bool:
        """Whether the metric gives scores but no verdict, because it has no threshold."""
        return self.advisory and self.outcome is Outcome.INCONCLUSIVE

    @property
    def split(self) -> bool:
        """Whether some trials passed and others failed."""
        return 0 < self.k < self.n

    @property
    def scores(self) -> list[float]:
        return [trial.score for trial in self.trials if trial.score is not None]

    @property
    def mean_score(self) -> float | None:
        scores = self.scores
        return fmean(scores) if scores else None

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
        return sum_of_known_costs(trial.saved for trial in self.trials)

    @property
    def broke_must_pass(self) -> bool:
        """Whether this is a check that must pass, and it failed."""
        return self.must_pass and not self.advisory and self.outcome is Outcome.FAIL

    def reason_for_verdict(self) -> str | None:
        """Returns the first reason given by a vote that agrees with the verdict.

        If there is none, it returns the note on the label that settled the check.
        """
        passed = None if self.score_only else self.outcome is Outcome.PASS
        reasons = self.reasons(passed)
        return reasons[0] if reasons else self.note

    def reasons(self, passed: bool | None) -> list[str]:
        """Returns the distinct reasons of the trials that passed, failed, or (None) did neither."""
        reasons = (trial.reason for trial in self.trials if trial.passed is passed)
        return [reason for reason in dict.fromkeys(reasons) if reason]


@dataclass(frozen=True, slots=True)
class Origin:
    """The run that a record came from."""

    id: str
    """The run's id, which all its records share."""
    time: str
    """When the record was made, in ISO 8601 and UTC."""
    version: str
    """The version of this library."""
    commit: str | None = None
    """The commit of the user's project that was tested, if it is known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """The result of one case: which case it is, its outcome, and all the evidence."""

    id: str
    """The name that the user chose, or else an id made as `core/ids.py` describes."""
    kind: Kind
    outcome: Outcome | None = None
    """None if the case was skipped, or could not be decided. `error` then says why."""
    confident: bool = False
    """Whether the trials agree well enough to trust the outcome. See `Series.confident`."""
    error: str | None = None
    """Why the case has no outcome."""

    # Which test the case came from.
    test: str | None = None
    """The pytest node id of the test. None outside pytest."""
    lasting_test: str | None = None
    """The node id in a form that survives reordering the test's parameters, if it needs one.

    pytest numbers a parameter that it cannot name, as in "test_bot[golden3]". Here a fingerprint
    takes the place of that number: "test_bot[golden~6d1318ff]".
    """
    numbered: bool = False
    """Whether `test` holds such a number, and so may have been another test's id before an edit."""
    repeat_of: str | None = None
    """Under pytest-repeat, the lasting id that the test has when it is not repeated."""
    run: int | None = None
    """Which run of a marked test judged this case, from 1.

    An unmarked test that another plugin retried has runs too. Otherwise this is None. The gate
    ignores a record that has a `run`, and uses the marked test's own record.
    """

    # What lets another run recognise the case and its output.
    named: bool = False
    """Whether the user chose `id`. Other ids say where the case is, which an edit can change."""
    case: str | None = None
    """A fingerprint of the question, which is the input or a conversation's scenario."""
    variant: str | None = None
    """A fingerprint of the dataset's other fields for this question, such as `context`."""
    fingerprint: str | None = None
    """A fingerprint of the output, together with everything else that a judge may be shown."""
    origin: Origin | None = None
    """The run that made the record."""

    # What the outcome means for the run.
    advisory: bool = False
    """Whether the case is marked `flaky` in DeepEval, so that its failure fails no test."""
    skipped: bool = False
    """Whether every metric was skipped."""
    stopped: bool = False
    """Whether the budget ran out or the judge became unavailable, which left the run incomplete."""
    standing: Standing | None = None
    """What confirming concluded. None without confirming, or if it reached no conclusion."""
    why: str | None = None
    """The reason for `standing`, or the reason that confirming could not give one."""
    standing_checks: tuple[str, ...] | None = None
    """The names of the series that `why` is about."""
    drawn: Drawn | None = None
    """Where the further outputs of the case came from. Files before version 4 do not say."""

    # What reports show.
    delayed: float | None = None
    """For how many seconds the case waited on `rate_limit_delay` and on nothing else."""
    tags: tuple[str, ...] = ()
    """The user's topics for the case, by which reports group and filter."""
    notes: tuple[str, ...] = ()
    """This library's remarks to the user, such as why the cache could not answer."""
    input: str | None = None
    """The application's input. For a conversation, the turns before the last reply."""
    output: str | None = None
    """The application's output. For a conversation, the last reply."""
    shown: dict[str, str] = field(default_factory=dict)
    """The other texts that the judge could see, under DeepEval's names, such as "context"."""
    test_case: StoredCase | None = None
    """The whole test case, from which `shown` is made. Files before version 4 have only `shown`."""
    judged_again: bool = False
    """Whether the output came from `load_cases`, and so tests a judge and not the application."""
    settings: dict[str, bool | int | float | str] = field(default_factory=dict)
    """The settings under which the case was judged, such as "num_runs"."""

    # The evidence.
    series: tuple[Series, ...] = ()
    """One series for each check of the case."""
    samples: tuple[Record, ...] = ()
    """The votes on each output, if `evaluate_app` or confirming drew the outputs.

    The trials of `series` are then those outputs, and not votes.
    """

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
        """Returns the record of a case that has a single series, as marked tests and rates do."""
        if series.interval:
            # An interval gives a pass or a failure only when the evidence is clear.
            confident = series.outcome in (Outcome.PASS, Outcome.FAIL)
        else:
            confident = series.confident
        return cls(
            id=id,
            kind=kind,
            outcome=series.outcome,
            confident=confident,
            error=error,
            named=kind == "rate",
            input=input,
            series=(series,),
        )

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    @property
    def is_inside_marked_test(self) -> bool:
        """Whether it was judged in one run of a marked test, and so is no case of its own.

        An attempt of a test that another plugin retried is treated as such a run too.
        """
        return bool(self.run)

    @property
    def is_gated(self) -> bool:
        """Whether the case counts towards a baseline and a minimum pass rate."""
        return not (self.is_inside_marked_test or self.judged_again)

    @property
    def broke_must_pass(self) -> bool:
        """Whether one of its checks that must pass failed."""
        return any(series.broke_must_pass for series in self.series)

    @property
    def settled(self) -> bool:
        """Whether a person's label decided any of its checks, on any of its outputs."""
        if any(series.settled for series in self.series):
            return True
        return any(output.settled for output in self.samples)

    @property
    def screened(self) -> bool:
        """Whether screening applied to any of its checks, on any of its outputs."""
        return any(series.screened for output in self.voted_outputs for series in output.series)

    @property
    def doubtful(self) -> bool:
        """Whether its confidence is low, for a reason other than screening's single vote."""
        if self.confident:
            return False
        if not self.screened:
            return True
        for output in self.voted_outputs:
            for series in output.series:
                if not (series.confident or series.decided_by_screening or series.score_only):
                    return True
        return False

    @property
    def split(self) -> bool:
        """Whether the trials of any check disagree. A rate is never split, as its samples vary."""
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
        return sum_of_known_costs(series.saved for series in self.series)

    @property
    def counts_outputs(self) -> bool:
        """Whether its trials are outputs of the application, and not votes on one output."""
        return self.kind != "votes" or bool(self.samples)

    @property
    def voted_outputs(self) -> tuple[Record, ...]:
        """A record of the votes on each output: its `samples`, or else the case's own record.

        It is empty for a marked test or a rate, whose trials are not votes.
        """
        if self.counts_outputs:
            return self.samples
        if self.standing == "FLAKY":
            # Before version 4, a case with one output could pass as flaky although the judge had
            # failed that output.
            return (replace(self, outcome=Outcome.FAIL),)
        return (self,)

    @property
    def separately_voted_outputs(self) -> tuple[Record, ...]:
        """The `voted_outputs` that have votes of their own.

        Before version 4, an output that came up again was given a copy of the earlier votes. In
        such a record each distinct output counts once. To visit every vote of a run exactly once,
        take the `trials` of each series of these, for every record.
        """
        if self.drawn or self.is_inside_marked_test:
            return self.voted_outputs
        by_fingerprint = {output.fingerprint: output for output in self.voted_outputs}
        return tuple(by_fingerprint.values())

    def key(self, series: Series) -> str:
        """Returns the id of one of its checks, such as "refunds::GEval"."""
        return f"{self.id}::{series.name}" if series.name else self.id


@dataclass(frozen=True, slots=True)
class Notice:
    """A message about a run or a test that belongs to no case. Results files store notices too."""

    text: str
    test: str | None = None
    """The pytest node id of the test that it is about, if any."""
    failed: bool = False
    """Whether the event that it reports failed the run, as a test that crashed does."""
    about: Topic | None = None


CUT_SHORT = Notice("The run was cut short, so cases may be missing.", failed=True)


def sum_of_known_costs(costs: Iterable[float | None]) -> float | None:
    """Returns the sum of the costs that are known, or None if none is known."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def total_cost(parts: Sequence[Trial | Series | Record]) -> float | None:
    """Returns the sum of the known costs of `parts`, or None if none is known.

    It is also None if the known costs come to zero while some part made requests at an unknown
    price, because a total of zero would say that everything was free.
    """
    total = sum_of_known_costs(part.cost for part in parts)
    if total == 0 and any(part.cost is None and part.requests for part in parts):
        return None
    return total


def cost_without_the_cache(trials: Sequence[Trial]) -> float | None:
    """Returns what the trials would have cost if the cache had answered no request.

    It is None if any request has no price, because the sum of the others would look too cheap.
    """
    for trial in trials:
        if trial.unpriced_requests or (trial.cached and trial.saved is None):
            return None
    return sum((trial.cost or 0.0) + (trial.saved or 0.0) for trial in trials)


def metric_id(name: str) -> str:
    """Returns a metric's name in a normal form, so that different spellings of it are equal.

    "Answer Relevancy", "AnswerRelevancyMetric" and "Answer Relevancy #2" all give
    "answerrelevancy".
    """
    without_spaces = "".join(name.split()).casefold()
    return re.sub(r"(?<=.)(metric)?(#\d+)?$", "", without_spaces)


def metric_spellings(metric: str) -> set[str]:
    """Returns the names by which a user may refer to a metric, given its `metric_id`.

    For "correctness[geval]" they are that id, "correctness" and "geval".
    """
    name, _, kind = metric.partition("[")
    return {metric, name, kind.removesuffix("]")} - {""}
