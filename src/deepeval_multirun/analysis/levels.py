"""A run's evidence at its own level: cases, the outputs of a case, and the votes on an output."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import AnyRule, Early, Outcome

MetricKey = tuple[str, str]

_RUN = re.compile(r" \(run \d+\)(?=( \(\d+\))?$)")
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


def counts_outputs(record: Record) -> bool:
    """Whether its trials are outputs of the application, and not votes on one output."""
    return record.kind != "votes" or bool(record.samples)


def share_passed(record: Record, series: Series) -> float | None:
    """The share of its outputs that passed: 0 or 1 if there is one, however its votes split."""
    if series.score_only:
        return None
    if counts_outputs(record):
        return series.k / series.n if series.n else None
    verdict = passed(series.outcome)
    return None if verdict is None else float(verdict)


def voted_series(record: Record, series: Series) -> list[Series]:
    """The metric's votes on each of the record's outputs."""
    outputs = record.voted_outputs
    return [each for output in outputs for each in output.series if each.name == series.name]


def design(record: Record, series: Series) -> Hashable:
    """How many outputs and votes it was to take. That alone can move a verdict."""
    votes = voted_series(record, series) if record.samples else []
    return series.rule or series.n, next((each.rule for each in votes if each.rule), None)


def judges(record: Record, series: Series) -> frozenset[str]:
    """As configured, where that is known: a rule that stops early may not reach them all."""
    cast = voted_series(record, series) or [series]
    named = (each.judge or trial.judge for each in cast for trial in each.trials)
    return frozenset(filter(None, named))


def fair_trials(series: Series) -> tuple[Trial, ...]:
    """The trials whose mean and variance are not biased by when the rule chose to stop."""
    rule = series.rule
    if rule is None or not rule.stops_early:
        return series.trials
    always_drawn = rule.wave(0, 0)
    if isinstance(rule, Early) and always_drawn > 1:
        # Every order of the trials before the deciding one was as likely, so all of them count.
        return series.trials[: max(always_drawn, len(series.trials) - 1)]
    return series.trials[:always_drawn]


def metric_key(record: Record, series: Series) -> MetricKey:
    """The same for one metric in every case, whichever others stand beside it."""
    number = _NUMBER.search(series.name)
    return series.metric_id or record.kind, number[0] if number else ""


def metric_names(
    evidence: Iterable[tuple[Record, Series]], *, display: bool = False
) -> dict[MetricKey, str]:
    """Each metric's key in the breakdown or, where metrics share that, its display name."""
    examples = {metric_key(*each): each for each in evidence}
    uses = Counter(series.name for _, series in examples.values())
    names = {
        key: (series.label if display or uses[series.name] > 1 else series.name) or record.kind
        for key, (record, series) in examples.items()
    }
    uses = Counter(names.values())
    return {
        key: name if uses[name] == 1 else f"{name} {key[1]}".strip() for key, name in names.items()
    }


def votes_in_reruns(records: Sequence[Record]) -> list[Record]:
    """Each case that a rerun test voted on, in the shape that `evaluate_app` gives: a run is an
    output. Only fair runs are kept. `run` stays set, since the test's own record is the case."""
    # Another plugin's retries follow only a failure, so none of those is fair.
    fair = {r.test: 0 for r in records if not r.run}
    tests = {r.test: r.series[0] for r in records if r.kind == "reruns"}
    fair |= {test: len(fair_trials(runs)) for test, runs in tests.items()}
    outputs: defaultdict[tuple[str | None, str], list[Record]] = defaultdict(list)
    for record in records:
        if (
            record.kind == "votes"
            and record.run
            and record.run <= fair.get(record.test, record.run)
        ):
            outputs[record.test, _RUN.sub("", record.id)].append(record)
    rules = {test: runs.rule for test, runs in tests.items()}
    return [_sampled(id, runs, rules.get(test)) for (test, id), runs in outputs.items()]


def _sampled(case_id: str, runs: Sequence[Record], rule: AnyRule | None) -> Record:
    outputs = tuple(output for run in runs for output in run.voted_outputs)
    by_name: defaultdict[str, list[Series]] = defaultdict(list)
    for output in outputs:
        for series in output.series:
            by_name[series.name].append(series)
    return replace(
        runs[0],
        id=case_id,
        outcome=_any_verdict(run.outcome for run in runs),
        fingerprint=None,
        samples=outputs,
        series=tuple(_over_outputs(voted, rule) for voted in by_name.values()),
    )


def _over_outputs(voted: Sequence[Series], rule: AnyRule | None) -> Series:
    trials = tuple(Trial(passed(each.outcome), each.mean_score) for each in voted)
    return replace(
        voted[0],
        outcome=_any_verdict(each.outcome for each in voted),
        k=sum(trial.passed is True for trial in trials),
        n=sum(trial.passed is not None for trial in trials),
        rule=rule,
        trials=trials,
    )


def _any_verdict(outcomes: Iterable[Outcome | None]) -> Outcome | None:
    """The rule decided the test and not this case, so all that is known is that it was judged."""
    return Outcome.INCONCLUSIVE if any(outcomes) else None
