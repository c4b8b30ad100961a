"""A run's evidence at its own level: cases, the outputs of a case, and the votes on an output."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import AnyRule, Early, Outcome

MetricKey = tuple[str, str]

_NUMBER = re.compile(r"#\d+$")
_PASSED = {Outcome.PASS: True, Outcome.FAIL: False}


def passed(outcome: Outcome | None) -> bool | None:
    """None for anything but a pass or a failure."""
    return _PASSED.get(outcome) if outcome else None


def cases_of(records: Iterable[Record]) -> list[Record]:
    """The records that are cases. One with a verdict and no metric is given one, to be paired."""
    return [
        replace(record, series=(Series(outcome=record.outcome, k=int(record.passed), n=1),))
        if record.outcome and not record.series
        else record
        for record in records
        if not record.run
    ]


def voted_series(record: Record, series: Series) -> list[Series]:
    """The metric's votes on each of the record's outputs."""
    outputs = record.voted_outputs
    return [each for output in outputs for each in output.series if each.name == series.name]


def design(record: Record, series: Series) -> Hashable:
    """How many outputs and votes it was to take. That alone can move a verdict."""
    votes = voted_series(record, series) if record.samples else []
    voting = next((each.rule for each in votes if each.rule), None)
    return series.rule or series.n, voting, record.screened


def judges(record: Record, series: Series) -> frozenset[str]:
    """As configured, where that is known: a rule that stops early may not reach them all."""
    cast = voted_series(record, series) or [series]
    named = (each.judge or trial.judge for each in cast for trial in each.trials)
    return frozenset(filter(None, named))


def fair_trials(series: Series) -> tuple[Trial, ...]:
    """The trials whose mean and variance are not biased by when the rule chose to stop."""
    rule = series.rule
    if series.screened:
        return series.trials[:1]
    if rule is None or not rule.stops_early:
        return series.trials
    always_drawn = rule.wave(0, 0)
    if isinstance(rule, Early) and always_drawn > 1:
        # Every order of the trials before the deciding one was as likely, so all of them count.
        return series.trials[: max(always_drawn, len(series.trials) - 1)]
    return series.trials[:always_drawn]


def unconfirmed(record: Record) -> Record:
    """Without the outputs that a case was given only because its first one failed."""
    if not (record.standing and record.counts_outputs):
        return record
    fair = []
    for series in record.series:
        trials = fair_trials(series)
        known = [trial.passed for trial in trials if trial.passed is not None]
        counted = replace(series, trials=trials, k=sum(known), n=len(known))
        fair.append(series if trials == series.trials or series.score_only else counted)
    drawn = max((len(series.trials) for series in fair), default=0)
    return replace(record, series=tuple(fair), samples=record.samples[:drawn])


def metric_key(record: Record, series: Series) -> MetricKey:
    """The same for one metric in every case, whichever others stand beside it."""
    number = _NUMBER.search(series.name)
    return series.metric_id or record.kind, number[0] if number else ""


def metric_names(evidence: Iterable[tuple[Record, Series]]) -> dict[MetricKey, tuple[str, str]]:
    """Each metric's key in the breakdown, unless metrics share that, and its display name."""
    examples = {metric_key(record, series): series for record, series in evidence}
    names = Counter(series.name for series in examples.values())
    labels = Counter(series.label for series in examples.values())
    named = {}
    for (metric, number), series in examples.items():
        label = f"{series.label or metric} {number * (labels[series.label] > 1)}".strip()
        named[metric, number] = (series.name if names[series.name] == 1 else "") or label, label
    return named


def votes_in_reruns(records: Sequence[Record]) -> list[Record]:
    """Each case that a rerun test voted on, in the shape that `evaluate_app` gives: a run is an
    output. Only fair runs are kept. `run` stays set, since the test's own record is the case."""
    # Another plugin's retries follow only a failure, so none of those is fair.
    tests = {r.test: r.series[0] for r in records if r.kind == "reruns"}
    fair = {r.test: 0 for r in records if not r.run}
    fair |= {test: len(fair_trials(runs)) for test, runs in tests.items()}
    cases = defaultdict(list)
    for each in records:
        if each.kind == "votes" and each.run and each.run <= fair.get(each.test, each.run):
            cases[each.test, str(replace(CaseId.parse(each.id), run=0))].append(each)
    rules = {test: runs.rule for test, runs in tests.items()}
    return [_sampled(id, runs, rules.get(test)) for (test, id), runs in cases.items()]


def _sampled(case_id: str, runs: Sequence[Record], rule: AnyRule | None) -> Record:
    """The rule decided the test and not this case, so it has counts and no verdict."""
    outputs = tuple(output for run in runs for output in run.voted_outputs)
    by_name = defaultdict(list)
    for series in (series for output in outputs for series in output.series):
        by_name[series.name].append(series)
    counted = []
    for voted in by_name.values():
        trials = tuple(Trial(passed(each.outcome), each.mean_score) for each in voted)
        known = [trial.passed for trial in trials if trial.passed is not None]
        judged = Outcome.INCONCLUSIVE if any(each.outcome for each in voted) else None
        counted.append(
            replace(voted[0], outcome=judged, k=sum(known), n=len(known), rule=rule, trials=trials)
        )
    return replace(runs[0], id=case_id, fingerprint=None, samples=outputs, series=tuple(counted))
