"""Makes a baseline's samples of ordinary runs: each run gives one output of a check, its first.

A screened check gives none. One vote passes a bad output more often than all the votes do, so its
line would promise more than the further outputs of a later run could keep.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.gate.entries import entries_of
from deepeval_multirun.gate.outputs import case_record, outputs_of, rule_for_a_line
from deepeval_multirun.records import Drawn, Origin, Record
from deepeval_multirun.storage.baseline_lines import lasting_id

Runs = list[Record]
"""One check, as each run that has it recorded it, oldest first."""


def pooled(files: Iterable[Sequence[Record]]) -> list[Record]:
    """A record for each check. One that only a single run has, as in a shard, is left as it is."""
    cases = sorted((case for run in _runs_in(files) for case in run), key=_time)
    checks = [check for case in cases for check in _each_check_of(case)]
    # Where a run asks a question more than once, the contexts tell its cases apart.
    times = Counter((_question(check), _run(check)) for check in checks)
    repeated = {question for (question, _), n in times.items() if n > 1}
    by_question = _grouped(checks, lambda c: (_question(c), _question(c) in repeated and c.variant))
    # A question that differs in every run leaves only the id to know a case by.
    by_id = _grouped([runs[0] for runs in by_question if len(runs) == 1], _id_in_its_test)
    found = [runs for runs in by_question if len(runs) > 1] + by_id
    return [_of_runs(_since_its_edit(runs)) for runs in found]


def _question(check: Record) -> Hashable:
    return lasting_id(check), check.series[0].metric_id


def _each_check_of(case: Record) -> Iterator[Record]:
    for series in case.series:
        outputs = (
            replace(output, series=(votes,))
            for output in case.samples
            for votes in output.series
            if votes.name == series.name
        )
        if series.outcome:
            yield replace(case, series=(series,), samples=tuple(outputs))


def _runs_in(files: Iterable[Sequence[Record]]) -> Iterator[list[Record]]:
    """A file holds one run, or several that were joined. Each is given an id of its own.

    One process may make several runs under one id, and a run may be given twice, as in a copy.
    """
    seen: set[Hashable] = set()
    for number, records in enumerate(files):
        runs = defaultdict(list)
        for record in records:
            made = record.origin or Origin("", "", "")
            if record.is_gated and (record.id, made) not in seen:
                runs[made.id].append(
                    replace(record, origin=replace(made, id=f"{number} {made.id}"))
                )
        seen |= {(record.id, record.origin) for record in records if record.origin}
        for run in runs.values():
            entries_of(run)  # Refuses cases that share an id.
            yield run


def _grouped(checks: Sequence[Record], clue: Callable[[Record], Hashable]) -> list[Runs]:
    """Gathers the checks that share a clue, one from each run. A run may ask a question twice."""
    times: Counter[Hashable] = Counter()
    groups: defaultdict[Hashable, Runs] = defaultdict(list)
    for check in checks:
        known_as = (clue(check), check.series[0].metric_id)
        times[known_as, _run(check)] += 1
        groups[known_as, times[known_as, _run(check)]].append(check)
    return list(groups.values())


def _id_in_its_test(check: Record) -> CaseId:
    id = CaseId.parse(check.id)
    return replace(id, base=check.lasting_test) if check.lasting_test and not check.named else id


def _since_its_edit(runs: Runs) -> Runs:
    """An input or context that changed once was edited. One that keeps changing just varies."""
    forms = [list(alike) for _, alike in groupby(runs, lambda each: (each.case, each.variant))]
    return forms[-1] if len(forms) == 2 else runs


def _of_runs(runs: Runs) -> Record:
    judging = _how_judged(runs[-1])
    runs = [run for run in runs if _how_judged(run) == judging and not run.screened] or runs[-1:]
    newest = runs[-1]
    if len(runs) == 1 or newest.kind == "rate":  # One run of a rate has all its samples.
        return newest
    name, outputs = newest.series[0].name, []
    for run in runs:
        first = outputs_of(run)[0]
        if first.series[0].outcome:
            asked = replace(newest, case=run.case, variant=run.variant, samples=())
            votes = replace(first.series[0], name=name)
            outputs.append(replace(asked, fingerprint=first.fingerprint, series=(votes,)))
    if not outputs:
        return replace(newest, series=()) if newest.kind == "votes" else newest
    drawn: Drawn = "evaluate_app" if newest.drawn == "evaluate_app" else "new processes"
    return replace(case_record(outputs, {name: rule_for_a_line(len(outputs))}), drawn=drawn)


def _how_judged(check: Record) -> Hashable:
    """Verdicts by a judge or by criteria that the newest run no longer has are left out."""
    (series,) = check.series
    return (series.setup, series.threshold, series.judge) if check.kind == "votes" else None


def _run(record: Record) -> str:
    return record.origin.id if record.origin else ""


def _time(record: Record) -> str:
    return record.origin.time if record.origin else ""
