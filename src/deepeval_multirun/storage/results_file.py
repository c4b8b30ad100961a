"""Reads and writes the results file: JSON Lines, with one record or notice on each line.

The first line is a notice that the run started, and the last one that it finished. A file with more
starts than finishes is from a run that died, and that also holds for files joined with `cat`. Files
before version 4 have neither notice. `results_writer.py` writes a file while its run goes on.
"""

from __future__ import annotations

import gc
import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deepeval_multirun.core.checks import MAX_SAMPLES
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import list_first_few
from deepeval_multirun.errors import ConfigError, MultiRunWarning, UnfinishedRunWarning
from deepeval_multirun.records import CUT_SHORT, Notice, Record, Series
from deepeval_multirun.results import Result, from_record, to_records
from deepeval_multirun.storage import codec, files

__tracebackhide__ = True

AnyRun = Iterable[Result] | files.PathLike
"""The results of a run, or the path of their file."""

VERSION = 4
STARTED = Notice("The run started.", about="progress")
FINISHED = Notice("The run finished.", about="progress")
SIZE_LIMIT = 500 * files.MEGABYTE
_WRONG_FILE_ADVICE = "Give a file from --multirun-results, results_path or save_results."
# Counted from `read_results`, this level makes a warning point at the caller of `load_results`.
# Each of the two functions has a decorator, which adds a frame.
_USERS_STACK_LEVEL = 5


class RunContents(NamedTuple):
    """All that a results file holds about a run."""

    records: list[Record]
    notices: list[Notice]


def save_results(results: Iterable[Result], path: files.PathLike) -> None:
    """Writes results of any kind to a file that `load_results` and the commands can read."""
    items: list[Record | Notice] = [STARTED, *to_records(results), FINISHED]
    files.write_atomically(Path(path), "".join(to_line(item) for item in items))


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Pauses the search for cycles, which doubles a large file's load time. Records form none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_garbage_collection_paused()
def load_results(path: files.PathLike) -> list[Result]:
    """Returns the results in a file, in the form that `ResultsAnalyzer` and the gate take."""
    records = read_results(Path(path)).records
    return [from_record(record) for record in records]


def read_run(run: AnyRun, may_be_several_runs: bool = False) -> RunContents:
    """Returns the records and notices of a run that a user gave as results or as a path."""
    if isinstance(run, str | os.PathLike):
        return read_results(Path(run), may_be_several_runs=may_be_several_runs)
    return RunContents(to_records(run), [])


@_garbage_collection_paused()
def read_results(*paths: Path, may_be_several_runs: bool = False) -> RunContents:
    """Returns the records and notices of one run, which may be split over several files.

    It warns if a run was cut short. Unless `may_be_several_runs` is set, it also warns if the same
    case is there from more than one run.
    """
    records: list[Record] = []
    notices: list[Notice] = []
    distinct_paths = {path.resolve(): path for path in paths}.values()
    for path in distinct_paths:
        contents = _read_file(path)
        records += contents.records
        notices += contents.notices
        if CUT_SHORT in contents.notices:
            message = f"The last run to write {path} was cut short, so cases may be missing."
            warnings.warn(message, UnfinishedRunWarning, stacklevel=_USERS_STACK_LEVEL)

    repeated = [] if may_be_several_runs else _cases_from_several_runs(records)
    if repeated:
        warnings.warn(
            f"{list_first_few([str(path) for path in paths])}: These results hold the same cases "
            f"from several runs, and count them once for each: {list_first_few(repeated)}. Keep a "
            "file for each run.",
            MultiRunWarning,
            stacklevel=_USERS_STACK_LEVEL,
        )

    run_ids = {record.origin.id for record in records if record.origin}
    if len(run_ids) > 1:
        # The files are shards, and one shard's pass rate says nothing about the whole suite.
        notices = [notice for notice in notices if notice.about != "pass_rate"]
    return RunContents(records, notices)


def _read_file(path: Path) -> RunContents:
    """Reads one file. If its run did not finish, the last of the notices is `CUT_SHORT`."""
    text = files.read_text(path, "results file", SIZE_LIMIT)
    if files.looks_like_baseline(text):
        raise ConfigError(f"{path} is a baseline, not a results file. {_WRONG_FILE_ADVICE}")
    if not text.strip():
        # A full disk or a failed download leaves such a file. Read as a run with no cases, it
        # would let the gate pass on the other shards alone.
        warnings.warn(f"{path} is empty.", MultiRunWarning, stacklevel=_USERS_STACK_LEVEL + 1)
        return RunContents([], [CUT_SHORT])
    # `str.splitlines` would also split at characters that a JSON string may hold.
    lines = re.split(r"\r\n?|\n", text)
    records: list[Record] = []
    notices: list[Notice] = []
    progress: Counter[Notice] = Counter()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            item = from_line(line)
        except codec.NewerVersionError as error:
            raise ConfigError(f"Line {number} of the results file {path} {error}") from None
        except (ValueError, RecursionError) as error:
            is_invalid_json = isinstance(error, json.JSONDecodeError)
            if is_invalid_json and _was_cut_off(line, later_lines=lines[number:]):
                message = f"Skipped line {number} of {path}: it was cut off while being written."
                warnings.warn(message, MultiRunWarning, stacklevel=_USERS_STACK_LEVEL + 1)
                return RunContents(records, [*notices, CUT_SHORT])
            files.refuse_merge_conflict(text, path, "results file", "Keep one side's file")
            raise _error_for_bad_line(path, lines, number, error) from None

        if isinstance(item, Record):
            records.append(item)
        elif item.about == "progress":
            progress[item] += 1
        else:
            notices.append(item)
    if progress[STARTED] > progress[FINISHED]:
        notices.append(CUT_SHORT)
    return RunContents(records, notices)


