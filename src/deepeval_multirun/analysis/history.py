"""Reads many results files for the `history` command, and follows each check from run to run.

It puts the runs in order of time and pairs their checks. `check_history.py` then decides what
became of each check that ever failed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AwareDatetime, TypeAdapter

from deepeval_multirun.analysis import totals
from deepeval_multirun.analysis.check_history import CheckHistory, CheckResult
from deepeval_multirun.analysis.evidence import cases_of, pass_or_fail
from deepeval_multirun.analysis.faults import Faults
from deepeval_multirun.analysis.pairing import pair_entries
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.records import Origin, Record
from deepeval_multirun.storage.entry import BaselineEntry
from deepeval_multirun.storage.results_file import read_results

_TIME_WITH_ZONE = TypeAdapter[datetime](AwareDatetime)


@dataclass(frozen=True)
class RunFile:
    """What the history keeps of one results file."""

    path: Path
    time: datetime
    """When its first record was made, in UTC. With no `origin`, when the file was last changed."""
    origin: Origin | None
    totals: dict[str, Any]
    """Its counts of cases and its spending, from `totals.py`."""
    faults: dict[str, list[str]]
    """Each fault that failed the run, with the tests that it struck."""
    results: tuple[CheckResult, ...]

    @property
    def commit(self) -> str | None:
        return self.origin.commit if self.origin else None


class History(NamedTuple):
    """Many runs in order of time, and what became of the checks that failed in any of them."""

    runs: list[RunFile]
    checks: list[CheckHistory]
    """The checks that ever failed, starting with those whose category most runs bear out."""
    notes: list[str]


def read_history(paths: Iterable[Path]) -> History:
    """Reads each results file as one run. A file that is given twice, or copied, counts once."""
    distinct_paths = {path.resolve(): path for path in paths}.values()
    files = sorted(map(_read_run_file, distinct_paths), key=lambda run: (run.time, run.path))
    runs, copies = _separate_copies(files)

    checks = [
        CheckHistory(results)
        for results in _results_by_check(runs)
        if any(result.passed_on_retry or not result.passed for result in results)
    ]
    checks.sort(key=lambda check: (-check.supporting_runs, check.last.entry.key))

    notes = []
    if copies:
        notes.append(f"Left out as copies of another run: {_list_paths(copies)}.")
    if undated := [run for run in runs if not run.origin]:
        notes.append(f"Ordered by the file's date, as no time is recorded: {_list_paths(undated)}.")
    return History(runs, checks, notes)


def _list_paths(runs: Sequence[RunFile]) -> str:
    return list_first_few([str(run.path) for run in runs], 3)


def _separate_copies(files: Iterable[RunFile]) -> tuple[list[RunFile], list[RunFile]]:
    """Returns the distinct runs, and the files that repeat one's recorded time and verdicts."""
    runs = []
    copies = []
    seen: set[Hashable] = set()
    for run in files:
        verdicts = tuple((result.entry.key, result.passed) for result in run.results)
        key = (run.time, verdicts) if run.origin else run.path
        if key in seen:
            copies.append(run)
        else:
            seen.add(key)
            runs.append(run)
    return runs, copies


def _read_run_file(path: Path) -> RunFile:
    records, notices = read_results(path)
    cases = cases_of(records)
    origins_by_time = {
        _parse_time(record.origin, path): record.origin for record in records if record.origin
    }
    last_changed = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    time = min(origins_by_time, default=last_changed)
    # The history finds for itself what has regressed.
    other_notices = (notice for notice in notices if notice.about != "regression")
    return RunFile(
        path=path,
        time=time,
        origin=origins_by_time.get(time),
        totals=totals.count_cases(cases) | totals.total_spending(records),
        faults=Faults(records, other_notices).tests_by_fault,
        results=tuple(_check_results(cases)),
    )


def _parse_time(origin: Origin, path: Path) -> datetime:
    try:
        return _TIME_WITH_ZONE.validate_python(origin.time).astimezone(timezone.utc)
    except ValueError:
        given = UserValue("time", origin.time, str(path))
        raise given.refused("give ISO 8601 with a zone, such as 2026-01-31T09:00:00Z") from None


def _check_results(cases: Sequence[Record]) -> Iterator[CheckResult]:
    """Yields the result of each check that passed or failed."""
    for case in cases:
        for series in case.series:
            if pass_or_fail(series.outcome) is not None:
                yield CheckResult.from_record(case, series)


def _results_by_check(runs: Sequence[RunFile]) -> list[list[CheckResult]]:
    """Returns each check's results, in order of time.

    Each run is paired with the checks of the run before it, and with the checks of earlier runs
    that seem to have come back. Pairing it with every check ever seen would be too slow.
    """
    checks: list[list[CheckResult]] = []
    # These two hold indexes into `checks`.
    in_previous_run: list[int] = []
    last_seen_with: dict[Hashable, list[int]] = {}

    for run_index, run in enumerate(runs):
        entries = [result.entry for result in run.results]
        keys = {key for entry in entries for key in _lookup_keys(entry)}
        returning = sorted(index for key in keys for index in last_seen_with.get(key, ()))
        candidates = list(dict.fromkeys([*in_previous_run, *returning]))
        partners = pair_entries([checks[index][-1].entry for index in candidates], entries)

        in_this_run = []
        seen_now_with: defaultdict[Hashable, list[int]] = defaultdict(list)
        for position, result in enumerate(run.results):
            if position in partners:
                check_index = candidates[partners[position]]
            else:
                check_index = len(checks)
                checks.append([])
            checks[check_index].append(result._replace(run_index=run_index))
            in_this_run.append(check_index)
            for key in _lookup_keys(result.entry):
                seen_now_with[key].append(check_index)
        in_previous_run = in_this_run
        last_seen_with |= seen_now_with
    return checks


def _lookup_keys(entry: BaselineEntry) -> list[Hashable]:
    """Returns the keys by which a returning check is found: its metric with its id or its input."""
    return [(entry.metric, value) for value in (entry.id, entry.case) if value]
