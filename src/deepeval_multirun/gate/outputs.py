"""Converts between the records of a case's single outputs and the one record that sums them up.

The record of one output has a series for each check, whose trials are the judge's votes. The record
of a case with several outputs has a series for each check too, but its trials are those outputs,
which it keeps in `samples`. A marked test has one series, whose trials are its runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.tally import Tally, with_counts, with_verdict
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.confirming import passes_to_be_reliable
from deepeval_multirun.stats.rules import Confirming, Early, Fixed, Outcome

OutputRule = Fixed | Early | Confirming
"""A rule that says how many outputs of a check are drawn, and whether the check passes."""


@dataclass(frozen=True, slots=True)
class OutputVerdict:
    """The verdict of one check on one output."""

    votes: Series
    fingerprint: str | None
    """The output's fingerprint."""

    @property
    def passed(self) -> bool | None:
        """Whether the output passed, or None if errors left the votes undecided."""
        return None if self.votes.outcome is None else self.votes.outcome is Outcome.PASS


def verdicts_by_check(outputs: Sequence[Record]) -> dict[str, list[OutputVerdict]]:
    """Returns the verdicts of each check that is not advisory, in the order of the outputs."""
    verdicts = defaultdict(list)
    for output in outputs:
        for votes in output.series:
            if not votes.advisory:
                verdicts[votes.name].append(OutputVerdict(votes, output.fingerprint))
    return dict(verdicts)


def outputs_of(record: Record) -> Sequence[Record]:
    """Returns a record for each output of a case, or for each run of a marked test."""
    if record.kind == "votes":
        return record.voted_outputs
    (runs,) = record.series
    return [
        replace(record, series=(with_counts(runs, series_of_one_run(run)),)) for run in runs.trials
    ]


def series_of_one_run(run: Trial) -> Series:
    """Returns one run of a marked test in the shape that the votes on one output have."""
    return _apply_rule(until_one_passes(1), [run])


def until_one_passes(outputs: int) -> Early:
    """Returns the rule of a check that is not being confirmed, for which one pass is enough."""
    return Early(limit=outputs, needed=1)


def rule_for_new_entry(outputs: int) -> Fixed:
    """Returns the rule of a check that was drawn for a baseline, which passes if it is reliable."""
    return Fixed(limit=outputs, needed=passes_to_be_reliable(outputs))


def single_value(values: set[str | None]) -> str | None:
    """Returns the set's value if it has just one, and otherwise None."""
    return next(iter(values)) if len(values) == 1 else None


def case_record_from_runs(outputs: Sequence[Record], rules: Mapping[str, OutputRule]) -> Record:
    """Returns the record of a case whose outputs come from separate runs of its test.

    `rules` has the rule that each check's outputs were drawn by, as for `sum_up_outputs`.
    """
    with_question = [output for output in outputs if output.case]
    # A question or a context that differs between the runs is no part of the case.
    case = replace(
        outputs[0],
        case=single_value({output.case for output in with_question}),
        variant=single_value({output.variant for output in with_question}),
    )
    if case.kind == "reruns":
        return _sum_up_runs(case, outputs, rules)
    if len(outputs) == 1:
        return case

    blank = replace(
        case,
        outcome=None,
        error=None,
        fingerprint=None,
        output=None,
        shown={},
        test_case=None,
        delayed=None,
    )
    numbered_outputs = [
        replace(output, id=str(CaseId(output.id, output=number)))
        for number, output in enumerate(outputs, start=1)
    ]
    record = sum_up_outputs(blank, numbered_outputs, rules)
    for output in outputs:
        if output.outcome is None:  # One output without a verdict leaves the case without one.
            return replace(record, outcome=None, error=output.error, stopped=output.stopped)
    return record


def _sum_up_runs(test: Record, runs: Sequence[Record], rules: Mapping[str, OutputRule]) -> Record:
    """Returns the record of a marked test, which is one check with no name."""
    run_series = [run.series[0] for run in runs]
    trials = [series.trials[0] for series in run_series]
    counted = _apply_rule(rules.get("") or until_one_passes(len(trials)), trials)
    crash = runs[-1].error
    series = replace(
        counted,
        outcome=None if crash else counted.outcome,
        judge=_list_that_holds_all([series.judge for series in run_series]),
        setup=_list_that_holds_all([series.setup for series in run_series]),
        must_pass=any(series.must_pass for series in run_series),
    )
    return replace(
        test, series=(series,), outcome=series.outcome, confident=series.confident, error=crash
    )


def _list_that_holds_all(lists: Sequence[str | None]) -> str | None:
    """Returns the comma-separated list that holds the items of all the others, if there is one.

    Each run of a marked test lists its judges and its criteria, but one that fails may stop short.
    """
    items_by_list = {text: set(text.split(", ")) for text in lists if text}
    all_items = {item for items in items_by_list.values() for item in items}
    for text, items in items_by_list.items():
        if items == all_items:
            return text
    return None