def _was_cut_off(line: str, later_lines: list[str]) -> bool:
    """Returns whether a line of invalid JSON is the last that its run wrote before it died.

    Then nothing follows it, not even its newline, or only the notices that later runs started.
    """
    if not line.startswith("{"):
        return False
    if not later_lines:
        return True
    written_later = {later.strip() for later in later_lines if later.strip()}
    return written_later == {to_line(STARTED).strip()}


def _error_for_bad_line(path: Path, lines: list[str], number: int, cause: Exception) -> ConfigError:
    """Returns an error that says either that the file is damaged, or that it is of another kind."""
    is_invalid_json = isinstance(cause, json.JSONDecodeError)
    if is_invalid_json and not any(files.looks_like_results(line) for line in lines):
        return ConfigError(
            f"{path} is not a results file: line {number} is not JSON. {_WRONG_FILE_ADVICE}"
        )
    problem = "it is not valid JSON" if is_invalid_json else cause
    return ConfigError(
        f"The results file {path} is damaged at line {number}: {problem}. Mend or delete that line."
    )


def _cases_from_several_runs(records: Iterable[Record]) -> list[str]:
    """Returns the sorted ids of the cases that more than one run judged. Shards share no case."""
    first_run_by_check: dict[str, str] = {}
    repeated = set()
    for record in records:
        if not record.origin:
            continue
        for series in record.series:
            first_run = first_run_by_check.setdefault(record.key(series), record.origin.id)
            if first_run != record.origin.id:
                repeated.add(record.id)
    return sorted(repeated)


def to_line(item: Record | Notice) -> str:
    """Returns the line that stores a record or a notice, with its newline."""
    if isinstance(item, Record):
        plain = codec.to_plain(_without_derived_texts(item))
    else:
        plain = {"notice": codec.to_plain(item)}
    # The line is all ASCII, so that a crash cannot cut a character in two.
    return json.dumps({"version": VERSION, **plain}) + "\n"


def from_line(line: str) -> Record | Notice:
    """Returns the record or notice on a line of any version, or raises a ValueError."""
    plain = json.loads(line)
    version = plain.get("version") if isinstance(plain, dict) else None
    codec.check_version(version, VERSION)
    if "notice" in plain:
        return codec.from_plain(Notice, plain["notice"])
    record = codec.from_plain(Record, plain)
    for part in (record, *record.samples):
        if any(series.n > MAX_SAMPLES for series in part.series):
            raise ValueError(f"n is over the limit of {MAX_SAMPLES:,} trials")
    try:
        return _upgrade_version_1(record) if version == 1 else _with_derived_texts(record)
    except (KeyError, TypeError, AttributeError):
        raise ValueError("test_case: its fields are not those of a test case") from None


def _without_derived_texts(record: Record) -> Record:
    """Leaves out the texts that can be derived from `test_case`, so that a file holds each once."""
    if record.samples:
        record = replace(record, samples=tuple(map(_without_derived_texts, record.samples)))
    if not record.test_case:
        return record
    if record.test_case.dialogue():
        return replace(record, shown={}, input=None, output=None)
    return replace(record, shown={})


def _with_derived_texts(record: Record) -> Record:
    """Puts back the texts that `_without_derived_texts` left out."""
    if record.samples:
        record = replace(record, samples=tuple(map(_with_derived_texts, record.samples)))
    if not (record.test_case and record.test_case.fields):
        return record
    shown = record.test_case.shown()
    dialogue = record.test_case.dialogue()
    if dialogue:
        return replace(record, shown=shown, input=dialogue.input, output=dialogue.output)
    return replace(record, shown=shown)


def _upgrade_version_1(record: Record) -> Record:
    """Fills in fields that version 1 lacks, as far as the record's id and text show them."""
    question = CaseId.parse(record.id).question
    id_is_from_test = record.test is not None and record.id.startswith(record.test)
    named = not (question or id_is_from_test)
    if not question and record.kind == "votes" and record.input is not None:
        question = fingerprint(record.input)
    series = tuple(_with_judge_on_trials(series) for series in record.series)
    return replace(record, named=named, case=question, series=series)


def _with_judge_on_trials(series: Series) -> Series:
    trials = tuple(replace(trial, judge=series.judge) for trial in series.trials)
    return replace(series, trials=trials)
