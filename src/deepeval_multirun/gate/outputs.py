"""A case's outputs: summed up in one record, taken out of it again, and read check by check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import one_line
from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.engine.verdicts import with_counts, with_verdict
from deepeval_multirun.records import Record, Series, Trial
from deepeval_multirun.stats.confirming import passes_to_be_reliable
from deepeval_multirun.stats.rules import Confirming, Early, Fixed, Outcome

OutputRule = Fixed | Early | Confirming
"""Says how many outputs of a check are drawn, and whether the check passes."""

_SPREAD = "{} passed each metric often enough, but only {} of its {} outputs passed them all."


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the votes of one check made of one output."""

    votes: Series
    fingerprint: str | None

    @property
    def passed(self) -> bool | None:
        return None if self.votes.outcome is None else self.votes.outcome is Outcome.PASS


def verdicts_by_check(outputs: Sequence[Record]) -> dict[str, list[Verdict]]:
    """The verdicts of each check that decides the case, in the order in which they were drawn."""
    verdicts = defaultdict(list)
    for output in outputs:
        for votes in output.series:
            if not votes.advisory:
                verdicts[votes.name].append(Verdict(votes, output.fingerprint))
    return dict(verdicts)


def outputs_of(record: Record) -> Sequence[Record]:
    """The outputs that a case's record sums up. Those of a marked test are its runs."""
    if record.kind == "votes":
        return record.voted_outputs
    (runs,) = record.series
    return [replace(record, series=(with_counts(runs, series_of_one_run(r)),)) for r in runs.trials]


def series_of_one_run(run: Trial) -> Series:
    """One run of a marked test, in the shape that the votes on one output have."""
    return _count([run], until_one_passes(1))


def until_one_passes(drawn: int) -> Early:
    """The rule of a check that is not being confirmed, so that one output is all it needs."""
    return Early(limit=drawn, needed=1)


def rule_for_a_line(drawn: int) -> Fixed:
    """The rule of a check whose outputs were drawn for a baseline: it passes if it is reliable."""
    return Fixed(limit=drawn, needed=passes_to_be_reliable(drawn))


def case_record(outputs: Sequence[Record], rules: Mapping[str, OutputRule]) -> Record:
    """The record of a case whose outputs come from several runs of its test."""
    asked = [each for each in outputs if each.case]
    # What differs between the runs is no part of the case.
    case = replace(
        outputs[0],
        case=only({each.case for each in asked}),
        variant=only({each.variant for each in asked}),
    )
    if case.kind == "reruns":
        return _of_runs(case, outputs, rules)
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
    numbered = [replace(o, id=str(CaseId(o.id, output=n))) for n, o in enumerate(outputs, start=1)]
    record = summed_up(blank, numbered, rules)
    if lost := next((each for each in outputs if each.outcome is None), None):
        return replace(record, outcome=None, error=lost.error, stopped=lost.stopped)
    return record


def only(values: set[str | None]) -> str | None:
    """The one value that all have, or None if they differ."""
    return next(iter(values)) if len(values) == 1 else None


def _of_runs(test: Record, runs: Sequence[Record], rules: Mapping[str, OutputRule]) -> Record:
    """A marked test is one check, whose trials are its runs."""
    of_runs, crash = [run.series[0] for run in runs], runs[-1].error
    trials = [each.trials[0] for each in of_runs]
    counted = _count(trials, rules.get("") or until_one_passes(len(trials)))
    series = replace(
        counted,
        outcome=None if crash else counted.outcome,
        judge=_fullest([each.judge for each in of_runs]),
        setup=_fullest([each.setup for each in of_runs]),
        must_pass=any(each.must_pass for each in of_runs),
    )
    confident = series.confident
    return replace(test, series=(series,), outcome=series.outcome, confident=confident, error=crash)


def _fullest(lists: Sequence[str | None]) -> str | None:
    """The list of judges or criteria that holds all the others. None if they vary between runs."""
    named = {each: set(each.split(", ")) for each in lists if each}
    in_all = {name for names in named.values() for name in names}
    return next((each for each, names in named.items() if names == in_all), None)