def sum_up_outputs(
    blank: Record,
    outputs: Sequence[Record | str],
    rules: Mapping[str, OutputRule],
    stop: Exception | None = None,
) -> Record:
    """Returns the record of a case, in which each check's trials are the outputs that it judged.

    `blank` is the case's record with no results yet. A string in `outputs` says why that output is
    missing. A check that is not in `rules` was drawn until one output passed. `stop` is the error
    that ended the drawing early, if one did.
    """
    judged = tuple(output for output in outputs if isinstance(output, Record))
    # An output can have more checks than the metrics that were given, such as its expectations.
    metrics = {series.name: series for record in (blank, *judged) for series in record.series}
    all_series = []
    for name, metric in metrics.items():
        counted = _count_outputs(name, outputs, rules.get(name), was_stopped=bool(stop))
        all_series.append(_describe_over_outputs(metric, judged, counted))

    notes = tuple(dict.fromkeys(note for output in judged for note in output.notes))
    settings = judged[0].settings if judged else {}
    blank = replace(blank, notes=notes, settings=settings, samples=judged)
    record = with_verdict(blank, all_series, stop, "outputs")

    passes_needed = {
        name: rule.needed for name, rule in rules.items() if isinstance(rule, Fixed | Early)
    }
    if not passes_needed or passes_needed.keys() != metrics.keys():
        # Confirming chose when to stop drawing, so the counts are no measure of doubt.
        return replace(record, confident=all(output.confident for output in judged))
    passed_every_check = sum(output.passed for output in judged)
    if record.passed and passed_every_check < min(passes_needed.values()):
        note = (
            f"{one_line(record.id)} passed each metric often enough, but only "
            f"{passed_every_check} of its {len(outputs)} outputs passed them all."
        )
        return replace(record, confident=False, notes=(*record.notes, note))
    return record


def _count_outputs(
    check: str, outputs: Sequence[Record | str], rule: OutputRule | None, *, was_stopped: bool
) -> Series:
    """Returns one check's counts and outcome, with a trial for each output that it judged."""
    trials = []
    for output in outputs:
        if trial := _as_trial(output, check):
            trials.append(trial)
    if rule is None:
        rule = until_one_passes(max(len(trials), 1))
    if was_stopped:
        return Tally(rule).unfinished_series(trials)
    if not rule.stops_early:
        missing = rule.limit - len(trials)
        trials += [Trial(error=f"it was not judged on {check}")] * missing
    return _apply_rule(rule, trials)


def _as_trial(output: Record | str, check: str) -> Trial | None:
    """Returns one output as a trial of one check, or None if that check did not judge it."""
    if isinstance(output, str):
        return Trial(error=output)
    votes = next((series for series in output.series if series.name == check), None)
    if votes is None:
        return None
    trial = replace(Trial.spending(votes.trials), judge=votes.judge)
    if votes.outcome is None:
        return replace(trial, error=output.error or "its votes gave no verdict")
    passed = None if votes.score_only else votes.outcome is Outcome.PASS
    return replace(trial, passed=passed, score=votes.mean_score, reason=votes.reason_for_verdict())


def _apply_rule(rule: OutputRule, trials: Sequence[Trial]) -> Series:
    """Returns the series of these trials, with the first outcome that the rule gives on the way."""
    tally = Tally(rule)
    for trial in trials:
        tally.add([trial])
    series = tally.series()
    if isinstance(rule, Confirming) and series.outcome is None and not series.errors:
        # Confirming ended before it had excused the failure, so the failure stands.
        return replace(series, outcome=Outcome.FAIL)
    return series


def _describe_over_outputs(metric: Series, outputs: Sequence[Record], counted: Series) -> Series:
    """Returns the `counted` series with the metric's name, judge and criteria over all outputs."""
    all_votes = [
        votes for output in outputs for votes in output.series if votes.name == metric.name
    ]
    # A metric may be advisory on some outputs only. Those that agree with the outcome decide.
    agreeing = [votes for votes in all_votes if votes.outcome is counted.outcome]
    advisory = all(votes.advisory for votes in agreeing) if agreeing else metric.advisory
    judge = next((series.judge for series in (metric, *all_votes) if series.judge), None)
    # Criteria that are made anew for each output say nothing of a change.
    setup = single_value({votes.setup for votes in all_votes}) if all_votes else metric.setup
    # The trials are outputs, so the series rests on one vote only if its one output did.
    screened = len(all_votes) == 1 and all_votes[0].decided_by_screening
    described = replace(
        metric,
        advisory=advisory,
        judge=judge,
        setup=setup,
        screened=screened,
        settled=False,
        note=None,
    )
    return with_counts(described, counted)
