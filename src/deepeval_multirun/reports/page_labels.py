"""What the page needs for labelling: the queues, the labels so far, and the file's rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.analysis.judged import distinct_outputs, output_key
from deepeval_multirun.analysis.labels import LabelFinder, deciding, name_in_labels, series_named
from deepeval_multirun.core.fingerprint import fingerprint
from deepeval_multirun.records import Record
from deepeval_multirun.reports.page_cases import case_row
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import labels as file
from deepeval_multirun.storage.labels import Label, Labels


def report_queues(records: Sequence[Record], calibration: Calibration | None) -> dict[str, Any]:
    outputs = {output_key(each): each for each in distinct_outputs(records)}
    # Their order is as good as random, so labelling the start of a queue is a fair sample of it.
    judged = {key: each for key, each in outputs.items() if each.outcome and not each.settled}
    keys = {output.id: key for key, output in judged.items()}
    return {
        # Which of an output's repeats a queue shows: the one whose votes calibration counts.
        "firsts": {key: output.id for key, output in outputs.items()},
        "queues": {
            "split": [key for key, output in judged.items() if output.split],
            "failed": [key for key, output in judged.items() if not output.passed],
            "spot": list(judged),
            "next": calibration and [keys[id] for id in calibration.label_next if id in keys],
        },
    }


def diff_queue(pairs: Iterable[tuple[Record, Record]]) -> dict[str, Any]:
    """A hash shuffles the cases, and each one's two outputs, alike for everyone."""
    cases = {}
    for before, after in pairs:
        key = fingerprint(output_key(before) + output_key(after))
        parts = [case_row(before, {}) | {"run": "Before"}, case_row(after, {}) | {"run": "After"}]
        cases[key] = {"pair": key, "parts": parts[::-1] if int(key, 16) % 2 else parts}
    return {"cases": list(cases.values()), "queues": {"pairs": sorted(cases)}}


def label_data(records: Sequence[Record], labels: Labels | None) -> dict[str, Any]:
    outputs, given = distinct_outputs(records), Labels() if labels is None else labels
    finder = LabelFinder(given, outputs)
    known = [_cells(label) for label in _known(outputs, given, finder)]
    shared = {output.fingerprint for output in outputs if finder.is_shared(output.fingerprint)}
    return {
        "labels": known,
        "settledBy": [_cells(label) for output in outputs for label in _that_settled(output)],
        "version": fingerprint(repr(known)),
        "hasFile": labels is not None,
        "sharedFingerprints": sorted(filter(None, shared)),
        "file": {
            "columns": file.COLUMNS,
            "words": file.WORDS,
            "guard": file.GUARD.pattern,
            "time": file.TIME.pattern,
            "timeAdvice": file.TIME_ADVICE,
            "headerWithin": file.HEADER_WITHIN,
            "sizeLimit": file.SIZE_LIMIT,
        },
    }


def _cells(label: Label) -> dict[str, str | bool | None]:
    """Gives a row as the page's log holds it."""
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


def _known(outputs: Sequence[Record], labels: Labels, finder: LabelFinder) -> list[Label]:
    """Gives every row, so that an export loses none. Those in force take this run's names."""
    in_force: list[Label] = []
    renamed = set[Label]()
    for output in outputs:
        blank = [row for _, row in finder.rows_of(output) if row.passed is None]
        given = finder.labels_of(output)
        used: list[Label] = []
        for person in dict.fromkeys(label.person for _, label in given):
            own = [(steps, label) for steps, label in given if label.person == person]
            used += deciding(own, output)[0].values()
        renamed.update(blank, used)
        in_force += (_as_named_in(output, row) for row in (*used, *blank))
    return list(dict.fromkeys([*(each for each in labels.rows if each not in renamed), *in_force]))


def _as_named_in(output: Record, row: Label) -> Label:
    series = series_named(output, row.metric) if row.metric else None
    metric = name_in_labels(output, series) if series else row.metric
    return replace(row, id=output.id, metric=metric)


def _that_settled(output: Record) -> Iterator[Label]:
    """The labels that a run was given, as far as its results show them.

    Results hold neither their author nor their time. So the page shows them and never exports them,
    or their author could not take them back.
    """
    said = {
        name_in_labels(output, series): Label(
            output.id, series.outcome is Outcome.PASS, None, output.fingerprint, series.note
        )
        for series in output.series
        if series.settled
    }
    setups = tuple(series.setup for series in output.series if series.settled and series.setup)
    if len(said) == len(output.series) and len(set(said.values())) == 1:
        yield replace(next(iter(said.values())), judged_on=tuple(said), setups=setups)
    else:
        yield from (replace(label, metric=name, setups=setups) for name, label in said.items())
