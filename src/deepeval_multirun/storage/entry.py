"""The baseline's entry for one check: which check it is, and how often it passed.

The gate also makes an entry of each check in the current run, so that it compares like with like.
`baseline_lines.py` converts an entry to and from its line in the baseline file.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field, StrictInt

from deepeval_multirun.core.checks import MAX_RUNS, MAX_SAMPLES, checked_counts
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Drawn, Record, Series, metric_id, metric_spellings
from deepeval_multirun.stats.rules import AnyRule, Cascade, Early, Fixed, Outcome


@dataclass(frozen=True, slots=True)
class SavedOutput:
    """One metric's verdict on one output of the application."""

    fingerprint: str
    """The output's fingerprint, or a placeholder if the baseline does not store it."""
    passed: bool
    first: bool
    """Whether the first vote passed. The gate compares this if two runs' rules differ."""
    # Version 3 stored the counts of the votes. They are written back, but nothing else reads them.
    k: StrictInt | None = None
    n: Annotated[StrictInt | None, Field(le=MAX_RUNS)] = None

    def __post_init__(self) -> None:
        checked_counts(self.k or 0, self.n or 0)

    @classmethod
    def from_votes(cls, fingerprint: str, votes: Series) -> SavedOutput:
        passed = votes.outcome is Outcome.PASS
        vote_results = (vote.passed for vote in votes.trials if vote.passed is not None)
        # An output that a label settled has no votes.
        return cls(fingerprint, passed, first=next(vote_results, passed))


