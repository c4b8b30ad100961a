"""`load_cases`: the outputs in a results file, as test cases that can be judged again."""

from __future__ import annotations

import os
import warnings
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence

from deepeval_multirun.adapter import Case, internals
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT, from_stored
from deepeval_multirun.adapter.cases import fingerprint_of
from deepeval_multirun.analysis.labels import LabelFinder
from deepeval_multirun.analysis.shared_outputs import outputs_in
from deepeval_multirun.core.text import plural, some_of
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.records import Record
from deepeval_multirun.storage.labels import AnyLabels, as_labels
from deepeval_multirun.storage.results_file import AnyRun, read_run

__tracebackhide__ = True

_WHY_LEFT_OUT = {
    "older": "written by a release before 0.4, which did not keep whole cases",
    "hidden": "with text that was hidden, as it looked like a key or a password",
    "cut": f"with a field that was cut at {FIELD_LIMIT:,} characters",
    "trace": "with a trace",
    "object": "with an object that JSON cannot hold, as in metadata or a tool's output",
    "picture": "with a picture that has gone, or was never in a file",
    "refused": "that DeepEval would not take, as when its audio has gone",
    "changed": "that did not come back with the same fingerprint, as when a file was edited",
}

# By the id of the case, since DeepEval's cases cannot be hashed, and a mark on one would make it
# unequal to the case that was judged.
_loaded: dict[int, Record] = {}


class _LeftOutError(Exception):
    """An output cannot come back exactly. Its text is a key of `_WHY_LEFT_OUT`."""


def load_cases(results: AnyRun, labels: AnyLabels | None = None) -> list[Case]:
    """A DeepEval test case for each distinct output in `results`, equal to the one that was judged.

    With `labels`, only for the outputs that have one. Judged again, these cases keep their ids and
    fingerprints. An output that cannot come back exactly is left out, with a warning.
    """
    source = f"in {results}" if isinstance(results, str | os.PathLike) else "in these results"
    outputs = outputs_in(read_run(results, may_be_several_runs=True)[0])
    if not outputs:
        raise ConfigError(
            f"No output was judged {source}. Give the results of multirun_assert_test, "
            "MultiRunEvaluator or pytest --multirun."
        )
    if labels is not None:
        outputs = list(filter(LabelFinder(as_labels(labels), outputs).labels_of, outputs))
    if not outputs:
        raise ConfigError(
            f"No output {source} has one of these labels. Give the results that were labelled, or "
            "leave out labels to load every output."
        )
    cases, left_out = [], defaultdict(list)
    for output in outputs:
        try:
            case = _made_again(output)
        except _LeftOutError as reason:
            left_out[_WHY_LEFT_OUT[str(reason)]].append(output.id)
            continue
        cases.append(case)
        _loaded[id(case)] = output
        weakref.finalize(case, _loaded.pop, id(case))
    if not cases:
        raise ConfigError(
            f"No output {source} can be judged again: {_reasons(left_out)}. Mend that if you "
            "can, and run the suite again for new results."
        )
    if left_out:
        count = f"{len(outputs) - len(cases):,} of the {plural(len(outputs), 'output')} {source}"
        problem = f"Left out {count}, which cannot come back exactly: {_reasons(left_out)}."
        warnings.warn(problem, MultiRunWarning, stacklevel=2)
    return cases


def loaded_from(case: Case) -> Record | None:
    """The record that `load_cases` made this very object from, unless its output was edited."""
    output = _loaded.get(id(case))
    return output if output and _has_its_fingerprint(case, output) else None


def _made_again(output: Record) -> Case:
    if not (stored := output.test_case):
        raise _LeftOutError("older")
    if stored.loss:
        raise _LeftOutError(stored.loss)
    if not all(internals.open_picture(*each) for each in (stored.pictures or {}).items()):
        raise _LeftOutError("picture")
    try:
        case = from_stored(stored, output.input, output.output)
    except Exception:  # DeepEval raises errors of many kinds for what it will not take.
        raise _LeftOutError("refused") from None
    if not _has_its_fingerprint(case, output):
        raise _LeftOutError("changed")
    return case


def _has_its_fingerprint(case: Case, output: Record) -> bool:
    also_read = (output.test_case and output.test_case.also_read) or ()
    return fingerprint_of(case, set(also_read)) == output.fingerprint


def _reasons(left_out: Mapping[str, Sequence[str]]) -> str:
    return "; ".join(f"{len(ids):,} {why} ({some_of(ids, 3)})" for why, ids in left_out.items())
