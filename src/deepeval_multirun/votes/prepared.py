"""Settings and metrics made ready for voting, so that bad input is refused before any request."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from deepeval_multirun.adapter import Metric, internals, prices
from deepeval_multirun.adapter.cases import as_report_text
from deepeval_multirun.adapter.judges import Judge, panel_models
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import numbered_if_repeated
from deepeval_multirun.engine.budget import budgets_of
from deepeval_multirun.engine.case_limits import CaseLimits
from deepeval_multirun.engine.current_trial import current_trial
from deepeval_multirun.engine.permit import rate_limiter
from deepeval_multirun.engine.run import Run, current_run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Series
from deepeval_multirun.storage.cache import open_cache
from deepeval_multirun.storage.labels import Labels, as_labels

__tracebackhide__ = True

_CRITERIA_ATTRIBUTES = (
    "criteria",
    "evaluation_steps",
    "rubric",
    "assessment_questions",
    "prompt_instructions",
)
"""Where DeepEval's metrics keep what their judge is to look for."""


class VotingContext:
    """Settings, with the budgets, panel, labels and cache that they name checked and opened.

    Each evaluator, wrapped metric, scorer and assertion has one.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.run = current_run()
        self.budgets = budgets_of(settings, self.run)
        rate_limiter(settings, self.run)  # This refuses a Redis server that cannot be used.
        self.panel = panel_models(settings)
        self.labels = _load_labels(settings, self.run)
        self.cache = open_cache(settings, self.run)


def _load_labels(settings: Settings, run: Run) -> Labels | None:
    labels = settings.labels
    if labels is None:
        return None
    if not isinstance(labels, Path):
        return as_labels(labels)
    if not labels.is_file():
        raise settings.as_given("labels").refused(
            f"there is no file {labels}; export one from the HTML report, or leave it unset"
        )
    # Every assertion comes here, so the file is read again only if it has changed.
    stat = labels.stat()
    return run.get_or_create(
        ("labels", labels, stat.st_mtime_ns, stat.st_size), lambda: as_labels(labels)
    )


@dataclass(frozen=True)
class PanelMember:
    """Whoever casts a vote. Without a panel, the metric's own judges together are one member."""

    name: str | None
    judges: dict[int, Judge]
    """The judge that answers in place of each model of the metric, by the `id` of that model."""
    provider_account: str
    """Members with the same account would be down, or be told to wait, together."""

    @cached_property
    def key(self) -> str:
        """What the cache knows its judges by."""
        return " ".join(sorted({str(judge.key) for judge in self.judges.values()}))


