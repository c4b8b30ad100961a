"""What one run needs to know of a check in another: who it is, and its counts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field, StrictInt

from deepeval_multirun.core.checks import MAX_RUNS, MAX_SAMPLES, checked_counts
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Drawn, Record, Series, metric_id, spellings_of
from deepeval_multirun.stats.rules import AnyRule, Cascade, Early, Fixed, Outcome


@dataclass(frozen=True, slots=True)
class Output:
    """What the judge made of one output."""

    fingerprint: str
    passed: bool
    first: bool
    """Whether its first vote passed."""
    k: StrictInt | None = None
    n: Annotated[StrictInt | None, Field(le=MAX_RUNS)] = None
    """Version 3 stored these two counts of its votes. They are kept, but nothing reads them."""

    def __post_init__(self) -> None:
        checked_counts(self.k or 0, self.n or 0)

    @classmethod
    def of(cls, fingerprint: str, votes: Series) -> Output:
        passed = votes.outcome is Outcome.PASS
        cast = (trial.passed for trial in votes.trials if trial.passed is not None)
        return cls(fingerprint, passed, next(cast, passed))


def _aside(default: Any = None) -> Any:
    return field(default=default, compare=False)


@dataclass(frozen=True, slots=True)
class Entry:
    """One metric on one case, without its text: all that one run needs to know of another.

    Entries are equal if their counts are. A version 1 baseline has no more, but for the key.
    """

    k: StrictInt = 0
    n: Annotated[StrictInt, Field(le=MAX_SAMPLES)] = 0
    threshold: float | None = None
    judge: str | None = None
    stopped_by: Annotated[AnyRule | None, Field(discriminator="name")] = None
    """The rule that chose `n`; None if `n` was fixed in advance."""
    verdict: Outcome | None = field(default=None, compare=False)
    id: str | None = _aside()
    named: bool = _aside(False)
    case: str | None = _aside()
    variant: str | None = _aside()
    context_varies: bool = _aside(False)
    """Its outputs came with different contexts, such as a tool's results, so it has no variant."""
    metric: str | None = _aside()
    metric_class: str | None = _aside()
    """Where the metric's name does not tell it."""
    setup: str | None = _aside()
    tags: tuple[str, ...] = field(default=(), compare=False)
    sampled: bool = _aside(False)
    """`k` and `n` count outputs."""
    confirmable: bool = _aside(False)
    """They count several outputs or runs, whose number was fixed in advance."""
    drawn: Drawn | None = field(default=None, compare=False)
    """Where those outputs came from. Files before version 4 do not say."""
    test: str | None = _aside()
    """The test that judged it, where its id does not tell."""
    mended: bool = _aside(False)
    """It replaced a line that was not watched, by passing ten times in a row."""
    advisory: bool = _aside(False)
    votes: str | None = _aside()
    """What an output needed in order to pass, such as "3 of 5"."""
    outputs: tuple[Output, ...] = field(default=(), compare=False)
    key: str = _aside("")
    version: int | None = _aside()
    """That of the older file which it came from. It keeps that form until it is drawn again."""
    output: str | None = _aside()
    """The fingerprint of the one output whose votes `k` and `n` count."""
    replayed: bool = _aside(False)
    """The cache answered some of its votes."""
    luck: int | None = _aside()
    """The same for all that one stroke of bad luck would hit: the metrics on one answer."""

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)
        if self.stopped_by and self.n > self.stopped_by.limit:
            raise ValueError(f"n={self.n} is more than its rule's limit of {self.stopped_by.limit}")
        if self.outputs and not self.sampled:
            object.__setattr__(self, "output", self.outputs[0].fingerprint)

    @property
    def judged_in(self) -> str | None:
        """The test that judges it, if that is known."""
        if self.named or not self.id:
            return self.test
        base = CaseId.parse(self.id).base
        return base if "::" in base else None

    @property
    def fits_any_context(self) -> bool:
        """An older line does not say why it has no variant, and a marked test may have none."""
        return self.context_varies or (
            self.variant is None and bool(self.version or not self.metric)
        )

    @property
    def has_a_pass_to_lose(self) -> bool:
        """Whether the gate without confirming could see it drop.

        It could not if the line was meant for confirming, but its test gave only one output.
        """
        return self.k > 0 and (self.confirmable or self.drawn is None)

    def passed_output(self, fingerprint: str | None) -> bool:
        """Whether the line is known to have passed this very output."""
        return any(each.passed and each.fingerprint == fingerprint for each in self.outputs)

    @classmethod
    def of(cls, record: Record, series: Series | None = None) -> Entry:
        """Without a series, that of the case as a whole."""
        series = series or Series(k=0, n=0)
        rule, judged = (
            series.rule,
            [
                (output.fingerprint, votes)
                for output in record.voted_outputs
                for votes in output.series
                if output.fingerprint and votes.name == series.name and votes.outcome
            ],
        )
        if series.n and isinstance(rule, Cascade):  # It reads scores, so its verdict is one trial.
            series, rule = replace(series, k=int(series.outcome is Outcome.PASS), n=1), None
        several = len(judged) if record.samples else series.n * (record.kind == "reruns")
        of_a_test = record.drawn != "evaluate_app"  # There the variant is the golden's.
        class_is_plain = metric_id(series.metric_class or "") in spellings_of(series.metric_id)
        return cls(
            k=series.k,
            n=series.n,
            threshold=series.threshold,
            judge=series.judge,
            stopped_by=rule if rule and rule.stops_early and series.n <= rule.limit else None,
            verdict=series.outcome,
            id=record.id,
            named=record.named,
            case=record.case,
            variant=record.variant,
            context_varies=of_a_test and len({each.variant for each in record.samples}) > 1,
            metric=series.metric_id or None,
            metric_class=None if class_is_plain else series.metric_class,
            setup=series.setup,
            tags=record.tags,
            sampled=bool(record.samples),
            confirmable=isinstance(rule, Fixed) and several > 1,
            drawn=record.drawn,
            test=(record.lasting_test or record.test) if record.named else None,
            advisory=series.advisory or record.advisory,
            votes=next((_needed(votes.rule) for _, votes in judged if votes.rule), None),
            outputs=tuple(Output.of(*each) for each in judged),
            key=record.key(series),
            output=record.fingerprint,
            replayed=bool(series.cached),
            luck=hash(record.id if record.samples else (record.case or record.id, record.output)),
        )


def _needed(rule: AnyRule) -> str:
    """In the same words for rules that give the same verdicts."""
    return f"{rule.needed} of {rule.limit}" if isinstance(rule, Fixed | Early) else rule.describe()
