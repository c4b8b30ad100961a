"""Settings and metrics, with all that they name checked and opened before any request."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from deepeval_multirun.adapter import Metric, internals, prices
from deepeval_multirun.adapter.cases import as_text
from deepeval_multirun.adapter.judges import Judge, panel_models
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import numbered
from deepeval_multirun.engine.budget import Ticket, budgets_of
from deepeval_multirun.engine.evidence import around
from deepeval_multirun.engine.permit import pace_of
from deepeval_multirun.engine.run import Run, current_run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.errors import ConfigError
from deepeval_multirun.records import Series
from deepeval_multirun.storage.cache import open_cache
from deepeval_multirun.storage.labels import Labels, as_labels

__tracebackhide__ = True

_CRITERIA = (
    "criteria",
    "evaluation_steps",
    "rubric",
    "assessment_questions",
    "prompt_instructions",
)


class Voting:
    """Of one evaluator, wrapped metric, scorer or assertion."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.run = settings, current_run()
        self.budgets = budgets_of(settings, self.run)
        pace_of(settings, self.run)  # Refuses a Redis that cannot be used.
        self.panel = panel_models(settings)
        self.labels = _labels(settings, self.run)
        self.cache = open_cache(settings, self.run)


def _labels(settings: Settings, run: Run) -> Labels | None:
    """A file is read once for each state of it, and not by every assertion."""
    if (given := settings.labels) is None:
        return None
    if isinstance(given, Path):
        if not given.is_file():
            raise settings.source("labels").refused(
                f"there is no file {given}; export one from the HTML report, or leave it unset"
            )
        state = given, given.stat().st_mtime_ns, given.stat().st_size
        return run.shared(("labels", state), lambda: as_labels(given))
    return as_labels(given)


@dataclass(frozen=True)
class Seat:
    """Who casts a vote: a member of the panel, or else the judges that the metric holds."""

    name: str | None
    judges: dict[int, Judge]
    """By the id of the metric's own model that each stands for."""
    account: str

    @cached_property
    def key(self) -> str:
        return " ".join(sorted({str(judge.key) for judge in self.judges.values()}))


class PreparedMetric(UsersMetric):
    def __init__(
        self, metric: Metric, voting: Voting, calling: Calling, caller: Voting | None = None
    ) -> None:
        """`caller` was handed it with settings of its own, and keeps only its budget over it."""
        super().__init__(metric)
        self.budgets = voting.budgets + (caller.budgets if caller else [])
        self.voting, self.settings, self.calling = voting, voting.settings, calling
        self.caller = caller or voting
        self.companions: dict[object, PreparedMetric] = {}
        """What votes beside it on some cases only."""
        self.deadline = internals.deadline()
        own = {id(model): Judge(model) for model in self.judges}
        panel = [Judge(model) for model in voting.panel]
        self.redact = redactor(each for judge in (*own.values(), *panel) for each in judge.secrets)
        if panel and self.has_a_judge_out_of_reach:
            raise replace(self.settings.source("judges"), value=[j.name for j in panel]).refused(
                f"the judge of {self.name} cannot be replaced. Keep it as a DeepEvalBaseLLM in an "
                "attribute of the metric, or let this metric vote without judges"
            )
        self.in_turn = self._panel(panel) if panel and own else [self._own(own)]
        """Vote i is by entry i mod m."""
        self.has_panel = len(self.in_turn) > 1
        self.judge_names = ", ".join(each.name for each in self.in_turn if each.name) or None
        for budget in self.budgets:
            if budget.name == "max_cost":
                judges = (judge for each in self.in_turn for judge in each.judges.values())
                prices.check_before(self, judges, budget.settings)

    def blank_series(self, key: str) -> Series:
        """Its identity, before any vote."""
        # "Correctness [GEval]" tells more than its key; "Answer Relevancy" does not.
        in_key = self.name.replace(" ", "") in key.replace(" ", "")
        return Series(
            name=key,
            title=None if in_key else self.name,
            metric=self.name,
            metric_class=str(type(self.original).__name__),
            setup=self.setup,
            criteria=self.criteria,
            given=internals.fields_given(self.original) if self.built_in else None,
            k=0,
            n=0,
            rule=self.settings.rule,
            threshold=None if self.threshold is None else float(self.threshold),
            judge=self.judge_names,
            advisory=self.flaky,
        )

    @cached_property
    def criteria(self) -> dict[str, str]:
        """What its user told the judge to look for."""
        return self.as_text({name: self.options.get(name) for name in _CRITERIA})

    def written_by_judge(self, left: Mapping[str, object]) -> dict[str, str]:
        """From the attributes that one vote left on its copy."""
        written = {name: left.get(name) for name in _CRITERIA if name not in self.criteria}
        return self.as_text({f"{name} (as written for one vote)": v for name, v in written.items()})

    def as_text(self, values: Mapping[str, object]) -> dict[str, str]:
        return {name: as_text(value, self.redact) for name, value in values.items() if value}

    def _own(self, judges: dict[int, Judge]) -> Seat:
        said = self.original.evaluation_model
        names = ", ".join(dict.fromkeys(judge.name for judge in judges.values()))
        accounts = sorted(judge.account for judge in judges.values())
        account = fingerprint(" ".join(accounts) or f"{type(self.original)} {self.name} {said}")
        return Seat(self.redact(str(said)) if said else names or None, judges, account)

    def _panel(self, panel: Sequence[Judge]) -> list[Seat]:
        return [
            Seat(name, dict.fromkeys(map(id, self.judges), judge), f"{judge.account} {name}")
            for name, judge in zip(numbered(judge.name for judge in panel), panel, strict=True)
        ]


def ticket_for(metrics: Sequence[PreparedMetric], outputs: int = 1) -> Ticket:
    """For one case, or for all the outputs of one golden."""
    budgets = [budget for metric in metrics for budget in metric.budgets]
    most_votes = outputs * sum(metric.settings.rule.limit for metric in metrics)
    return Ticket(metrics[0].voting.run, budgets, most_votes, len(around().votes))


@contextmanager
def judges_in_use(metrics: Iterable[PreparedMetric]) -> Iterator[None]:
    """A count or a list that grows in a judge meanwhile leaves it the same judge to a cache."""
    cached = (m for m in metrics if m.voting.cache or internals.get_is_running_deepeval())
    with ExitStack() as held:
        for judge in {j for m in cached for seat in m.in_turn for j in seat.judges.values()}:
            held.enter_context(judge.known_by.in_use())
        yield


def by_name(metrics: Iterable[PreparedMetric]) -> dict[str, Metric]:
    return {metric.name: metric.original for metric in metrics}


def check_one_decides(metrics: Sequence[PreparedMetric]) -> None:
    if all(metric.flaky or metric.threshold is None for metric in metrics):
        raise ConfigError(
            f"No metric could decide a case ({', '.join(each.name for each in metrics)}): give at "
            "least one a threshold, and do not mark it flaky."
        )


def breakdown_keys(metrics: Sequence[PreparedMetric]) -> list[str]:
    """The class name; if shared, the display name; if that is shared too, numbered."""
    classes = [str(type(metric.original).__name__) for metric in metrics]
    pairs = zip(metrics, classes, strict=True)
    return numbered(metric.name if classes.count(cls) > 1 else cls for metric, cls in pairs)