class PreparedMetric(UsersMetric):
    """A user's metric, together with the settings that it votes under and those who judge it."""

    def __init__(
        self,
        metric: Metric,
        voting: VotingContext,
        calling: Calling,
        caller: VotingContext | None = None,
    ) -> None:
        """Give `caller` for a `multirun(...)` metric that was passed to an evaluator or assertion.

        Such a metric keeps its own settings, but must keep to the caller's budgets as well.
        """
        super().__init__(metric)
        self.voting = voting
        self.settings = voting.settings
        self.calling = calling
        self.caller = caller or voting
        self.budgets = voting.budgets + (caller.budgets if caller else [])
        self.prepared_expectations: dict[object, PreparedMetric] = {}
        """The metrics that were prepared for cases' `expectations`, kept for the next case."""
        self.deadline = internals.deadline()

        own_judges = {id(model): Judge(model) for model in self.judges}
        panel = [Judge(model) for model in voting.panel]
        all_judges = [*own_judges.values(), *panel]
        self.redact = redactor(secret for judge in all_judges for secret in judge.secrets)
        if panel:
            self._refuse_a_judge_that_cannot_be_replaced(panel)
        if panel and own_judges:
            self.members = self._panel_members(panel)
        else:
            self.members = [self._own_member(own_judges)]
        self.has_panel = len(self.members) > 1
        self.judge_names = ", ".join(member.name for member in self.members if member.name) or None

        for budget in self.budgets:
            if budget.name == "max_cost":
                prices.check_prices_are_known(self, self.voting_judges(), budget.settings)

    def voting_judges(self) -> list[Judge]:
        """Returns the judges that are really asked: the panel's, or else the metric's own."""
        return [judge for member in self.members for judge in member.judges.values()]

    def member_for_vote(self, number: int) -> PanelMember:
        """Returns who casts that vote. The members take turns, beginning with vote 1."""
        return self.members[(number - 1) % len(self.members)]

    def number_among_same_judge(self, number: int) -> int:
        """Counts the votes up to `number` that are cast by the same judge as that vote.

        The cache numbers votes in this way, so that a panel can gain a member or change its order.
        """
        judge_key = self.member_for_vote(number).key
        places = [place for place, member in enumerate(self.members) if member.key == judge_key]
        full_turns, own_place = divmod(number - 1, len(self.members))
        return full_turns * len(places) + places.index(own_place) + 1

    def blank_series(self, key: str) -> Series:
        """Returns a series with no votes yet, which says what the metric is and how it votes."""
        # "Correctness [GEval]" tells more than the key "GEval"; "Answer Relevancy" adds nothing.
        key_holds_the_name = self.name.replace(" ", "") in key.replace(" ", "")
        return Series(
            name=key,
            title=None if key_holds_the_name else self.name,
            metric=self.name,
            metric_class=str(type(self.original).__name__),
            setup=self.setup,
            criteria=self.criteria,
            given=internals.fields_shown_to_judge(self.original) if self.is_built_in else None,
            k=0,
            n=0,
            rule=self.settings.rule,
            threshold=None if self.threshold is None else float(self.threshold),
            judge=self.judge_names,
            advisory=self.flaky,
        )

    @cached_property
    def criteria(self) -> dict[str, str]:
        """What the user told the judge to look for, as text for reports."""
        return self.as_text({name: self.options.get(name) for name in _CRITERIA_ATTRIBUTES})

    def written_by_judge(self, metric_attributes: Mapping[str, object]) -> dict[str, str]:
        """Returns the criteria that the judge wrote itself in one vote, such as GEval's steps."""
        return self.as_text(
            {
                f"{name} (as written for one vote)": metric_attributes.get(name)
                for name in _CRITERIA_ATTRIBUTES
                if name not in self.criteria
            }
        )

    def as_text(self, values: Mapping[str, object]) -> dict[str, str]:
        """Returns the values that are not empty as text, with any secret hidden."""
        return {name: as_report_text(value, self.redact) for name, value in values.items() if value}

    def _refuse_a_judge_that_cannot_be_replaced(self, panel: Sequence[Judge]) -> None:
        if self.has_irreplaceable_judge:
            names = [judge.name for judge in panel]
            raise replace(self.settings.as_given("judges"), value=names).refused(
                f"the judge of {self.name} cannot be replaced. Keep it as a DeepEvalBaseLLM in an "
                "attribute of the metric, or let this metric vote without judges"
            )

    def _own_member(self, judges: dict[int, Judge]) -> PanelMember:
        stated_model = self.original.evaluation_model
        if stated_model:
            name = self.redact(str(stated_model))
        else:
            name = ", ".join(dict.fromkeys(judge.name for judge in judges.values()))
        if judges:
            account = " ".join(sorted(judge.provider_account for judge in judges.values()))
        else:
            account = f"{type(self.original)} {self.name} {stated_model}"
        return PanelMember(name or None, judges, fingerprint(account))

    def _panel_members(self, panel: Sequence[Judge]) -> list[PanelMember]:
        """Each judge of a panel answers in place of all the metric's own models."""
        members = []
        for name, judge in zip(
            numbered_if_repeated(judge.name for judge in panel), panel, strict=True
        ):
            replacements = {id(model): judge for model in self.judges}
            members.append(PanelMember(name, replacements, f"{judge.provider_account} {name}"))
        return members


def limits_for(metrics: Sequence[PreparedMetric], outputs: int = 1) -> CaseLimits:
    """Returns the limits for a case of which `metrics` will judge up to so many outputs."""
    budgets = [budget for metric in metrics for budget in metric.budgets]
    most_votes = outputs * sum(metric.settings.rule.limit for metric in metrics)
    depth = len(current_trial().vote_numbers)
    return CaseLimits(metrics[0].voting.run, budgets, most_votes, depth)


@contextmanager
def judges_in_use(metrics: Iterable[PreparedMetric]) -> Iterator[None]:
    """Marks the time in which we are asking the metrics' judges.

    A counter or a log that grows in a judge during that time does not change its cache key.
    """
    judges: set[Judge] = set()
    for metric in metrics:
        if metric.voting.cache or internals.get_is_running_deepeval():  # That has a cache too.
            judges.update(metric.voting_judges())
    with ExitStack() as stack:
        for judge in judges:
            stack.enter_context(judge.identity.in_use())
        yield


def users_metrics_by_name(metrics: Iterable[PreparedMetric]) -> dict[str, Metric]:
    """Returns the user's own metric objects, by their display names."""
    return {metric.name: metric.original for metric in metrics}


def check_one_decides(metrics: Sequence[PreparedMetric]) -> None:
    """Refuses metrics of which none can fail a case, since every case would then pass."""
    if all(metric.flaky or metric.threshold is None for metric in metrics):
        names = ", ".join(metric.name for metric in metrics)
        raise ConfigError(
            f"No metric could decide a case ({names}): give at least one a threshold, and do not "
            "mark it flaky."
        )


def breakdown_keys(metrics: Sequence[PreparedMetric]) -> list[str]:
    """Returns each metric's key in a result's `metrics_breakdown`.

    The key is the name of its class. Metrics of one class go by their display names, and those
    that share a display name too are numbered.
    """
    class_names = [str(type(metric.original).__name__) for metric in metrics]
    return numbered_if_repeated(
        metric.name if class_names.count(class_name) > 1 else class_name
        for metric, class_name in zip(metrics, class_names, strict=True)
    )