def summed_up(
    blank: Record,
    outputs: Sequence[Record | str],
    rules: Mapping[str, OutputRule],
    stop: Exception | None = None,
) -> Record:
    """The record of a case, in which each check's trials are the outputs that it judged.

    A text in `outputs` says why one is missing. A check that is not in `rules` was drawn until
    one output passed. `stop` is what ended the drawing early.
    """
    judged = tuple(each for each in outputs if isinstance(each, Record))
    # An output can have more than the metrics that were given, such as its expectations.
    metrics = {each.name: each for record in (blank, *judged) for each in record.series}
    series = []
    for name, metric in metrics.items():
        trials = [trial for output in outputs if (trial := _as_trial(output, name))]
        rule = rules.get(name) or until_one_passes(max(len(trials), 1))
        if not stop and not rule.stops_early:
            trials += [Trial(error=f"it was not judged on {name}")] * (rule.limit - len(trials))
        counted = Tally(rule).unfinished(trials) if stop else _count(trials, rule)
        series.append(_over_outputs(metric, judged, counted))

    notes = tuple(dict.fromkeys(note for each in judged for note in each.notes))
    settings = judged[0].settings if judged else {}
    blank = replace(blank, notes=notes, settings=settings, samples=judged)
    record = with_verdict(blank, series, stop, "outputs")
    needs = {name: rule.needed for name, rule in rules.items() if isinstance(rule, Fixed | Early)}
    if not needs or needs.keys() != metrics.keys():
        # Confirming chose when to stop drawing, so the counts are no measure of doubt.
        return replace(record, confident=all(each.confident for each in judged))
    passed_all = sum(each.passed for each in judged)
    if record.passed and passed_all < min(needs.values()):
        note = _SPREAD.format(one_line(record.id), passed_all, len(outputs))
        return replace(record, confident=False, notes=(*record.notes, note))
    return record


def _count(trials: Sequence[Trial], rule: OutputRule) -> Series:
    """Follows the rule one output at a time. A failure that it has not excused yet stands."""
    tally = Tally(rule)
    for trial in trials:
        tally.add([trial])
    counted = tally.series()
    is_unconfirmed = isinstance(rule, Confirming) and not (counted.outcome or counted.errors)
    return replace(counted, outcome=Outcome.FAIL) if is_unconfirmed else counted


def _over_outputs(metric: Series, outputs: Sequence[Record], counted: Series) -> Series:
    voted = [each for output in outputs for each in output.series if each.name == metric.name]
    # A metric may call itself flaky on some outputs only.
    agreeing = [each.advisory for each in voted if each.outcome is counted.outcome]
    advisory = all(agreeing) if agreeing else metric.advisory
    judge = next(filter(None, (each.judge for each in (metric, *voted))), None)
    # Criteria that are made anew for each output say nothing of a change.
    setup = only({each.setup for each in voted}) if voted else metric.setup
    blank = replace(metric, advisory=advisory, settled=False, note=None, judge=judge, setup=setup)
    # Its trials are outputs, so one of them stands for one vote only if that vote decided.
    blank = replace(blank, screened=len(voted) == 1 and voted[0].decided_at_first_sight)
    return with_counts(blank, counted)


def _as_trial(output: Record | str, check: str) -> Trial | None:
    """What one output says for one check, or None if that check did not judge it."""
    if isinstance(output, str):
        return Trial(error=output)
    if not (series := next((each for each in output.series if each.name == check), None)):
        return None
    spent = replace(Trial.spending(series.trials), judge=series.judge)
    if series.outcome is None:
        return replace(spent, error=output.error or "its votes gave no verdict")
    passed = None if series.score_only else series.outcome is Outcome.PASS
    reason = series.reason_for_verdict()
    return replace(spent, passed=passed, score=series.mean_score, reason=reason)