@dataclass(frozen=True, slots=True)
class BaselineEntry:
    """What one run needs to know about a check in another run. It holds no input or output text.

    Two entries are equal if their first five fields are. Those and the key are all that a baseline
    of version 1 has. The baseline stores a field under its own name, unless noted otherwise.
    """

    k: StrictInt = 0
    """How many trials passed."""
    n: Annotated[StrictInt, Field(le=MAX_SAMPLES)] = 0
    """How many trials passed or failed."""
    threshold: float | None = None
    judge: str | None = None
    stopped_by: Annotated[AnyRule | None, Field(discriminator="name")] = None
    """The stopping rule that chose `n`. None if `n` was fixed in advance."""

    verdict: Outcome | None = field(default=None, compare=False)
    """The check's outcome."""
    id: str | None = field(default=None, compare=False)
    """The id of the case. None in an entry of version 1, which has only a `key`."""
    named: bool = field(default=False, compare=False)
    """Whether the user chose `id`."""
    case: str | None = field(default=None, compare=False)
    """The fingerprint of the case's question, as in `Record.case`."""
    variant: str | None = field(default=None, compare=False)
    """The fingerprint of the case's context and expectations, as in `Record.variant`."""
    context_varies: bool = field(default=False, compare=False)
    """Whether the outputs had different contexts, such as tool results, and so no variant."""
    metric: str | None = field(default=None, compare=False)
    """The metric's name, as `metric_id` spells it. None for a marked test or a rate."""
    metric_class: str | None = field(default=None, compare=False)
    """The name of the metric's class, if `metric` does not show it."""
    setup: str | None = field(default=None, compare=False)
    """The fingerprint of the metric's criteria and options."""
    tags: tuple[str, ...] = field(default=(), compare=False)
    sampled: bool = field(default=False, compare=False)
    """Whether `k` and `n` count outputs of the application that the judge voted on."""
    confirmable: bool = field(default=False, compare=False)
    """Whether `n` is several outputs or runs, and was fixed in advance. Confirming needs both."""
    drawn: Drawn | None = field(default=None, compare=False)
    """Where the outputs came from. Files before version 4 do not say."""
    test: str | None = field(default=None, compare=False)
    """The test that judged a named case. Any other case has its test in `id`."""
    mended: bool = field(default=False, compare=False)
    """Whether it replaced an entry that was not watched, after passing ten times in a row."""
    advisory: bool = field(default=False, compare=False)
    """Whether a failure of the check fails no test."""
    votes: str | None = field(default=None, compare=False)
    """The votes that an output needed in order to pass, such as "3 of 5"."""
    outputs: tuple[SavedOutput, ...] = field(default=(), compare=False)
    """The verdict on each output."""
    key: str = field(default="", compare=False)
    """The id of the check, such as "refunds::correctness[geval]". The baseline is keyed by it."""
    version: int | None = field(default=None, compare=False)
    """The version of the older file that it came from. It keeps that form until it is replaced."""
    output: str | None = field(default=None, compare=False)
    """If `k` and `n` count votes, the fingerprint of their output. It is stored via `outputs`."""
    replayed: bool = field(default=False, compare=False)
    """Whether the cache answered some of its votes. It is not stored."""
    correlation_group: int | None = field(default=None, compare=False)
    """A number shared by checks that one bad output would fail together. It is not stored.

    The metrics of one case share it, and the gate does not count them as independent evidence.
    """

    def __post_init__(self) -> None:
        checked_counts(self.k, self.n)
        if self.stopped_by and self.n > self.stopped_by.limit:
            raise ValueError(f"n={self.n} is more than its rule's limit of {self.stopped_by.limit}")
        if self.outputs and not self.sampled:
            object.__setattr__(self, "output", self.outputs[0].fingerprint)  # The class is frozen.

    @property
    def judged_in(self) -> str | None:
        """The node id of the test that judges this check, or None if that is not known."""
        if self.named or not self.id:
            return self.test
        base = CaseId.parse(self.id).base
        return base if "::" in base else None

    @property
    def fits_any_context(self) -> bool:
        """Whether a case can match this entry whatever its `variant` is."""
        if self.context_varies:
            return True
        if self.variant is not None:
            return False
        # An older file does not say why an entry has no variant, and a marked test may have none.
        return bool(self.version) or not self.metric

    @property
    def has_a_pass_to_lose(self) -> bool:
        """Whether the gate, without confirming, could see this check drop.

        It could not if the check never passed. Nor could it if the entry was saved for confirming,
        but its test gave only one output.
        """
        return self.k > 0 and (self.confirmable or self.drawn is None)

    def passed_output(self, fingerprint: str | None) -> bool:
        """Returns whether the output with this fingerprint is known to have passed."""
        return any(output.passed and output.fingerprint == fingerprint for output in self.outputs)

    @classmethod
    def from_record(cls, record: Record, series: Series | None = None) -> BaselineEntry:
        """Returns the entry for one check of a record.

        Without `series`, the entry has no counts and only identifies the case.
        """
        series = series or Series(k=0, n=0)
        judged_outputs = _votes_on_each_output(record, series)
        if series.n and isinstance(series.rule, Cascade):
            # A cascade decides from scores and not from a count, so its verdict is a single trial.
            passes = 1 if series.outcome is Outcome.PASS else 0
            series = replace(series, k=passes, n=1, rule=None)

        if record.samples:
            output_count = len(judged_outputs)
        elif record.kind == "reruns":
            output_count = series.n
        else:
            output_count = 0

        vote_rules = [votes.rule for _, votes in judged_outputs if votes.rule]
        name_shows_class = metric_id(series.metric_class or "") in metric_spellings(
            series.metric_id
        )
        return cls(
            k=series.k,
            n=series.n,
            threshold=series.threshold,
            judge=series.judge,
            stopped_by=_rule_that_chose_n(series),
            verdict=series.outcome,
            id=record.id,
            named=record.named,
            case=record.case,
            variant=record.variant,
            context_varies=_context_varies(record),
            metric=series.metric_id or None,
            metric_class=None if name_shows_class else series.metric_class,
            setup=series.setup,
            tags=record.tags,
            sampled=bool(record.samples),
            confirmable=isinstance(series.rule, Fixed) and output_count > 1,
            drawn=record.drawn,
            test=(record.lasting_test or record.test) if record.named else None,
            advisory=series.advisory or record.advisory,
            votes=_describe_votes_needed(vote_rules[0]) if vote_rules else None,
            outputs=tuple(
                SavedOutput.from_votes(fingerprint, votes) for fingerprint, votes in judged_outputs
            ),
            key=record.key(series),
            output=record.fingerprint,
            replayed=bool(series.cached),
            correlation_group=_correlation_group(record),
        )


def _votes_on_each_output(record: Record, check: Series) -> list[tuple[str, Series]]:
    """Returns the fingerprint and the votes of each output on which `check` has a verdict."""
    found = []
    for output in record.voted_outputs:
        for votes in output.series:
            if output.fingerprint and votes.name == check.name and votes.outcome:
                found.append((output.fingerprint, votes))
    return found


def _rule_that_chose_n(series: Series) -> AnyRule | None:
    rule = series.rule
    if rule and rule.stops_early and series.n <= rule.limit:
        return rule
    return None


def _context_varies(record: Record) -> bool:
    if record.drawn == "evaluate_app":
        # The case's variant is then the golden's, whatever context each output came with.
        return False
    return len({output.variant for output in record.samples}) > 1


def _correlation_group(record: Record) -> int:
    """Returns a number that is equal for all the checks that judge the same outputs."""
    if record.samples:
        return hash(record.id)
    return hash((record.case or record.id, record.output))


def _describe_votes_needed(rule: AnyRule) -> str:
    """Describes a rule. `Fixed` and `Early` give the same verdicts, and so get the same words."""
    if isinstance(rule, Fixed | Early):
        return f"{rule.needed} of {rule.limit}"
    return rule.describe()
