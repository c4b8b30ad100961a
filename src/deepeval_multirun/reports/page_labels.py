"""What the page needs for labelling: the queues, the labels so far, and the file's rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from deepeval_multirun.analysis.calibration import Calibration
from deepeval_multirun.analysis.judged import distinct_outputs, labels_for, output_key
from deepeval_multirun.analysis.labels import deciding, name_in_labels
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Outcome
from deepeval_multirun.storage import labels as file
from deepeval_multirun.storage.labels import Label, Labels, plain_id


def label_data(
    records: Sequence[Record], labels: Labels, calibration: Calibration | None
) -> dict[str, Any]:
    outputs = {output_key(each): each for each in distinct_outputs(records)}
    # Their order is as good as random, so labelling the start of a queue is a fair sample of it.
    judged = {key: each for key, each in outputs.items() if each.outcome and not each.settled}
    keys = {output.id: key for key, output in judged.items()}
    next_ids = calibration.label_next if calibration else []
    return {
        # Which of an output's repeats a queue shows: the one whose votes calibration counts.
        "firsts": {key: output.id for key, output in outputs.items()},
        "queues": {
            "split": [key for key, output in judged.items() if output.split],
            "failed": [key for key, output in judged.items() if not output.passed],
            "spot": list(judged),
            "next": [keys[id] for id in next_ids if id in keys],
        },
        "labels": [asdict(label) for label in _known(list(outputs.values()), labels)],
        "file": {
            "columns": file.COLUMNS,
            "words": file.WORDS,
            "guard": file.GUARD.pattern,
            "repeat": file.REPEAT.pattern,
            "headerWithin": file.HEADER_WITHIN,
            "sizeLimit": file.SIZE_LIMIT,
        },
    }


def _known(outputs: Sequence[Record], labels: Labels) -> list[Label]:
    """Every label, so that an export loses none. Those in force take this run's names."""
    per_case = Counter(plain_id(output.id) for output in outputs)
    in_force: list[Label] = []
    renamed = set()
    for output in outputs:
        given = labels_for(labels, output, alone=per_case[plain_id(output.id)] == 1)
        said = deciding(given, output)[0]
        for series in output.series:
            if label := said.get(series.name):
                metric = name_in_labels(output, series) if label.metric else None
                in_force.append(replace(label, id=output.id, metric=metric))
                renamed.add(label)
        if not said:
            in_force += _that_settled(output)
    return list(dict.fromkeys([*(each for each in labels if each not in renamed), *in_force]))


def _that_settled(output: Record) -> Iterator[Label]:
    """The labels that a run was given, as far as its results show them."""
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
