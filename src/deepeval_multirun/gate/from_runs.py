"""Pools several ordinary runs into the records of one baseline, for the `save-baseline` command.

Each run gives one output of a check: its first. A screened check gives none. One vote passes a bad
output more often than all the votes do, so its entry would promise more than the further outputs of
a later run could keep.

In this file, a check is a copy of its case's record that holds only that check's series.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.gate.entries import entries_of
from deepeval_multirun.gate.outputs import case_record_from_runs, outputs_of, rule_for_new_entry
from deepeval_multirun.records import Drawn, Origin, Record
from deepeval_multirun.storage.baseline_lines import lasting_id

_History = list[Record]
"""One check, as each run that has it recorded it, oldest first."""


def pool_runs(files: Iterable[Sequence[Record]]) -> list[Record]:
    """Returns a record for each check in these results files, with an output from each run.

    A check that only a single run has, as in a shard, is left as it is.
    """
    cases = [case for run in _runs_in(files) for case in run]
    cases.sort(key=_time_of)
    checks = [check for case in cases for check in _split_into_checks(case)]
    return [_pool(_since_last_edit(history)) for history in _histories(checks)]


def _runs_in(files: Iterable[Sequence[Record]]) -> Iterator[list[Record]]:
    """Yields the cases of each run. A file holds one run, or several that were joined.

    One process may make several runs under one id, so each run's id gets the number of its file. A
    case that an earlier file had already, as when a file was copied, is skipped.
    """
    seen: set[Hashable] = set()
    for file_number, records in enumerate(files):
        runs = defaultdict(list)
        for record in records:
            origin = record.origin or Origin(id="", time="", version="")
            if record.is_gated and (record.id, origin) not in seen:
                numbered_origin = replace(origin, id=f"{file_number} {origin.id}")
                runs[origin.id].append(replace(record, origin=numbered_origin))
        seen |= {(record.id, record.origin) for record in records if record.origin}
        for run in runs.values():
            entries_of(run)  # Raises if two cases share an id.
            yield run


def _split_into_checks(case: Record) -> Iterator[Record]:
    """Yields a record for each check of the case that has a verdict."""
    for series in case.series:
        if not series.outcome:
            continue
        outputs = tuple(
            replace(output, series=(votes,))
            for output in case.samples
            for votes in output.series
            if votes.name == series.name
        )
        yield replace(case, series=(series,), samples=outputs)


def _histories(checks: Sequence[Record]) -> list[_History]:
    """Recognises the same check in different runs, by its question or else by its id."""
    times_asked = Counter((_question_of(check), _run_of(check)) for check in checks)
    asked_twice = {question for (question, _), times in times_asked.items() if times > 1}

    def question_in_context(check: Record) -> Hashable:
        # Where a run asks a question more than once, the contexts tell its cases apart.
        question = _question_of(check)
        return question, check.variant if question in asked_twice else None

    by_question = _group_across_runs(checks, question_in_context)
    recognised = [history for history in by_question if len(history) > 1]
    # A question that differs in every run leaves only the id to know a case by.
    unrecognised = [history[0] for history in by_question if len(history) == 1]
    return recognised + _group_across_runs(unrecognised, _id_in_lasting_test)


def _group_across_runs(
    checks: Sequence[Record], case_key: Callable[[Record], Hashable]
) -> list[_History]:
    """Groups the checks that have the same `case_key` and metric, with at most one from each run.

    If a run has two such checks, its second is grouped with the second of each other run.
    """
    times_seen: Counter[Hashable] = Counter()
    groups: defaultdict[Hashable, _History] = defaultdict(list)
    for check in checks:
        key = (case_key(check), check.series[0].metric_id)
        times_seen[key, _run_of(check)] += 1
        occurrence = times_seen[key, _run_of(check)]
        groups[key, occurrence].append(check)
    return list(groups.values())


def _since_last_edit(history: _History) -> _History:
    """Drops the runs from before the case was edited.

    An input or context that changed just once was edited. One that keeps changing merely varies.
    """
    versions = [list(runs) for _, runs in groupby(history, lambda run: (run.case, run.variant))]
    return versions[-1] if len(versions) == 2 else history


def _pool(history: _History) -> Record:
    """Returns the check's record, with the first output of each run that is a fair sample."""
    # Verdicts by a judge or by criteria that the newest run no longer has are left out.
    judging = _judging_of(history[-1])
    runs = [run for run in history if _judging_of(run) == judging and not run.screened]
    if not runs:
        return history[-1]
    newest = runs[-1]
    if len(runs) == 1 or newest.kind == "rate":  # One run of a rate has all its samples.
        return newest

    name = newest.series[0].name
    outputs = []
    for run in runs:
        first_output = outputs_of(run)[0]
        if first_output.series[0].outcome:
            output = replace(
                newest,
                case=run.case,
                variant=run.variant,
                fingerprint=first_output.fingerprint,
                series=(replace(first_output.series[0], name=name),),
                samples=(),
            )
            outputs.append(output)
    if not outputs:
        # Only a record of votes may be left without a series.
        return replace(newest, series=()) if newest.kind == "votes" else newest
    drawn: Drawn = "evaluate_app" if newest.drawn == "evaluate_app" else "new processes"
    return replace(
        case_record_from_runs(outputs, {name: rule_for_new_entry(len(outputs))}), drawn=drawn
    )


def _question_of(check: Record) -> Hashable:
    return lasting_id(check), check.series[0].metric_id


def _id_in_lasting_test(check: Record) -> CaseId:
    id = CaseId.parse(check.id)
    if check.lasting_test and not check.named:
        return replace(id, base=check.lasting_test)
    return id


def _judging_of(check: Record) -> Hashable:
    """Returns a metric's criteria, threshold and judge, or None for a marked test or a rate."""
    (series,) = check.series
    return (series.setup, series.threshold, series.judge) if check.kind == "votes" else None


def _run_of(record: Record) -> str:
    return record.origin.id if record.origin else ""


def _time_of(record: Record) -> str:
    return record.origin.time if record.origin else ""
