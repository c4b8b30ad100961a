"""Reads a run's records at three levels: cases, the outputs of a case, and the votes on an output.

The other files of this package start from here. Some outputs and votes were drawn only because an
earlier one failed, and these functions leave those out where they would bias a figure.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.rules import AnyRule, Early, Outcome

_NUMBER_SUFFIX = re.compile(r"#\d+$")


class MetricKey(NamedTuple):
    """Identifies a metric across cases, whichever other metrics each case has."""

    metric_id: str
    number: str
    """A suffix such as "#2" where a case has several metrics of one name, and else empty."""


class MetricNames(NamedTuple):
    """The two names by which a metric is known outside this package."""

    name: str
    """Its key in the dicts that users get."""
    label: str
    """The name that reports show."""


def pass_or_fail(outcome: Outcome | None) -> bool | None:
    """Returns True for a pass, False for a failure, and None for any other outcome or none."""
    if outcome is Outcome.PASS:
        return True
    if outcome is Outcome.FAIL:
        return False
    return None


def combine_verdicts(verdicts: Sequence[bool | None]) -> bool | None:
    """Returns an output's verdict from those of its metrics, or None if they leave it open.

    One failed metric fails the output, but a pass needs a pass on every metric.
    """
    if False in verdicts:
        return False
    if verdicts and all(verdicts):
        return True
    return None


def deciding_series(record: Record) -> list[Series]:
    """Returns the series that count towards the record's verdict, so not the advisory ones."""
    return [series for series in record.series if not series.advisory]


def cases_of(records: Iterable[Record]) -> list[Record]:
    """Returns the records that are cases, leaving out those from inside a rerun test.

    Runs are paired by series, so a case that has a verdict but no series is given one.
    """
    cases = []
    for record in records:
        if record.is_inside_marked_test:
            continue
        if record.outcome and not record.series:
            stand_in = Series(outcome=record.outcome, k=int(record.passed), n=1)
            record = replace(record, series=(stand_in,))
        cases.append(record)
    return cases


def votes_per_output(record: Record, series: Series) -> list[Series]:
    """Returns the votes of this series' metric on each of the record's outputs."""
    return [
        votes
        for output in record.voted_outputs
        for votes in output.series
        if votes.name == series.name
    ]


def unbiased_trials(series: Series) -> tuple[Trial, ...]:
    """Returns the trials whose mean and variance are not biased by when the rule chose to stop."""
    rule = series.rule
    if series.screened:
        return series.trials[:1]
    if rule is None or not rule.stops_early:
        return series.trials
    always_drawn = rule.next_wave_size(0, 0)
    if isinstance(rule, Early) and always_drawn > 1:
        # Every order of the trials before the deciding one was as likely, so all of them count.
        return series.trials[: max(always_drawn, len(series.trials) - 1)]
    return series.trials[:always_drawn]


def without_confirming_outputs(record: Record) -> Record:
    """Returns the record without the outputs that were drawn only because its first one failed."""
    if not (record.standing and record.counts_outputs):
        return record
    kept = []
    for series in record.series:
        trials = unbiased_trials(series)
        if trials == series.trials or series.score_only:
            kept.append(series)
        else:
            kept.append(_with_trials(series, trials))
    output_count = max((len(series.trials) for series in kept), default=0)
    return replace(record, series=tuple(kept), samples=record.samples[:output_count])


def _with_trials(series: Series, trials: tuple[Trial, ...]) -> Series:
    """Returns the series with these trials, and with `k` and `n` counted from them."""
    verdicts = [trial.passed for trial in trials if trial.passed is not None]
    return replace(series, trials=trials, k=sum(verdicts), n=len(verdicts))


def metric_key(record: Record, series: Series) -> MetricKey:
    """Returns the key of the series' metric. A rate or a rerun test is keyed by its kind."""
    suffix = _NUMBER_SUFFIX.search(series.name)
    return MetricKey(series.metric_id or record.kind, suffix[0] if suffix else "")


def metric_names(checks: Iterable[tuple[Record, Series]]) -> dict[MetricKey, MetricNames]:
    """Returns a name and a label for each metric among these checks.

    Metrics that share a label are told apart by their number. A metric that shares its name with
    another, or has none, is named by its label.
    """
    examples = {metric_key(record, series): series for record, series in checks}
    name_counts = Counter(series.name for series in examples.values())
    label_counts = Counter(series.label for series in examples.values())
    names = {}
    for key, series in examples.items():
        number = key.number if label_counts[series.label] > 1 else ""
        label = f"{series.label or key.metric_id} {number}".strip()
        has_own_name = series.name != "" and name_counts[series.name] == 1
        names[key] = MetricNames(series.name if has_own_name else label, label)
    return names


def cases_inside_reruns(records: Sequence[Record]) -> list[Record]:
    """Returns a record for each case that was voted on inside a rerun test.

    Each has the shape that `evaluate_app` gives, with one output for each run of the test. Runs
    that would bias a rate are left out. `run` stays set, because it is the test's own record that
    counts as a case of the run.
    """
    rerun_tests = {record.test: record.series[0] for record in records if record.kind == "reruns"}
    # Any other test has runs only if another plugin retried it, and a retry follows a failure.
    unbiased_runs = {record.test: 0 for record in records if not record.is_inside_marked_test}
    for test, runs in rerun_tests.items():
        unbiased_runs[test] = len(unbiased_trials(runs))

    runs_by_case: defaultdict[tuple[str | None, str], list[Record]] = defaultdict(list)
    for record in records:
        if record.kind != "votes" or not record.run:
            continue
        if record.test in unbiased_runs and record.run > unbiased_runs[record.test]:
            continue
        case_id = str(replace(CaseId.parse(record.id), run=0))
        runs_by_case[record.test, case_id].append(record)

    rules = {test: runs.rule for test, runs in rerun_tests.items()}
    return [
        _join_runs(case_id, runs, rules.get(test)) for (test, case_id), runs in runs_by_case.items()
    ]


def _join_runs(case_id: str, runs: Sequence[Record], rule: AnyRule | None) -> Record:
    """Joins one case's records from several runs of a test into a record whose trials are outputs.

    The rule decided the test and not this case, so each series has counts but no pass or failure.
    """
    outputs = tuple(output for run in runs for output in run.voted_outputs)
    votes_by_metric: defaultdict[str, list[Series]] = defaultdict(list)
    for output in outputs:
        for votes in output.series:
            votes_by_metric[votes.name].append(votes)

    joined = []
    for all_votes in votes_by_metric.values():
        trials = tuple(Trial(pass_or_fail(votes.outcome), votes.mean_score) for votes in all_votes)
        outcome = Outcome.INCONCLUSIVE if any(votes.outcome for votes in all_votes) else None
        joined.append(replace(_with_trials(all_votes[0], trials), outcome=outcome, rule=rule))
    return replace(runs[0], id=case_id, fingerprint=None, samples=outputs, series=tuple(joined))
