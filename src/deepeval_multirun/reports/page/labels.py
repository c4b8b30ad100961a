"""Builds the data for labelling outputs on a page: queues, the labels so far, and the file's rules.

A queue is a list of outputs that the page offers for labelling, one after another. The page keeps
new labels in the browser, and exports them together with the old ones as a CSV file.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.analysis.judged_outputs import distinct_outputs, output_key
from deepeval_multirun.analysis.label_matching import (
    LabelFinder,
    deciding_labels,
    name_in_labels,
    series_named,
)
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.records import Record
from deepeval_multirun.reports.page.cases import case_data
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import labels as labels_file
from deepeval_multirun.storage.labels import Label, Labels


def run_queues_data(records: Sequence[Record], calibration: Calibration | None) -> dict[str, Any]:
    """Returns the queues for the report of a run, each as a list of the keys of outputs."""
    # The outputs are sorted by a hash, so labelling the start of a queue gives a fair sample of it.
    outputs = {output_key(output): output for output in distinct_outputs(records)}
    judged = {key: output for key, output in outputs.items() if _has_judges_verdict(output)}
    label_next = None
    if calibration:
        key_by_id = {output.id: key for key, output in judged.items()}
        label_next = [key_by_id[id] for id in calibration.label_next if id in key_by_id]
    return {
        # Which of an output's repeats a queue shows: the one whose votes calibration counts.
        "firsts": {key: output.id for key, output in outputs.items()},
        "queues": {
            "split": [key for key, output in judged.items() if output.split],
            "failed": [key for key, output in judged.items() if not output.passed],
            "spot": list(judged),
            "next": label_next,
        },
    }


def _has_judges_verdict(output: Record) -> bool:
    return output.outcome is not None and not output.settled


def diff_queue_data(pairs: Iterable[tuple[Record, Record]]) -> dict[str, Any]:
    """Returns the pairs of outputs from two runs, and one queue of them, for the page of `diff`.

    A hash shuffles the pairs and the two outputs in each. So the person who labels cannot tell
    which run an output came from, and everyone sees the same order.
    """
    cases = {}
    for before, after in pairs:
        key = fingerprint(output_key(before) + output_key(after))
        parts = [
            case_data(before, baseline={}) | {"run": "Before"},
            case_data(after, baseline={}) | {"run": "After"},
        ]
        if int(key, 16) % 2:
            parts.reverse()
        cases[key] = {"pair": key, "parts": parts}
    return {"cases": list(cases.values()), "queues": {"pairs": sorted(cases)}}


def labels_data(records: Sequence[Record], labels: Labels | None) -> dict[str, Any]:
    """Returns the labels that the page starts with, and the rules for reading their file."""
    has_file = labels is not None
    if labels is None:
        labels = Labels()
    outputs = distinct_outputs(records)
    finder = LabelFinder(labels, outputs)
    rows = [_row_data(label) for label in _all_rows(outputs, labels, finder)]
    settling = [label for output in outputs for label in _labels_that_settled(output)]
    shared_fingerprints = {
        output.fingerprint
        for output in outputs
        if output.fingerprint and finder.is_shared(output.fingerprint)
    }
    return {
        "labels": rows,
        "settledBy": [_row_data(label) for label in settling],
        # By this, the page notices that the file has changed since the browser stored its labels.
        "version": fingerprint(repr(rows)),
        "hasFile": has_file,
        "sharedFingerprints": sorted(shared_fingerprints),
        "file": {
            "columns": labels_file.COLUMNS,
            "words": labels_file.VERDICT_WORDS,
            "guard": labels_file.SPREADSHEET_GUARD.pattern,
            "time": labels_file.TIME_PATTERN.pattern,
            "timeAdvice": labels_file.TIME_ADVICE,
            "headerWithin": labels_file.HEADER_SEARCH_LINES,
            "sizeLimit": labels_file.SIZE_LIMIT,
        },
    }


def _row_data(label: Label) -> dict[str, str | bool | None]:
    """Returns one row of the labels file, in the form in which the page's scripts hold it."""
    return {
        "id": label.id,
        "passed": label.passed,
        "metric": label.metric or "",
        "fingerprint": label.fingerprint or "",
        "note": label.note or "",
        "judged_on": " | ".join(label.judged_on),
        "setup": " ".join(label.setups),
        "by": label.by or "",
        "at": label.at.isoformat().replace("+00:00", "Z") if label.at else "",
    }


def _all_rows(outputs: Sequence[Record], labels: Labels, finder: LabelFinder) -> list[Label]:
    """Returns every row of the labels file, so that an export from the page loses none.

    A row that is in force on one of these outputs takes that output's id and metric name.
    """
    originals: set[Label] = set()
    renamed: list[Label] = []
    for output in outputs:
        in_force = _rows_in_force(output, finder)
        originals.update(in_force)
        renamed += [_with_names_of(output, row) for row in in_force]
    others = [row for row in labels.rows if row not in originals]
    return list(dict.fromkeys(others + renamed))


def _rows_in_force(output: Record, finder: LabelFinder) -> list[Label]:
    """Returns each person's deciding labels of the output, and the blanks that take labels back."""
    matches_by_person: dict[str, list[tuple[int, Label]]] = {}
    for distance, label in finder.labels_of(output):
        matches_by_person.setdefault(label.person, []).append((distance, label))
    rows: list[Label] = []
    for matches in matches_by_person.values():
        label_by_metric = deciding_labels(matches, output)[0]
        rows += label_by_metric.values()
    return rows + [row for _, row in finder.rows_of(output) if row.passed is None]


def _with_names_of(output: Record, row: Label) -> Label:
    series = series_named(output, row.metric) if row.metric else None
    metric = name_in_labels(output, series) if series else row.metric
    return replace(row, id=output.id, metric=metric)


def _labels_that_settled(output: Record) -> list[Label]:
    """Rebuilds, from the results, the labels that settled this output during the run.

    Results hold neither a label's author nor its time. So the page shows these labels but never
    exports them, since their author could not take such a copy back.
    """
    settled = [series for series in output.series if series.settled]
    label_by_metric = {
        name_in_labels(output, series): Label(
            id=output.id,
            passed=series.outcome is Outcome.PASS,
            metric=None,
            fingerprint=output.fingerprint,
            note=series.note,
        )
        for series in settled
    }
    setups = tuple(series.setup for series in settled if series.setup)
    distinct = set(label_by_metric.values())
    covers_every_metric = len(label_by_metric) == len(output.series)
    if covers_every_metric and len(distinct) == 1:
        (of_whole_case,) = distinct
        return [replace(of_whole_case, judged_on=tuple(label_by_metric), setups=setups)]
    return [replace(label, metric=name, setups=setups) for name, label in label_by_metric.items()]
