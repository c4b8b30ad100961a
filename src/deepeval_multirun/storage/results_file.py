"""The results file: JSON Lines, with a record on each line between a first and a last one.

The first line says that a run started, and the last that it finished. A file, or several that were
joined, with more starts than finishes is of a run that died. Files before version 4 have neither.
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

from deepeval_multirun.core.checks import MAX_SAMPLES
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.core.ids import CaseId
from deepeval_multirun.core.text import some_of
from deepeval_multirun.errors import ConfigError, MultiRunWarning, UnfinishedRunWarning
from deepeval_multirun.records import CUT_SHORT, Notice, Record
from deepeval_multirun.results import Result, from_record, to_records
from deepeval_multirun.storage import codec, files

__tracebackhide__ = True

AnyRun = Iterable[Result] | files.PathLike

VERSION = 4
STARTED = Notice("The run started.", about="progress")
FINISHED = Notice("The run finished.", about="progress")
SIZE_LIMIT = 500 * files.MEGABYTE
_WHICH_FILE = "Give a file from --multirun-results, results_path or save_results."


def save_results(results: Iterable[Result], path: files.PathLike) -> None:
    """Write results of any kind to a file that `load_results` and the command can read."""
    entries: list[Record | Notice] = [STARTED, *to_records(results), FINISHED]
    files.write_atomically(Path(path), "".join(map(to_line, entries)))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Records form no cycles, and searching a large file's for some doubles the time to load."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def load_results(path: files.PathLike) -> list[Result]:
    """The results in a file, as `ResultsAnalyzer` and the gate take them."""
    return [from_record(record) for record in read_results(Path(path))[0]]


def read_run(run: AnyRun, may_be_several_runs: bool = False) -> tuple[list[Record], list[Notice]]:
    if isinstance(run, str | os.PathLike):
        return read_results(Path(run), may_be_several_runs=may_be_several_runs)
    return to_records(run), []


@_collector_paused()
def read_results(
    *paths: Path, may_be_several_runs: bool = False
) -> tuple[list[Record], list[Notice]]:
    """Of one run, which may have been split over several files."""
    records: list[Record] = []
    notices: list[Notice] = []
    for path in {path.resolve(): path for path in paths}.values():
        entries = list(_read(path))
        records += (each for each in entries if isinstance(each, Record))
        notices += (of_file := [each for each in entries if isinstance(each, Notice)])
        if CUT_SHORT in of_file:
            text = f"The last run to write {path} was cut short, so cases may be missing."
            warnings.warn(text, UnfinishedRunWarning, stacklevel=5)
    if not may_be_several_runs and (mixed := several_runs(records)):
        warnings.warn(f"{some_of(list(map(str, paths)))}: {mixed}", MultiRunWarning, stacklevel=5)
    if len({record.origin.id for record in records if record.origin}) > 1:
        # One shard's pass rate says nothing of the whole.
        notices = [notice for notice in notices if notice.about != "pass_rate"]
    return records, notices


def _read(path: Path) -> Iterator[Record | Notice]:
    text = files.read_text(path, "results file", SIZE_LIMIT)
    if files.looks_like_baseline(text):
        raise ConfigError(f"{path} is a baseline, not a results file. {_WHICH_FILE}")
    lines = re.split(r"\r\n?|\n", text)
    progress: Counter[Notice] = Counter()
    for number, line in enumerate(lines, start=1):
        try:
            if not line.strip():
                continue
            if isinstance(entry := from_line(line), Notice) and entry.about == "progress":
                progress[entry] += 1
            else:
                yield entry
        except codec.NewerVersionError as error:
            raise ConfigError(f"Line {number} of the results file {path} {error}") from None
        except (ValueError, RecursionError) as error:
            not_json = isinstance(error, json.JSONDecodeError)
            if not_json and line.startswith("{") and _ends_its_run(lines[number:]):
                torn = f"Skipped line {number} of {path}: it was cut off while being written."
                warnings.warn(torn, MultiRunWarning, stacklevel=6)
                yield CUT_SHORT
                return
            files.refuse_conflict(text, path, "results file", "Keep one side's file")
            if not any(map(files.looks_like_results, lines)) and not_json:
                raise ConfigError(
                    f"{path} is not a results file: line {number} is not JSON. {_WHICH_FILE}"
                ) from None
            problem = "it is not valid JSON" if not_json else error
            raise ConfigError(
                f"The results file {path} is damaged at line {number}: {problem}. "
                "Mend or delete that line."
            ) from None
    if progress[STARTED] > progress[FINISHED]:
        yield CUT_SHORT


def _ends_its_run(later_lines: list[str]) -> bool:
    """Whether nothing follows a line, not even its newline, or only the starts of later runs."""
    written = {line.strip() for line in later_lines} - {""}
    return not later_lines or written == {to_line(STARTED).strip()}


def several_runs(records: Iterable[Record]) -> str | None:
    """A line that says so, if a case is here from more than one run. Shards share no case."""
    runs: dict[str, str] = {}
    repeated = {
        record.id
        for record in records
        for series in record.series
        if record.origin
        and runs.setdefault(record.key(series), record.origin.id) != record.origin.id
    }
    if not repeated:
        return None
    return (
        "These results hold the same cases from several runs, and count them once for each: "
        f"{some_of(sorted(repeated))}. Keep a file for each run."
    )


def to_line(entry: Record | Notice) -> str:
    plain = codec.to_plain(
        _without_repeats(entry) if isinstance(entry, Record) else {"notice": entry}
    )
    # All ASCII, so that a crash cannot cut a character in two.
    return json.dumps({"version": VERSION, **plain}) + "\n"


def from_line(line: str) -> Record | Notice:
    plain = json.loads(line)
    codec.check_version(plain.get("version") if isinstance(plain, dict) else None, VERSION)
    if "notice" in plain:
        return codec.from_plain(Notice, plain["notice"])
    record = codec.from_plain(Record, plain)
    if any(series.n > MAX_SAMPLES for each in (record, *record.samples) for series in each.series):
        raise ValueError(f"n is over the limit of {MAX_SAMPLES:,} trials")
    try:
        return _from_version_1(record) if plain["version"] == 1 else _with_texts(record)
    except (KeyError, TypeError, AttributeError):
        raise ValueError("test_case: its fields are not those of a test case") from None


def _without_repeats(record: Record) -> Record:
    """Leaves out the texts that its stored case holds, so that a file has each once."""
    if record.samples:
        record = replace(record, samples=tuple(map(_without_repeats, record.samples)))
    if not record.test_case:
        return record
    if record.test_case.dialogue():
        return replace(record, shown={}, input=None, output=None)
    return replace(record, shown={})


def _with_texts(record: Record) -> Record:
    """Puts back what `_without_repeats` left out."""
    if record.samples:
        record = replace(record, samples=tuple(map(_with_texts, record.samples)))
    if not (record.test_case and record.test_case.fields):
        return record
    input, output = record.test_case.dialogue() or (record.input, record.output)
    return replace(record, shown=record.test_case.shown(), input=input, output=output)


def _from_version_1(record: Record) -> Record:
    """With as much identity as its ids and text give away."""
    derived = CaseId.parse(record.id).question
    placed = record.test is not None and record.id.startswith(record.test)
    asked = record.input if record.kind == "votes" else None
    return replace(
        record,
        named=not (derived or placed),
        case=derived or (None if asked is None else fingerprint(asked)),
        series=tuple(
            replace(each, trials=tuple(replace(t, judge=each.judge) for t in each.trials))
            for each in record.series
        ),
    )
