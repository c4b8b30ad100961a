"""Gathers a test's assertions into cases, and follows each case from run to run."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from deepeval_multirun.core.text import numbered
from deepeval_multirun.engine.verdicts import with_verdict
from deepeval_multirun.gate.index import Check
from deepeval_multirun.pytest_plugin.confirming.sample import Judged
from deepeval_multirun.records import Record, Series

Assertions = Sequence[Judged]
"""All that judged one case in one run."""

# From the surest sign that a metric continues a check of an earlier run to the weakest.
_SAME_CHECK: tuple[Callable[[Series], Hashable], ...] = (
    lambda metric: (metric.name, metric.metric, metric.setup, metric.threshold),
    lambda metric: (metric.name, metric.metric),
)


@dataclass(eq=False)
class CaseHistory:
    """One question that a test asks, with every output that it has had."""

    id: str
    first: Record
    """Its first assertion, by which it is known again."""
    outputs: list[Record] = field(default_factory=list)
    """Each has the votes of the checks that judged it, under the checks' names."""
    metrics: dict[str, Series] = field(default_factory=dict)
    """The first votes of each check, by the check's name."""
    baseline: dict[str, Check] = field(default_factory=dict)
    """Those of its checks that the baseline has."""
    fails_test: bool = False
    judged_in_runs: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the runs that judged each check."""

    def add(self, assertions: Assertions, run: int) -> None:
        """Assertions on one output become one record of it."""
        names = iter(self._names_for([s for each in assertions for s in each.record.series]))
        by_output: defaultdict[str | None, list[Record]] = defaultdict(list)
        for each in assertions:
            named = [(next(names), votes) for votes in each.record.series]
            series = [replace(v, name=name) for name, v in named if v.name not in each.carried_over]
            for votes in series:
                self.judged_in_runs.setdefault(votes.name, []).append(run)
            if series:
                by_output[each.record.fingerprint].append(
                    replace(each.record, series=tuple(series))
                )
        self.outputs += [replace(_joined(records), id=self.id) for records in by_output.values()]
        self.fails_test |= any(each.fails_test for each in assertions)

    def _names_for(self, metrics: Sequence[Series]) -> list[str]:
        """Names the check that each metric continues, and starts one for a metric that is new."""
        names: dict[int, str] = {}
        for likeness in _SAME_CHECK:
            for place, metric in enumerate(metrics):
                for name, known in self.metrics.items():
                    is_free = place not in names and name not in names.values()
                    if is_free and likeness(known) == likeness(metric):
                        names[place] = name
        for place, metric in enumerate(metrics):
            if place not in names:
                wanted = metric.label if metric.name in self.metrics else metric.name
                names[place] = numbered([*self.metrics, wanted])[-1]
                self.metrics[names[place]] = metric
        return [names[place] for place in range(len(metrics))]


def cases_in(judged: Iterable[Judged]) -> list[Assertions]:
    """Assertions on one question are one case, until a metric judges it a second time."""
    cases: defaultdict[Hashable, list[Judged]] = defaultdict(list)
    times_judged: Counter[Hashable] = Counter()
    for each in judged:
        question = (each.record.id, each.record.case, each.record.variant)
        checks = [(question, _SAME_CHECK[0](metric)) for metric in each.record.series]
        times = 1 + max(times_judged[check] for check in checks)
        for check in checks:
            times_judged[check] = times
        cases[question, times].append(each)
    return list(cases.values())


def continued(
    histories: Sequence[CaseHistory],
    cases: Sequence[Assertions],
    question_may_vary: Callable[[CaseHistory], bool],
) -> list[CaseHistory | None]:
    """The history that each of a run's cases continues, or None for a case that is new.

    A case is known by what it asks, since a run may ask in any order. Its context may be a tool's
    result, and its question may quote an earlier reply, so failing that it is known by its id.
    """

    def what_it_asks(record: Record) -> Hashable:
        return record.id if record.named else None, record.case, record.variant

    steps: list[tuple[Callable[[Record], Hashable], Iterable[CaseHistory]]] = [
        (what_it_asks, histories),
        (lambda record: (record.id, record.case), histories),
        (lambda record: record.id, filter(question_may_vary, histories)),
    ]
    found: list[CaseHistory | None] = [None] * len(cases)
    for clue, candidates in steps:
        taken = set(found)
        waiting: defaultdict[Hashable, deque[CaseHistory]] = defaultdict(deque)
        for history in candidates:
            if history not in taken:
                waiting[clue(history.first)].append(history)
        for place, assertions in enumerate(cases):
            if found[place] is None and (queue := waiting.get(clue(assertions[0].record))):
                found[place] = queue.popleft()
    return found


def _joined(records: Sequence[Record]) -> Record:
    """One record of an output, from the assertions that judged it."""
    if failed_to_judge := next((each for each in records if each.error), None):
        return replace(failed_to_judge, series=tuple(s for each in records for s in each.series))
    blank = replace(
        records[0],
        notes=tuple(dict.fromkeys(note for each in records for note in each.notes)),
        tags=tuple(dict.fromkeys(tag for each in records for tag in each.tags)),
        delayed=sum(each.delayed or 0 for each in records) or None,
    )
    return with_verdict(blank, [s for each in records for s in each.series], None, "votes")
